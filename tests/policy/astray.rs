//! Signals that are lost, late or doubled.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use sheepdog::model::{Activity, Outcome, Phase, Trouble};
use sheepdog::policy::{
    Call, CliEvent, Failure, FailureKind, InputBox, Keystroke, Observation, Opening, Reading, Scene, Signal,
};

use crate::world::{KILLED, World};

pub const COMPACTING: Signal = Signal::CompactionStarted { is_automatic: true };

/// Hears a hook that was sent at that second.
pub fn hear(world: &mut World, sent_at: i64, signal: Signal) {
    let sent_at = Timestamp::from_second(sent_at).ok();
    let heard = CliEvent { sent_at, arrived_at: sent_at, signal, ..CliEvent::default() };
    world.observe(Observation::Hook { run: world.run(), heard });
}

pub fn started(id: i64) -> Signal {
    Signal::ToolStarted { id: id.to_string(), what: "status".into() }
}

pub fn ended(id: i64) -> Signal {
    let call = Some(Call { what: "status".into(), digest: 1 });
    Signal::ToolEnded { id: id.to_string(), backgrounded: None, call }
}

pub fn failed(kind: FailureKind) -> Reading {
    let (input, failure) = (Some(InputBox { rows: Vec::new(), draft: None }), Some(Failure::new(kind, "no")));
    Reading { scene: Scene::Idle, input, failure, ..Reading::default() }
}

fn failing_silently() -> World {
    let mut world = World::start_as("a", "claude", &[], |traits| traits.fails_silently = true);
    world.come_up();
    world.begin_turn("the task");
    world
}

#[test]
fn a_call_that_is_told_of_twice_counts_once_towards_a_loop() {
    let mut world = World::thinking(&[]);
    for id in 1..=5 {
        assert_eq!(world.story(), "");
        [started(id), ended(id), ended(id)].into_iter().for_each(|signal| world.signal(signal));
    }
    assert_eq!(world.view().trouble, Some(Trouble::Looping));
}

#[test]
fn a_slow_poll_that_waited_in_the_spool_is_no_loop() {
    let mut world = World::thinking(&[]);
    world.suspended = Duration::from_mins(20);
    for id in 1..=10 {
        hear(&mut world, 120 * id, started(id));
        hear(&mut world, 120 * id, ended(id));
    }
    assert_eq!(world.story(), "");
}

#[test]
fn an_end_that_was_overtaken_does_not_end_what_has_begun_since() {
    let cases = [
        (started(2), Signal::ToolsEnded, Phase::Tool),
        (started(2), Signal::TurnInterrupted, Phase::Tool),
        (COMPACTING, Signal::CompactionEnded, Phase::Compacting),
        (COMPACTING, started(1), Phase::Compacting),
        (started(2), COMPACTING, Phase::Tool),
    ];
    for (beginning, late, phase) in cases {
        let mut world = World::thinking(&[]);
        world.pass("10s");
        hear(&mut world, 9, beginning);
        hear(&mut world, 8, late);
        world.pass("9m");
        assert_eq!((world.phase(), world.story()), (phase, String::new()));
    }
}

#[test]
fn a_clock_that_was_set_back_makes_no_hook_late() {
    let mut world = World::thinking(&[]);
    world.suspended = Duration::from_hours(1);
    hear(&mut world, 3600, started(1));
    world.suspended = Duration::ZERO;
    hear(&mut world, 0, Signal::ToolsEnded);
    assert_eq!(world.phase(), Phase::Thinking);
}

#[test]
fn a_late_start_of_the_same_conversation_forgives_no_error() {
    let mut world = World::thinking(&[]);
    let session = world.view().session_id;
    world.fail(FailureKind::Transient, "529", None);
    world.hook("SessionStart", json!({"session_id": session, "source": "resume"}));
    assert_eq!(world.view().trouble, Some(Trouble::Errored));
}

#[test]
fn a_dialog_or_a_subagent_gives_a_tool_whose_hook_was_lost_its_time() {
    for (event, subagent) in [("PermissionRequest", None), ("PreToolUse", Some("sub"))] {
        let mut world = World::thinking(&[]);
        world.hook(event, json!({"tool_name": "Bash", "agent_id": subagent}));
        world.pass("59m");
        assert_eq!(world.remedies(), [""; 0], "{event}");
        world.pass("61s");
        world.heed_interrupt();
    }
}

