//! Hooks, the spool, and what is done on their word.

use std::fs;

use serde_json::json;

use crate::puppet;
use crate::support::{Sandbox, until};

#[test]
fn events_wait_in_the_spool_while_the_daemon_is_stopped_and_are_stored_once_in_order() {
    let sandbox = Sandbox::new();
    sandbox.configure("");
    sandbox.ok(&["daemon", "stop"]);
    let sent = ["SessionStart", "UserPromptSubmit", "Stop"];
    for event in sent {
        let payload =
            json!({"hook_event_name": event, "session_id": "45d7ebc3", "prompt": "é".repeat(99_000)});
        let outcome = Sandbox::feed(&mut sandbox.command(&["hook"]), payload.to_string());
        assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (0, "", ""));
    }
    Sandbox::feed(&mut sandbox.command(&["hook"]), "not JSON").expect(0, "not JSON");
    let waiting = || fs::read_dir(sandbox.home.join("spool")).unwrap().count();
    assert_eq!(waiting(), 3);

    sandbox.ok(&["daemon", "start"]);
    until("an empty spool", || waiting() == 0);
    let events = sandbox.all_events();
    let stored: Vec<_> =
        events.iter().filter(|it| it["type"] == "hook").map(|it| &it["data"]["event"]).collect();
    assert_eq!(stored, sent);
}

#[test]
fn an_agent_is_typed_at_and_its_registered_hooks_tell_of_its_turn() {
    let sandbox = Sandbox::new();
    sandbox.start("app", &["kind=claude"], &["sheepdog", "stand-in", "claude"]);
    sandbox.wait("app", "idle");
    sandbox.ok(&["send", "app", "say Héllo", "--wait", "60", "--until", "idle"]);
    sandbox.wait_for_screen("app", "● Héllo");
    until("the turn's end", || sandbox.fields("app", "hook", "event").len() == 3);
    assert_eq!(sandbox.fields("app", "hook", "event"), ["SessionStart", "UserPromptSubmit", "Stop"]);
}

#[test]
fn an_alert_is_given_to_a_shell_command() {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("[[alerts]]\ncommand = '{} 2> \"the alert\"'", puppet::line("echo")));
    sandbox.start_puppet("app", &["restart=never"], "until go, exit 1");
    sandbox.write("go", "");
    let alert = || fs::read_to_string(sandbox.home.join("the alert")).unwrap_or_default();
    until("the alert", || alert().contains(r#""agent":"app""#));
}
