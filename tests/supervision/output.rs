//! `logs`, `screen`, `explain` and `events`.

use std::io::{BufRead, BufReader};

use serde_json::Value;

use crate::agents::{AWAIT, IDLE};
use crate::support::{Outcome, Sandbox, kill_and_wait, until};

#[test]
fn logs_span_runs_as_readable_text_and_raw_keeps_the_escapes() {
    let sandbox = Sandbox::new();
    let script = r"mkdir once 2> /dev/null || exec echo second; printf '10%%\r\033[31mfirst\033[m\n'; exit 1";
    sandbox.start_script("a", &[], script);
    sandbox.wait("a", "done");
    assert_eq!(sandbox.ok(&["logs", "a"]), "first\nsecond\n");
    assert_eq!(sandbox.ok(&["logs", "a", "--raw"]), "10%\r\x1b[31mfirst\x1b[m\r\nsecond\r\n");
}

#[test]
fn logs_follow_prints_output_as_it_comes_and_ends_with_the_agent() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], &format!("{AWAIT}; echo early; await go; echo late"));
    let mut logs = sandbox.command(&["logs", "a", "-f"]).spawn().unwrap();
    let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "early");
    sandbox.write("go", "");
    assert_eq!(lines.collect::<Vec<_>>(), ["late"]);
    Outcome::of(logs).expect(0, "");
}

#[test]
fn a_log_keeps_the_newest_output_within_its_limit() {
    let sandbox = Sandbox::new();
    sandbox.start("a", &["log_limit=16KiB"], &["seq", "20000"]);
    sandbox.wait("a", "done");
    let log = sandbox.ok(&["logs", "a", "--raw"]);
    assert!(
        (8 << 10..=16 << 10).contains(&log.len()) && log.ends_with("19999\r\n20000\r\n"),
        "{}",
        log.len()
    );
}

#[test]
fn screen_shows_what_is_drawn_now_and_outlasts_the_agent() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], &format!(r"printf 'erased\033[2J\033[2;3Hplaced'; {IDLE}"));
    sandbox.wait_for_screen("a", "placed");
    assert_eq!(sandbox.ok(&["screen", "a"]), "\n  placed\n");
    sandbox.ok(&["stop", "a"]);
    assert_eq!(sandbox.ok(&["screen", "a"]), "\n  placed\n");
}

#[test]
fn explain_gives_the_signals_the_next_deadline_and_what_follows_it() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], "think");
    sandbox.wait("a", "thinking");
    let explain = || sandbox.ok(&["explain", "a"]);
    until("the screen to be read", || explain().contains("busy, by the rule `esc to interrupt`"));
    let text = explain();
    for part in
        ["a hook began a turn", "status report: working", "thinking_timeout", "interrupt it and nudge"]
    {
        assert!(text.contains(part), "{part:?} is not in {text}");
    }
}

#[test]
fn explain_says_what_is_awaited_when_there_is_no_deadline() {
    let sandbox = Sandbox::new();
    sandbox.stand_in_at("a", &["probe=off"], "ask Push to main?", "needs_you");
    let explain = || sandbox.ok(&["explain", "a"]);
    assert!(explain().contains("nothing happens until you answer"), "{}", explain());
    sandbox.ok(&["stop", "a"]);
    assert!(explain().contains("nothing happens until you start the agent again"), "{}", explain());
}

#[test]
fn events_follow_misses_and_repeats_nothing_across_a_daemon_s_death() {
    let sandbox = Sandbox::new();
    sandbox.start_script("other", &[], IDLE);
    sandbox.start_script("a", &[], &format!("{AWAIT}; await go"));
    let after = sandbox.nth_event("a", "phase", 1)["seq"].to_string();
    let arguments = ["events", "--json", "--agent", "a", "--after", &after];
    let mut follower = sandbox.command(&arguments).arg("-f").spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut seen = vec![lines.next().unwrap()];
    kill_and_wait(sandbox.daemon_pid());
    sandbox.write("go", "");
    while !seen.last().unwrap().contains(r#""phase":"done""#) {
        seen.push(lines.next().unwrap());
    }
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(seen, sandbox.ok(&arguments).lines().take(seen.len()).collect::<Vec<_>>());
    let is_wanted = |event: Value| event["agent"] == "a" && event["seq"].as_u64() > after.parse().ok();
    assert!(seen.iter().all(|line| is_wanted(serde_json::from_str(line).unwrap())));
}
