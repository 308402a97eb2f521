//! A goal, which an interrupt or an error stops, and which only the CLI's own command takes up again.

use serde_json::json;
use sheepdog::model::{Activity, Outcome, Phase, Status, Trouble};
use sheepdog::policy::{
    Action, Failure, FailureKind, Goal, InputBox, Keystroke, Opening, Reading, Scene, Signal,
};
use sheepdog::protocol::api::Stopper;

use crate::astray::{COMPACTING, hear, started};
use crate::loops::repeat;
use crate::world::{KILLED, World};

const RESUME: &str = "/goal resume";

fn show(world: &mut World, scene: Scene, goal: Goal, draft: Option<u64>) {
    let activity = if scene == Scene::Busy { Activity::Working } else { Activity::Idle };
    world.vitals.status = Some(Status { activity, message: None });
    let input = Some(InputBox { rows: Vec::new(), draft });
    world.read(Reading { scene, input, goal: Some(goal), ..Reading::default() });
}

fn show_stopped(world: &mut World) {
    show(world, Scene::Idle, Goal::Stopped(RESUME.into()), None);
}

fn pursuing() -> World {
    let mut world = World::thinking(&["probe=off"]);
    world.vitals.sees_commands = true;
    show(&mut world, Scene::Busy, Goal::Pursued, None);
    world
}

fn heed_interrupt(world: &mut World) {
    world.pass_until("7m", |world| world.strokes().last() == Some(&Keystroke::Interrupt));
    world.hook("Interrupt", json!({}));
    show_stopped(world);
}

/// Takes the next prompt as the CLI does, and returns it.
#[track_caller]
fn take_prompt(world: &mut World) -> String {
    world.pass_until("2m", |world| matches!(world.strokes().last(), Some(Keystroke::Paste(_))));
    let Some(Keystroke::Paste(text)) = world.strokes().pop() else { unreachable!() };
    show(world, Scene::Idle, Goal::Stopped(RESUME.into()), Some(1));
    world.pass_until("1s", |world| world.strokes().last() == Some(&Keystroke::Submit));
    if text.as_str() == RESUME {
        show(world, Scene::Busy, Goal::Pursued, None);
    } else {
        world.hook("UserPromptSubmit", json!({"prompt": text.as_str()}));
        show(world, Scene::Busy, Goal::Stopped(RESUME.into()), None);
    }
    world.pass("5s");
    text.as_str().into()
}

fn end_turn(world: &mut World) {
    world.hook("Stop", json!({"background_tasks": []}));
    show_stopped(world);
}

#[test]
fn after_a_stall_the_goal_is_taken_up_in_place_of_the_nudge() {
    let mut world = pursuing();
    heed_interrupt(&mut world);
    assert_eq!(take_prompt(&mut world), RESUME);
}

#[test]
fn the_same_follows_an_error_and_a_usage_limit() {
    for kind in [FailureKind::Transient, FailureKind::Limit] {
        let mut world = pursuing();
        world.signal(Signal::TurnFailed(Failure::new(kind, "no")));
        show_stopped(&mut world);
        assert_eq!(take_prompt(&mut world), RESUME);
    }
}

#[test]
fn a_loop_is_named_before_the_goal_is_taken_up_and_is_halted_if_it_comes_back() {
    let mut world = pursuing();
    repeat(&mut world, &["make"], 5);
    heed_interrupt(&mut world);
    assert!(take_prompt(&mut world).contains("You are in a loop"));
    end_turn(&mut world);
    assert_eq!(take_prompt(&mut world), RESUME);

    repeat(&mut world, &["make"], 5);
    heed_interrupt(&mut world);
    world.pass("1h");

    assert_eq!((world.phase(), world.strokes().pop()), (Phase::NeedsYou, Some(Keystroke::Interrupt)));
}

/// A goal has been interrupted in a loop, and Enter has been sent after the advice. No hook has told of either.
fn advised_unheard() -> (World, String) {
    let mut world = pursuing();
    repeat(&mut world, &["make"], 5);
    world.pass_until("1m", |world| world.strokes() == [Keystroke::Interrupt]);
    show_stopped(&mut world);
    world.pass_until("2s", |world| world.strokes().len() == 2);
    let Some(Keystroke::Paste(advice)) = world.strokes().pop() else { panic!("nothing was pasted") };
    show(&mut world, Scene::Idle, Goal::Stopped(RESUME.into()), Some(1));
    world.pass_until("1s", |world| world.strokes().last() == Some(&Keystroke::Submit));
    show(&mut world, Scene::Busy, Goal::Stopped(RESUME.into()), None);
    world.pass("10s");
    (world, advice.as_str().into())
}

#[test]
fn a_late_hook_about_sheepdog_s_own_interrupt_does_not_leave_the_goal_stopped() {
    let (mut world, _) = advised_unheard();
    let pressed_at = world.wall().as_second() - 11;
    hear(&mut world, pressed_at, Signal::TurnInterrupted);
    end_turn(&mut world);
    assert_eq!(take_prompt(&mut world), RESUME);
}

