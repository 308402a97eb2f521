//! What has changed while no daemon ran, and the decisions that it has outdated.

use serde_json::json;
use sheepdog::model::{Activity, Phase};
use sheepdog::policy::{Failure, FailureKind, Keystroke, Signal};

use crate::loops::repeat;
use crate::typing::{busy_in_vim, leaving_insert_mode};
use crate::world::World;

/// At a dialog, of which a person has been told.
fn asking() -> World {
    let mut world = World::thinking(&[]);
    world.show("", Activity::Blocked);
    world.pass("1m");
    assert_eq!(world.alerts().len(), 1);
    world
}

fn alerts_after(backlog: impl FnOnce(&mut World)) -> usize {
    let mut world = asking();
    world.restart_daemon_after(backlog);
    world.pass("2m");
    assert_eq!(world.phase(), Phase::NeedsYou);
    world.alerts().len()
}

#[test]
fn a_dialog_that_has_stayed_open_gets_no_second_alert() {
    assert_eq!(alerts_after(|_| {}), 1);
    assert_eq!(alerts_after(|world| world.vitals.keys += 1), 1);
}

#[test]
fn a_dialog_that_may_have_replaced_another_gets_its_own_alert() {
    assert_eq!(alerts_after(|world| world.hook("PreToolUse", json!({"tool_name": "Bash"}))), 2);
    let answer_at_terminal = |world: &mut World| {
        world.vitals.keys += 1;
        world.above = "another command\n".into();
    };
    assert_eq!(alerts_after(answer_at_terminal), 2);
}

#[test]
fn an_error_that_has_followed_the_dialog_gets_its_own_alert() {
    let fail_again = |world: &mut World| {
        world.hook("UserPromptSubmit", json!({"prompt": "try again"}));
        world.signal(Signal::TurnFailed(Failure::new(FailureKind::NeedsPerson, "no credit")));
    };
    assert_eq!(alerts_after(fail_again), 2);
}

#[test]
fn a_question_that_a_later_turn_has_asked_again_gets_its_own_alert() {
    let ask = |world: &mut World| {
        world.hook("UserPromptSubmit", json!({"prompt": "yes"}));
        world.hook("Stop", json!({"last_assistant_message": "Shall I go on?"}));
    };
    let mut world = World::idle(&[]);
    ask(&mut world);
    world.pass("1m");
    world.restart_daemon_after(ask);
    world.pass("1m");
    assert_eq!(world.alerts(), ["needs_you: it asks: Shall I go on?"; 2]);
}

#[test]
fn an_interrupt_that_was_never_sent_is_dropped_if_the_loop_has_ended() {
    let interrupts_after = |command| {
        let mut world = World::thinking(&[]);
        world.holds_writes = true;
        repeat(&mut world, &["make"], 5);
        assert_eq!(world.strokes(), [Keystroke::Interrupt]);
        world.restart_daemon_after(|world| {
            repeat(world, &[command], 1);
            world.refuse_key();
        });
        world.pass("5s");
        world.strokes().len() - 1
    };
    assert_eq!((interrupts_after("make"), interrupts_after("ls")), (1, 0));
}

#[test]
fn a_second_esc_does_not_follow_an_earlier_daemons_first_if_the_loop_has_ended() {
    let mut world = World::thinking(&[]);
    world.read(busy_in_vim(true));
    repeat(&mut world, &["make"], 5);
    world.restart_daemon_after(|world| repeat(world, &["ls"], 1));
    world.read(busy_in_vim(false));
    world.pass("1m");
    assert_eq!(world.strokes(), [Keystroke::Interrupt]);
}

#[test]
fn a_stall_still_gets_its_nudge_if_the_daemon_has_died_between_the_two_presses_of_esc() {
    let mut world = leaving_insert_mode();
    world.restart_daemon();
    world.read(busy_in_vim(false));
    world.pass_until("5s", |world| world.strokes().len() == 2);
    assert_eq!(world.take_nudge("5s"), "go on");
}

#[test]
fn a_key_at_an_agent_that_waits_on_an_error_brings_no_second_alert() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::NeedsPerson, "no credit", None);
    world.pass("1m");
    world.restart_daemon_after(|world| world.vitals.keys += 1);
    world.pass("2m");
    assert_eq!(world.alerts().len(), 1);
}

#[test]
fn a_turn_that_has_ended_by_itself_gets_no_nudge_for_a_second_esc_that_was_never_sent() {
    let mut world = leaving_insert_mode();
    world.holds_writes = true;
    world.read(busy_in_vim(false));
    world.pass("1s");
    world.vitals.status.as_mut().unwrap().activity = Activity::Done;
    world.restart_daemon_after(|world| {
        world.hook("Stop", json!({}));
        world.refuse_key();
    });
    world.pass("1m");
    assert_eq!(world.strokes(), [Keystroke::Interrupt, Keystroke::Interrupt]);
}

#[test]
fn a_nudge_whose_enter_was_never_sent_survives_a_half_drawn_screen() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::Transient, "529", None);
    world.pass_until("10s", |world| !world.strokes().is_empty());
    (world.holds_writes, world.draft) = (true, "go on".into());
    world.redraw();
    world.pass("1m");
    let status = world.vitals.status.take();

    world.restart_daemon_after(World::refuse_key);
    world.vitals.status = status;
    world.redraw();
    world.pass("1s");

    assert_eq!(world.strokes()[1..], [Keystroke::Submit, Keystroke::Submit]);
}

#[test]
fn a_halt_that_was_never_sent_is_dropped_if_the_agent_has_moved_on_meanwhile() {
    let mut world = World::thinking(&["probe=off"]);
    repeat(&mut world, &["make"], 5);
    world.take_nudge("1m");
    world.holds_writes = true;
    repeat(&mut world, &["make"], 5);
    let strokes = world.strokes().len();

    world.restart_daemon_after(|world| {
        repeat(world, &["make test"], 1);
        world.refuse_key();
    });
    world.pass("1m");

    assert_eq!((world.strokes().len(), world.view().trouble), (strokes, None));
}
