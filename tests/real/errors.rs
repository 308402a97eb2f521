//! Turns that end on an error from the model's API.

use serde_json::Value;

use crate::cli::Cli;
use crate::lab::{Lab, TASK, THINKING_TIMEOUT, task};
use crate::support::until;

test_with!(claude, codex, gemini, qwen, copilot, pi: an_overloaded_api_is_tried_again_until_it_answers);
fn an_overloaded_api_is_tried_again_until_it_answers(cli: Cli) {
    let lab = Lab::new();
    // Gemini CLI does not give up, and Qwen Code takes minutes to, so there it is the deadline that ends the turn.
    let (settings, trouble): (&[&str], _) = if matches!(cli, Cli::Gemini | Cli::Qwen) {
        (&[THINKING_TIMEOUT], "stalled")
    } else {
        (&[], "errored")
    };
    lab.assign(cli.bold(), settings, &task("529"));
    let pid = lab.pid("api");

    lab.nth_event("api", "remedy", 1);
    lab.model.lift();
    lab.wait_for_finished_work();

    assert_eq!(lab.troubles("api"), [trouble]);
    let remedies = lab.remedies("api");
    assert!(remedies.iter().all(|remedy| remedy == "nudge" || remedy == "interrupt"), "{remedies:?}");
    assert_eq!((lab.pid("api"), lab.alerts("api")), (pid, vec![]));
}

test_with!(claude, codex, gemini, qwen, copilot, pi: a_refused_key_needs_a_person);
fn a_refused_key_needs_a_person(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], &task("401"));
    lab.nth_event("api", "run.started", 2);
    lab.assert_waits("needs_you");
    assert_eq!(lab.remedies("api"), ["restart"]);
}

/// Has the task refused as too long, in a conversation's second turn. Returns that conversation's id too.
fn finishes_after_overflowing(cli: Cli) -> (Lab, Value) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], "read everything %%fill%% please");
    lab.wait_until_done();
    let full = lab.status("api")["session_id"].clone();

    lab.ok(&["send", "api", TASK, "--wait", "90s"]);
    lab.model.first("ctx");
    // A summary of the conversation still has the first turn's directive.
    until("an answer to the task", || lab.model.last().mode != "ctx");
    lab.wait_until_done();
    assert!(lab.model.last().holds(TASK));
    (lab, full)
}

test_with!(claude: a_full_context_that_it_compacts_by_itself_needs_no_remedy);
fn a_full_context_that_it_compacts_by_itself_needs_no_remedy(cli: Cli) {
    let (lab, full) = finishes_after_overflowing(cli);
    assert_eq!((lab.remedies("api"), lab.alerts("api")), (vec![], vec![]));
    assert_eq!(lab.status("api")["session_id"], full);
}

test_with!(codex: a_full_context_that_a_nudge_has_it_compact_keeps_its_conversation);
fn a_full_context_that_a_nudge_has_it_compact_keeps_its_conversation(cli: Cli) {
    let (lab, full) = finishes_after_overflowing(cli);
    assert_eq!((lab.remedies("api"), lab.alerts("api")), (vec!["nudge".into()], vec![]));
    assert_eq!(lab.status("api")["session_id"], full);
}

test_with!(gemini: a_full_context_is_left_for_a_fresh_one_that_has_the_task);
fn a_full_context_is_left_for_a_fresh_one_that_has_the_task(cli: Cli) {
    let (lab, full) = finishes_after_overflowing(cli);
    assert_eq!(
        (lab.remedies("api"), lab.alerts("api")),
        (vec!["nudge".into(), "fresh_start".into()], vec![])
    );
    assert!(!lab.model.last().holds("read everything"));
    assert_ne!(lab.status("api")["session_id"], full);
}

test_with!(claude, codex, gemini, copilot: a_task_too_long_even_for_a_fresh_context_fails_with_one_alert);
fn a_task_too_long_even_for_a_fresh_context_fails_with_one_alert(cli: Cli) {
    let lab = Lab::new();
    lab.assign(cli.bold(), &[], &task("ctx"));
    lab.nth_event("api", "run.started", 2);
    lab.wait("api", "failed");
    assert_eq!(lab.remedies("api"), ["nudge", "fresh_start", "nudge", "give_up"]);
    assert_eq!(lab.alerts("api"), ["failed"]);
}
