//! A CLI that has neither hooks nor a transcript, so that its screen has to tell a request from a tool.

use sheepdog::model::Phase;
use sheepdog::policy::{InputBox, Keystroke, Reading, Scene, Work};

use crate::commands::start_command;
use crate::world::World;

fn busy(work: Option<Work>) -> World {
    let mut world = World::start_as("a", "gemini", &["probe=off"], |traits| traits.has_transcript = false);
    world.vitals.sees_commands = true;
    let input = Some(InputBox { rows: Vec::new(), draft: None });
    world.read(Reading { scene: Scene::Busy, input, work, ..Reading::default() });
    world
}

#[test]
fn a_request_on_the_screen_is_interrupted_at_thinking_timeout() {
    let mut world = busy(Some(Work::Request));
    world.pass("5m 59s");
    assert_eq!((world.phase(), world.strokes()), (Phase::Thinking, vec![]));
    world.pass("5s");
    assert_eq!(world.strokes(), [Keystroke::Interrupt]);
}

#[test]
fn a_tool_on_the_screen_is_named_and_has_a_tool_s_time() {
    let mut world = busy(Some(Work::Tool("make".into())));
    start_command(&mut world);
    world.pass("9m");
    assert_eq!((world.phase(), world.alerts()), (Phase::Tool, vec![]));
    world.pass("50m");
    assert_eq!((world.alerts(), world.strokes()), (vec!["trouble: `make` has run for 10m".into()], vec![]));
}

#[test]
fn a_wait_that_may_be_a_request_or_a_tool_is_told_of_at_thinking_timeout_and_left_alone() {
    for (work, has_command) in
        [(None, false), (Some(Work::Request), true), (Some(Work::Tool("Write".into())), false)]
    {
        let mut world = busy(work);
        if has_command {
            start_command(&mut world);
        }

        world.pass("6m 1s");
        let [alert] = &world.alerts()[..] else { panic!("{:?}", world.alerts()) };
        assert!(alert.contains("a request may have hung"), "{alert}");

        world.pass("50m");
        assert_eq!((world.alerts().len(), world.strokes()), (1, vec![]));
    }
}

#[test]
fn data_that_keeps_arriving_puts_that_alert_off_until_tool_warn() {
    let mut world = busy(None);
    for minute in 0..10 {
        assert!(world.alerts().is_empty(), "after {minute} minutes");
        world.vitals.received += 1000;
        world.snapshot();
        world.pass("61s");
    }
    assert_eq!(world.alerts().len(), 1);
}
