//! Checks, rounds, the queue, and questions that nobody answers.

use serde_json::json;
use sheepdog::model::{Activity, NewTask, Phase};
use sheepdog::policy::{Keystroke, Observation, Opening};
use sheepdog::protocol::api::Stopper;
use sheepdog::protocol::keeper::{CheckOutcome, Report};

use crate::world::{KILLED, World, exited};

fn why(world: &World) -> String {
    world.agent.tasks().find_map(|task| task.why.clone()).unwrap()
}

#[test]
fn a_failed_check_is_sent_as_text_and_a_passed_one_ends_the_agent() {
    let mut world = World::with_tasks(&[], &["mend it"]);

    world.end_round(exited(2, "FAILED\n@secret.txt"));

    let words = world.take_nudge("5s");
    assert!(words.contains("exited with code 2") && words.contains("FAILED\n\\@secret.txt"), "{words}");
    world.end_round(exited(0, ""));
    assert_eq!((world.phase(), world.task_states()), (Phase::Done, vec!["passed"]));
    assert_eq!((world.remedies(), world.alerts()), (vec![], vec![]));
}

#[test]
fn a_task_is_given_up_after_done_rounds_and_does_not_block_the_next() {
    let mut world = World::with_tasks(&["done_rounds=2"], &["first", "second"]);
    world.end_round(exited(1, "one"));
    world.take_nudge("5s");

    world.end_round(exited(1, "two"));

    assert_eq!(world.task_states(), ["failed", "running"]);
    assert!(why(&world).contains("after 2 rounds"));
    assert!(matches!(world.openings().pop(), Some(Opening::Fresh { .. })));
    world.come_up();
    world.begin_turn("second");
    world.end_round(exited(0, ""));
    assert_eq!((world.phase(), world.task_states()), (Phase::Failed, vec!["failed", "passed"]));
}

#[test]
fn two_rounds_that_change_neither_the_files_nor_the_failure_end_a_task() {
    for (files_change, state) in [(false, "failed"), (true, "running")] {
        let mut world = World::with_tasks(&[], &["mend it"]);
        for round in 0..3 {
            if round > 0 {
                world.take_nudge("5s");
            }
            world.files.digest = Some(1 + round * u64::from(files_change));
            world.end_round(exited(1, &format!("1 failed in 0.{round}s")));
        }
        assert_eq!(world.task_states(), [state]);
    }
}

#[test]
fn a_check_that_cannot_be_run_is_reported_at_once() {
    let mut world = World::with_tasks(&[], &["mend it"]);

    world.end_round(CheckOutcome::NotRun("make: not found".into()));
    world.pass("2s");

    assert_eq!((world.phase(), world.strokes()), (Phase::Failed, vec![]));
    assert!(world.alerts()[0].contains("make: not found"));
}

#[test]
fn a_check_waits_for_a_background_command() {
    let mut world = World::with_tasks(&[], &["mend it"]);
    let running = json!([{"id": "b1", "type": "shell", "status": "running", "command": "make"}]);
    world.hook("Stop", json!({"background_tasks": running}));
    world.show("", Activity::Done);

    world.pass("10m");

    assert!(world.checks().is_empty());
    world.begin_turn("the command has ended");
    world.end_round(exited(0, ""));
    assert_eq!(world.task_states(), ["passed"]);
}

#[test]
fn a_check_outlasts_the_daemon_and_its_verdict_a_crash() {
    let mut world = World::with_tasks(&[], &["mend it"]);
    world.end_turn();
    world.pass("3s");
    world.restart_daemon();
    world.pass("1m");
    let [ticket] = world.checks()[..] else { panic!("{:?}", world.checks()) };

    world.observe(Observation::Report(Report::Checked { ticket, outcome: exited(1, "a loose post") }));
    world.exit(KILLED);
    world.pass("10s");

    let opening = world.openings().pop();
    assert!(
        matches!(&opening, Some(Opening::Resume { prompt: Some(it), .. }) if it.contains("a loose post")),
        "{opening:?}"
    );
}

#[test]
fn a_stopped_task_goes_on_when_the_agent_is_started() {
    let mut world = World::with_tasks(&[], &["first", "second"]);
    world.act(|agent, now| agent.stop(Stopper::Person, now));
    world.pass("1h");
    assert_eq!(world.task_states(), ["running", "queued"]);

    world.act(|agent, now| agent.start(None, now));

    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: Some(_), .. })));
}

#[test]
fn a_new_prompt_does_not_pass_for_the_task_that_was_stopped() {
    let mut world = World::with_tasks(&["done_when=other"], &["first"]);
    world.act(|agent, now| agent.stop(Stopper::Person, now));

    world.act(|agent, now| agent.start(Some("something else".into()), now));

    assert_eq!(world.task_states(), ["cancelled", "running"]);
}

