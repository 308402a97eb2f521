//! What the transcript adds when hooks fail, and remedies that are checked for their effect.

use std::time::Duration;

use serde_json::json;
use sheepdog::model::{Activity, Phase};
use sheepdog::policy::{FailureKind, Trace, Transcribed};

use crate::world::World;

fn record(world: &mut World, trace: Trace) {
    world.transcribe(Transcribed { trace: Some((trace, world.wall())), ..Transcribed::default() });
}

#[test]
fn a_tool_whose_hook_was_lost_gets_tool_timeout() {
    let mut world = World::thinking(&[]);
    record(&mut world, Trace::Tool("make".into()));

    world.pass("55m");
    assert_eq!(world.story(), "");

    world.pass("10m");
    assert!(world.story().starts_with("stalled"), "{}", world.story());
}

#[test]
fn hooks_that_have_stopped_are_noticed_and_done_without() {
    let mut world = World::thinking(&[]);
    world.pass("20s");
    let began = world.wall() - Duration::from_secs(5);
    world.transcribe(Transcribed { hooked_from: Some(began), ..Transcribed::default() });

    world.pass("11s");

    assert!(world.view().hooks_stopped);
    record(&mut world, Trace::Over(Some("mended".into())));
    world.show("● mended", Activity::Done);
    world.pass("1h");
    assert_eq!((world.phase(), world.remedies()), (Phase::Idle, vec![]));
    world.begin_turn("more");
    assert!(!world.view().hooks_stopped);
}

#[test]
fn a_login_error_gets_one_restart_before_a_person_is_asked() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::Login, "not logged in", None);
    world.pass_until("1m", |world| world.openings().len() == 2);
    assert!(world.alerts().is_empty());
    world.come_up();
    world.begin_turn("go on");

    world.fail(FailureKind::Login, "not logged in", None);
    world.pass("1h");

    assert_eq!((world.phase(), world.openings().len(), world.alerts().len()), (Phase::NeedsYou, 2, 1));
}

#[test]
fn an_interrupt_that_has_no_effect_is_not_logged_and_a_restart_follows_at_once() {
    let mut world = World::thinking(&[]);

    world.pass_until("390s", |world| world.openings().len() == 2);

    assert!(!world.strokes().is_empty());
    assert!(!world.remedies().contains(&"interrupt"), "{}", world.story());
}

#[test]
fn turn_after_turn_of_the_same_reply_is_a_loop() {
    let mut world = World::thinking(&[]);
    for _ in 0..8 {
        world.hook("Stop", json!({"last_assistant_message": "Still working on it.", "background_tasks": []}));
        world.show("✻ Pondering…", Activity::Working);
        world.pass("4s");
    }
    assert!(world.story().starts_with("looping"), "{}", world.story());
}

#[test]
fn work_after_a_compaction_whose_last_hook_was_lost_gets_time_of_its_own() {
    let mut world = World::thinking(&[]);
    world.hook("PreCompact", json!({}));
    world.pass("14m");

    record(&mut world, Trace::Model);
    world.pass("5m");

    assert_eq!(world.story(), "");
}
