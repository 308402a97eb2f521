//! Which command has a task when one is at a usage limit.

use sheepdog::config;
use sheepdog::kinds;
use sheepdog::model::Phase;
use sheepdog::policy::{FailureKind, Opening, OpeningPrompt};
use sheepdog::protocol::api::Stopper;
use sheepdog::protocol::keeper::NotStarted;

use crate::world::{World, exited};

const OTHER: &str = "fallback=claude --model other";

fn give_fallback(world: &mut World) {
    let other = config::fallback_of(world.agent.spec()).unwrap().unwrap();
    let traits = kinds::of(other.settings.kind).traits(&other);
    world.agent.set_fallback(Some((other, traits)));
}

/// In its first of two tasks, at a limit that resets at that second.
fn limited(settings: &[&str], reset_at: Option<i64>) -> World {
    let mut world = World::with_tasks(&[&[OTHER], settings].concat(), &["first", "second"]);
    give_fallback(&mut world);
    world.fail(FailureKind::Limit, "limit reached", reset_at);
    world.pass("2s");
    world
}

fn is_on_fallback(world: &World) -> bool {
    world.view().command.len() > 1
}

fn finish_task(world: &mut World, after: &str) {
    world.come_up();
    world.begin_turn("the brief");
    world.pass(after);
    world.end_round(exited(0, ""));
}

#[test]
fn a_short_limit_is_waited_out_and_a_long_one_is_not() {
    for (settings, reset_at, falls_back) in [
        (&[][..], 800, false),
        (&[], 1000, true),
        (&["limit_wait=1h"], 3000, false),
        (&["limit_wait=1m"], 100, true),
        (&["recover=false"], 9000, false),
    ] {
        let world = limited(settings, Some(reset_at));
        assert_eq!(is_on_fallback(&world), falls_back, "{settings:?} {reset_at}");
        assert_eq!(world.remedies().contains(&"fallback"), falls_back);
    }
}

#[test]
fn the_other_command_gets_the_task_in_a_new_conversation_and_nobody_is_woken() {
    let world = limited(&[], Some(86_400));

    let opening = world.openings().pop();

    assert!(
        matches!(&opening, Some(Opening::Fresh { task: OpeningPrompt::Given(it), .. }) if it.contains("The task:\nfirst"))
    );
    assert!(world.alerts().iter().all(|alert| alert.starts_with("limited")), "{:?}", world.alerts());
    assert_eq!(world.task_states(), ["running", "queued"]);
}

#[test]
fn the_next_task_returns_to_the_first_command_only_once_its_limit_has_reset() {
    for (after, stays) in [("5m", true), ("20m", false)] {
        let mut world = limited(&["thinking_timeout=off"], Some(1000));
        finish_task(&mut world, after);
        assert_eq!((world.task_states(), is_on_fallback(&world)), (vec!["passed", "running"], stays));
    }
}

#[test]
fn a_stop_and_a_start_resume_the_fallback_s_conversation() {
    let mut world = limited(&[], Some(9000));
    world.come_up();
    world.begin_turn("the brief");
    world.act(|agent, now| agent.stop(Stopper::Person, now));
    let first = world.agent.latest_spec().clone();
    let traits = kinds::of(first.settings.kind).traits(&first);

    world.act(|agent, now| agent.redefine(first, traits, false, now));
    world.act(|agent, now| agent.start(None, now));

    assert!(is_on_fallback(&world) && matches!(world.openings().pop(), Some(Opening::Resume { .. })));
    assert_eq!(world.phase(), Phase::Starting);
}

#[test]
fn if_the_fallback_cannot_be_started_the_first_command_gets_the_task_back() {
    let mut world = World::with_tasks(&[OTHER], &["first"]);
    give_fallback(&mut world);
    world.cannot_launch = Some(NotStarted { why: "not found".into(), code: 127, lasting: false });

    world.fail(FailureKind::Limit, "limit reached", Some(9000));

    assert!(
        !is_on_fallback(&world)
            && world.alerts().iter().any(|it| it.contains("its fallback cannot be started"))
    );
}

#[test]
fn a_fallback_that_could_not_take_a_task_over_is_refused() {
    for (fallback, why) in [("fallback=make", "not a CLI"), ("fallback=codex exec", "must be headless if")] {
        let refusal = config::fallback_of(World::start("claude", &[fallback]).agent.spec()).unwrap_err();
        assert!(refusal.contains(why), "{refusal}");
    }
}
