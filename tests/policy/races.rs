//! Two things that happen at nearly the same moment, or are heard of in the wrong order.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use sheepdog::model::{Activity, Outcome, Phase, Trouble};
use sheepdog::policy::{
    CliEvent, FailureKind, InputBox, Keystroke, Observation, Opening, Reading, Scene, Signal, Trace,
};
use sheepdog::protocol::keeper::{Halt, Report};

use crate::astray::{COMPACTING, ended, failed, hear, started};
use crate::transcripts::record;
use crate::world::{KILLED, World};

fn showing(scene: Scene) -> Reading {
    let input = (scene != Scene::Dialog).then(|| InputBox { rows: Vec::new(), draft: None });
    Reading { scene, input, ..Reading::default() }
}

/// An agent that was told of its loop, went on with it, and was halted. Each hook was sent at second 10.
fn halted() -> World {
    let mut world = World::thinking(&[]);
    world.pass("10s");
    let repeat = |world: &mut World| {
        for id in 1..=5 {
            [started(id), ended(id)].into_iter().for_each(|signal| hear(world, 10, signal));
        }
    };
    repeat(&mut world);
    world.take_nudge("5s");
    repeat(&mut world);
    world.hook("Interrupt", json!({}));
    world.show("", Activity::Idle);
    world.pass("5s");
    assert_eq!(world.phase(), Phase::NeedsYou);
    world
}

#[test]
fn hooks_from_after_the_clock_was_set_back_are_not_taken_for_late_ones() {
    let mut world = World::thinking(&[]);
    world.suspended = Duration::from_mins(20);
    [started(1), ended(1)].into_iter().for_each(|signal| hear(&mut world, 1000, signal));
    hear(&mut world, 100, COMPACTING);
    hear(&mut world, 400, Signal::CompactionEnded);
    hear(&mut world, 410, started(2));
    world.pass("30m");
    assert_eq!((world.phase(), world.remedies()), (Phase::Tool, vec![]));
}

#[test]
fn a_turn_that_a_person_interrupted_just_before_suspending_it_is_not_taken_up_again() {
    let mut world = World::thinking(&[]);
    world.pass("5s");
    world.person_types("");
    world.show("", Activity::Idle);
    world.vitals.halt = Some(Halt::Person);
    world.snapshot();
    world.pass("1m");
    world.act(|agent, now| agent.restart(false, now));
    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: None, .. })));
}

#[test]
fn a_half_drawn_screen_does_not_cut_short_the_grace_at_a_limit() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::Limit, "limit reached", Some(601));
    let waiting = Reading { goes_on_by_itself: true, ..failed(FailureKind::Limit) };
    world.read(waiting.clone());
    world.pass("11m");
    world.read(Reading::default());
    world.pass("100ms");
    world.read(waiting);
    assert_eq!(world.strokes(), []);
}

#[test]
fn advice_on_a_loop_is_not_typed_at_a_limit_that_came_first() {
    let mut world = World::thinking(&[]);
    world.person_types("");
    (1..=5).flat_map(|id| [started(id), ended(id)]).for_each(|signal| world.signal(signal));
    assert_eq!(world.view().trouble, Some(Trouble::Looping));
    world.pass("30s");
    [started(6), ended(6)].into_iter().for_each(|signal| world.signal(signal));
    world.fail(FailureKind::Limit, "limit reached", Some(3600));
    world.pass("30m");
    assert_eq!(world.strokes(), []);
}

#[test]
fn an_alert_that_typing_put_off_does_not_swallow_the_one_about_a_slow_start() {
    let mut world = World::start("claude", &[]);
    world.pass("90s");
    (world.vitals.keys, world.vitals.log_error) = (1, Some("the disk is full".into()));
    world.snapshot();
    world.pass("5m");
    assert!(world.alerts().iter().any(|alert| alert.contains("has not come up")), "{:?}", world.alerts());
}

#[test]
fn a_person_ends_a_halt_even_if_the_hook_of_their_prompt_is_lost() {
    let mut world = halted();
    world.person_types("");
    world.show("✻ Pondering…", Activity::Working);
    world.pass("5s");
    assert_eq!((world.phase(), world.view().trouble), (Phase::Working, None));
}

