//! Agents that look stuck and are not.

use serde_json::json;

use crate::agents::IDLE;
use crate::person::Person;
use crate::support::{Outcome, Sandbox, is_alive};

#[test]
fn compaction_may_be_silent_for_longer_than_the_thinking_timeout() {
    let sandbox = Sandbox::new();
    sandbox.stand_in_at("a", &["thinking_timeout=200ms"], "compact", "compacting");
    sandbox.outlast("600ms");
    assert!(sandbox.phase("a") == "compacting" && sandbox.status("a")["trouble"].is_null());
    sandbox.assert_untouched("a");
}

#[test]
fn an_agent_that_has_closed_one_of_two_tools_is_still_in_a_tool() {
    let sandbox = Sandbox::new();
    let script = "hook PreToolUse one; hook PreToolUse two; hook PostToolUse two; think";
    sandbox.stand_in_at("a", &["thinking_timeout=200ms"], script, "tool");
    sandbox.wait_for_hook("a", "PostToolUse", 1);
    sandbox.outlast("600ms");
    let status = sandbox.status("a");
    assert!(
        status["phase"] == "tool" && status["detail"] == "one" && status["trouble"].is_null(),
        "{status}"
    );
    sandbox.assert_untouched("a");
}

#[test]
fn a_dialog_gets_one_alert_and_no_keys_past_every_timeout() {
    let sandbox = Sandbox::new();
    sandbox.configure("[defaults]\nthinking_timeout = '300ms'\ntool_timeout = '300ms'\n");
    sandbox.stand_in("trust", &[], &["--first", "ask Trust this folder?"], "");
    sandbox.stand_in_at("permission", &[], "ask Push to main?", "needs_you");
    sandbox.wait("trust", "needs_you");
    let typed = sandbox.keys("permission");
    sandbox.outlast("800ms");
    for (name, question, typed) in
        [("trust", "Trust this folder?", ""), ("permission", "Push to main?", &typed)]
    {
        sandbox.run(&["send", name, "yes"]).expect(3, question);
        assert_eq!(sandbox.fields(name, "alert", "on").iter().filter(|on| *on == "needs_you").count(), 1);
        assert!(sandbox.phase(name) == "needs_you" && sandbox.status(name)["trouble"].is_null());
        assert_eq!(sandbox.keys(name), typed);
        sandbox.assert_untouched(name);
    }
}

/// Only on Linux does a script's process have the script's name.
#[cfg(target_os = "linux")]
#[test]
fn a_tool_that_has_opened_an_editor_needs_a_person_until_the_editor_closes() {
    let sandbox = Sandbox::new();
    // Like a real editor, it is not blocked in a read, so only its name shows that it waits for a person.
    sandbox.write("editor", "#!/bin/sh\nsleep 600 & echo $! > editing; wait\n");
    // The real CLIs start each tool in a session of its own, and the stand-in does not.
    sandbox.write("commit", "install editor vim.basic && setsid -w ./vim.basic\n");
    sandbox.stand_in_at("a", &[], "tool sh commit", "tool");

    sandbox.wait("a", "needs_you");
    assert_eq!(sandbox.status("a")["detail"], "`sh commit` is waiting for input, in `vim.basic`");

    crate::support::kill_and_wait(sandbox.pid_in("editing"));
    sandbox.wait("a", "idle");
    sandbox.assert_untouched("a");
}

#[test]
fn a_monitor_that_a_turn_leaves_running_is_what_the_agent_waits_for() {
    let sandbox = Sandbox::new();
    let tasks = json!([
        {"id": "m1", "type": "monitor", "status": "running", "description": "errors in deploy.log"},
        {"id": "m2", "type": "monitor", "status": "completed", "description": "the build"},
    ]);
    sandbox.write("stop", json!({"hook_event_name": "Stop", "background_tasks": tasks}).to_string());
    sandbox.start_script("a", &["kind=claude", "probe=off"], &format!("sheepdog hook < stop; {IDLE}"));
    sandbox.wait_for_hook("a", "Stop", 1);
    sandbox.wait("a", "idle");
    assert_eq!(
        sandbox.status("a")["waits_for"],
        json!([{"kind": "monitor", "what": "errors in deploy.log", "due": null}])
    );
}

