//! `replay`, on payloads of the real CLIs and on the log of a real daemon.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

use serde_json::{Value, json};
use support::{SHEEPDOG, Sandbox, kill_and_wait};

fn payload(second: u64, event: &str, mut rest: Value) -> String {
    (rest["hook_event_name"], rest["session_id"]) = (event.into(), "s".into());
    format!("{}\n", json!({"t": second, "payload": rest}))
}

fn event(second: i64, agent: &str, r#type: &str, data: Value) -> String {
    let time = jiff::Timestamp::from_second(second).unwrap();
    format!("{}\n", json!({"time": time, "agent": agent, "run": "r", "type": r#type, "data": data}))
}

/// A Claude Code that begins a turn at once.
fn opening(agent: &str) -> String {
    let started = json!({"pid": 7, "resumed": false, "kind": "claude", "headless": false, "watched": false});
    event(0, agent, "run.started", started)
        + &event(0, agent, "hook", json!({"event": "UserPromptSubmit", "session_id": "s"}))
        + &event(0, agent, "phase", json!({"phase": "thinking"}))
}

fn replay(sandbox: &Sandbox, recording: impl AsRef<[u8]>, flags: &[&str]) -> Vec<Value> {
    sandbox.write("night.jsonl", recording);
    let printed = sandbox.ok(&[&["replay", "night.jsonl", "--json"], flags].concat());
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Each trouble, remedy and incident, as `WHAT@SECOND`.
fn story(recording: impl AsRef<[u8]>, flags: &[&str]) -> String {
    let told = replay(&Sandbox::new(), recording, flags).into_iter().filter_map(|event| {
        let what = match event["type"].as_str().unwrap() {
            "trouble.found" => &event["data"]["trouble"],
            "remedy" => &event["data"]["remedy"],
            "incident.opened" => &event["type"],
            _ => return None,
        };
        let time: jiff::Timestamp = event["time"].as_str().unwrap().parse().unwrap();
        Some(format!("{}@{}", what.as_str().unwrap(), time.as_second()))
    });
    told.collect::<Vec<_>>().join(" ")
}

fn slow_turn() -> String {
    payload(0, "UserPromptSubmit", json!({"prompt": "task"})) + &payload(300, "Stop", json!({}))
}

#[test]
fn a_setting_changes_what_would_have_been_done() {
    assert_eq!(story(slow_turn(), &[]), "");
    assert_eq!(story(slow_turn(), &["--set", "thinking_timeout=4m"]), "stalled@240 interrupt@240 nudge@242");
}

#[test]
fn the_user_s_defaults_apply_and_no_daemon_is_started() {
    let sandbox = Sandbox::new();
    sandbox.configure("[defaults]\nthinking_timeout = '4m'");
    assert!(replay(&sandbox, slow_turn(), &[]).iter().any(|event| event["type"] == "remedy"));
    assert_eq!(sandbox.run(&["daemon", "status"]).code, 3);
}

#[test]
fn time_ends_at_the_last_line() {
    assert_eq!(story(payload(0, "UserPromptSubmit", json!({})), &["--set", "thinking_timeout=1"]), "");
}

#[test]
fn a_payload_that_is_no_hook_only_moves_the_time_on() {
    let notification = json!({"t": 361, "payload": {"type": "agent-turn-complete"}});
    let recording = payload(0, "UserPromptSubmit", json!({})) + &notification.to_string();
    assert!(story(recording, &["--kind", "codex"]).starts_with("stalled@360"));
}

#[test]
fn an_agent_that_stays_silent_goes_up_the_ladder() {
    let recording = payload(0, "UserPromptSubmit", json!({})) + &payload(800, "Notification", json!({}));
    assert_eq!(story(recording, &[]), "stalled@360 interrupt@360 nudge@362 restart@723");
}

#[test]
fn a_loop_is_found_in_the_hooks() {
    let call = json!({"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "t", "tool_response": "a"});
    let calls =
        (1..=5).map(|n| payload(n, "PreToolUse", call.clone()) + &payload(n, "PostToolUse", call.clone()));
    let recording = payload(0, "UserPromptSubmit", json!({})) + &calls.collect::<String>();
    assert_eq!(story(&recording, &[]), "looping@5 interrupt@5");
    assert_eq!(story(&recording, &["--set", "loop_repeats=6"]), "");
}

#[test]
fn healthy_sessions_of_real_clis_get_no_remedy() {
    let sessions = [
        ("claude", include_str!("../fixtures/claude/hooks/background-subagents.jsonl")),
        ("claude", include_str!("../fixtures/claude/hooks/compaction.jsonl")),
        ("codex", include_str!("../fixtures/codex/hooks/background.jsonl")),
        ("opencode", include_str!("../fixtures/opencode/hooks/tool.jsonl")),
    ];
    for (kind, session) in sessions {
        let timed = session.lines().zip(0..).map(|(line, second)| {
            let line: Value = serde_json::from_str(line).unwrap();
            format!("{}\n", json!({"t": second * 10, "payload": line["payload"]}))
        });
        let events = replay(&Sandbox::new(), timed.collect::<String>(), &["--kind", kind]);
        assert!(events.iter().any(|event| event["data"]["phase"] == "thinking"), "{kind}: {events:?}");
        assert!(events.iter().all(|event| event["type"] != "remedy"), "{kind}: {events:?}");
    }
}

#[test]
fn what_only_the_screen_showed_is_taken_from_the_log() {
    let night = |during: String| opening("a") + &during + &event(500, "a", "phase", json!({"phase": "done"}));
    assert!(story(night(String::new()), &[]).starts_with("stalled@360"));
    assert_eq!(story(night(event(200, "a", "progress", json!({}))), &[]), "");
    for phase in ["idle", "needs_you"] {
        assert_eq!(story(night(event(200, "a", "phase", json!({"phase": phase}))), &[]), "");
    }
}

#[test]
fn an_exit_is_a_crash_unless_sheepdog_or_a_person_brought_it_about() {
    let night = |ordered, next| {
        let exit = event(10, "a", "run.exited", json!({"signal": 9, "ordered": ordered}));
        story(opening("a") + &exit + &event(11, "a", "phase", json!({"phase": next})), &[])
    };
    assert_eq!(night(false, "starting"), "crashed@10 restart@10");
    assert_eq!(night(true, "starting"), "");
    assert_eq!(night(false, "stopped"), "");
}

#[test]
fn agents_that_fail_together_are_one_incident() {
    let failure = json!({"event": "StopFailure", "error": "overloaded", "session_id": "s"});
    let fails = |name| {
        opening(name)
            + &event(10, name, "hook", failure.clone())
            + &event(10, name, "phase", json!({"phase": "idle"}))
    };
    let told = story(["a", "b", "c"].map(fails).concat() + &event(20, "a", "alert", json!({})), &[]);
    assert!(told.starts_with("errored@10 errored@10 errored@10 incident.opened@10 nudge@1"), "{told}");
    assert_eq!(told.matches("nudge").count(), 1);
}

#[test]
fn a_real_night_is_decided_again_as_it_was() {
    let sandbox = Sandbox::new();
    let stand_in = [
        "--kind",
        "claude",
        "--prompt",
        "hang",
        "--set",
        "thinking_timeout=2s",
        "--",
        SHEEPDOG,
        "stand-in",
        "claude",
    ];
    sandbox.ok(&[&["start", "stalls"], &stand_in[..]].concat());
    sandbox.start_script("crashes", &[], "exec sleep 1000");
    kill_and_wait(sandbox.pid("crashes"));
    sandbox.nth_event("crashes", "run.started", 2);
    sandbox.nth_event("stalls", "trouble.cleared", 1);
    sandbox.ok(&["stop", "--all"]);

    let log = sandbox.ok(&["events", "--json"]);
    let troubles = |timeout: &str, name: &str| -> Vec<Value> {
        let events = replay(&sandbox, &log, &["--set", timeout]).into_iter();
        let found = events.filter(|event| event["agent"] == name && event["type"] == "trouble.found");
        found.map(|event| event["data"]["trouble"].clone()).collect()
    };
    assert_eq!(troubles("thinking_timeout=2s", "stalls")[0], "stalled");
    assert_eq!(troubles("thinking_timeout=2s", "crashes"), ["crashed"]);
    assert!(troubles("thinking_timeout=1h", "stalls").is_empty());
}

#[test]
fn a_recording_may_be_saved_by_any_editor_or_piped_in() {
    let (plain, flags) = (slow_turn(), ["--set", "thinking_timeout=4m"]);
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [format!("\u{feff}{}", plain.replace('\n', "\r\n\r\n")).into_bytes(), utf16] {
        assert_eq!(story(saved, &flags), story(&plain, &flags));
    }
    let sandbox = Sandbox::new();
    let piped = Sandbox::feed(&mut sandbox.command(&["replay", "-", flags[0], flags[1]]), &plain);
    piped.expect(0, "1 trouble, 2 remedies and 0 alerts");
    assert!(piped.stdout.contains("no progress for 4m while thinking"), "{piped:?}");
}

#[test]
fn a_bad_recording_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    let cases = [
        (String::new(), "no event of any agent"),
        (slow_turn() + "{\"t\": 5, \"payl", "line 3: EOF"),
        ("   12 05:00:00 api phase idle".into(), "line 1: it is not a JSON object"),
        ("{\"a\": 1}".into(), "neither `time` and `type`"),
        ("{\"t\": 1, \"payload\": {\"type\": \"session.idle\"}}".into(), "see --kind"),
        (slow_turn().replace("300", "1e300"), "line 2: its `t` is out of range"),
        (slow_turn().replace("300", "1e9"), "spans 11574 days"),
    ];
    for (recording, complaint) in cases {
        sandbox.write("night.jsonl", recording);
        sandbox.run(&["replay", "night.jsonl"]).expect(1, complaint);
    }
    sandbox.run(&["replay", "missing.jsonl"]).expect(1, "cannot replay missing.jsonl");
    sandbox.run(&["replay", "night.jsonl", "--set", "thinking=1"]).expect(2, "--set");
}
