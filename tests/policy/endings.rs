//! Turns and runs that end with no answer, and CLIs that lose a turn when it is interrupted.

use serde_json::json;
use sheepdog::model::{Activity, Outcome, Phase};
use sheepdog::policy::{Keystroke, Opening, Trace, Transcribed};

use crate::transcripts::record;
use crate::world::{KILLED, World, code};

fn record_output(world: &mut World, trace: Trace) {
    let now = world.wall();
    world.transcribe(Transcribed {
        trace: Some((trace, now)),
        output_at: Some(now),
        ..Transcribed::default()
    });
}

fn fall_idle(world: &mut World) {
    world.show("", Activity::Idle);
    world.pass("10s");
}

#[test]
fn a_turn_that_ends_with_no_answer_and_no_key_needs_a_person() {
    let mut world = World::thinking(&[]);
    fall_idle(&mut world);
    assert_eq!((world.phase(), world.alerts().len()), (Phase::NeedsYou, 1));
}

#[test]
fn so_does_one_that_an_unknown_error_cuts_short_after_some_work() {
    let mut world = World::thinking(&[]);
    world.pass("1s");
    record_output(&mut world, Trace::Model);
    record(&mut world, Trace::CutShort);
    fall_idle(&mut world);
    assert_eq!(world.phase(), Phase::NeedsYou);
}

#[test]
fn a_key_of_a_person_or_an_order_to_interrupt_explains_such_an_end() {
    let by_key = |world: &mut World| world.person_types("");
    let by_order = |world: &mut World| world.act(|agent, now| agent.interrupt(None, now));
    for interrupt in [by_key, by_order] {
        let mut world = World::thinking(&[]);
        interrupt(&mut world);
        fall_idle(&mut world);
        assert_eq!((world.phase(), world.alerts()), (Phase::Idle, vec![]));
        assert_eq!(world.view().last_turn.unwrap().outcome, Outcome::Interrupted);
    }
}

#[test]
fn a_headless_run_that_exits_0_has_failed_if_the_model_was_never_heard_or_was_cut_short() {
    let by_hook: fn(&mut World) = |world| world.hook("Stop", json!({}));
    let by_transcript = |world: &mut World| record_output(world, Trace::Over(Some("mended".into())));
    let never_asked = |world: &mut World| record(world, Trace::Over(None));
    let on_a_call = |world: &mut World| record_output(world, Trace::Model);
    let cut_short = |world: &mut World| record_output(world, Trace::CutShort);
    for (end, phase) in [
        (by_hook, Phase::Done),
        (by_transcript, Phase::Done),
        (on_a_call, Phase::Done),
        (never_asked, Phase::Failed),
        (cut_short, Phase::Failed),
    ] {
        let mut world = World::start("claude -p task", &[]);
        world.hook("UserPromptSubmit", json!({"prompt": "task"}));
        world.pass("1s");
        end(&mut world);
        world.exit(code(0));
        assert_eq!((world.phase(), world.openings().len()), (phase, 1));
    }
}

#[test]
fn a_cli_that_forgets_an_interrupted_turn_is_restarted_unless_it_is_in_a_tool() {
    for (trace, wait, remedies) in
        [(Trace::Model, "7m", &["restart"][..]), (Trace::Tool("make".into()), "3601s", &[])]
    {
        let mut world = World::start_as("a", "claude", &[], |traits| traits.forgets_prompt = true);
        world.come_up();
        world.begin_turn("the task");
        record_output(&mut world, trace);
        world.pass(wait);
        assert_eq!((&world.remedies()[..], world.strokes().is_empty()), (remedies, !remedies.is_empty()));
    }
}

#[test]
fn the_words_of_a_stop_hook_do_not_replace_the_task_and_a_person_s_prompt_does() {
    for (is_typed, task) in [(false, "the task"), (true, "go on")] {
        let mut world = World::start_as("a", "claude", &[], |traits| {
            traits.forgets_prompt = true;
            traits.prompts_itself = true;
        });
        world.come_up();
        world.begin_turn("the task");
        world.end_turn();
        if is_typed {
            world.person_types("");
        }
        world.begin_turn("go on");
        world.pass("1m");
        world.exit(KILLED);
        world.pass_until("1m", |world| world.openings().len() == 2);
        let Opening::Resume { prompt: Some(prompt), .. } = &world.openings()[1] else { panic!() };
        assert!(prompt.ends_with(task), "{prompt}");
    }
}

#[test]
fn a_slow_start_does_not_pass_for_an_answer() {
    let mut world = World::start("claude -p task", &[]);
    world.vitals.has_printed = true;
    world.snapshot();
    world.pass("10s");
    assert!(world.phase().is_busy());
    world.hook("UserPromptSubmit", json!({"prompt": "task"}));
    world.exit(code(0));
    assert_eq!(world.phase(), Phase::Failed);
}

#[test]
fn a_lost_hook_does_not_fail_a_run_that_keeps_no_transcript() {
    let mut world = World::start("claude --no-session-persistence -p task", &[]);
    world.hook("UserPromptSubmit", json!({"prompt": "task"}));
    world.exit(code(0));
    assert_eq!(world.phase(), Phase::Done);
}

fn forgetful_and_hung(settings: &[&str], hangs: usize) -> World {
    let mut world = World::start_as("a", "claude", settings, |traits| traits.forgets_prompt = true);
    for _ in 0..hangs {
        world.come_up();
        world.begin_turn("the task");
        record_output(&mut world, Trace::Model);
        world.pass("370s");
    }
    world
}

#[test]
fn a_restart_in_place_of_an_interrupt_does_not_count_against_the_conversation() {
    assert_eq!(forgetful_and_hung(&[], 4).remedies(), ["restart"; 4]);
}

#[test]
fn such_a_cli_is_interrupted_after_all_if_it_may_not_be_restarted() {
    assert_eq!(forgetful_and_hung(&["restart=never"], 1).strokes(), [Keystroke::Interrupt]);
}
