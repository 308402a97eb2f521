//! Phases, progress, and the deadline of each phase.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use sheepdog::model::{Activity, Phase};
use sheepdog::policy::{Agent, Signal};

use crate::world::World;

#[test]
fn a_spinner_is_no_progress() {
    let mut world = World::thinking(&[]);
    for second in 0..360 {
        world.show(
            &format!("● so far\n✻ Pondering… ({second}s)\n  ⎿ Tip: number {second}"),
            Activity::Working,
        );
        world.pass("1s");
    }
    world.heed_interrupt();
    assert_eq!(world.story(), "stalled@360 evidence@360 interrupt@360");
}

#[test]
fn new_output_or_a_rising_token_count_is_progress_for_as_long_as_it_lasts() {
    let mut world = World::thinking(&[]);
    for step in 0..20 {
        world.show(
            &format!("● line {}\n✻ Pondering… (↓ {} tokens)", step.min(10), step.max(10)),
            Activity::Working,
        );
        world.pass("5m");
    }
    assert_eq!(world.story(), "");
}

#[test]
fn a_tool_gets_a_warning_and_then_an_hour() {
    let mut world = World::thinking(&[]);
    for id in ["one", "two"] {
        world.hook("PreToolUse", json!({"tool_use_id": id, "tool_input": {"command": id}}));
    }
    world.hook("PostToolUse", json!({"tool_use_id": "two"}));
    world.pass("59m");
    assert_eq!((world.phase(), world.view().detail.as_deref()), (Phase::Tool, Some("one")));
    world.pass("1m");
    world.heed_interrupt();
    assert_eq!(world.story(), "evidence@600 alert@600 stalled@3600 evidence@3600 interrupt@3600");
}

#[test]
fn compaction_has_its_own_deadline() {
    let mut world = World::thinking(&[]);
    world.hook("PreCompact", json!({}));
    world.pass("15m");
    world.heed_interrupt();
    assert_eq!(world.story(), "stalled@900 evidence@900 interrupt@900");
}

#[test]
fn a_retry_countdown_extends_the_deadline() {
    let mut world = World::thinking(&[]);
    world.show("✻ API error · retrying in 59m · attempt 1/300", Activity::Working);
    world.pass("65m");
    world.heed_interrupt();
    assert_eq!(world.story(), "alert@0 stalled@3900 evidence@3900 interrupt@3900");
}

#[test]
fn the_retry_of_a_hung_request_gets_time_of_its_own_and_an_alert_but_a_second_hang_is_a_stall() {
    let mut world = World::thinking(&[]);
    for attempt in 1..=2 {
        world.pass("5m");
        world
            .show(&format!("✻ Request timed out · retrying in 1s · attempt {attempt}/10"), Activity::Working);
        world.pass("1s");
        world.show("✻ Pondering…", Activity::Working);
    }
    assert_eq!(world.story(), "evidence@360 alert@360 stalled@601 evidence@601");
    assert!(world.alerts()[0].contains("no progress for 6m while thinking; a request has hung"));
}

#[test]
fn a_retry_that_is_answered_within_thinking_timeout_raises_no_alert() {
    let mut world = World::thinking(&[]);
    world.pass("5m");
    world.show("✻ Request timed out · retrying in 1s · attempt 1/10", Activity::Working);
    world.pass("50s");
    world.show("● An answer\n✻ Pondering…", Activity::Working);
    world.pass("5m");
    assert_eq!(world.story(), "");
}

#[test]
fn requests_that_fail_at_once_may_be_retried_for_as_long_as_the_cli_likes() {
    let mut world = World::thinking(&[]);
    for attempt in 1..=300 {
        world.show(&format!("✻ API error · retrying in 30s · attempt {attempt}/300"), Activity::Working);
        world.pass("30s");
        world.show("✻ Pondering…", Activity::Working);
        world.pass("3s");
    }
    assert_eq!(world.story(), "");
}

#[test]
fn an_idle_prompt_and_a_dialog_have_no_deadline_at_all() {
    let mut world = World::idle(&[]);
    // The transcript gets one last look.
    world.pass("1s");
    assert_eq!(world.agent.next_deadline(world.now), None);
    world.begin_turn("go");
    world.show("", Activity::Blocked);
    world.pass("1s");
    assert_eq!((world.phase(), world.agent.next_deadline(world.now)), (Phase::NeedsYou, None));
}

#[test]
fn hours_at_a_dialog_do_not_count_against_the_tool_that_follows() {
    let mut world = World::thinking(&[]);
    world.hook("PreToolUse", json!({"tool_use_id": "one"}));
    world.show("", Activity::Blocked);
    world.pass("5h");
    world.show("✻ Running…", Activity::Working);
    world.pass("9m");
    assert_eq!((world.phase(), world.story().as_str()), (Phase::Tool, "alert@0"));
}

