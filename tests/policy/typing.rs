//! Interrupts and nudges.

use serde_json::json;
use sheepdog::model::{Activity, Phase};
use sheepdog::policy::{Agent, InputBox, Keystroke, Opening, Reading, Scene, Trace};

use crate::transcripts::record;
use crate::world::World;

/// Stalled, and interrupted with its prompt put back in the box.
fn interrupted() -> World {
    let mut world = World::thinking(&["nudge=go on"]);
    world.pass("6m");
    world.hook("Interrupt", json!({}));
    world.draft = "the task".into();
    world.show("", Activity::Idle);
    world.pass("1s");
    world
}

fn nudged() -> World {
    let mut world = interrupted();
    world.draft = "the task go on".into();
    world.redraw();
    world.pass("1s");
    world.draft.clear();
    world.begin_turn("the task go on");
    world
}

#[test]
fn a_nudge_is_esc_a_paste_a_look_and_one_enter() {
    let mut world = interrupted();
    world.pass("5s");
    assert_eq!(world.strokes(), [Keystroke::Interrupt, Keystroke::Paste(" go on".into())]);
    assert_eq!(world.phase(), Phase::Thinking, "it is not idle between an interrupt and its nudge");
    assert_eq!(nudged().strokes().last(), Some(&Keystroke::Submit));
}

pub fn busy_in_vim(is_inserting: bool) -> Reading {
    let input = Some(InputBox { rows: Vec::new(), draft: None });
    Reading { scene: Scene::Busy, input, is_inserting, ..Reading::default() }
}

/// Stalled in insert mode, and given the first Esc.
pub fn leaving_insert_mode() -> World {
    let mut world = World::thinking(&["nudge=go on", "probe=off"]);
    world.read(busy_in_vim(true));
    world.pass_until("7m", |world| !world.strokes().is_empty());
    world.pass("1s");
    world
}

#[test]
fn in_insert_mode_the_interrupt_is_a_second_esc_once_the_first_has_left_that_mode() {
    let mut world = leaving_insert_mode();
    assert_eq!((world.strokes().len(), world.remedies().len()), (1, 0));
    world.read(busy_in_vim(false));
    assert_eq!(world.strokes().len(), 1, "two quick presses are another command");
    world.pass("1s");
    assert_eq!(world.strokes(), [Keystroke::Interrupt, Keystroke::Interrupt]);
    assert_eq!(world.take_nudge("5s"), "go on");
    assert_eq!(world.remedies(), ["interrupt", "nudge"]);
    assert!(!world.alerts().iter().any(|alert| alert.contains("no remedy")), "{:?}", world.alerts());
}

#[test]
fn a_half_drawn_screen_between_the_two_presses_does_not_pass_for_the_end_of_the_turn() {
    let mut world = leaving_insert_mode();
    world.vitals.status = None;
    world.read(busy_in_vim(false));
    world.read(Reading::default());
    world.read(busy_in_vim(false));
    world.pass("1s");
    assert_eq!(world.strokes(), [Keystroke::Interrupt, Keystroke::Interrupt]);
}

#[test]
fn a_pause_between_the_two_presses_spares_the_turn() {
    let mut world = leaving_insert_mode();
    world.read(busy_in_vim(false));
    world.act(|agent, now| agent.pause(None, now));
    world.pass("1m");
    assert_eq!(world.strokes().len(), 1);

    world.act(Agent::unpause);
    world.pass_until("7m", |world| world.strokes().len() == 2);
    assert_eq!(world.take_nudge("5s"), "go on");
}

#[test]
fn an_insert_mode_that_does_not_end_holds_up_no_remedy() {
    let mut world = leaving_insert_mode();
    world.pass("5s");
    assert_eq!(world.strokes(), [Keystroke::Interrupt, Keystroke::Interrupt]);
}

#[test]
fn a_turn_that_ends_as_insert_mode_is_left_gets_no_second_esc() {
    let mut world = leaving_insert_mode();
    world.hook("Stop", json!({}));
    world.show("", Activity::Done);
    world.pass("1m");
    assert_eq!(world.strokes(), [Keystroke::Interrupt]);
}

#[test]
fn a_dialog_between_the_paste_and_the_enter_gets_no_enter() {
    let mut world = interrupted();
    world.show("", Activity::Blocked);
    world.pass("5h");
    assert_eq!(
        (world.strokes().len(), world.remedies(), world.phase()),
        (2, vec!["interrupt"], Phase::NeedsYou)
    );
}

#[test]
fn a_nudge_that_brings_no_progress_is_followed_by_a_restart_that_goes_on_with_the_turn() {
    let mut world = nudged();
    world.pass("6m");
    assert_eq!(world.remedies(), ["interrupt", "nudge", "restart"]);
    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: Some(_), .. })));
}

#[test]
fn progress_after_a_nudge_starts_the_ladder_again() {
    let mut world = nudged();
    world.show("● at last\n✻ Pondering…", Activity::Working);
    assert_eq!(world.view().trouble, None);
    world.pass("6m");
    world.heed_interrupt();
    assert_eq!(world.remedies(), ["interrupt", "nudge", "interrupt"]);
}

#[test]
fn an_enter_that_does_not_submit_is_not_repeated() {
    let mut world = interrupted();
    world.draft = "the task go on".into();
    world.redraw();
    world.pass("30s");
    assert_eq!(world.strokes().iter().filter(|stroke| **stroke == Keystroke::Submit).count(), 1);
    assert_eq!(world.remedies(), ["interrupt", "restart"]);
}