#[test]
fn thinking_gets_its_whole_time_after_a_tool_whose_hooks_were_lost() {
    let mut world = World::thinking(&[]);
    world.hook("PermissionRequest", json!({"tool_name": "Bash"}));
    world.pass("30m");
    world.signal(Signal::ToolsEnded);
    world.pass("6m");
    world.heed_interrupt();
    assert_eq!(world.story(), "stalled@2160 evidence@2160 interrupt@2160");
}

#[test]
fn a_lost_stop_does_not_have_it_interrupted_while_a_subagent_works_in_the_background() {
    let mut world = World::thinking(&[]);
    world.hook("PreToolUse", json!({"tool_use_id": "t"}));
    world.hook("SubagentStart", json!({"agent_id": "sub", "agent_type": "general"}));
    world.signal(Signal::ToolEnded { id: "t".into(), backgrounded: Some("sub".into()), call: None });
    world.show("", Activity::Working);
    world.pass("59m");
    assert_eq!(world.remedies(), [""; 0]);
}

#[test]
fn a_headless_run_whose_prompt_went_unheard_still_has_a_deadline() {
    let mut world = World::start("claude -p task", &[]);
    world.hook("SessionStart", json!({"source": "startup"}));
    world.pass("61m");
    assert_eq!(world.remedies(), ["restart"]);
}

#[test]
fn a_nudge_whose_turn_fails_unheard_is_followed_by_the_next() {
    let mut world = World::thinking(&["probe=off"]);
    world.fail(FailureKind::Transient, "529", None);
    world.pass_until("10s", |world| !world.strokes().is_empty());
    world.draft = "go on".into();
    world.redraw();
    world.pass_until("1s", |world| world.strokes().contains(&Keystroke::Submit));
    world.draft.clear();
    world.redraw();
    world.pass("25s");
    assert_eq!(world.strokes().len(), 3, "{}", world.story());
}

#[test]
fn a_turn_that_only_the_screen_shows_can_fail() {
    let mut world = World::idle(&[]);
    world.show("✻ Pondering…", Activity::Working);
    world.pass("5s");
    world.read(failed(FailureKind::Transient));
    assert_eq!(world.view().trouble, Some(Trouble::Errored));
}

#[test]
fn an_error_that_is_drawn_late_still_has_a_restart_go_on_with_the_turn() {
    let mut world = failing_silently();
    world.end_turn();
    world.pass("2s");
    world.read(failed(FailureKind::Transient));
    world.exit(KILLED);
    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: Some(_), .. })));
}

#[test]
fn a_turn_that_follows_a_failed_one_at_once_has_its_whole_time() {
    let mut world = failing_silently();
    world.pass("5m");
    world.hook("Stop", json!({}));
    world.read(failed(FailureKind::Transient));
    world.begin_turn("again");
    world.pass("5m");
    assert_eq!(world.story(), "");
}

#[test]
fn a_limit_on_the_screen_outranks_an_earlier_error() {
    let mut world = failing_silently();
    world.fail(FailureKind::Transient, "529", None);
    world.read(failed(FailureKind::Limit));
    world.pass("50s");
    assert_eq!((world.phase(), world.strokes()), (Phase::Limited, vec![]));
}

#[test]
fn output_during_compaction_is_progress_although_a_tools_end_was_lost() {
    let mut world = World::thinking(&[]);
    world.signal(started(1));
    world.signal(COMPACTING);
    world.pass("14m");
    world.show("● going on\n\n✻ Pondering…", Activity::Working);
    world.pass("14m");
    assert_eq!(world.story(), "");
}

#[test]
fn the_screen_ends_a_compaction_whose_last_hook_was_lost() {
    let mut world = World::thinking(&[]);
    world.signal(COMPACTING);
    world.show("✻ Compacting conversation…", Activity::Working);
    world.pass("1m");
    world.show("✻ Pondering…", Activity::Working);
    world.pass("5s");
    assert_eq!(world.phase(), Phase::Thinking);
}

#[test]
fn a_turn_that_begins_a_tool_just_after_an_unheeded_interrupt_is_left_alone() {
    let mut world = World::thinking(&[]);
    world.pass_until("7m", |world| !world.strokes().is_empty());
    world.pass("500ms");
    world.signal(started(1));
    world.pass("5m");
    assert_eq!((world.phase(), world.strokes().len()), (Phase::Tool, 1), "{}", world.story());
    assert!(world.remedies().is_empty(), "{}", world.story());
}

