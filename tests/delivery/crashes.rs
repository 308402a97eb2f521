//! A crash at each commit point, at each time that an agent's whole life passes it.

use crate::scene::daemon_as_child;
use crate::support::{Outcome, Sandbox, Signal, signal, until};

/// It writes down what is done to it, for the log to be compared with.
const AGENT: &str = r#"
    trap 'exit 7' USR1
    trap 'echo $$ >> killed; exit 0' TERM
    echo '{"hook_event_name": "PostToolUse", "tool_use_id": "'$$'"}' > payload
    sheepdog hook < payload
    echo $$ >> started
    while read -r line; do echo "$line" >> typed; done
"#;

/// True if it was done; false if the daemon crashed before it answered.
#[track_caller]
fn was_answered(outcome: Outcome) -> bool {
    outcome.code == 0 || outcome.expect(1, "the daemon went away").code == 0
}

fn lines(sandbox: &Sandbox, file: &str) -> Vec<String> {
    sandbox.read(file).lines().map(String::from).collect()
}

/// Start, keys, crash, restart and stop. An order that was not answered is given again only if it was
/// not carried out, as a person would.
fn live_a_life(sandbox: &Sandbox) {
    let await_run = |count| until("a run", || lines(sandbox, "started").len() >= count);
    while !was_answered(sandbox.run(&["start", "a", "--", "sh", "-c", AGENT]))
        && !sandbox.ok(&["ls", "--json"]).contains(r#""run":""#)
    {}
    await_run(1);

    let send = |text| was_answered(sandbox.run(&["send", "a", text, "--wait", "60s"]));
    let is_sure = send("first");
    assert!(is_sure || send("second"));
    let last = if is_sure { "first" } else { "second" };
    until("the keys", || sandbox.read("typed").ends_with(&format!("{last}\n")));

    signal(lines(sandbox, "started")[0].parse().unwrap(), Signal::USR1);
    await_run(2);
    let second = sandbox.nth_event("a", "run.started", 2)["run"].clone();
    let is_untouched = |status: serde_json::Value| status["run"] == second && status["phase"] != "stopping";
    while !was_answered(sandbox.run(&["restart", "a"])) && is_untouched(sandbox.status("a")) {}
    await_run(3);
    sandbox.ok(&["stop", "a"]);

    let (typed, started) = (lines(sandbox, "typed"), lines(sandbox, "started"));
    assert!(typed == [last] || (!is_sure && typed == ["first", "second"]), "{typed:?}");
    assert_eq!(sandbox.fields("a", "run.started", "pid"), started);
    assert_eq!(sandbox.fields("a", "hook", "tool_use_id"), started);
    assert_eq!(sandbox.fields("a", "run.exited", "code"), ["7", "0", "0"]);
    assert_eq!(lines(sandbox, "killed"), started[1..]);
    assert_eq!(sandbox.remedies("a"), ["restart", "restart"]);
    assert_eq!(sandbox.status("a")["phase"], "stopped");
}

fn crash_at_every(point: &str) {
    for count in 1.. {
        let (sandbox, plan) = (Sandbox::new(), format!("{point}:{count}"));
        eprintln!("crashing at {plan}");
        let mut daemon = daemon_as_child(&sandbox, &[("SHEEPDOG_CRASH_AT", &plan)]);
        live_a_life(&sandbox);
        sandbox.ok(&["daemon", "stop"]);
        if daemon.wait().unwrap().success() {
            // Only a debug build can be made to crash.
            return assert!(count > 3 || !cfg!(debug_assertions), "`{point}` is passed too seldom");
        }
    }
}

#[test]
fn a_crash_before_any_commit_loses_and_repeats_nothing() {
    crash_at_every("before");
}

#[test]
fn a_crash_after_any_commit_loses_and_repeats_nothing() {
    crash_at_every("after");
}

#[test]
fn a_crash_while_the_spool_is_cleared_loses_and_repeats_nothing() {
    crash_at_every("spool");
}

#[test]
fn a_crash_once_the_keeper_has_acted_loses_and_repeats_nothing() {
    crash_at_every("applied");
}
