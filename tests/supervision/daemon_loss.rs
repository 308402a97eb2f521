//! The daemon may go at any moment, and its home may be anywhere.

use sheepdog::process::tree;
use sheepdog::state::home::Home;

use crate::agents::AWAIT;
use crate::support::{Sandbox, as_pid, is_alive, kill_and_wait, process, until};

#[test]
fn killing_the_daemon_in_a_turn_costs_no_process_output_or_event() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], "say before; think until go; say during; tool touch passed");
    sandbox.wait("a", "thinking");
    let (pid, daemon) = (sandbox.pid("a"), sandbox.daemon_pid());
    kill_and_wait(daemon);
    sandbox.write("go", "");
    until("the turn to go on", || sandbox.work.join("passed").exists());
    sandbox.wait_for_hook("a", "Stop", 1);
    let hooks = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];
    assert_eq!(sandbox.fields("a", "hook", "event"), hooks);
    let log = sandbox.ok(&["logs", "a"]);
    assert!(log.contains("● before") && log.contains("● during"), "{log}");
    assert_eq!(sandbox.pid("a"), pid);
    sandbox.assert_untouched("a");
}

#[test]
fn an_exit_while_the_daemon_is_down_keeps_its_status_and_last_words() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &["restart=never"], &format!("{AWAIT}; await go; echo last words; exit 9"));
    let pid = sandbox.pid("a");
    sandbox.ok(&["daemon", "stop"]);
    sandbox.write("go", "");
    until("the agent to exit", || !is_alive(pid));
    sandbox.wait("a", "failed");
    assert_eq!(sandbox.fields("a", "run.exited", "code"), ["9"]);
    assert_eq!(sandbox.ok(&["logs", "a"]).trim(), "last words");
}

#[test]
fn a_killed_keeper_s_run_is_ended_and_its_conversation_resumed() {
    let sandbox = Sandbox::new();
    sandbox.stand_in("a", &[], &[], "tool trap '' HUP && echo $$ > tool && exec sleep 600");
    let (tool, pid) = (sandbox.pid_in("tool"), sandbox.pid("a"));
    let dir = Home::at(&sandbox.home).unwrap().agent(&"a".parse().unwrap());
    let is_recorded = || tree::recorded(&dir).is_some_and(|(_, all)| all.iter().any(|it| it.pid == tool));
    until("the tool to be one that can be found", || process::FINDS_EVERY_ORPHAN || is_recorded());
    kill_and_wait(as_pid(&sandbox.status("a")["keeper_pid"]));
    assert_eq!(sandbox.nth_event("a", "run.started", 2)["data"]["resumed"], true);
    assert!(!is_alive(tool) && !is_alive(pid));
}

#[test]
fn a_home_of_over_two_hundred_bytes_with_spaces_and_quotes_works() {
    let sandbox = Sandbox::with_home_named(&"it's a long home ".repeat(12));
    sandbox.stand_in("a", &[], &[], "crash; say back");
    sandbox.wait_for_hook("a", "Stop", 1);
    sandbox.wait_for_screen("a", "● back");
    sandbox.nth_event("a", "evidence", 1);
    sandbox.ok(&["stop", "a"]);
}
