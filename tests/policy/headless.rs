//! Runs that do one task and exit.

use serde_json::json;
use sheepdog::model::Phase;
use sheepdog::policy::{CliEvent, Failure, FailureKind::*, Observation, Opening, OpeningPrompt, Signal};

use crate::world::{KILLED, World, code};

fn working(settings: &[&str], capped: bool) -> World {
    let mut world = World::start_as("a", "claude -p task", settings, |traits| traits.capped = capped);
    begin(&mut world);
    world
}

fn begin(world: &mut World) {
    world.hook("UserPromptSubmit", json!({"prompt": "task"}));
}

fn line(world: &mut World, number: u64, signal: Signal) {
    world.observe(Observation::Line {
        run: world.run(),
        number,
        heard: CliEvent { signal, ..CliEvent::default() },
    });
}

const RESULT: Signal = Signal::Finished { message: None, failure: None };

#[test]
fn a_run_that_prints_its_result_and_stays_is_ended_as_done() {
    let mut world = working(&[], false);
    line(&mut world, 1, RESULT);
    world.pass("1h");
    assert_eq!((world.phase(), world.view().exit_code), (Phase::Done, Some(0)));
    assert_eq!((world.story().as_str(), world.openings().len()), ("stalled@60 dump@60 kill@60", 1));
}

#[test]
fn a_result_is_no_reason_to_end_a_run_that_may_be_given_more() {
    let mut world = working(&[], false);
    world.vitals.takes_input = true;
    world.snapshot();
    line(&mut world, 1, RESULT);
    world.pass("10h");
    assert_eq!((world.phase(), world.story().as_str()), (Phase::Idle, ""));
}

#[test]
fn a_stop_hook_counts_as_a_result_only_once_something_has_been_printed() {
    let mut world = working(&[], false);
    world.hook("Stop", json!({}));
    world.pass("5m");
    assert_eq!(world.story(), "");
    (world.vitals.has_printed, world.vitals.output) = (true, 5);
    world.snapshot();
    world.pass("1m");
    assert_eq!(world.phase(), Phase::Done);
}

#[test]
fn a_line_that_is_repeated_to_a_new_daemon_is_no_progress() {
    let mut world = working(&[], false);
    line(&mut world, 1, Signal::Wrote);
    world.pass("5m");
    line(&mut world, 1, Signal::Wrote);
    world.pass("1m");
    assert_eq!(world.remedies(), ["restart"]);
}

#[test]
fn an_answer_that_is_still_arriving_is_given_until_tool_timeout() {
    let mut world = working(&[], false);
    for _ in 0..360 {
        assert_eq!(world.story(), "");
        world.vitals.received += 1;
        world.snapshot();
        world.pass("10s");
    }
    assert_eq!(world.story(), "stalled@3600 dump@3600 restart@3600");
}

#[test]
fn a_limit_is_waited_out_between_runs_and_spends_no_restart() {
    let mut world = working(&["restart_limit=0"], false);
    world.fail(Limit, "limit reached", Some(3600));
    world.exit(code(1));
    world.pass("1h1m");
    assert_eq!((world.phase(), world.openings().len()), (Phase::Limited, 1));
    world.pass("15s");
    assert!(matches!(&world.openings()[1], Opening::Resume { prompt: Some(_), .. }));
    assert_eq!((world.view().restarts, world.alerts().len()), (0, 1));
}

#[test]
fn a_limit_beyond_limit_wait_ends_it_with_its_own_code() {
    let mut world = working(&["limit_wait=15m"], false);
    world.fail(Limit, "limit reached", Some(3600));
    world.exit(code(7));
    assert_eq!((world.phase(), world.view().exit_code, world.alerts().len()), (Phase::Failed, Some(7), 1));
}

#[test]
fn an_outage_is_waited_for_and_costs_no_history() {
    let mut world = working(&[], false);
    for run in 1..=5 {
        world.fail(Transient, "529", None);
        world.exit(code(1));
        world.pass_until("3m", |world| world.openings().len() > run);
        begin(&mut world);
    }
    assert!(world.now.0 > 180_000);
    assert_eq!(world.remedies(), ["restart"; 5]);
}

#[test]
fn a_full_context_starts_fresh_once_and_a_login_is_final() {
    let mut world = working(&[], false);
    world.fail(ContextFull, "too long", None);
    world.exit(code(1));
    assert!(matches!(world.openings()[1], Opening::Fresh { task: OpeningPrompt::Handover(_), .. }));
    begin(&mut world);
    world.observe(Observation::LastWords { run: world.run(), failure: Failure::new(NeedsPerson, "401") });
    world.exit(code(1));
    assert_eq!(world.alerts(), ["failed: 401"]);
}

#[test]
fn a_cap_is_never_renewed() {
    for has_spent in [true, false] {
        let mut world = working(&[], true);
        if has_spent {
            line(&mut world, 1, Signal::Wrote);
        }
        world.exit(KILLED);
        assert_eq!(world.remedies(), [if has_spent { "give_up" } else { "restart" }]);
    }
}

#[test]
fn a_run_that_says_nothing_is_working_and_is_resumed_after_a_crash() {
    let mut world = World::start("claude -p task", &[]);
    world.pass("5m");
    assert_eq!((world.phase(), world.story().as_str()), (Phase::Working, ""));
    world.exit(KILLED);
    assert!(matches!(world.openings()[1], Opening::Resume { .. }));
}

#[test]
fn a_run_that_fails_while_its_restart_waits_is_left_to_exit() {
    let mut world = working(&[], false);
    world.act(|agent, now| agent.pause(None, now));
    world.pass("7m");
    assert!(world.view().detail.unwrap().contains("no remedy is applied"));

    world.fail(Transient, "500", None);

    assert!(!world.view().detail.unwrap_or_default().contains("no remedy is applied"));
}