#[test]
fn keys_that_may_have_come_before_a_dialog_only_put_its_alert_off() {
    let mut world = World::thinking(&[]);
    world.vitals.status = None;
    world.snapshot();
    world.hook("PermissionRequest", json!({"tool_name": "Bash"}));
    world.vitals.keys += 1;
    world.snapshot();
    world.pass("2m");
    assert_eq!(world.story(), "alert@60");
}

#[test]
fn a_half_drawn_screen_does_not_hide_that_a_dialog_was_answered() {
    let mut world = World::thinking(&[]);
    world.vitals.status = None;
    world.hook("PreToolUse", json!({"tool_use_id": "t"}));
    world.hook("PermissionRequest", json!({"tool_name": "Bash"}));
    world.read(Reading { scene: Scene::Dialog, ..Reading::default() });
    world.read(Reading::default());
    let input = Some(InputBox { rows: Vec::new(), draft: None });
    world.read(Reading { scene: Scene::Busy, input, ..Reading::default() });
    assert_eq!(world.phase(), Phase::Tool);
}

#[test]
fn a_late_limit_does_not_replace_the_alert_about_a_dialog() {
    let mut world = World::thinking(&[]);
    world.person_types("");
    world.show("", Activity::Blocked);
    world.signal(Signal::TurnFailed(Failure::new(FailureKind::Limit, "limit reached")));
    world.pass("2m");
    assert!(matches!(&world.alerts()[..], [alert] if alert.starts_with("needs_you")), "{:?}", world.alerts());
}

#[test]
fn a_cli_that_goes_on_after_its_limit_is_not_interrupted_before_its_hook_arrives() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::Limit, "limit reached", Some(600));
    let input = Some(InputBox { rows: Vec::new(), draft: None });
    let failure = Some(Failure::new(FailureKind::Limit, "limit reached"));
    let waiting =
        Reading { scene: Scene::Idle, input, failure, goes_on_by_itself: true, ..Reading::default() };
    world.read(waiting);
    world.pass("680s");
    world.show("✻ Pondering…", Activity::Working);
    world.pass("10s");
    assert_eq!(world.strokes(), []);
}

#[test]
fn a_turn_that_only_the_screen_shows_is_not_cut_short_for_memory() {
    let mut world = World::idle(&["max_memory=1000MiB"]);
    world.vitals.memory = 1200 << 20;
    world.show("✻ Pondering…", Activity::Working);
    world.pass("1m");
    assert_eq!(world.story(), "over_memory@0");
}

#[test]
fn a_completion_that_was_overtaken_by_an_error_does_not_hide_it() {
    let mut world = World::thinking(&[]);
    world.pass("10s");
    hear(&mut world, 9, Signal::TurnFailed(Failure::new(FailureKind::Transient, "500")));
    world.show("", Activity::Error);

    hear(&mut world, 8, Signal::TurnCompleted { message: None, background: None });

    assert_eq!(world.view().trouble, Some(Trouble::Errored));
}

#[test]
fn an_error_whose_hook_was_lost_is_found_between_turns_if_the_status_report_confirms_the_screen() {
    for (activity, trouble) in [(Activity::Error, Some(Trouble::Errored)), (Activity::Done, None)] {
        let mut world = World::thinking(&[]);
        world.end_turn();
        world.show("", activity);

        world.read(failed(FailureKind::Transient));

        assert_eq!(world.view().trouble, trouble);
    }
}

#[test]
fn a_limit_whose_hook_was_lost_is_not_tried_by_the_nudge_after_an_interrupt() {
    let mut world = World::thinking(&[]);
    world.pass_until("7m", |world| !world.strokes().is_empty());
    world.vitals.status.as_mut().unwrap().activity = Activity::Error;
    world.read(failed(FailureKind::Limit));

    world.pass("10s");

    assert_eq!((world.phase(), world.strokes()), (Phase::Limited, vec![Keystroke::Interrupt]));
}

