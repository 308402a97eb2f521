//! Which ends lead to another run, and in which conversation.

use jiff::Timestamp;
use serde_json::Value;

use crate::agents::{AWAIT, IDLE};
use crate::person::Person;
use crate::support::{Sandbox, as_pid, kill_and_wait, process};

#[test]
fn a_crash_in_a_turn_resumes_the_conversation_and_asks_it_to_go_on() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &["nudge=Go on."], &[], "crash; say the rest");
    sandbox.wait_for_hook("a", "Stop", 1);
    sandbox.wait("a", "idle");
    assert_eq!(sandbox.prompts("a"), ["crash; say the rest", "Go on."]);
    assert_eq!(sandbox.fields("a", "run.started", "resumed"), ["false", "true"]);
    sandbox.wait_for_screen("a", "● the rest");
}

#[test]
fn a_crash_at_an_idle_prompt_resumes_without_a_prompt() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], "say hello");
    sandbox.wait_for_hook("a", "Stop", 1);
    kill_and_wait(sandbox.pid("a"));
    sandbox.wait_for_hook("a", "SessionStart", 2);
    sandbox.wait("a", "idle");
    assert_eq!(sandbox.prompts("a"), ["say hello"]);
}

#[test]
fn the_agent_s_latest_session_is_resumed_and_not_a_nested_agent_s() {
    let sandbox = Sandbox::new();
    let nested = r#"{"hook_event_name": "SessionStart", "source": "resume", "session_id": "nested"}"#;
    sandbox.write("nested.json", nested);
    sandbox.stand_in("a", &[], &[], "clear; tool CLAUDE_PID=$$ sheepdog hook < nested.json; crash");
    sandbox.wait_for_hook("a", "Stop", 1);
    let hooks = sandbox.events("a", "hook");
    let starts = hooks.iter().map(|hook| &hook["data"]).filter(|hook| hook["event"] == "SessionStart");
    let sessions: Vec<_> = starts.map(|start| start["session_id"].as_str().unwrap()).collect();
    assert!(
        matches!(sessions[..], [first, cleared, "nested", resumed] if resumed == cleared && resumed != first),
        "{sessions:?}"
    );
}

#[test]
fn a_conversation_that_cannot_be_resumed_starts_fresh_and_is_told_so() {
    let sandbox = Sandbox::new();
    let script = "tool mkdir once && rm -r $HOME/.stand-in && kill -9 $CLAUDE_PID";
    sandbox.stand_in("a", &["backoff=10ms"], &[], script);
    sandbox.wait_for_hook("a", "Stop", 1);
    assert_eq!(sandbox.remedies("a"), ["restart", "fresh_start"]);
    let handover = &sandbox.prompts("a")[1];
    assert!(handover.starts_with(script) && handover.contains("history was lost"), "{handover}");
}

#[test]
fn an_agent_that_a_person_quit_or_stopped_stays_down_through_a_daemon_restart_and_a_reboot() {
    let sandbox = Sandbox::new();
    sandbox.idle_stand_in("quit", &["restart=always"], &[]);
    let mut person = Person::attaches(&sandbox, "quit", "❯");
    person.types("/exit\r");
    assert_eq!(person.exit_code(), 0);
    sandbox.start_script("stopped", &["restart=always"], IDLE);
    sandbox.ok(&["stop", "stopped"]);
    sandbox.start_script("wanted", &[], IDLE);

    sandbox.ok(&["daemon", "stop"]);
    let wanted = sandbox.status("wanted");
    sandbox.ok(&["daemon", "stop"]);
    kill_and_wait(as_pid(&wanted["keeper_pid"]));
    let store = rusqlite::Connection::open(sandbox.home.join("store.db")).unwrap();
    let boot = process::boot_id();
    assert_eq!(store.execute("UPDATE meta SET value = 'earlier' WHERE value = ?1", [boot]), Ok(1));
    drop(store);

    sandbox.nth_event("wanted", "run.started", 2);
    for name in ["quit", "stopped"] {
        assert_eq!((sandbox.phase(name), sandbox.runs(name)), ("stopped".into(), 1));
    }
}

#[test]
fn an_agent_that_crashes_soon_after_every_start_backs_off_and_then_fails() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &["restart_limit=3", "backoff=250ms"], "sleep 0.15; exit 7");
    sandbox.wait("a", "failed");
    assert_eq!(sandbox.remedies("a"), ["restart", "restart", "restart", "give_up"]);
    assert_eq!(sandbox.fields("a", "alert", "on"), ["failed"]);
    let time = |event: Value| event["time"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let wait_after = |run| {
        let (end, start) =
            (sandbox.nth_event("a", "run.exited", run), sandbox.nth_event("a", "run.started", run + 1));
        time(start).duration_since(time(end)).as_millis()
    };
    assert!(wait_after(2) >= 190 && wait_after(3) >= 390);
}

#[test]
fn an_agent_whose_directory_is_deleted_fails_with_that_reason() {
    let sandbox = Sandbox::new();
    let (dir, go) = (sandbox.work.join("doomed"), sandbox.work.join("go"));
    std::fs::create_dir(&dir).unwrap();
    let script = format!("{AWAIT}; await \"$0\"; exit 1");
    sandbox.ok(&["start", "a", "--dir", "doomed", "--", "sh", "-c", &script, go.to_str().unwrap()]);
    std::fs::remove_dir(dir).unwrap();
    sandbox.write("go", "");
    sandbox.wait("a", "failed");
    assert!(sandbox.status("a")["detail"].as_str().unwrap().contains("doomed is gone"));
    assert!(sandbox.runs("a") == 1 && sandbox.remedies("a").len() <= 1);
}

#[test]
fn a_cli_that_rejects_its_flags_is_not_started_again() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &["--no-such-flag"], "");
    sandbox.wait("a", "failed");
    assert_eq!((sandbox.runs("a"), &sandbox.status("a")["exit_code"]), (1, &2.into()));
}

#[test]
fn an_agent_whose_saved_environment_is_gone_fails_at_its_next_restart_and_says_why() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], "until [ -e go ]; do sleep 0.05; done; exit 1");
    std::fs::remove_file(sandbox.home.join("agents/a/environment")).unwrap();
    sandbox.write("go", "");
    sandbox.wait("a", "failed");
    assert!(sandbox.status("a")["detail"].as_str().unwrap().contains("its saved environment"));
}
