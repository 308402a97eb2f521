//! A CLI that has neither hooks nor a transcript, so that its screen has to tell a request from a tool.

use jiff::Timestamp;
use sheepdog::model::Phase;
use sheepdog::policy::{InputBox, Keystroke, Reading, Scene, Work};
use sheepdog::protocol::keeper::RunningCommand;

use crate::world::World;

fn busy(work: Option<Work>, settings: &[&str]) -> World {
    let settings = [&["probe=off"], settings].concat();
    let mut world = World::start_as("a", "gemini", &settings, |traits| traits.has_transcript = false);
    world.vitals.sees_commands = true;
    let input = Some(InputBox { rows: Vec::new(), draft: None });
    world.read(Reading { scene: Scene::Busy, input, work, ..Reading::default() });
    world
}

#[test]
fn a_request_on_the_screen_is_interrupted_at_thinking_timeout() {
    let mut world = busy(Some(Work::Request), &[]);
    world.pass("5m 59s");
    assert_eq!((world.phase(), world.strokes()), (Phase::Thinking, vec![]));
    world.pass("5s");
    assert_eq!(world.strokes(), [Keystroke::Interrupt]);
}

#[test]
fn a_tool_on_the_screen_is_named_and_has_a_tool_s_time() {
    let mut world = busy(Some(Work::Tool("make".into())), &[]);
    world.pass("9m");
    assert_eq!((world.phase(), world.alerts()), (Phase::Tool, vec![]));
    world.pass("50m");
    assert_eq!((world.alerts(), world.strokes()), (vec!["trouble: `make` has run for 10m".into()], vec![]));
}

#[test]
fn a_wait_that_may_be_a_request_or_a_tool_is_told_of_at_thinking_timeout_and_left_alone() {
    for work in [None, Some(Work::Request)] {
        let mut world = busy(work.clone(), &[]);
        let started_at = Timestamp::from_millisecond(world.now.0 as i64).unwrap();
        world.vitals.command = work.map(|_| RunningCommand { started_at, work: 0, reader: None });
        world.snapshot();

        world.pass("6m 1s");
        let [alert] = &world.alerts()[..] else { panic!("{:?}", world.alerts()) };
        assert!(alert.contains("a request may have hung"), "{alert}");

        world.pass("50m");
        assert_eq!((world.alerts().len(), world.strokes()), (1, vec![]));
    }
}

#[test]
fn nobody_is_told_of_such_a_wait_while_data_arrives_or_with_tool_warn_off() {
    for (settings, data) in [(&["tool_warn=off"][..], 0), (&[], 1000)] {
        let mut world = busy(None, settings);
        for _ in 0..60 {
            world.vitals.received += data;
            world.snapshot();
            world.pass("20s");
        }
        assert_eq!((world.phase(), world.alerts()), (Phase::Working, vec![]));
    }
}
