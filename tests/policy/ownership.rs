//! Agents that have lost their terminal or their owner.

use serde_json::json;
use sheepdog::model::{Activity, Phase, Size, Spec};
use sheepdog::policy::{Agent, Observation, Opening};

use crate::world::World;

/// Idle in a terminal, long after the daemon started.
fn in_terminal(settings: &[&str]) -> World {
    let mut world = World::idle(settings);
    let spec = Spec { foreground: Some(Size::DETACHED), ..world.agent.spec().clone() };
    let traits = sheepdog::kinds::of(spec.settings.kind).traits(&spec);
    world.act(|agent, now| agent.redefine(spec, traits, false, now));
    attach(&mut world, 1);
    world.pass("1h");
    world
}

fn attach(world: &mut World, viewers: usize) {
    world.vitals.viewers = viewers;
    world.snapshot();
}

#[test]
fn an_idle_agent_is_closed_with_evidence_after_orphan_age_and_can_be_resumed() {
    let mut world = in_terminal(&[]);
    world.begin_turn("task");
    world.end_turn();
    attach(&mut world, 0);
    world.pass("90s");
    assert_eq!((world.phase(), world.story().as_str()), (Phase::Stopped, "evidence@3690"));
    world.act(|agent, now| agent.start(None, now));
    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: None, .. })));
}

#[test]
fn its_turn_and_a_wait_for_a_limit_are_seen_through_first() {
    let mut world = in_terminal(&[]);
    world.begin_turn("task");
    attach(&mut world, 0);
    world.pass("5m");
    world.hook(
        "StopFailure",
        json!({"error": "rate_limit", "last_assistant_message": "You've hit your limit"}),
    );
    world.show("", Activity::Error);
    world.pass("3h");
    assert_eq!(world.phase(), Phase::Limited);
    world.begin_turn("continue");
    world.end_turn();
    assert_eq!(world.phase(), Phase::Stopped);
}

#[test]
fn attaching_again_resets_the_clock() {
    let mut world = in_terminal(&[]);
    for _ in 0..5 {
        attach(&mut world, 0);
        world.pass("89s");
        attach(&mut world, 1);
    }
    world.pass("1h");
    assert_eq!(world.phase(), Phase::Idle);
}

#[test]
fn one_that_was_detached_kept_paused_or_not_to_be_recovered_is_never_closed() {
    let (mut detached, mut paused) = (in_terminal(&[]), in_terminal(&[]));
    detached.vitals.released = true;
    paused.act(|agent, now| agent.pause(None, now));
    for mut world in
        [detached, paused, in_terminal(&["on_lost_terminal=keep"]), in_terminal(&["recover=false"])]
    {
        attach(&mut world, 0);
        world.pass("9h");
        assert_eq!(world.phase(), Phase::Idle);
    }
}

#[test]
fn none_is_closed_before_the_first_sweep_unless_a_person_asks() {
    for (is_hurried, phase) in [(false, Phase::Working), (true, Phase::Stopped)] {
        let mut world = World::start("server", &[]);
        world.observe(Observation::OwnerGone);
        if is_hurried {
            world.act(Agent::hurry_close);
        }
        world.pass("119s");
        assert_eq!(world.phase(), phase);
        world.pass("1s");
        assert_eq!(world.phase(), Phase::Stopped);
    }
}

#[test]
fn it_is_not_closed_at_a_stop_hook_while_its_status_report_shows_work() {
    let mut world = in_terminal(&[]);
    world.begin_turn("task");
    attach(&mut world, 0);
    world.pass("5m");
    world.read(sheepdog::policy::Reading::default());

    world.hook("Stop", json!({}));

    assert!(!world.phase().is_final());
    world.show("● done", Activity::Done);
    assert_eq!(world.phase(), Phase::Stopped);
}
