//! `answer`, at a permission dialog.

use serde_json::Value;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, task};
use crate::support::Outcome;

/// Chooses the first option that begins like that.
fn answer(lab: &Lab, question: &Value, beginning: &str) -> Outcome {
    let mut options = question["options"].as_array().unwrap().iter().filter_map(Value::as_str);
    let label = options.find(|label| label.starts_with(beginning));
    let label = label.unwrap_or_else(|| panic!("no {beginning:?} in {question}"));
    lab.run(&["answer", "api", "--id", question["id"].as_str().unwrap(), label])
}

test_with!(claude, codex, gemini: denying_does_not_run_the_tool);
fn denying_does_not_run_the_tool(cli: Cli) {
    let (lab, [_, no]) = (Lab::new(), cli.yes_and_no());
    lab.assign(cli.cautious(), &[], &task("ask touch made"));

    answer(&lab, &lab.question(), no).expect(0, "");
    lab.wait("api", "idle");

    assert!(lab.status("api")["question"].is_null() && !lab.work.join("made").exists());
    assert_eq!(lab.remedies("api"), [""; 0]);
}

test_with!(claude, codex, gemini: approving_runs_the_tool_and_that_id_cannot_approve_the_next);
fn approving_runs_the_tool_and_that_id_cannot_approve_the_next(cli: Cli) {
    let (lab, [yes, _]) = (Lab::new(), cli.yes_and_no());
    let (prompt, made) = (task("ask touch made"), lab.work.join("made"));
    lab.assign(cli.cautious(), &[], &prompt);
    let first = lab.question();
    assert_eq!(first["kind"], "permission");
    assert!(first["text"].as_str().is_some_and(|text| text.contains("touch made") && !text.contains(TASK)));

    answer(&lab, &first, yes).expect(0, "");
    lab.wait_for_finished_work();
    std::fs::remove_file(&made).expect("the tool ran");

    lab.ok(&["send", "api", &prompt, "--wait", "90s"]);
    let second = lab.question();
    answer(&lab, &first, yes).expect(3, "has changed");
    assert_eq!(lab.question(), second);
    assert!(!made.exists());
}
