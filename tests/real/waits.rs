//! What an agent waits for between its turns, and ends that only look quiet.

use std::fs;

use serde_json::Value;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, task};
use crate::support::{Signal, kill_and_wait, signal, until};

fn is_told(lab: &Lab, words: &str) {
    until(words, || lab.model.requests().pop().is_some_and(|last| last.holds(words)));
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_background_command_and_a_wake_up_are_shown_and_named_after_a_crash() {
    let wake_up = r#"1*call ScheduleWakeup {"delaySeconds":600,"reason":"x","prompt":"look again"}"#;
    for (directive, kind, what) in
        [("1*bg sleep 600", "command", "sleep 600"), (wake_up, "wake_up", "look again")]
    {
        let lab = Lab::new();
        lab.assign(Cli::Claude.bold(), &[], &task(directive));
        lab.wait_until_done();
        let awaited = lab.status("api")["waits_for"][0].take();
        assert_eq!((awaited["kind"].as_str(), awaited["what"].as_str()), (Some(kind), Some(what)));
        lab.wait_until_saved(Cli::Claude, "MOCK_DONE");

        kill_and_wait(lab.pid("api"));

        is_told(&lab, &format!("This is gone: the {} `{what}`", kind.replace('_', "-")));
    }
}

test_with!(qwen, copilot: a_task_is_not_over_while_a_background_shell_is_to_wake_the_agent);
fn a_task_is_not_over_while_a_background_shell_is_to_wake_the_agent(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], &task("1*bg until [ -e go ]; do sleep 0.2; done"));
    until("its wait", || lab.status("api")["waits_for"][0]["kind"] == "background_work");
    lab.outlast(3);
    assert_eq!(lab.events("api", "task.ended").len(), 0);

    lab.write("go", "");

    lab.ok(&["wait", "api", "--until", "finished", "--timeout", "90s"]);
    assert_eq!(lab.status("api")["waits_for"][0], Value::Null);
}

#[test]
#[ignore = "needs the real Qwen Code: run lab/test"]
fn a_wake_up_of_qwen_code_is_shown() {
    let lab = Lab::new();
    let wake_up = r#"1*call loop_wakeup {"delaySeconds":600,"prompt":"look again"}"#;
    lab.assign(Cli::Qwen.bold(), &[], &task(wake_up));
    lab.wait_until_done();

    let awaited = lab.status("api")["waits_for"][0].take();

    assert!(awaited["what"] == "look again" && awaited["due"].is_string(), "{awaited}");
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_headless_run_that_a_signal_makes_exit_0_in_its_turn_has_failed() {
    let lab = Lab::new();
    lab.start("api", &[], &Cli::Claude.headless(&[], &task("1*tool true ==> 1*hang")));
    lab.model.first("hang");

    signal(lab.pid("api"), Signal::INT);

    lab.wait("api", "failed");
    assert_eq!(lab.fields("api", "run.exited", "code"), ["0"]);
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_lock_that_a_killed_git_has_left_is_named() {
    let lab = Lab::new();
    fs::create_dir(lab.work.join(".git")).unwrap();
    lab.assign(Cli::Claude.bold(), &[], &task("1*tool sleep 600"));
    lab.wait("api", "tool");
    lab.wait_until_saved(Cli::Claude, "mock call");
    fs::write(lab.work.join(".git/index.lock"), "").unwrap();

    kill_and_wait(lab.pid("api"));

    is_told(&lab, ".git/index.lock");
}

test_with!(claude, opencode: a_signal_from_outside_in_a_turn_is_a_crash_although_it_exits_0);
fn a_signal_from_outside_in_a_turn_is_a_crash_although_it_exits_0(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], &task("1*slow 100"));
    until("the request", || !lab.model.modes().is_empty());
    lab.wait("api", "thinking");
    lab.wait_until_saved(cli, TASK);

    signal(lab.pid("api"), if cli == Cli::Claude { Signal::INT } else { Signal::TERM });

    is_told(&lab, "cut short");
    assert_eq!(lab.fields("api", "run.exited", "code"), ["0"]);
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_wait_for_idle_outlasts_a_turn_that_is_tried_again() {
    let lab = Lab::new();
    lab.assign(Cli::Claude.bold(), &[], &task("529"));
    lab.nth_event("api", "trouble.found", 1);
    lab.model.lift();

    lab.wait("api", "idle");

    assert_eq!(lab.status("api")["last_turn"]["outcome"], "completed");
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_variable_s_value_in_a_background_command_is_masked_in_the_log() {
    let lab = Lab::new();
    let prompt = task("1*bg sleep 600 # hunter2-9f8e7d6c5b4a");
    let start = [&["start", "api", "--prompt", &prompt, "--"], Cli::Claude.bold()].concat();
    assert!(lab.command(&start).env("DEPLOY_TOKEN", "hunter2-9f8e7d6c5b4a").status().unwrap().success());
    lab.wait_until_done();

    let hooks = serde_json::to_string(&lab.events("api", "hook")).unwrap();

    assert!(hooks.contains(r#""what":"sleep 600 # $DEPLOY_TOKEN""#) && !hooks.contains("hunter2"), "{hooks}");
}

#[test]
#[ignore = "needs the real Claude Code: run lab/test"]
fn a_compaction_after_its_last_turn_is_no_work_to_go_on_with() {
    let lab = Lab::new();
    lab.assign(Cli::Claude.bold(), &[], &task("ok"));
    lab.wait_until_done();
    lab.ok(&["send", "api", "/compact", "--wait", "90s"]);
    lab.wait_until_saved(Cli::Claude, "isCompactSummary");
    lab.wait("api", "idle");

    kill_and_wait(lab.pid("api"));

    lab.nth_event("api", "run.started", 2);
    lab.wait("api", "idle");
    assert!(!lab.model.requests().iter().any(|request| request.holds("cut short")));
}