#[test]
fn the_late_hook_of_an_earlier_prompt_does_not_end_a_halt() {
    let mut world = halted();
    hear(&mut world, 9, Signal::TurnStarted { prompt: Some("go on".into()) });
    world.pass("1m");
    assert_eq!((world.phase(), world.view().trouble), (Phase::NeedsYou, Some(Trouble::Looping)));
}

#[test]
fn the_late_hook_of_a_dialog_that_has_been_answered_asks_for_nobody() {
    let mut world = World::thinking(&[]);
    world.vitals.status = None;
    hear(&mut world, 0, started(1));
    world.read(showing(Scene::Dialog));
    world.pass("8s");
    world.read(showing(Scene::Busy));
    hear(&mut world, 0, Signal::Asked { what: "approve".into() });
    assert_eq!(world.phase(), Phase::Tool);
    hear(&mut world, 8, Signal::Asked { what: "approve another".into() });
    assert_eq!(world.phase(), Phase::NeedsYou);
}

#[test]
fn memory_is_judged_as_soon_as_another_trouble_has_passed() {
    let mut world = World::thinking(&["max_memory=1000MiB", "recover=false"]);
    world.pass("7m");
    world.vitals.memory = 1200 << 20;
    world.show("", Activity::Idle);
    assert_eq!(world.view().trouble, Some(Trouble::Stalled));
    world.pass("3s");
    assert_eq!(world.view().trouble, Some(Trouble::OverMemory));
}

#[test]
fn a_nudge_that_a_frozen_agent_reads_late_is_not_left_in_its_box() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::Transient, "529", None);
    world.pass_until("10s", |world| !world.strokes().is_empty());
    (world.probes, world.vitals.unechoed) = (None, true);
    world.snapshot();
    world.pass("18s");
    (world.draft, world.vitals.unechoed) = ("go on".into(), false);
    world.redraw();
    world.pass("1s");
    assert!(matches!(world.strokes()[..], [Keystroke::Paste(_), Keystroke::Submit]), "{:?}", world.strokes());
}

#[test]
fn late_hooks_do_not_hide_that_a_headless_run_has_printed_its_result() {
    let mut world = World::start("claude -p task", &[]);
    hear(&mut world, 0, Signal::TurnStarted { prompt: None });
    world.pass("5s");
    let heard = CliEvent { signal: Signal::Finished { message: None, failure: None }, ..CliEvent::default() };
    world.observe(Observation::Line { run: world.run(), number: 1, heard });
    hear(&mut world, 2, started(1));
    hear(&mut world, 4, Signal::TurnCompleted { message: None, background: None });
    world.pass("2m");
    assert_eq!((world.phase(), world.remedies()), (Phase::Done, vec!["kill"]));
}

#[test]
fn a_late_end_from_before_the_machine_slept_does_not_end_the_next_tool() {
    let mut world = World::thinking(&[]);
    world.suspended = Duration::from_hours(1);
    hear(&mut world, 3600, started(2));
    let (sent_at, arrived_at) = (Some(jiff::Timestamp::UNIX_EPOCH), Some(world.wall()));
    let heard = CliEvent { sent_at, arrived_at, signal: Signal::ToolsEnded, ..CliEvent::default() };
    world.observe(Observation::Hook { run: world.run(), heard });
    assert_eq!(world.phase(), Phase::Tool);
}

#[test]
fn a_turn_that_is_suspended_before_its_spinner_has_been_seen_stays_open() {
    let mut world = World::idle(&[]);
    world.hook("UserPromptSubmit", json!({"prompt": "the task"}));
    world.vitals.halt = Some(Halt::Person);
    world.show("✻ Pondering…", Activity::Working);
    assert_eq!(world.phase(), Phase::Thinking);
}

