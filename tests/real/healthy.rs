//! Agents that only look stuck.

use serde_json::json;

use crate::cli::Cli;
use crate::lab::{Lab, STALL_SECONDS, THINKING_TIMEOUT, TOOL_TIMEOUT, set, task};
use crate::support::until;

const IMPATIENT: [&str; 2] = [THINKING_TIMEOUT, "probe_interval=1s"];

/// For an agent that never begins a turn, so that no deadline at all should apply to it.
const HASTY: [&str; 3] = ["thinking_timeout=1s", "tool_timeout=1s", "probe_interval=1s"];

/// Longer than thinking may take.
const LONG: u32 = STALL_SECONDS + 5;

/// A key would cut a request short, or show as another, so the model's view of the run is part of this.
#[track_caller]
fn assert_untouched(lab: &Lab, requests: &[&str], alerts: &[&str]) {
    assert_eq!((lab.remedies("api"), lab.troubles("api")), (vec![], vec![]));
    assert_eq!(lab.model.modes(), requests);
    assert_eq!(lab.alerts("api"), alerts);
    assert!(!lab.hooks("api").contains(&"Interrupt".into()));
}

test_with!(claude, codex, gemini, qwen, copilot, pi: an_answer_that_streams_slowly_is_progress);
fn an_answer_that_streams_slowly_is_progress(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &IMPATIENT, &task(&format!("slow {LONG}")));
    lab.wait_until_done();
    assert_untouched(&lab, &["slow"], &[]);
    assert!(!lab.events("api", "progress").is_empty());
}

test_with!(claude, codex, gemini, opencode, qwen, copilot, pi: a_quiet_tool_may_run_for_longer_than_thinking_may);
fn a_quiet_tool_may_run_for_longer_than_thinking_may(cli: Cli) {
    let lab = Lab::new();
    // Qwen Code refuses a command that begins with `sleep`.
    let (settings, long) =
        ([cli.thinking_timeout(), "probe_interval=1s"], if cli == Cli::OpenCode { 45 } else { LONG });
    // The end of a call that was made beside it is not its own.
    let calls = format!("tool echo first ;; true && sleep {long} && touch slept ;; echo last");
    lab.assign(cli.bold(), &settings, &task(&calls));
    // A slow start and the tool together may outlast one wait.
    lab.wait("api", "tool");
    lab.wait_for_finished_work();
    assert_untouched(&lab, &["tool", "ok"], &[]);
    assert!(lab.work.join("slept").exists());
}

test_with!(claude, codex, gemini: a_retry_that_it_shows_is_waited_for);
fn a_retry_that_it_shows_is_waited_for(cli: Cli) {
    let lab = Lab::new();
    // Codex shows no countdown that could extend its deadline.
    let wait = if cli == Cli::Codex { 2 } else { STALL_SECONDS };
    lab.assign(cli.bold(), &IMPATIENT, &task(&format!("2*429 {wait}")));
    lab.wait_for_finished_work();
    assert_untouched(&lab, &["429", "429", "ok"], &[]);
}

test_with!(claude, codex, gemini, opencode: a_permission_dialog_gets_one_alert_and_no_key);
fn a_permission_dialog_gets_one_alert_and_no_key(cli: Cli) {
    let lab = Lab::new();
    lab.assign(
        cli.cautious(),
        &[cli.thinking_timeout(), TOOL_TIMEOUT, "probe_interval=1s"],
        &task("ask touch approved"),
    );
    let question = lab.question();
    lab.run(&["send", "api", "yes"]).expect(3, "waiting for a person");

    lab.outlast(STALL_SECONDS);

    assert_untouched(&lab, &["ask"], &["needs_you"]);
    assert!(!lab.work.join("approved").exists());
    assert_eq!((lab.question(), &lab.status("api")["phase"]), (question, &json!("needs_you")));
}

test_with!(claude, codex, gemini: a_trust_dialog_gets_one_alert_and_no_key);
fn a_trust_dialog_gets_one_alert_and_no_key(cli: Cli) {
    let lab = Lab::new();
    let untrusted = tempfile::tempdir().unwrap();
    // Codex asks only about a repository.
    assert!(lab.program("git").args(["init", "-q"]).arg(untrusted.path()).status().unwrap().success());
    let start = ["start", "api", "--dir", untrusted.path().to_str().unwrap()];
    // Gemini CLI sends its first prompt without waiting for the answer.
    let prompt: &[&str] = if cli == Cli::Gemini { &[] } else { &["--prompt", "hello"] };
    lab.ok(&[&start[..], prompt, &set(&HASTY), &["--", cli.name()]].concat());
    let question = lab.question();
    lab.run(&["send", "api", "yes"]).expect(3, "waiting for a person");

    lab.outlast(1);

    assert_untouched(&lab, &[], &["needs_you"]);
    assert_eq!((&question["kind"], &lab.question()), (&json!("trust"), &question));
}

test_with!(claude, codex, gemini, opencode, qwen, copilot, pi: an_idle_prompt_gets_no_key);
fn an_idle_prompt_gets_no_key(cli: Cli) {
    let lab = Lab::new();
    lab.start("api", &HASTY, cli.cautious());
    lab.wait("api", "idle");
    until("an input box", || lab.json(&["explain", "api"])["can_type"] == true);

    lab.outlast(1);

    assert_untouched(&lab, &[], &[]);
    assert_eq!(lab.status("api")["last_turn"], json!(null));
    let explained = lab.json(&["explain", "api"]);
    assert_eq!((&explained["can_type"], &explained["deadlines"]), (&json!(true), &json!([])));
}

test_with!(claude, codex, gemini, opencode, qwen, copilot, pi: at_its_prompt_it_answers_a_probe_and_mends_a_spoilt_screen);
fn at_its_prompt_it_answers_a_probe_and_mends_a_spoilt_screen(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], &task("ok"));
    lab.wait_for_finished_work();

    std::fs::write(format!("/proc/{}/fd/1", lab.pid("api")), "\r\nSTRAY".repeat(40)).unwrap();

    until("the stray output", || lab.ok(&["logs", "api", "--raw"]).matches("STRAY").count() == 40);
    until("a new drawing", || !lab.ok(&["screen", "api"]).trim_end().ends_with("STRAY"));
    until("an input box", || lab.json(&["explain", "api"])["can_type"] == true);
    assert_eq!(lab.json(&["check", "api"])["responded"], true);
    assert_untouched(&lab, &["ok"], &[]);
}

test_with!(claude, codex, gemini, copilot: a_shell_left_in_the_background_does_not_keep_it_working);
fn a_shell_left_in_the_background_does_not_keep_it_working(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &IMPATIENT, &task("bg sleep 600"));
    lab.wait_for_finished_work();
    // A last probe may still be out.
    until("no deadline", || lab.json(&["explain", "api"])["deadlines"] == json!([]));
    assert_eq!(lab.remedies("api"), [""; 0]);
}
