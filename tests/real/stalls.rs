//! Turns that stop moving, or go round in a circle.

use std::fs;
use std::path::Path;

use crate::cli::Cli;
use crate::lab::{Lab, THINKING_TIMEOUT, TOOL_TIMEOUT, task};

/// Its evidence has to name the `culprit`.
fn is_interrupted_and_finishes(cli: Cli, timeout: &str, directive: &str, culprit: &str) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[timeout], &task(directive));
    let pid = lab.pid("api");

    lab.nth_event("api", "trouble.found", 1);
    lab.wait_for_finished_work();

    assert_eq!(lab.troubles("api"), ["stalled"]);
    assert_eq!(lab.remedies("api"), ["interrupt", "nudge"]);
    assert_eq!((lab.pid("api"), lab.alerts("api")), (pid, vec![]));
    assert!(lab.model.last().holds("cut short"));
    let evidence = lab.nth_event("api", "evidence", 1);
    assert!(evidence["seq"].as_u64() < lab.nth_event("api", "remedy", 1)["seq"].as_u64());
    let folder = Path::new(evidence["data"]["path"].as_str().unwrap());
    let summary = fs::read_to_string(folder.join("summary.txt")).unwrap();
    // On a crowded machine a spinner can pass for the cause, which is its first line, or keep it from being found.
    let is_crowded =
        summary.lines().next().is_some_and(|it| it.contains("busy loop") || it.contains("unknown"));
    let lines = if matches!(cli, Cli::Claude | Cli::Codex) && !is_crowded { 1 } else { usize::MAX };
    assert!(summary.lines().take(lines).any(|line| line.contains(culprit)), "{summary}");
}

test_with!(claude, codex, gemini, opencode, qwen, copilot, pi: a_request_with_no_response_is_interrupted_and_nudged);
fn a_request_with_no_response_is_interrupted_and_nudged(cli: Cli) {
    is_interrupted_and_finishes(cli, cli.thinking_timeout(), "1*hang", "127.0.0.1");
}

test_with!(claude, codex, gemini, opencode: a_stalled_stream_is_interrupted_and_nudged);
fn a_stalled_stream_is_interrupted_and_nudged(cli: Cli) {
    is_interrupted_and_finishes(cli, cli.thinking_timeout(), "1*stall", "127.0.0.1");
}

test_with!(claude, codex, gemini, qwen: a_stall_in_vim_mode_is_interrupted_and_nudged);
fn a_stall_in_vim_mode_is_interrupted_and_nudged(cli: Cli) {
    let lab = Lab::new();
    cli.turn_on_vim_mode(&lab.user_home());
    lab.assign(cli.bold(), &[cli.thinking_timeout()], &task("1*hang"));
    lab.wait_for_screen("api", "INSERT");

    lab.wait_for_finished_work();

    assert_eq!(lab.remedies("api"), ["interrupt", "nudge"]);
    assert_eq!(lab.alerts("api").len(), 0);
}

test_with!(claude, codex, gemini, qwen: a_long_prompt_arrives_whole_in_vim_s_normal_mode);
fn a_long_prompt_arrives_whole_in_vim_s_normal_mode(cli: Cli) {
    let lab = Lab::new();
    cli.turn_on_vim_mode(&lab.user_home());
    lab.assign(cli.bold(), &[], &task("1*hang"));
    lab.model.first("hang");
    lab.wait("api", "thinking");
    let long = (1..=150).map(|number| format!("line {number}")).collect::<Vec<_>>().join("\n");

    lab.ok(&["interrupt", "api"]);
    lab.ok(&["send", "api", &long, "--wait", "90s"]);

    assert!(lab.model.first("ok").holds(&long));
}

test_with!(opencode: the_mini_layout_takes_a_prompt_an_interrupt_and_a_nudge);
fn the_mini_layout_takes_a_prompt_an_interrupt_and_a_nudge(cli: Cli) {
    let lab = Lab::new();
    lab.start("api", &[cli.thinking_timeout()], &["opencode", "--mini"]);
    lab.wait("api", "idle");
    lab.ok(&["send", "api", &task("1*stall")]);

    lab.nth_event("api", "trouble.found", 1);
    lab.wait_for_finished_work();

    assert_eq!(lab.remedies("api"), ["interrupt", "nudge"]);
}

test_with!(claude, codex, gemini: a_stream_of_nothing_but_keep_alives_is_interrupted_and_nudged);
fn a_stream_of_nothing_but_keep_alives_is_interrupted_and_nudged(cli: Cli) {
    is_interrupted_and_finishes(cli, cli.thinking_timeout(), "1*ping", "");
}

test_with!(claude, codex, gemini, qwen, copilot, pi: a_blocked_tool_is_named_and_interrupted);
fn a_blocked_tool_is_named_and_interrupted(cli: Cli) {
    let calls = "1*tool echo first ;; mkfifo never; cat never ;; echo last";
    is_interrupted_and_finishes(cli, TOOL_TIMEOUT, calls, "cat never");
}

#[test]
#[ignore = "needs the real Gemini CLI: run lab/test"]
fn a_gemini_turn_that_hangs_after_it_has_started_a_server_keeps_its_history() {
    let lab = Lab::new();
    lab.assign(Cli::Gemini.bold(), &[THINKING_TIMEOUT], &task("1*bg sleep 600 ==> 1*hang"));

    assert!(lab.model.first("ok").holds("mock call"));

    assert_eq!(lab.remedies("api"), ["restart"]);
}

test_with!(claude, codex, gemini: a_call_repeated_for_ever_is_stopped_and_left_to_a_person);
fn a_call_repeated_for_ever_is_stopped_and_left_to_a_person(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &["loop_repeats=3"], &task("loop echo again"));

    lab.assert_waits("needs_you");

    let requests = lab.model.requests().len();
    lab.outlast(1);
    assert_eq!(lab.model.requests().len(), requests, "it is still spending");
    // Gemini CLI notices by itself, and asks in a dialog.
    if cli != Cli::Gemini {
        assert!(lab.troubles("api").iter().all(|trouble| trouble == "looping"));
        assert_eq!(lab.remedies("api")[..3], ["interrupt", "nudge", "interrupt"]);
    }
}
