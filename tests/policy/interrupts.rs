//! Interrupts that are ignored, heard late, or made by a person.

use serde_json::json;
use sheepdog::model::Activity;
use sheepdog::policy::{Action, Keystroke, Opening, Signal, Trace};
use sheepdog::protocol::keeper::Probed;

use crate::loops::repeat;
use crate::transcripts::record;
use crate::world::{KILLED, World};

#[test]
fn an_interrupt_that_was_ignored_does_not_block_later_remedies() {
    let mut world = World::thinking(&[]);
    world.pass("6m10s");
    world.signal(Signal::Wrote);
    world.pass("2m");
    repeat(&mut world, &["make"], 5);
    assert_eq!((world.strokes(), world.remedies()), (vec![Keystroke::Interrupt; 2], vec![]));
}

#[test]
fn a_turn_that_a_person_interrupted_just_before_sheepdog_is_not_gone_on_with() {
    let mut world = World::thinking(&[]);
    world.holds_writes = true;
    world.pass("6m");
    world.hook("Interrupt", json!({}));
    world.refuse_key();
    world.exit(KILLED);
    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: None, .. })));
}

#[test]
fn a_person_s_interrupt_is_pressed_again_when_output_has_moved_the_input_box() {
    let mut world = World::thinking(&[]);
    world.holds_writes = true;
    world.act(|agent, now| agent.interrupt(None, now));
    world.refuse_key();
    world.holds_writes = false;

    world.redraw();
    world.heed_interrupt();

    let replies =
        world.pick(|action| if let Action::Sent(result) = action { Some(result.is_ok()) } else { None });
    assert_eq!((world.strokes().len(), replies), (2, vec![true]));
}

#[test]
fn a_person_s_interrupt_fails_at_once_when_a_dialog_has_come_in_its_way() {
    let mut world = World::thinking(&[]);
    world.holds_writes = true;
    world.act(|agent, now| agent.interrupt(Some("do this instead".into()), now));
    world.refuse_key();

    world.show("", Activity::Blocked);

    let replies =
        world.pick(|action| if let Action::Sent(result) = action { Some(result.is_ok()) } else { None });
    assert_eq!(replies, [false]);
}

#[test]
fn a_restart_follows_the_pause_that_began_while_an_interrupt_went_unheard() {
    let mut world = World::thinking(&[]);
    world.pass_until("7m", |world| !world.strokes().is_empty());
    world.act(|agent, now| agent.pause(None, now));
    world.pass("10m");
    assert!(world.view().detail.unwrap().ends_with("no remedy is applied, because it is paused"));

    world.act(|agent, now| agent.unpause(now));

    world.pass_until("7m", |world| world.openings().len() == 2);
}

#[test]
fn a_turn_that_reads_its_interrupt_only_after_a_debugger_has_left_is_nudged() {
    let mut world = World::thinking(&[]);
    world.pass_until("7m", |world| !world.strokes().is_empty());
    (world.is_traced, world.vitals.unechoed) = (true, true);
    world.probes = Some(Probed::NotSent("debugged".into()));
    world.snapshot();
    world.pass("20m");
    (world.is_traced, world.vitals.unechoed) = (false, false);

    world.heed_interrupt();

    assert!(world.take_nudge("5s").starts_with("Your last turn was cut short"));
}

#[test]
fn a_turn_that_begins_to_compact_after_an_unheard_interrupt_is_not_restarted() {
    let mut world = World::thinking(&[]);
    world.pass_until("7m", |world| !world.strokes().is_empty());

    world.hook("PreCompact", json!({}));
    world.pass("10m");
    world.hook("PostCompact", json!({}));
    world.pass("5m");

    assert_eq!(world.openings().len(), 1, "{}", world.story());
}

#[test]
fn a_nudged_turn_that_a_person_interrupts_is_left_with_no_trouble_and_no_restart() {
    let mut world = World::thinking(&[]);
    world.take_nudge("7m");

    world.act(|agent, now| agent.interrupt(None, now));
    world.heed_interrupt();
    world.pass("1h");

    assert_eq!((world.view().trouble, world.openings().len()), (None, 1));
}

#[test]
fn a_turn_whose_transcript_alone_shows_a_new_tool_after_an_unheard_interrupt_is_not_restarted() {
    let mut world = World::thinking(&[]);
    world.pass_until("7m", |world| world.strokes() == [Keystroke::Interrupt]);
    world.pass("1s");

    record(&mut world, Trace::Tool("make".into()));
    world.pass("30m");

    assert_eq!((world.openings().len(), world.view().trouble), (1, None));
}
