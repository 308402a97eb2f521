//! The process tree as a source, and turns that go on after the hook that ends them.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use sheepdog::model::{Activity, Phase, Status};
use sheepdog::policy::{InputBox, Opening, Reading, Scene, Trace, Transcribed};
use sheepdog::protocol::keeper::RunningCommand;

use crate::transcripts::record;
use crate::world::{KILLED, World};

fn thinking(settings: &[&str]) -> World {
    let mut world = World::thinking(settings);
    world.vitals.sees_commands = true;
    world.pass("10s");
    world
}

pub fn start_command(world: &mut World) {
    let started_at = Timestamp::from_millisecond(world.now.0 as i64).unwrap();
    world.vitals.command = Some(RunningCommand { started_at, work: 0, reader: None });
    world.snapshot();
}

fn in_tool(settings: &[&str]) -> World {
    let mut world = thinking(settings);
    world.hook(
        "PreToolUse",
        json!({"tool_name": "Bash", "tool_use_id": "t", "tool_input": {"command": "make"}}),
    );
    start_command(&mut world);
    world
}

fn work_for(world: &mut World, minutes: u32) {
    for _ in 0..minutes {
        world.vitals.command.as_mut().unwrap().work += 1;
        world.snapshot();
        world.pass("1m");
    }
}

fn is_stalled(world: &World) -> bool {
    world.story().contains("stalled")
}

fn screen(scene: Scene) -> Reading {
    Reading { scene, input: Some(InputBox { rows: Vec::new(), draft: None }), ..Reading::default() }
}

/// The hook has ended the turn, and the screen goes on showing work.
fn continuing() -> World {
    let mut world = thinking(&[]);
    world.hook("Stop", json!({"background_tasks": []}));
    world.pass("5s");
    world
}

#[test]
fn a_tool_whose_hook_was_lost_is_not_taken_for_a_hung_request() {
    let mut world = thinking(&[]);
    start_command(&mut world);
    world.pass("50m");
    world.vitals.command = None;
    world.snapshot();
    world.pass("5m");
    assert!(!is_stalled(&world));
    world.pass("2m");
    assert!(is_stalled(&world));
}

#[test]
fn a_command_that_was_left_in_the_background_excuses_no_hang() {
    let mut world = in_tool(&[]);
    world.pass("1s");
    world.hook("PostToolUse", json!({"tool_name": "Bash", "tool_use_id": "t"}));
    world.hook("PostToolBatch", json!({}));
    work_for(&mut world, 7);
    assert!(is_stalled(&world));
}

#[test]
fn a_tool_at_work_gets_busy_tool_timeout_unless_the_user_has_set_tool_timeout() {
    for (settings, minutes) in
        [(&[][..], 240), (&["tool_timeout=30m"], 30), (&["tool_timeout=30m", "busy_tool_timeout=90m"], 90)]
    {
        let mut world = in_tool(settings);
        work_for(&mut world, minutes - 1);
        assert!(!is_stalled(&world), "{settings:?}");
        work_for(&mut world, 2);
        assert!(is_stalled(&world), "{settings:?}");
    }
}

#[test]
fn a_tool_that_has_stopped_working_is_stalled_ten_minutes_later() {
    let mut world = in_tool(&[]);
    work_for(&mut world, 70);
    world.pass("8m");
    assert!(!is_stalled(&world));
    world.pass("2m");
    assert!(is_stalled(&world));
}

#[test]
fn a_command_at_a_password_needs_a_person_and_is_named_in_its_nudge() {
    let mut world = in_tool(&[]);
    world.vitals.command.as_mut().unwrap().reader = Some("sudo".into());
    world.snapshot();
    assert_eq!(world.alerts(), ["needs_you: `make` is waiting for input, in `sudo`"]);
    world.pass("59m");
    assert_eq!((world.phase(), world.strokes()), (Phase::NeedsYou, vec![]));
    assert!(
        world.take_nudge("2m").contains("`make` is waiting for input, in `sudo`, and has had none for 1h")
    );
}

#[test]
fn a_dialog_that_follows_a_password_with_no_snapshot_between_them_gets_its_own_alert() {
    let mut world = in_tool(&[]);
    (world.vitals.status, world.vitals.command.as_mut().unwrap().reader) = (None, Some("sudo".into()));
    world.snapshot();

    world.hook("PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": "rm -r build"}}));
    world.pass("5s");

    assert_eq!(world.alerts()[1..], ["needs_you: approve rm -r build"]);
}

