//! `sheepdog run` on pipes, around a CLI that does one turn and exits.

use std::process::Child;

use serde_json::json;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, THINKING_TIMEOUT, set, task};
use crate::support::{Outcome, is_alive, kill_and_wait};

fn run(lab: &Lab, settings: &[&str], command: &[&str]) -> Child {
    lab.command(&[&["run", "--name", "api"], &set(settings)[..], &["--"], command].concat()).spawn().unwrap()
}

/// Kills it in the middle of a tool.
fn crash(lab: &Lab, cli: Cli, flags: &[&str]) -> Outcome {
    let running = run(lab, &[], &cli.headless(flags, &task("1*tool echo $$ >shell; sleep 600")));
    let shell = lab.pid_in("shell");
    lab.wait_until_saved(cli, TASK);

    kill_and_wait(lab.pid("api"));

    let outcome = Outcome::of(running);
    assert!(!is_alive(shell));
    outcome
}

#[track_caller]
fn assert_finished(lab: &Lab, outcome: &Outcome, is_resumed: bool) {
    assert_eq!(outcome.expect(0, "").stdout.matches("MOCK_DONE").count(), 1, "{outcome:?}");
    assert_eq!(lab.fields("api", "run.started", "resumed"), ["false".into(), is_resumed.to_string()]);
    let last = lab.model.last();
    assert!(last.mode == "ok" && last.holds(TASK));
}

/// Asserts that sheepdog makes that many runs, and ends as the CLI does without it.
#[track_caller]
fn assert_final(lab: &Lab, command: &[&str], runs: usize) {
    let plain = Outcome::of(lab.program(command[0]).args(&command[1..]).spawn().unwrap());
    let supervised = Outcome::of(run(lab, &[], command));
    assert!(plain.code != 0 && supervised.code == plain.code, "{plain:?}, but {supervised:?}");
    assert_eq!(lab.events("api", "run.started").len(), runs);
}

test_with!(claude, codex, gemini, qwen, copilot, pi: it_is_resumed_after_a_crash);
fn it_is_resumed_after_a_crash(cli: Cli) {
    let lab = Lab::new();
    let mut outcome = crash(&lab, cli, &[]);
    // A killed launcher's worker may live long enough to print an answer of its own.
    if cli != Cli::Claude && outcome.stdout.matches("MOCK_DONE").count() == 2 {
        outcome.stdout = outcome.stdout.replacen("MOCK_DONE", "", 1);
    }
    assert_finished(&lab, &outcome, true);
    assert!(lab.model.last().holds("cut short"));
    assert_eq!(lab.remedies("api"), ["restart"]);
}

test_with!(claude, gemini: after_a_crash_json_output_is_still_one_document);
fn after_a_crash_json_output_is_still_one_document(cli: Cli) {
    let lab = Lab::new();
    let outcome = crash(&lab, cli, &["--output-format", "json"]);
    assert_finished(&lab, &outcome, true);
    assert_eq!(outcome.json()[if cli == Cli::Claude { "result" } else { "response" }], "MOCK_DONE");
}

test_with!(claude, codex, gemini, qwen, copilot, pi: it_is_resumed_after_a_stall);
fn it_is_resumed_after_a_stall(cli: Cli) {
    let lab = Lab::new();
    let outcome = Outcome::of(run(&lab, &[THINKING_TIMEOUT], &cli.headless(&[], &task("1*hang"))));
    assert_finished(&lab, &outcome, cli.saves_an_unanswered_prompt());
    assert_eq!(lab.troubles("api"), ["stalled"]);
}

#[test]
#[ignore = "needs the real Gemini CLI: run lab/test"]
fn gemini_keeps_the_calls_of_a_turn_whose_request_hung() {
    let (lab, prompt) = (Lab::without_installed_hooks(), task("1*tool expr 6000 + 543 ==> 1*hang"));
    Outcome::of(run(&lab, &[THINKING_TIMEOUT], &Cli::Gemini.headless(&[], &prompt))).expect(0, "");
    assert!(lab.model.first("ok").holds("6543"));
}

#[test]
#[ignore = "needs the real Qwen Code: run lab/test"]
fn a_run_that_ends_on_its_structured_answer_is_done() {
    let (lab, prompt) = (Lab::new(), task(r#"call structured_output {"mended":true}"#));
    let flags = ["--json-schema", r#"{"type":"object","properties":{"mended":{"type":"boolean"}}}"#];
    let outcome = Outcome::of(run(&lab, &[], &Cli::Qwen.headless(&flags, &prompt)));
    assert!(outcome.expect(0, "").stdout.contains("mended"), "{outcome:?}");
}

test_with!(claude, codex, gemini, qwen, pi: it_is_resumed_after_a_usage_limit_resets);
fn it_is_resumed_after_a_usage_limit_resets(cli: Cli) {
    let lab = Lab::subscribed();
    let prompt = task(&cli.limit(cli.short_limit()));
    let outcome = Outcome::of(run(&lab, &[], &cli.headless(&[], &prompt)));
    assert_finished(&lab, &outcome, cli.saves_an_unanswered_prompt());
    assert_eq!(lab.alerts("api"), ["limited"]);
}

test_with!(claude, codex, gemini, copilot: a_usage_limit_is_known_when_its_two_outputs_are_one);
fn a_usage_limit_is_known_when_its_two_outputs_are_one(cli: Cli) {
    let (lab, prompt) = (Lab::subscribed(), task(&cli.limit(10800)));
    let mut shell = lab.program("sh");
    shell.args(["-c", r#"sheepdog start api -- "$@" 2>&1"#, "sh"]).args(cli.headless(&[], &prompt));
    Outcome::of(shell.spawn().unwrap()).expect(0, "");
    lab.wait("api", "limited");
}

test_with!(claude, codex, gemini: a_reset_beyond_limit_wait_ends_it_with_its_own_code);
fn a_reset_beyond_limit_wait_ends_it_with_its_own_code(cli: Cli) {
    assert_final(&Lab::subscribed(), &cli.headless(&[], &task(&cli.limit(10800))), 1);
}

test_with!(claude, codex, gemini, qwen, copilot, pi: a_refused_key_ends_it_with_its_own_code);
fn a_refused_key_ends_it_with_its_own_code(cli: Cli) {
    // A new run may pick up a login that has been renewed.
    assert_final(&Lab::new(), &cli.headless(&[], &task("401")), 2);
}

test_with!(pi: an_error_that_it_exits_0_after_is_no_success);
fn an_error_that_it_exits_0_after_is_no_success(cli: Cli) {
    let lab = Lab::new();
    lab.start("api", &[], &cli.headless(&["--mode", "json"], &task("quota")));
    lab.wait("api", "failed,done");
    assert_eq!(lab.status("api")["phase"], "failed");
}

// Codex has no such cap.
test_with!(claude, gemini: a_cap_on_turns_is_not_renewed);
fn a_cap_on_turns_is_not_renewed(cli: Cli) {
    let lab = Lab::new();
    let flags: &[&str] = if cli == Cli::Claude {
        &["--max-turns", "2"]
    } else {
        lab.write(".gemini/settings.json", json!({"model": {"maxSessionTurns": 2}}).to_string());
        &[]
    };
    assert_final(&lab, &cli.headless(flags, &task("loop date +%N")), 1);
    assert_eq!(lab.model.modes(), ["loop"; 4], "two without sheepdog, and two with it");
}
