//! Errors and interrupts, with each habit that a CLI may have.

use std::time::Duration;

use serde_json::json;
use sheepdog::model::{Activity, Outcome, Phase, Trouble};
use sheepdog::policy::{
    Action, FailureKind::*, Keystroke, LastOutput, Observation, Opening, OpeningPrompt, Traits,
};
use sheepdog::protocol::api::Stopper;

use crate::world::{KILLED, World, code};

const OVERLOADED: &str = "∷ API Error: 529 Overloaded";

fn thinking(change: impl FnOnce(&mut Traits)) -> World {
    let mut world = World::start_as("a", "claude", &[], change);
    world.come_up();
    world.begin_turn("the task");
    world
}

#[test]
fn a_full_context_gets_one_prompt_to_make_room_and_then_a_fresh_start() {
    let mut world = World::thinking(&[]);
    world.fail(ContextFull, "too long", None);
    world.take_nudge("10s");
    world.fail(ContextFull, "too long", None);
    world.pass("20s");
    assert_eq!(world.remedies(), ["nudge", "fresh_start"]);
    assert!(
        matches!(&world.openings()[1], Opening::Fresh { task: OpeningPrompt::Handover(Some(it)), .. } if it == "the task")
    );
}

#[test]
fn an_error_that_no_hook_tells_of_is_read_from_the_screen() {
    let mut world = World::thinking(&[]);
    world.show(OVERLOADED, Activity::Error);
    world.pass("3s");
    assert_eq!(world.view().trouble, Some(Trouble::Errored));
}

#[test]
fn an_error_that_no_rule_knows_is_left_to_a_person() {
    let mut world = World::thinking(&[]);
    world.show("", Activity::Error);
    world.pass("1h");
    assert_eq!((world.phase(), world.strokes()), (Phase::NeedsYou, vec![]));
}

#[test]
fn a_stop_hook_that_follows_an_error_too_does_not_reset_the_ladder() {
    let mut world = thinking(|traits| traits.fails_silently = true);
    for nudges in 0..=5 {
        world.hook("Stop", json!({}));
        world.show(OVERLOADED, Activity::Idle);
        world.pass("2s");
        assert_eq!(world.view().last_turn.unwrap().outcome, Outcome::Failed);
        if nudges < 5 {
            world.take_nudge("3m");
        }
    }
    world.pass("3m");
    assert_eq!(world.remedies().last(), Some(&"restart"));
}

#[test]
fn with_no_hooks_a_flicker_does_not_end_a_turn() {
    let mut world = World::start("claude", &[]);
    for (above, activity) in [("✻ Pondering…", Activity::Working), ("", Activity::Idle)].repeat(3) {
        world.show(above, activity);
        world.pass("500ms");
        assert_eq!(world.phase(), Phase::Working);
    }
    world.pass("1s");
    assert_eq!((world.phase(), world.view().last_turn.unwrap().outcome), (Phase::Idle, Outcome::Completed));
}

#[test]
fn a_cli_that_forgets_its_prompt_is_reminded_of_it() {
    let mut world = thinking(|traits| traits.forgets_prompt = true);
    assert!(world.take_nudge("7m").ends_with("The task: the task"));
}

#[test]
fn a_cli_that_cannot_be_resumed_with_a_prompt_has_it_typed_once_it_has_warmed_up() {
    let mut world = World::start_as("a", "claude", &[], |traits| {
        (traits.resumes_unprompted, traits.warm_up) = (true, Duration::from_secs(4));
    });
    world.come_up();
    world.begin_turn("the task");
    world.exit(KILLED);
    assert!(matches!(world.openings()[1], Opening::Resume { prompt: None, .. }));
    world.come_up();
    world.pass("3900ms");
    assert_eq!((world.phase(), world.strokes()), (Phase::Starting, vec![]));
    assert_eq!(world.take_nudge("1s"), world.agent.spec().settings.nudge);
}

#[test]
fn an_interrupt_that_is_acted_on_late_is_still_followed_by_its_nudge() {
    let mut world = World::thinking(&[]);
    world.hook("PreToolUse", json!({"tool_use_id": "t"}));
    world.pass("1h15s");
    assert_eq!(world.strokes(), [Keystroke::Interrupt]);
    world.hook("PostToolUseFailure", json!({"tool_use_id": "t"}));
    world.take_nudge("5s");
}

#[test]
fn a_prompt_given_to_start_outlasts_a_run_that_never_took_it() {
    let mut world = World::thinking(&[]);
    world.end_turn();
    world.act(|agent, now| agent.stop(Stopper::Person, now));
    world.act(|agent, now| agent.start(Some("the next task".into()), now));
    world.exit(KILLED);
    assert!(
        matches!(&world.openings()[2], Opening::Resume { prompt: Some(it), .. } if it == "the next task")
    );
    world.observe(Observation::LastOutput { run: world.run(), output: LastOutput::NoConversation });
    world.exit(code(1));
    world.pass("2s");
    assert!(
        matches!(&world.openings()[3], Opening::Fresh { task: OpeningPrompt::Handover(Some(it)), .. } if it == "the next task")
    );
}

#[test]
fn a_reboot_does_not_undo_a_quit() {
    let mut world = World::idle(&[]);
    world.hook("SessionEnd", json!({"reason": "prompt_input_exit"}));
    world.observe(Observation::Rebooted);
    assert_eq!((world.phase(), world.openings().len()), (Phase::Stopped, 1));
}

#[test]
fn a_keeper_that_does_not_end_a_run_is_replaced() {
    let mut world = World::idle(&[]);
    world.act(|agent, now| {
        agent.stop(Stopper::Person, now);
        Vec::new()
    });
    world.pass("70s");
    assert_eq!(world.actions.last().map(|(_, action)| action), Some(&Action::KillKeeper));
    world.observe(Observation::KeeperLost);
    assert_eq!(world.phase(), Phase::Stopped);
}

#[test]
fn the_ends_of_a_prompt_are_kept_from_being_taken_for_commands() {
    for (sent, pasted) in
        [("!ls", " !ls"), ("see a\\", "see a\\ "), ("read @a.rs", "read @a.rs "), ("plain", "plain")]
    {
        let mut world = World::idle(&[]);
        world.act(|agent, now| agent.send(sent.into(), now));
        assert_eq!(world.strokes(), [Keystroke::Paste(pasted.into())]);
    }
}