#[test]
fn a_hook_on_the_screen_is_not_a_stalled_model_while_any_command_runs() {
    for has_command in [true, false] {
        let mut world = thinking(&["probe=off"]);
        let old = RunningCommand { started_at: Timestamp::MIN, work: 0, reader: None };
        world.vitals.command = has_command.then_some(old);
        world.read(Reading { runs_hook: true, ..screen(Scene::Busy) });
        world.pass("7m");
        assert_eq!(is_stalled(&world), !has_command);
    }
}

#[test]
fn a_stop_hook_that_began_just_before_sheepdog_s_own_is_left_alone() {
    let mut world = thinking(&[]);
    start_command(&mut world);
    world.pass("500ms");
    world.hook("Stop", json!({"background_tasks": []}));
    world.pass("50m");
    assert!(!is_stalled(&world));
}

#[test]
fn a_slow_status_line_hides_no_hang() {
    let mut world = thinking(&[]);
    for _ in 0..40 {
        start_command(&mut world);
        world.pass("5s");
        world.vitals.command = None;
        world.snapshot();
        world.pass("5s");
    }
    assert!(is_stalled(&world));
}

#[test]
fn a_turn_that_a_stop_hook_has_sent_on_gets_thinking_timeout() {
    let mut world = continuing();
    assert_eq!(world.phase(), Phase::Thinking);
    world.take_nudge("6m10s");
}

#[test]
fn such_a_turn_is_resumed_after_a_crash_but_not_once_it_has_ended() {
    for has_ended in [false, true] {
        let mut world = continuing();
        if has_ended {
            world.show("", Activity::Done);
        }
        world.exit(KILLED);
        assert!(
            matches!(world.openings().pop(), Some(Opening::Resume { prompt, .. }) if prompt.is_none() == has_ended)
        );
    }
}

#[test]
fn under_a_keeper_that_sees_no_commands_such_a_turn_keeps_the_deadline_of_a_tool() {
    let mut world = World::thinking(&[]);
    world.hook("Stop", json!({"background_tasks": []}));
    world.pass("50m");
    assert_eq!((world.phase(), world.strokes()), (Phase::Working, vec![]));
}

#[test]
fn a_headless_run_with_no_result_after_its_turn_is_resumed() {
    let mut world = World::start("claude -p task", &[]);
    world.hook("UserPromptSubmit", json!({"prompt": "task"}));
    world.hook("Stop", json!({"background_tasks": []}));
    world.pass("5m");
    assert!(world.remedies().is_empty());
    world.pass("2m");
    assert_eq!(world.remedies(), ["restart"]);
}

#[test]
fn a_generic_agent_that_reports_an_error_needs_a_person() {
    let mut world = World::start("server", &[]);
    world.vitals.status = Some(Status { activity: Activity::Error, message: Some("no credit".into()) });
    world.snapshot();
    assert_eq!((world.phase(), world.alerts()), (Phase::NeedsYou, vec!["needs_you: no credit".into()]));
}

#[test]
fn a_tool_at_work_keeps_its_time_although_the_clock_was_set_back_before_it_began() {
    let mut world = thinking(&[]);
    world.suspended = Duration::from_hours(3);
    world.hook("PreToolUse", json!({"tool_name": "Bash", "tool_use_id": "t"}));
    world.suspended = Duration::ZERO;
    start_command(&mut world);
    work_for(&mut world, 90);
    assert!(!is_stalled(&world));
}

#[test]
fn a_prompt_that_is_queued_behind_a_tool_whose_hook_was_lost_does_not_cost_the_tool_its_time() {
    let mut world = thinking(&[]);
    start_command(&mut world);
    work_for(&mut world, 1);
    world.hook("UserPromptSubmit", json!({"prompt": "one more thing"}));
    work_for(&mut world, 90);
    assert!(!is_stalled(&world));
}

#[test]
fn a_poll_that_runs_each_time_is_no_loop_although_no_hook_tells_of_its_ends() {
    let mut world = thinking(&[]);
    for id in 0..30 {
        let input = json!({"command": "sleep 30; gh run view"});
        world.hook(
            "PreToolUse",
            json!({"tool_name": "Bash", "tool_use_id": id.to_string(), "tool_input": input}),
        );
        start_command(&mut world);
        world.pass("30s");
    }
    assert_eq!(world.view().trouble, None);
}