#[test]
fn a_draft_holds_the_ladder_with_one_alert_until_it_is_gone_and_a_minute_has_passed() {
    let mut world = World::thinking(&[]);
    world.person_types("wait, I");
    world.pass("1h");
    world.person_types("");
    world.pass("59s");
    assert_eq!(world.strokes(), []);
    world.pass("1s");
    world.heed_interrupt();
    assert_eq!(world.story(), "stalled@360 evidence@360 alert@360 evidence@3660 interrupt@3660");
}

#[test]
fn a_person_who_types_after_the_interrupt_has_taken_over() {
    let mut world = World::thinking(&[]);
    world.pass("6m");
    world.hook("Interrupt", json!({}));
    world.show("", Activity::Idle);
    world.person_types("let me");
    world.pass("5h");
    assert_eq!((world.strokes(), world.view().trouble), (vec![Keystroke::Interrupt], None));
}

#[test]
fn a_transient_error_is_nudged_at_growing_intervals_and_then_restarted() {
    let mut world = World::thinking(&["nudge=go on"]);
    for (round, longest_wait) in ["6s", "18s", "36s", "72s", "144s", "144s"].into_iter().enumerate() {
        world.hook(
            "StopFailure",
            json!({"error": "server_error", "last_assistant_message": "API Error: 529"}),
        );
        world.show("∷ API Error: 529", Activity::Error);
        world.pass("3.9s");
        assert_eq!(world.strokes().len(), 2 * round, "not at once");
        world.pass_until(longest_wait, |world| {
            world.strokes().len() > 2 * round || world.openings().len() > 1
        });
        if round < 5 {
            world.draft = "go on".into();
            world.redraw();
            world.pass("1s");
            world.draft.clear();
            world.begin_turn("go on");
        }
    }
    assert_eq!(world.remedies(), ["nudge", "nudge", "nudge", "nudge", "nudge", "restart"]);
}

#[test]
fn a_want_of_credit_gets_one_alert_and_no_key() {
    let mut world = World::thinking(&[]);
    let failure = json!({"error": "billing_error", "last_assistant_message": "Credit balance is too low"});
    world.hook("StopFailure", failure);
    world.show("", Activity::Error);
    world.pass("9h");
    assert_eq!((world.phase(), world.story().as_str()), (Phase::NeedsYou, "alert@0"));
}

#[test]
fn a_person_s_interrupt_waits_for_the_screen_to_show_the_turn_and_is_not_followed_by_a_nudge() {
    let mut world = World::idle(&[]);
    world.hook("UserPromptSubmit", json!({"prompt": "the task"}));
    world.act(|agent, now| agent.interrupt(None, now));
    assert_eq!(world.strokes(), []);

    world.show("✻ Pondering…", Activity::Working);
    world.heed_interrupt();
    world.pass("1h");

    assert_eq!(
        (world.strokes(), world.phase(), world.remedies()),
        (vec![Keystroke::Interrupt], Phase::Idle, vec![])
    );
}

#[test]
fn enter_waits_its_time_from_when_the_paste_shows() {
    let mut world = World::idle(&[]);
    world.act(|agent, now| agent.send("hello".into(), now));
    world.pass("5s");
    world.draft = "hello".into();
    world.redraw();
    assert_eq!(world.strokes().len(), 1);
    world.pass("350ms");
    assert_eq!(world.strokes()[1], Keystroke::Submit);
}

#[test]
fn a_nudge_that_is_not_taken_is_followed_up_even_if_the_interrupt_passed_for_progress() {
    let mut world = World::thinking(&[]);
    world.pass("6m10s");
    world.hook("PostToolUse", json!({"tool_use_id": "late"}));
    world.hook("Interrupt", json!({}));
    world.show("", Activity::Idle);
    world.pass("1m");
    assert_eq!(world.remedies(), ["interrupt", "restart"]);
}

#[test]
fn without_hooks_a_prompt_that_begins_with_a_path_is_remembered_and_a_command_is_not() {
    let is_remembered = |text| {
        let mut world = World::start_as("a", "claude", &[], |traits| traits.forgets_prompt = true);
        world.show("", Activity::Idle);
        world.send(text);
        world.show("✻ Pondering…", Activity::Working);
        record(&mut world, Trace::Model);
        world.take_nudge("7m").contains(text)
    };
    assert!(is_remembered("/srv/app is broken") && is_remembered("/notes.md has the plan"));
    assert!(!is_remembered("/review src/main.rs"));
}

#[test]
fn a_paste_that_needs_insert_mode_is_sent_only_once_that_mode_shows() {
    let holding = |needs_insert: bool| {
        let input = Some(InputBox { rows: Vec::new(), draft: Some(1) });
        Reading { scene: Scene::Idle, input, needs_insert, is_inserting: !needs_insert, ..Reading::default() }
    };
    let mut world = World::idle(&["probe=off"]);
    world.act(|agent, now| agent.send("much".into(), now));
    world.read(holding(true));
    world.pass("5s");
    world.read(holding(true));
    assert_eq!(world.strokes()[1..], [Keystroke::Insert]);

    world.read(holding(false));
    world.pass("1s");

    assert_eq!(world.strokes()[1..], [Keystroke::Insert, Keystroke::Submit]);
}
