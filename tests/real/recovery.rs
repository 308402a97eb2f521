//! A crash, a freeze, and the loss of the daemon.

use std::fs;
use std::path::Path;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, task};
use crate::support::{Signal, is_alive, kill_and_wait, signal, until};

test_with!(claude, codex, gemini, opencode, qwen, copilot, pi: killed_in_a_turn_it_resumes_its_conversation_and_its_tools_are_gone);
fn killed_in_a_turn_it_resumes_its_conversation_and_its_tools_are_gone(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], "the password is heron");
    lab.wait_until_done();
    let tool = task("1*tool setsid sh -c 'echo $$ >escaped; exec sleep 600' & echo $$ >shell; sleep 600");
    lab.ok(&["send", "api", &tool, "--wait", "90s", "--until", "tool"]);
    let (left_behind, before) = ([lab.pid_in("escaped"), lab.pid_in("shell")], lab.status("api"));
    lab.wait_until_saved(cli, TASK);

    kill_and_wait(lab.pid("api"));
    // Gemini CLI's worker outlives its launcher for a moment, and may yet get an answer of its own.
    until("the new run's first request", || lab.model.last().holds("cut short"));
    lab.wait_for_finished_work();

    let (after, last) = (lab.status("api"), lab.model.last());
    assert_eq!((&after["session_id"], &after["restarts"]), (&before["session_id"], &1.into()));
    assert!(
        after["session_id"].is_string() && last.holds("the password is heron") && last.holds("cut short")
    );
    assert_eq!(left_behind.map(is_alive), [false, false]);
    assert_eq!((lab.remedies("api"), lab.alerts("api")), (vec!["restart".into()], vec![]));
    let mut in_the_repository: Vec<_> =
        fs::read_dir(&lab.work).unwrap().flatten().map(|it| it.file_name()).collect();
    in_the_repository.sort();
    assert_eq!(in_the_repository, ["escaped", "shell"]);
    assert_eq!(lab.user_home().join(".claude/settings.json").exists(), crate::profile::is_customised());
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn stopped_by_a_signal_it_is_found_frozen_with_evidence_and_continued() {
    let lab = Lab::new();
    lab.claude("api", &["probe_interval=1s", "probe_timeout=4s"], "@@slow 5@@");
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

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_conversation_that_cannot_be_resumed_is_started_fresh_with_its_task() {
    let lab = Lab::new();
    lab.claude("api", &[], "the task @@1*hang@@");
    lab.model.first("hang");
    lab.wait_until_saved(Cli::Claude, "the task");
    let pid = lab.pid("api");
    signal(pid, Signal::STOP);
    fs::remove_dir_all(lab.user_home().join(".claude/projects")).unwrap();

    kill_and_wait(pid);
    lab.wait_for_turn("api", 1);

    assert_eq!(lab.remedies("api"), ["restart", "fresh_start"]);
    let last = lab.model.last();
    assert!(last.holds("the task") && last.holds("history was lost"));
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
    lab.claude("api", &["restart=never"], "@@hang@@");
    lab.wait("api", "thinking");
    let pid = lab.pid("api");

    lab.kill_daemon_for_good();
    signal(pid, Signal::TERM);
    until("it to exit", || !is_alive(pid));
    lab.wait("api", "failed");

    assert_eq!(lab.fields("api", "run.exited", "code"), ["143"]);
    assert_eq!(lab.hooks("api").last().unwrap(), "SessionEnd");
}