#[test]
fn a_prompt_s_hook_that_comes_after_the_end_of_its_turn_does_not_leave_the_goal_stopped() {
    let (mut world, advice) = advised_unheard();
    let now = world.wall().as_second();
    hear(&mut world, now, Signal::TurnCompleted { message: None, background: None });
    hear(&mut world, now - 10, Signal::TurnStarted { prompt: Some(advice) });
    show_stopped(&mut world);
    assert_eq!(take_prompt(&mut world), RESUME);
}

#[test]
fn a_late_hook_for_sheepdog_s_advice_does_not_pass_for_a_person_s_prompt() {
    let (mut world, advice) = advised_unheard();
    world.hook("UserPromptSubmit", json!({"prompt": advice}));
    assert_eq!(world.view().trouble, Some(Trouble::Looping));
}

#[test]
fn a_halt_whose_hook_was_lost_does_not_pass_for_a_person_s_interrupt() {
    let mut world = pursuing();
    repeat(&mut world, &["make"], 5);
    heed_interrupt(&mut world);
    take_prompt(&mut world);
    repeat(&mut world, &["make"], 5);
    world.pass_until("1m", |world| world.strokes().last() == Some(&Keystroke::Interrupt));
    show_stopped(&mut world);
    world.pass("1m");

    world.exit(KILLED);
    world.hook("SessionStart", json!({"source": "resume"}));
    show_stopped(&mut world);

    assert_eq!(take_prompt(&mut world), RESUME);
}

#[test]
fn a_goal_that_was_stopped_before_a_restart_is_taken_up_after_it() {
    let mut world = pursuing();
    heed_interrupt(&mut world);
    world.exit(KILLED);
    world.actions.clear();
    world.hook("SessionStart", json!({"source": "resume"}));
    world.begin_turn("go on");
    world.restart_daemon();
    end_turn(&mut world);
    assert_eq!(take_prompt(&mut world), RESUME);
}

#[test]
fn a_goal_that_a_person_has_stopped_stays_stopped() {
    let mut world = pursuing();
    world.vitals.keys += 1;
    show(&mut world, Scene::Busy, Goal::Stopped(RESUME.into()), None);
    heed_interrupt(&mut world);
    assert_ne!(take_prompt(&mut world), RESUME);
    end_turn(&mut world);
    world.pass("1h");
    assert_eq!(world.remedies(), ["interrupt", "nudge"]);
}

#[test]
fn a_goal_that_the_model_has_stopped_stays_stopped_through_a_restart() {
    let mut world = pursuing();
    end_turn(&mut world);
    world.exit(KILLED);
    world.hook("SessionStart", json!({"source": "resume"}));
    show_stopped(&mut world);
    world.pass("1h");
    assert_eq!((world.phase(), world.strokes()), (Phase::Idle, vec![]));
}

#[test]
fn an_error_soon_after_a_person_s_keys_does_not_pass_for_their_wish() {
    let mut world = pursuing();
    world.vitals.keys += 1;
    world.snapshot();
    world.signal(Signal::TurnFailed(Failure::new(FailureKind::Transient, "no")));
    show_stopped(&mut world);
    assert_eq!(take_prompt(&mut world), RESUME);
}

#[test]
fn a_goal_that_an_error_stops_before_any_snapshot_shows_it_is_taken_up() {
    let mut world = World::thinking(&["probe=off"]);
    world.signal(Signal::TurnFailed(Failure::new(FailureKind::Transient, "no")));
    show_stopped(&mut world);
    assert_eq!(take_prompt(&mut world), RESUME);
}

#[test]
fn a_goal_is_not_taken_up_after_a_turn_that_a_person_has_ended_from_afar() {
    let mut world = pursuing();
    repeat(&mut world, &["make"], 5);
    heed_interrupt(&mut world);
    take_prompt(&mut world);

    world.hook("Interrupt", json!({}));
    show_stopped(&mut world);
    world.pass("1h");

    assert_eq!(world.strokes().last(), Some(&Keystroke::Submit));
}

#[test]
fn a_start_with_another_prompt_leaves_a_stopped_goal_stopped() {
    let mut world = pursuing();
    world.signal(Signal::TurnFailed(Failure::new(FailureKind::Limit, "no")));
    show_stopped(&mut world);
    world.act(|agent, now| agent.stop(Stopper::Person, now));

    world.act(|agent, now| agent.start(Some("something else".into()), now));
    world.hook("SessionStart", json!({"source": "resume"}));
    world.begin_turn("something else");
    end_turn(&mut world);
    world.pass("1h");

    assert_eq!(world.strokes(), []);
}

#[test]
fn a_goal_that_a_person_interrupts_as_soon_as_it_is_taken_up_is_left_to_them() {
    let mut world = pursuing();
    heed_interrupt(&mut world);
    world.pass_until("2s", |world| world.strokes().len() == 2);
    show(&mut world, Scene::Idle, Goal::Stopped(RESUME.into()), Some(1));
    world.pass_until("1s", |world| world.strokes().last() == Some(&Keystroke::Submit));

    world.hook("Interrupt", json!({}));
    world.vitals.keys += 1;
    show_stopped(&mut world);
    world.pass("5s");

    assert!(!world.is_prompted_by_restart());
}