#[test]
fn a_turn_that_a_person_ends_with_no_hook_is_idle_and_not_nudged() {
    let mut world = World::thinking(&[]);
    world.person_types("");
    world.show("∷ Interrupted", Activity::Idle);
    world.pass("2h");
    assert_eq!((world.phase(), world.story().as_str()), (Phase::Idle, ""));
}

#[test]
fn with_hooks_alone_a_reminder_makes_up_for_a_lost_event() {
    for (reminder, phase) in [("permission_prompt", Phase::NeedsYou), ("idle_prompt", Phase::Idle)] {
        let mut world = World::start("claude", &[]);
        world.hook("UserPromptSubmit", json!({}));
        world.signal(Signal::Wrote);
        world.hook("Notification", json!({"notification_type": reminder}));
        world.pass("2h");
        assert_eq!((world.phase(), world.view().trouble), (phase, None));
    }
}

#[test]
fn a_screen_that_no_rule_matches_is_unknown_and_left_alone() {
    let mut world = World::start("claude", &[]);
    world.pass("119s");
    assert_eq!(world.phase(), Phase::Starting);
    world.pass("5h");
    assert_eq!((world.phase(), world.story().as_str()), (Phase::Unknown, "alert@120 evidence@120 alert@240"));
}

#[test]
fn an_earlier_run_s_event_does_not_touch_its_successor() {
    let mut world = World::thinking(&[]);
    let first = world.run();
    world.act(|agent, now| agent.restart(false, now));
    world.come_up();
    world.begin_turn("again");
    world.hook_of(first, &json!({"hook_event_name": "Stop"}));
    assert_eq!((world.phase(), world.view().last_turn), (Phase::Thinking, None));
}

#[test]
fn a_paused_agent_gets_evidence_and_an_alert_and_then_a_whole_new_deadline() {
    let mut world = World::thinking(&[]);
    world.act(|agent, now| agent.pause(None, now));
    world.pass("1h");
    world.act(Agent::unpause);
    world.pass("6m");
    world.heed_interrupt();
    assert_eq!(world.story(), "stalled@360 evidence@360 alert@360 stalled@3960 evidence@3960 interrupt@3960");
}

#[test]
fn a_generic_agent_has_no_deadline_unless_it_is_given_one() {
    let world = World::start("make", &[]);
    assert_eq!((world.phase(), world.agent.next_deadline(world.now)), (Phase::Working, None));

    let mut world = World::start("make", &["silence_timeout=1m"]);
    world.pass("50s");
    world.redraw();
    world.pass("1m");
    assert_eq!(world.story(), "stalled@110 dump@110 restart@110");
}

#[test]
fn max_runtime_spans_restarts() {
    let mut world = World::start("make", &["max_runtime=1h"]);
    world.pass("40m");
    world.exit(crate::world::KILLED);
    world.pass("20m");
    assert_eq!(world.phase(), Phase::Failed);
    assert!(world.story().ends_with("dump@3600 alert@3600"), "{}", world.story());
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 100, ..Config::default() })]

    #[test]
    fn an_agent_that_keeps_within_its_deadlines_is_never_touched(steps in prop::collection::vec((0..7, 0..1000u32), 1..40)) {
        let mut world = World::thinking(&[]);
        for (index, (what, thousandths)) in steps.into_iter().enumerate() {
            let within = |limit: u32| format!("{}ms", (limit - 1) * thousandths);
            match what {
                0 => {
                    world.pass(&within(360));
                    world.show(&format!("● line {index}\n✻ Pondering…"), Activity::Working);
                }
                1 => {
                    world.hook("PreToolUse", json!({"tool_use_id": "t"}));
                    world.pass(&within(3600));
                    world.hook("PostToolUse", json!({"tool_use_id": "t"}));
                }
                2 => {
                    world.hook("PreCompact", json!({}));
                    world.pass(&within(900));
                    world.hook("PostCompact", json!({}));
                }
                3 => {
                    world.show("", Activity::Blocked);
                    world.pass(&within(100_000));
                    world.show("✻ Pondering…", Activity::Working);
                }
                4 => {
                    world.end_turn();
                    world.pass(&within(100_000));
                    world.begin_turn("more");
                }
                5 => world.person_types(""),
                _ => world.restart_daemon(),
            }
        }
        prop_assert_eq!((world.remedies(), world.strokes()), (vec![], vec![]));
    }
}