#[test]
fn a_start_tries_a_failed_task_again_although_a_later_one_passed() {
    let mut world = World::with_tasks(&["done_rounds=1"], &["first", "second"]);
    world.end_round(exited(1, ""));
    world.come_up();
    world.begin_turn("second");
    world.end_round(exited(0, ""));

    world.act(|agent, now| agent.start(None, now));

    assert_eq!(world.task_states(), ["failed", "passed", "running"]);
    assert_eq!(world.view().task.unwrap().prompt, "first");
}

#[test]
fn a_task_that_a_person_has_interrupted_and_left_needs_them_and_goes_on_at_answer_timeout() {
    let mut world = World::with_tasks(&["answer_timeout=10m"], &["mend it"]);
    world.act(|agent, now| agent.interrupt(None, now));
    world.heed_interrupt();
    world.pass_until("2m", |world| !world.checks().is_empty());
    world.observe(Observation::Report(Report::Checked { ticket: world.checks()[0], outcome: exited(1, "") }));
    world.pass("1m");
    assert!(world.view().needs_you && world.alerts().len() == 1);

    world.pass_until("10m", |world| world.strokes().len() > 1);

    assert!(world.take_nudge("5s").contains("Do not repeat that step"));
}

fn ask(world: &mut World) {
    world.hook(
        "Stop",
        json!({"last_assistant_message": "I see two ways.\n\nOak or pine?", "background_tasks": []}),
    );
    world.show("", Activity::Done);
    world.pass("3s");
    let ticket = *world.checks().last().unwrap();
    world.observe(Observation::Report(Report::Checked { ticket, outcome: exited(1, "no shed") }));
}

#[test]
fn a_closing_question_waits_for_a_person() {
    let mut world = World::with_tasks(&[], &["build a shed"]);

    ask(&mut world);
    world.pass("8h");

    assert_eq!((world.phase(), world.view().needs_you, world.strokes()), (Phase::Idle, true, vec![]));
    assert!(matches!(&world.alerts()[..], [alert] if alert.contains("Oak or pine?")));
}

#[test]
fn with_answer_timeout_it_is_told_to_decide() {
    let mut world = World::with_tasks(&["answer_timeout=10m"], &["build a shed"]);

    ask(&mut world);
    world.pass("9m");

    assert_eq!(world.strokes(), []);
    let words = world.take_nudge("2m");
    assert!(words.contains("Decide for yourself") && words.contains("no shed"), "{words}");
    assert!(!world.view().needs_you);
}

#[test]
fn with_answer_timeout_a_permission_is_declined_and_never_approved() {
    let mut world = World::with_tasks(&["answer_timeout=10m"], &["fell the tree"]);
    world.hook("PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": "rm -r tree"}}));
    world.show("Do you want to proceed?\n", Activity::Blocked);

    world.pass_until("11m", |world| !world.strokes().is_empty());

    assert_eq!(world.strokes(), [Keystroke::Dismiss]);
}

#[test]
fn a_round_that_a_draft_keeps_from_being_typed_needs_a_person() {
    let mut world = World::with_tasks(&[], &["mend it"]);
    world.end_round(exited(2, "FAILED"));
    world.person_types("half a thought");

    world.pass("5m");

    assert_eq!((world.phase(), world.alerts().len()), (Phase::NeedsYou, 1));
    assert!(world.alerts()[0].ends_with("a person's draft"), "{:?}", world.alerts());
    let pasted = world.strokes().len();
    world.person_types("");
    world.pass_until("61s", |world| world.strokes().len() > pasted);
}

#[test]
fn a_turn_that_only_a_screen_tells_of_ends_its_task_although_no_snapshot_saw_it_at_work() {
    for is_slow_to_begin in [false, true] {
        let mut world = World::start_as("a", "claude", &[], |traits| {
            (traits.has_transcript, traits.expects_hooks, traits.starts_unprompted) = (false, false, true);
        });
        world.show("", Activity::Idle);
        let task = NewTask { prompt: "mend it".into(), done_when: None };
        world.act(|agent, now| agent.add_task(task, now));
        world.pass_until("10s", |world| world.openings().len() == 2);
        world.show("", Activity::Idle);
        world.pass_until("10s", |world| !world.strokes().is_empty());
        world.draft = "mend it".into();
        world.redraw();
        world.pass_until("10s", |world| world.strokes().last() == Some(&Keystroke::Submit));
        world.draft.clear();

        world.show("● mended", Activity::Idle);
        world.pass("4s");
        if is_slow_to_begin {
            world.show("✻ Pondering…", Activity::Working);
        }
        world.pass("1m");

        assert_eq!(world.task_states(), [if is_slow_to_begin { "running" } else { "ended" }]);
    }
}