/// At its prompt, with a CLI that ends a turn as Codex does.
fn like_codex() -> World {
    let mut world = World::start_as("a", "claude", &["probe=off"], |traits| traits.fails_silently = true);
    world.come_up();
    world
}

/// Turns that take 300 ms each, whatever is typed. The screen looks idle between them.
fn rush(world: &mut World, turns: usize, footer: Option<Goal>) {
    world.vitals.status = Some(Status { activity: Activity::Working, message: None });
    for _ in 0..turns {
        for scene in [Scene::Busy, Scene::Idle] {
            let input = Some(InputBox { rows: Vec::new(), draft: None });
            world.read(Reading { scene, input, goal: footer.clone(), ..Reading::default() });
            world.pass("150ms");
            if scene == Scene::Busy {
                world.hook("Stop", json!({"last_assistant_message": "the same"}));
            }
        }
    }
}

#[test]
fn a_goal_is_not_idle_between_its_turns_however_short_they_are() {
    let mut world = like_codex();
    rush(&mut world, 3, Some(Goal::Pursued));
    assert_eq!((world.phase(), world.alerts()), (Phase::Working, vec![]));
}

#[test]
fn a_goal_that_loops_through_several_turns_a_second_is_interrupted() {
    let mut world = like_codex();
    rush(&mut world, 8, Some(Goal::Pursued));
    assert_eq!(world.strokes(), [Keystroke::Interrupt]);
}

#[test]
fn an_interrupt_that_falls_between_two_turns_is_not_logged_and_a_restart_names_the_loop() {
    let mut world = like_codex();
    world.begin_turn("the task");
    rush(&mut world, 5, Some(Goal::Pursued));
    // The key brings up a hint in place of the footer.
    rush(&mut world, 68, None);
    assert_eq!((world.strokes(), world.remedies()), (vec![Keystroke::Interrupt], vec!["restart"]));
    let Some(Opening::Resume { prompt, .. }) = world.openings().pop() else { panic!("no resume") };
    assert!(prompt.as_ref().is_some_and(|it| it.contains("You are in a loop")), "{prompt:?}");
}

#[test]
fn the_restart_also_comes_on_a_screen_that_is_too_narrow_to_show_the_goal() {
    let mut world = like_codex();
    rush(&mut world, 76, None);
    assert_eq!(world.remedies().last(), Some(&"restart"));
}

#[test]
fn a_loop_that_goes_on_after_its_halt_is_halted_again() {
    let mut world = like_codex();
    rush(&mut world, 5, Some(Goal::Pursued));
    heed_interrupt(&mut world);
    take_prompt(&mut world);
    world.actions.clear();

    rush(&mut world, 20, None);

    assert!(world.strokes().len() > 1, "{}", world.story());
}

#[test]
fn the_last_reply_of_a_loop_does_not_undo_its_halt_when_the_interrupt_s_hook_is_lost() {
    let mut world = like_codex();
    rush(&mut world, 5, Some(Goal::Pursued));
    heed_interrupt(&mut world);
    take_prompt(&mut world);
    rush(&mut world, 5, Some(Goal::Pursued));

    show_stopped(&mut world);
    world.pass("1m");

    assert_eq!((world.phase(), world.strokes().pop()), (Phase::NeedsYou, Some(Keystroke::Interrupt)));
}

#[test]
fn a_queued_prompt_that_follows_the_interrupt_of_a_loop_is_left_to_finish() {
    let mut world = like_codex();
    rush(&mut world, 5, Some(Goal::Pursued));
    heed_interrupt(&mut world);
    world.begin_turn("a queued prompt");
    world.pass("30s");

    world.hook("Stop", json!({"last_assistant_message": "another"}));

    assert_eq!(world.openings().len(), 1);
}

#[test]
fn a_person_s_interrupt_fails_if_turn_after_turn_leaves_no_gap_for_its_prompt() {
    let mut world = World::thinking(&["probe=off"]);
    world.act(|agent, now| agent.interrupt(Some("stop that".into()), now));
    world.hook("Interrupt", json!({}));
    world.begin_turn("a queued prompt");

    world.pass("61s");

    let results = world.pick(|action| if let Action::Sent(it) = action { Some(it.is_ok()) } else { None });
    assert_eq!(results, [false]);
}

#[test]
fn no_hook_that_comes_after_the_end_of_its_turn_leaves_the_goal_stopped() {
    for late in [started(9), COMPACTING, Signal::Asked { what: "approve make".into() }] {
        let (mut world, advice) = advised_unheard();
        let now = world.wall().as_second();
        hear(&mut world, now - 10, Signal::TurnStarted { prompt: Some(advice) });
        hear(&mut world, now, Signal::TurnCompleted { message: None, background: None });
        hear(&mut world, now - 3, late);
        show_stopped(&mut world);
        assert_eq!(take_prompt(&mut world), RESUME);
        assert_eq!(world.view().last_turn.unwrap().outcome, Outcome::Completed);
    }
}