#[test]
fn a_slow_start_is_starting_until_its_timeout_and_then_only_reported() {
    let sandbox = Sandbox::new();
    let slowly = ["--first", "think until go"];
    sandbox.stand_in("patient", &["thinking_timeout=100ms"], &slowly, "");
    sandbox.stand_in("overdue", &["start_timeout=500ms"], &slowly, "");
    sandbox.nth_event("overdue", "alert", 1);
    sandbox.nth_event("overdue", "evidence", 1);
    assert_eq!(sandbox.fields("patient", "phase", "phase"), ["starting"]);
    sandbox.write("go", "");
    for name in ["patient", "overdue"] {
        sandbox.wait(name, "idle");
        sandbox.assert_untouched(name);
    }
}

#[test]
fn a_late_event_is_logged_against_its_own_run_and_leaves_the_next_alone() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], "crash; think");
    sandbox.wait_for_hook("a", "UserPromptSubmit", 2);
    sandbox.wait("a", "thinking");
    let old = sandbox.nth_event("a", "run.started", 1)["run"].clone();
    let mut hook = sandbox.command(&["hook"]);
    hook.env("SHEEPDOG_AGENT", "a").env("SHEEPDOG_RUN", old.as_str().unwrap());
    let session = &sandbox.status("a")["session_id"];
    Sandbox::feed(&mut hook, format!(r#"{{"hook_event_name": "Stop", "session_id": {session}}}"#));
    sandbox.wait_for_hook("a", "Stop", 1);
    assert_eq!(sandbox.events("a", "hook").last().unwrap()["run"], old);
    let status = sandbox.status("a");
    assert!(status["phase"] == "thinking" && status["last_turn"].is_null(), "{status}");
}

#[test]
fn of_several_starts_at_once_only_one_runs() {
    let sandbox = Sandbox::new();
    let script = format!("echo $$ >> pids; {IDLE}");
    let start = |_| sandbox.command(&["start", "a", "--", "sh", "-c", &script]).spawn().unwrap();
    let mut codes = [(); 4].map(start).map(|child| Outcome::of(child).code);
    codes.sort();
    assert_eq!(codes, [0, 3, 3, 3]);
    assert_eq!(sandbox.pid_in("pids"), sandbox.pid("a"));
}

#[test]
fn an_agent_whose_record_is_lost_is_adopted_and_not_started_again() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], IDLE);
    let pid = sandbox.pid("a");
    sandbox.ok(&["daemon", "stop"]);
    std::fs::remove_file(sandbox.home.join("store.db")).unwrap();
    for journal in ["store.db-wal", "store.db-shm"] {
        let _ = std::fs::remove_file(sandbox.home.join(journal));
    }
    sandbox.run(&["start", "a", "--", "sh", "-c", IDLE]).expect(3, "running already");
    assert_eq!(sandbox.pid("a"), pid);
    sandbox.ok(&["stop", "a"]);
    assert!(!is_alive(pid));
}

#[test]
fn a_person_s_interrupt_that_sends_no_hook_leaves_the_agent_idle_and_unnudged() {
    let sandbox = Sandbox::new();
    sandbox.stand_in(
        "a",
        &["thinking_timeout=1s", "typing_quiet=0"],
        &["--without", "Interrupt", "--first", "think until go"],
        "think",
    );
    sandbox.ok(&["pause", "a"]);
    sandbox.write("go", "");
    let mut person = Person::attaches(&sandbox, "a", "esc to interrupt");
    sandbox.wait("a", "thinking");
    person.types("\x1b");
    person.sees("Interrupted");
    sandbox.ok(&["unpause", "a"]);
    sandbox.wait("a", "idle");
    sandbox.outlast("1200ms");
    assert_eq!(sandbox.keys("a"), "\x1b");
    assert_eq!(sandbox.status("a")["last_turn"]["outcome"], "interrupted");
    sandbox.assert_untouched("a");
}
