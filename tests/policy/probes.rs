//! Misses, dumps, kills and the cooldown.

use sheepdog::model::Trouble;
use sheepdog::policy::{Action, Agent};
use sheepdog::protocol::keeper::{Command, Halt, Probed};

use crate::world::World;

/// A program that answered its first probe and then deadlocked.
fn deadlocked(settings: &[&str]) -> World {
    let mut world = World::start("server", &[&["probe=exec:ping"], settings].concat());
    world.pass("0s");
    world.probes = None;
    world
}

fn probes_sent(world: &World) -> usize {
    world.pick(|action| matches!(action, Action::Keeper(Command::Probe { .. })).then_some(())).len()
}

#[test]
fn a_deadlock_is_dumped_and_replaced_within_two_minutes_and_not_killed_again_for_five() {
    let mut world = deadlocked(&[]);
    world.pass("99s");
    // The next run answers once, and deadlocks too.
    world.probes = Some(Probed::Answered);
    world.pass("1s");
    world.probes = None;
    world.restart_daemon();
    world.pass("5m");
    assert_eq!(
        world.story(),
        "dump@70 frozen@100 evidence@100 kill@100 restart@100 dump@170 frozen@200 evidence@200 alert@200 evidence@400 kill@400"
    );
    assert_eq!(world.view().force_kill_count, 2);
}

#[test]
fn the_cooldown_never_delays_a_crash_restart() {
    let mut world = deadlocked(&["backoff=off"]);
    world.pass("100s");
    world.exit(crate::world::KILLED);
    assert!(world.story().ends_with("crashed@100 restart@100 evidence@100"), "{}", world.story());
}

#[test]
fn a_late_reply_zeroes_the_misses_and_re_arms_the_dump() {
    let mut world = World::thinking(&["thinking_timeout=off"]);
    world.probes = None;
    world.pass("95s");
    assert_eq!(world.view().consecutive_failures, 2);
    world.redraw();
    assert_eq!(world.view().consecutive_failures, 0);
    world.pass("95s");
    assert_eq!(world.story(), "dump@70 dump@165");
}

#[test]
fn a_failed_dump_is_tried_again_and_does_not_block_the_kill() {
    let mut world = deadlocked(&[]);
    world.dumps_work = false;
    world.pass("100s");
    assert_eq!(world.story(), "dump@70 dump@100 frozen@100 kill@100 restart@100");
}

#[test]
fn a_probe_that_has_never_been_answered_is_reported_once_and_kills_nothing() {
    let mut world = World::start("server", &["probe=tcp:localhost:1"]);
    world.probes = Some(Probed::Failed("refused".into()));
    world.pass("5h");
    assert_eq!(world.story(), "dump@10 alert@20");
}

#[test]
fn a_probe_that_could_not_be_sent_is_no_miss() {
    let mut world = deadlocked(&[]);
    world.probes = Some(Probed::NotSent("no more processes".into()));
    world.pass("1h");
    assert_eq!((world.view().consecutive_failures, world.remedies()), (0, vec![]));
}

#[test]
fn misses_survive_a_restart_of_the_daemon() {
    let mut world = deadlocked(&[]);
    world.pass("70s");
    world.restart_daemon();
    world.pass("30s");
    assert_eq!(world.remedies(), ["kill", "restart"]);
}

#[test]
fn an_agent_under_a_debugger_is_left_alone() {
    let mut world = deadlocked(&[]);
    world.is_traced = true;
    world.pass("1h");
    assert_eq!(world.remedies(), [""; 0]);
}

#[test]
fn a_stopped_process_is_continued_before_it_is_killed() {
    let mut world = World::idle(&[]);
    (world.probes, world.vitals.halt) = (None, Some(Halt::Signal));
    world.snapshot();
    world.pass("2m");
    assert_eq!(world.story(), "dump@60 frozen@90 evidence@90 continue@90 evidence@120 kill@120 restart@120");
}

#[test]
fn a_redraw_is_asked_for_only_on_suspicion() {
    let mut world = World::idle(&[]);
    world.pass("1h");
    world.begin_turn("go");
    for _ in 0..30 {
        world.pass("9s");
        world.redraw();
    }
    assert_eq!(probes_sent(&world), 0);
    world.end_turn();
    (world.vitals.keys, world.vitals.unechoed) = (1, true);
    world.snapshot();
    world.pass("10s");
    assert_eq!(probes_sent(&world), 1);
}

#[test]
fn one_that_misses_probes_is_frozen_rather_than_stalled() {
    let mut world = World::thinking(&["thinking_timeout=20s"]);
    world.probes = None;
    world.pass("100s");
    assert_eq!((world.remedies(), world.strokes()), (vec!["kill", "restart"], vec![]));
}

#[test]
fn checks_share_the_probe_that_is_out() {
    let mut world = deadlocked(&[]);
    (0..5).for_each(|_| world.act(Agent::check));
    world.pass("29s");
    assert_eq!((probes_sent(&world), world.view().consecutive_failures), (2, 0));
}

#[test]
fn a_watchdog_keeps_to_the_timeout_and_the_extension_that_the_program_asks_for() {
    let mut world = World::start("server", &["probe=watchdog", "kill_after=1", "recover=false"]);
    (world.vitals.notified.pings, world.vitals.notified.timeout_micros) = (1, Some(100_000_000));
    world.snapshot();
    world.pass("99s");
    (world.vitals.notified.extensions, world.vitals.notified.extension_micros) = (1, 600_000_000);
    world.snapshot();
    world.pass("599s");
    assert_eq!(world.view().trouble, None);
    world.pass("1s");
    assert_eq!(world.view().trouble, Some(Trouble::Frozen));
}
