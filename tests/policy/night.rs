//! Budgets, and the end of the night.

use std::time::Duration;

use sheepdog::model::{Phase, Tally};
use sheepdog::policy::Transcribed;

use crate::world::{World, exited};

fn spend(world: &mut World, output: u64) {
    world.transcribe(Transcribed {
        spent: Some(Tally { output, ..Tally::default() }),
        ..Transcribed::default()
    });
}

fn end_night_in(world: &mut World, length: Duration) {
    let ends = world.wall() + length;
    world.act(|agent, now| {
        agent.set_end_of_night(Some(ends), now);
        Vec::new()
    });
}

#[test]
fn a_budget_ends_the_agent_and_a_start_does_not_renew_it() {
    let mut world = World::with_tasks(&["max_tokens=1000"], &["first", "second"]);
    spend(&mut world, 999);
    assert_eq!(world.phase(), Phase::Thinking);

    spend(&mut world, 1);

    assert_eq!((world.phase(), world.task_states()), (Phase::Failed, vec!["failed", "queued"]));
    assert!(matches!(&world.alerts()[..], [alert] if alert.contains("max_tokens")));
    world.act(|agent, now| agent.start(None, now));
    assert_eq!(world.phase(), Phase::Failed);
}

#[test]
fn a_task_that_passes_on_its_last_tokens_has_passed() {
    let mut world = World::with_tasks(&["max_tokens=1000"], &["first"]);
    world.end_turn();

    spend(&mut world, 2000);
    world.end_round(exited(0, ""));

    assert_eq!(world.phase(), Phase::Done);
}

#[test]
fn at_stop_at_a_turn_may_finish_and_nothing_new_begins() {
    let mut world = World::with_tasks(&["stop_at=07:00"], &["first", "second"]);
    end_night_in(&mut world, Duration::from_secs(10));
    world.pass("2m");
    assert_eq!(world.phase(), Phase::Thinking);

    world.end_round(exited(0, ""));

    assert_eq!((world.phase(), world.task_states()), (Phase::Stopped, vec!["passed", "queued"]));
}

#[test]
fn a_turn_that_goes_on_is_stopped_five_minutes_after_stop_at_even_through_a_suspend() {
    let mut world = World::with_tasks(&["stop_at=07:00", "thinking_timeout=off"], &["first"]);
    end_night_in(&mut world, Duration::from_hours(8));

    world.suspended = Duration::from_mins(8 * 60 + 3);
    world.pass("90s");
    assert_eq!(world.phase(), Phase::Thinking);
    world.pass("1m");

    assert_eq!((world.phase(), world.task_states()), (Phase::Stopped, vec!["running"]));
}