#[test]
fn with_no_hooks_an_error_that_leaves_the_screen_after_a_person_s_keys_is_over() {
    let mut world = World::start("claude", &[]);
    world.show("✻ Pondering…", Activity::Working);
    world.vitals.status.as_mut().unwrap().activity = Activity::Error;
    world.read(failed(FailureKind::Transient));
    world.pass("2s");
    assert_eq!(world.view().trouble, Some(Trouble::Errored));

    world.vitals.keys += 1;
    world.show("", Activity::Idle);
    world.pass("1h");

    assert_eq!((world.view().trouble, world.strokes()), (None, vec![]));
}

#[test]
fn an_announced_dialog_that_no_snapshot_shows_is_over_once_a_person_has_typed() {
    let mut world = World::thinking(&[]);
    let input = Some(InputBox { rows: Vec::new(), draft: None });
    let busy = Reading { scene: Scene::Busy, input, ..Reading::default() };
    world.vitals.status = None;
    world.read(busy.clone());
    hear(&mut world, 0, started(1));
    hear(&mut world, 0, Signal::Asked { what: "approve a tool".into() });
    for (keys, phase) in [(0, Phase::NeedsYou), (1, Phase::Tool)] {
        world.pass("1s");
        world.vitals.keys = keys;
        world.read(busy.clone());
        assert_eq!(world.phase(), phase);
    }
}

#[test]
fn a_half_drawn_screen_does_not_end_a_dialog_whose_hook_was_lost() {
    let mut world = World::thinking(&[]);
    hear(&mut world, 0, started(1));
    world.show("", Activity::Blocked);
    world.vitals.status = None;
    world.read(Reading::default());
    assert_eq!(world.phase(), Phase::NeedsYou);
}

#[test]
fn an_agent_that_reports_being_idle_is_not_nudged_for_a_subagent_whose_end_was_lost() {
    let mut world = World::thinking(&[]);
    world.hook("SubagentStart", json!({"agent_id": "helper", "agent_type": "general"}));
    world.show("", Activity::Done);
    world.pass("2h");
    assert_eq!((world.phase(), world.strokes()), (Phase::Idle, vec![]));
    assert!(world.alerts().last().unwrap().contains("its subagents count as ended"));
}

#[test]
fn a_refused_login_that_only_the_screen_showed_gets_one_restart_although_the_cli_wipes_that_as_it_exits() {
    let mut world = failing_silently();
    for _ in 0..2 {
        world.hook("Interrupt", json!({}));
        world.show("", Activity::Idle);
        world.pass("2s");
        world.wipes_screen_at_exit = true;
        world.read(failed(FailureKind::Login));
        world.pass("5s");
        if world.phase() == Phase::Starting {
            world.come_up();
            world.begin_turn("go on");
        }
    }
    assert_eq!((world.remedies(), world.phase()), (vec!["restart"], Phase::NeedsYou));
}

#[test]
fn a_prompt_begins_its_turn_although_the_clock_has_been_set_back_since_the_last_one_ended() {
    let mut world = World::thinking(&[]);
    hear(&mut world, 20, Signal::TurnCompleted { message: None, background: None });
    world.show("● done", Activity::Done);

    hear(&mut world, 0, Signal::TurnStarted { prompt: Some("more".into()) });

    assert_eq!(world.phase(), Phase::Thinking);
}

#[test]
fn a_nudged_turn_that_fails_at_once_is_an_error_although_the_hook_for_its_prompt_is_late() {
    let mut world = failing_silently();
    world.pass_until("7m", |world| world.strokes() == [Keystroke::Interrupt]);
    world.show("", Activity::Idle);
    world.pass_until("2s", |world| world.strokes().len() == 2);
    world.draft = "go on".into();
    world.redraw();
    world.pass_until("1s", |world| world.strokes().last() == Some(&Keystroke::Submit));
    world.pass("1s");

    world.read(failed(FailureKind::NeedsPerson));
    let now = world.wall().as_second() + 1;
    hear(&mut world, now, Signal::TurnCompleted { message: None, background: None });
    world.pass("5s");

    assert_eq!(world.phase(), Phase::NeedsYou);
}

#[test]
fn a_tool_s_late_hook_does_not_reopen_a_turn_whose_screen_is_getting_its_last_look() {
    let mut world = failing_silently();
    world.pass("10s");
    let now = world.wall().as_second();
    hear(&mut world, now, Signal::TurnCompleted { message: None, background: None });
    hear(&mut world, now - 3, started(1));
    world.show("", Activity::Idle);
    world.pass("10s");
    assert_eq!(world.view().last_turn.unwrap().outcome, Outcome::Completed);
}
