//! A crash, a freeze, a stall, and the loss of the daemon.

use std::fs;
use std::path::Path;

use crate::lab::{CLAUDE, Lab};
use crate::support::{Signal, is_alive, kill_and_wait, signal, until};

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn killed_in_a_turn_it_resumes_its_conversation_and_its_tools_are_gone() {
    let lab = Lab::new();
    lab.claude("api", &[], "the password is heron");
    lab.wait_for_turn("api", 1);
    let tool = "@@tool setsid sh -c 'echo $$ >escaped; exec sleep 600' & echo $$ >shell; sleep 600@@";
    lab.ok(&["send", "api", tool, "--until", "tool"]);
    let (left_behind, before) = ([lab.pid_in("escaped"), lab.pid_in("shell")], lab.status("api"));
    until("the tool call to be saved", || lab.transcript("api").contains("tool_use"));

    kill_and_wait(lab.pid("api"));
    lab.wait_for_turn("api", 2);

    let (after, last_request) = (lab.status("api"), lab.requests().pop().unwrap());
    assert_eq!((&after["session_id"], &after["restarts"]), (&before["session_id"], &1.into()));
    assert!(
        last_request.contains("the password is heron") && last_request.contains("cut short"),
        "{last_request}"
    );
    assert_eq!(after["last_turn"]["outcome"], "completed");
    assert_eq!(left_behind.map(is_alive), [false, false]);
    assert_eq!(lab.remedies("api"), ["restart"]);
    assert!(!lab.user_home().join(".claude/settings.json").exists() && !lab.work.join(".claude").exists());
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn stopped_by_a_signal_it_is_found_frozen_with_evidence_and_continued() {
    let lab = Lab::new();
    lab.claude("api", &["probe_interval=1s", "probe_timeout=2s"], "@@slow 5@@");
    lab.wait_for_screen("api", "slow line 0");
    let pid = lab.pid("api");

    signal(pid, Signal::STOP);
    lab.wait_for_turn("api", 1);

    assert_eq!(lab.fields("api", "trouble.found", "trouble"), ["frozen"]);
    assert_eq!((lab.remedies("api"), lab.pid("api")), (vec!["continue".into()], pid));
    let evidence = lab.nth_event("api", "evidence", 1);
    assert!(evidence["seq"].as_u64() < lab.nth_event("api", "remedy", 1)["seq"].as_u64());
    let read = |file| fs::read(Path::new(evidence["data"]["path"].as_str().unwrap()).join(file)).unwrap();
    assert!(String::from_utf8_lossy(&read("summary.txt")).contains("stopped by a signal"));
    assert!(String::from_utf8_lossy(&read("screen.txt")).contains("slow line 0"));
    assert!(read("process.dmp").starts_with(b"MDMP"));
}

fn recovers_under_the_same_pid(prompt: &str) -> Lab {
    let lab = Lab::new();
    lab.claude("api", &["thinking_timeout=6s"], prompt);
    let pid = lab.pid("api");

    lab.wait_for_turn("api", 1);

    assert_eq!((lab.remedies("api"), lab.pid("api")), (vec!["interrupt".into(), "nudge".into()], pid));
    assert_eq!(lab.fields("api", "trouble.cleared", "trouble"), ["stalled"]);
    let last_request = lab.requests().pop().unwrap();
    assert!(last_request.contains("the task") && last_request.contains("cut short"), "{last_request}");
    lab
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_request_that_hangs_under_a_spinner_is_interrupted_and_nudged() {
    let lab = recovers_under_the_same_pid("the task @@1*hang@@");
    assert!(lab.fields("api", "evidence", "cause")[0].contains("silent connection to 127.0.0.1"));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_stream_of_nothing_but_keep_alives_is_interrupted_and_nudged() {
    recovers_under_the_same_pid("the task @@1*ping@@");
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_turn_that_dies_of_an_overloaded_api_is_nudged() {
    let lab = Lab::new();
    lab.claude("api", &["nudge=go on @@ok@@"], "@@529@@");
    lab.wait_for_turn("api", 1);
    assert_eq!(
        (lab.fields("api", "trouble.found", "trouble"), lab.remedies("api")),
        (vec!["errored".into()], vec!["nudge".into()])
    );
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_conversation_that_cannot_be_resumed_is_started_fresh_with_its_task() {
    let lab = Lab::new();
    lab.claude("api", &[], "the task @@1*hang@@");
    until("the request", || !lab.requests().is_empty());
    let pid = lab.pid("api");
    signal(pid, Signal::STOP);
    fs::remove_dir_all(lab.user_home().join(".claude/projects")).unwrap();

    kill_and_wait(pid);
    lab.wait_for_turn("api", 1);

    assert_eq!(lab.remedies("api"), ["restart", "fresh_start"]);
    let last_request = lab.requests().pop().unwrap();
    assert!(last_request.contains("the task") && last_request.contains("history was lost"), "{last_request}");
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn killing_the_daemon_in_a_turn_costs_no_pid_output_or_event() {
    let lab = Lab::new();
    lab.claude("api", &[], "@@slow 8@@");
    lab.wait_for_screen("api", "slow line 0");
    let pid = lab.pid("api");

    lab.kill_daemon_for_good();
    lab.wait_for_screen("api", "MOCK_DONE");
    until("the last hook to be spooled", || fs::read_dir(lab.home.join("spool")).unwrap().next().is_some());
    lab.wait_for_turn("api", 1);

    assert_eq!((lab.pid("api"), lab.remedies("api")), (pid, vec![]));
    assert_eq!(lab.hooks("api"), ["SessionStart", "UserPromptSubmit", "Stop"]);
    let log = lab.ok(&["logs", "api"]);
    assert!((0..8).all(|line| log.contains(&format!("slow line {line}"))), "{log}");
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn an_exit_while_the_daemon_is_dead_keeps_its_status() {
    let lab = Lab::new();
    lab.start("api", &["restart=never"], &[&CLAUDE[..], &["--", "@@hang@@"]].concat());
    lab.wait("api", "thinking");
    let pid = lab.pid("api");

    lab.kill_daemon_for_good();
    signal(pid, Signal::TERM);
    until("it to exit", || !is_alive(pid));
    lab.wait("api", "failed");

    assert_eq!(lab.fields("api", "run.exited", "code"), ["143"]);
    assert_eq!(lab.hooks("api").last().unwrap(), "SessionEnd");
}