#[test]
fn a_nudged_turn_counts_although_its_hooks_overtake_the_report_on_its_enter() {
    let mut world = World::start_as("a", "claude", &[], |traits| traits.fails_silently = true);
    world.come_up();
    world.begin_turn("the task");
    world.pass_until("7m", |world| !world.strokes().is_empty());
    world.hook("Interrupt", json!({}));
    world.show("", Activity::Idle);
    world.pass_until("5s", |world| world.strokes().len() == 2);
    world.holds_writes = true;
    world.draft = "go on".into();
    world.redraw();
    world.pass_until("5s", |world| world.strokes().last() == Some(&Keystroke::Submit));
    let tickets = world.key_tickets();

    world.hook("UserPromptSubmit", json!({"prompt": "go on"}));
    world.hook("Stop", json!({}));
    world.observe(Observation::Report(Report::Written { ticket: tickets[2], refused: None }));
    world.draft.clear();
    world.redraw();
    world.pass("1h");

    assert_eq!((world.remedies(), world.view().trouble), (vec!["interrupt", "nudge"], None));
}

#[test]
fn an_old_snapshot_of_a_suspension_does_not_end_the_turn_that_a_new_hook_has_begun() {
    let mut world = World::idle(&[]);
    world.hook("UserPromptSubmit", json!({"prompt": "the task"}));

    world.vitals.halt = Some(Halt::Person);
    world.snapshot();

    assert_eq!(world.phase(), Phase::Thinking);
}

#[test]
fn a_hook_that_waited_in_the_spool_is_not_taken_for_late_after_the_clock_was_set_back() {
    let mut world = World::idle(&[]);
    world.pass("10m");
    hear(&mut world, 500, Signal::TurnStarted { prompt: None });

    hear(&mut world, 100, Signal::TurnCompleted { message: None, background: None });

    assert_eq!(world.view().last_turn.map(|turn| turn.outcome), Some(Outcome::Completed));
}

#[test]
fn the_hook_of_a_tool_that_is_heard_after_the_next_turn_has_ended_opens_no_turn() {
    let mut world = World::thinking(&[]);
    world.pass("10s");
    hear(&mut world, 5, Signal::TurnStarted { prompt: None });
    hear(&mut world, 7, Signal::TurnCompleted { message: None, background: None });
    world.show("● done", Activity::Done);

    hear(&mut world, 2, started(1));

    assert_eq!(world.phase(), Phase::Idle);
}

#[test]
fn a_turn_that_ends_while_its_interrupt_is_being_refused_is_complete() {
    let mut world = World::start("claude", &["probe=off"]);
    world.show("", Activity::Idle);
    world.show("✻ Pondering…", Activity::Working);
    record(&mut world, Trace::Model);
    world.holds_writes = true;
    world.pass_until("7m", |world| !world.strokes().is_empty());
    world.show("● done", Activity::Done);
    world.pass("2s");

    world.refuse_key();
    world.redraw();
    world.pass("1m");

    assert_eq!(world.view().last_turn.map(|turn| turn.outcome), Some(Outcome::Completed));
    assert_eq!(world.strokes(), [Keystroke::Interrupt]);
}

#[test]
fn a_run_that_comes_up_just_as_it_is_given_up_loses_the_trouble_of_the_last_one() {
    let mut world = World::thinking(&[]);
    world.probes = None;
    world.pass_until("10m", |world| world.openings().len() == 2);
    world.pass("90s");
    world.person_types("");
    world.pass("40s");
    assert_eq!((world.phase(), world.view().trouble), (Phase::Unknown, Some(Trouble::Frozen)));

    world.come_up();

    assert_eq!(world.view().trouble, None);
}

#[test]
fn what_a_hook_states_is_kept_if_it_overtakes_the_report_of_the_start() {
    let mut world = World::thinking(&[]);
    world.hook("PreToolUse", json!({"transcript_path": "/old.jsonl"}));
    world.holds_launches = true;
    world.act(|agent, now| agent.restart(true, now));
    world.hook("UserPromptSubmit", json!({"transcript_path": "/new.jsonl", "permission_mode": "plan"}));
    world.report_start();
    assert_eq!(world.agent.transcript(), Some(Path::new("/new.jsonl")));
    assert_eq!(world.agent.in_force_mut().get("mode").map(|it| it.value()), Some("plan"));
}

