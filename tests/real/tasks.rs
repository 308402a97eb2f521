//! Checks, the queue, and questions that nobody answers.

use serde_json::Value;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, task};
use crate::support::kill_and_wait;

/// It fails until the model has obeyed what it prints.
const CHECK: &str = "test -e mended || { echo 'a post is loose %%tool touch mended%% still'; exit 1; }";

fn lab_with_check() -> Lab {
    let lab = Lab::new();
    lab.write("check", CHECK);
    lab
}

fn outcomes(lab: &Lab) -> Vec<(String, u64)> {
    let outcome = |task: &Value| (task["state"].as_str().unwrap().into(), task["rounds"].as_u64().unwrap());
    lab.json(&["task", "ls", "--json"]).as_array().unwrap().iter().map(outcome).collect()
}

test_with!(claude, codex, gemini, opencode, qwen, copilot, pi: a_failed_check_gets_another_round_and_the_next_task_a_new_conversation);
fn a_failed_check_gets_another_round_and_the_next_task_a_new_conversation(cli: Cli) {
    let lab = lab_with_check();
    lab.assign(cli.bold(), &["done_when=sh check"], TASK);
    lab.ok(&["task", "add", "api", "paint the gate"]);

    lab.wait("api", "done");

    assert_eq!(outcomes(&lab), [("passed".into(), 2), ("passed".into(), 1)]);
    assert!(lab.model.first("tool").holds("a post is loose"));
    let last = lab.model.last();
    assert!(last.holds("paint the gate") && !last.holds(TASK));
    assert_eq!((lab.remedies("api"), lab.alerts("api")), (vec![], vec![]));
}

test_with!(claude, codex, gemini, opencode, qwen, copilot, pi: a_headless_run_exits_by_its_check);
fn a_headless_run_exits_by_its_check(cli: Cli) {
    let lab = lab_with_check();
    let run = |check| lab.run(&[&["run", "--done-when", check, "--"], &cli.headless(&[], TASK)[..]].concat());

    run("sh check").expect(0, "");
    assert!(lab.model.first("tool").holds(TASK), "the second round is in the same conversation");

    run("sh no-such-check").expect(1, "");
}

test_with!(claude, codex, gemini, opencode, qwen, copilot: a_dialog_that_nobody_answers_is_declined);
fn a_dialog_that_nobody_answers_is_declined(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.cautious(), &["answer_timeout=2s"], &task("1*ask touch approved"));

    lab.ok(&["wait", "api", "--until", "finished", "--timeout", "90"]);

    assert!(lab.model.last().holds("Find another way") && !lab.work.join("approved").exists());
    assert_eq!(lab.fields("api", "decision", "decision"), ["declined"]);
}

test_with!(claude, codex, gemini, opencode, copilot: a_turn_that_ends_on_a_question_needs_a_person_and_stays_idle);
fn a_turn_that_ends_on_a_question_needs_a_person_and_stays_idle(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], &task("say Oak or pine?"));

    let alert = lab.nth_event("api", "alert", 1);

    assert_eq!(alert["data"]["message"], "it asks: Oak or pine?");
    let status = lab.status("api");
    assert_eq!((&status["phase"], &status["needs_you"]), (&"idle".into(), &true.into()));
}

test_with!(claude: a_check_whose_keeper_is_killed_is_run_again_and_costs_no_round);
fn a_check_whose_keeper_is_killed_is_run_again_and_costs_no_round(cli: Cli) {
    let lab = Lab::new();
    lab.write("check", "test -e first || { echo $$ >first; sleep 600; }");
    lab.assign(cli.bold(), &["done_when=sh check"], TASK);
    let check = lab.pid_in("first");

    kill_and_wait(lab.keeper_pid("api"));

    lab.wait("api", "done");
    assert_eq!(outcomes(&lab), [("passed".into(), 1)]);
    assert_eq!((lab.model.modes().len(), crate::support::is_alive(check)), (1, false));
}