#[test]
fn a_tool_that_began_while_no_daemon_ran_is_still_seen_at_work() {
    let mut world = World::start("claude --bare", &[]);
    world.show("", Activity::Idle);
    world.pass("1m");
    let began = world.wall();
    world.pass("10m");
    world.vitals.sees_commands = true;
    world.vitals.command = Some(RunningCommand { started_at: began, work: 0, reader: None });
    world.show("✻ Pondering…", Activity::Working);
    world.transcribe(Transcribed {
        trace: Some((Trace::Tool("make".into()), began)),
        ..Transcribed::default()
    });
    work_for(&mut world, 90);
    assert!(!is_stalled(&world));
}

#[test]
fn a_users_hook_gets_time_of_its_own_after_a_long_tool_whose_end_was_not_heard() {
    let mut world = in_tool(&[]);
    world.pass("55m");
    start_command(&mut world);

    world.pass("55m");
    assert!(!is_stalled(&world), "{}", world.story());

    world.pass("10m");
    assert!(is_stalled(&world));
}

#[test]
fn a_status_line_that_comes_and_goes_gives_a_hung_tool_no_more_time() {
    let mut world = in_tool(&[]);
    let tool = world.vitals.command.clone();
    world.pass("59m");
    start_command(&mut world);
    world.vitals.command = tool;
    world.snapshot();

    world.pass("2m");

    assert!(is_stalled(&world));
}

#[test]
fn a_turn_that_was_sent_on_is_still_owed_after_its_interrupt_was_refused() {
    let mut world = continuing();
    world.holds_writes = true;
    world.pass_until("7m", |world| !world.strokes().is_empty());

    world.refuse_key();

    assert!(world.is_prompted_by_restart());
}

fn headless_after_its_turn(stop: serde_json::Value) -> World {
    let mut world = World::start("claude -p task", &[]);
    world.vitals.sees_commands = true;
    world.hook("UserPromptSubmit", json!({"prompt": "task"}));
    world.pass("1s");
    world.hook("Stop", stop);
    world
}

#[test]
fn a_reply_that_was_printed_before_a_stop_hook_sent_the_run_on_is_no_result() {
    let mut world = headless_after_its_turn(json!({"background_tasks": []}));
    world.vitals.has_printed = true;
    world.snapshot();
    record(&mut world, Trace::Model);
    world.pass("5m");
    assert!(world.remedies().is_empty());
    world.pass("2m");
    assert_eq!(world.remedies(), ["restart"]);
}

#[test]
fn a_server_in_the_background_excuses_a_headless_run_for_a_time_and_not_once_it_is_sent_on() {
    let server = json!({"background_tasks": [{"id": "b", "type": "shell", "status": "running"}]});
    for (is_sent_on, healthy_for) in [(true, "5m"), (false, "239m")] {
        let mut world = headless_after_its_turn(server.clone());
        if is_sent_on {
            record(&mut world, Trace::Model);
        }
        world.pass(healthy_for);
        assert!(world.remedies().is_empty(), "{is_sent_on}");
        world.pass("2m");
        assert_eq!(world.remedies(), ["restart"], "{is_sent_on}");
    }
}

#[test]
fn a_headless_run_may_wait_for_a_command_that_no_hook_lists() {
    for has_printed in [true, false] {
        let mut world = World::start("claude -p task", &[]);
        world.vitals.sees_commands = true;
        world.vitals.has_printed = has_printed;
        world.hook("UserPromptSubmit", json!({"prompt": "task"}));
        world.hook("PreToolUse", json!({"tool_name": "Bash", "tool_use_id": "t"}));
        start_command(&mut world);
        world.hook("PostToolUse", json!({"tool_name": "Bash", "tool_use_id": "t"}));
        world.pass("1m");
        world.hook("Stop", json!({}));
        world.pass("55m");
        assert!(world.remedies().is_empty(), "{has_printed}");
        world.pass("10m");
        assert_eq!(world.remedies().len(), 1, "{has_printed}");
    }
}

#[test]
fn a_command_from_just_before_the_request_excuses_no_hang_and_a_hook_from_after_it_does() {
    for is_hook in [false, true] {
        let mut world = in_tool(&[]);
        world.pass("1s");
        record(&mut world, Trace::Model);
        world.hook("PostToolUse", json!({"tool_name": "Bash", "tool_use_id": "t"}));
        if is_hook {
            start_command(&mut world);
        }
        work_for(&mut world, 7);
        assert_eq!(is_stalled(&world), !is_hook);
    }
}