#[test]
fn a_retry_that_a_person_interrupts_is_not_tried_again_if_the_hook_of_its_prompt_was_lost() {
    for is_at_terminal in [true, false] {
        let mut world = World::thinking(&[]);
        world.fail(FailureKind::Transient, "500", None);
        (world.vitals.status, world.vitals.sees_commands) = (None, true);
        world.read(showing(Scene::Busy));
        world.pass("4s");
        match is_at_terminal {
            true => world.vitals.keys += 1,
            false => world.act(|agent, now| agent.interrupt(None, now)),
        }
        world.read(showing(Scene::Idle));
        world.pass("10m");
        assert_eq!((world.view().trouble, world.strokes().len()), (None, usize::from(!is_at_terminal)));
    }
}

#[test]
fn with_no_status_report_only_the_transcript_shows_that_a_person_ended_a_retry_too_short_to_be_seen() {
    for is_recorded in [true, false] {
        let mut world = World::thinking(&[]);
        world.fail(FailureKind::Transient, "500", None);
        world.pass("2s");
        world.vitals.status = None;
        world.vitals.keys += 1;
        world.read(showing(Scene::Idle));
        if is_recorded {
            record(&mut world, Trace::CutShort);
        }
        world.pass("3m");
        assert_eq!(world.strokes().is_empty(), is_recorded);
    }
}

#[test]
fn a_turn_that_comes_to_life_before_its_interrupt_is_reported_written_is_not_restarted() {
    let mut world = World::thinking(&["probe=off"]);
    world.holds_writes = true;
    world.pass_until("7m", |world| !world.strokes().is_empty());
    world.pass("1s");
    record(&mut world, Trace::Tool("make".into()));
    world.pass("1s");

    let ticket = world.key_tickets()[0];
    world.observe(Observation::Report(Report::Written { ticket, refused: None }));
    world.pass("5m");

    assert_eq!((world.openings().len(), world.view().trouble), (1, None), "{}", world.story());
}

#[test]
fn a_turn_that_a_worker_completes_after_the_run_was_killed_is_resumed() {
    for (sent_at, is_resumed) in [(9, false), (11, true)] {
        let mut world = World::thinking(&[]);
        world.pass("10s");
        let exited =
            Report::Exited { run: world.run(), exit: KILLED, since_keys: None, fed: false, at: None };
        world.observe(Observation::Report(exited));
        world.pass("2s");

        hear(&mut world, sent_at, Signal::TurnCompleted { message: None, background: None });
        world.observe(Observation::Report(Report::Cleared { run: world.run(), leftovers: Vec::new() }));

        let Some(Opening::Resume { prompt, .. }) = world.openings().pop() else { panic!("no resume") };
        assert_eq!(prompt.is_some(), is_resumed);
    }
}

#[test]
fn a_worker_s_late_turn_is_resumed_although_a_lagging_daemon_hears_of_it_before_the_exit() {
    for (sent_at, is_resumed) in [(9, false), (11, true)] {
        let mut world = World::thinking(&[]);
        world.pass("10s");
        let at = Some(world.wall());
        world.pass("2s");

        hear(&mut world, sent_at, Signal::TurnCompleted { message: None, background: None });
        let exited = Report::Exited { run: world.run(), exit: KILLED, since_keys: None, fed: false, at };
        world.observe(Observation::Report(exited));
        world.observe(Observation::Report(Report::Cleared { run: world.run(), leftovers: Vec::new() }));

        let Some(Opening::Resume { prompt, .. }) = world.openings().pop() else { panic!("no resume") };
        assert_eq!(prompt.is_some(), is_resumed);
    }
}

#[test]
fn a_turn_that_is_completed_between_an_order_to_restart_and_the_exit_is_not_resumed() {
    let mut world = World::thinking(&[]);
    world.pass("10s");
    // The keeper is not given the order, which it would carry out at once.
    world.act(|agent, now| {
        agent.restart(false, now);
        Vec::new()
    });
    world.pass("2s");

    hear(&mut world, 11, Signal::TurnCompleted { message: None, background: None });
    let at = Some(world.wall());
    let exited = Report::Exited { run: world.run(), exit: KILLED, since_keys: None, fed: false, at };
    world.observe(Observation::Report(exited));
    world.observe(Observation::Report(Report::Cleared { run: world.run(), leftovers: Vec::new() }));

    assert!(matches!(world.openings().pop(), Some(Opening::Resume { prompt: None, .. })));
}
