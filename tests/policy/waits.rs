//! An agent that waits on purpose between its turns, and what it is told after a crash.

use std::time::Duration;

use serde_json::{Value, json};
use sheepdog::model::{Activity, AwaitedKind, Phase};
use sheepdog::policy::{Observation, Opening, SharedSettings, Signal};
use sheepdog::protocol::api::Stopper;

use crate::world::{KILLED, SHARED_SETTINGS, World, code};

fn shell() -> Value {
    json!({"background_tasks": [{"id": "b1", "type": "shell", "status": "running", "command": "make -j8"}]})
}

fn wake_up(minute: u64) -> Value {
    let cron = json!({"id": "c1", "prompt": "look again", "next_fire_at": minute * 60_000});
    json!({"background_tasks": [], "session_crons": [cron]})
}

fn waiting(stop: Value) -> World {
    let mut world = World::thinking(&[]);
    world.agent.set_shared_settings(SharedSettings { tells_of_finishing: true, ..SHARED_SETTINGS });
    world.hook("Stop", stop);
    world.show("● started", Activity::Done);
    world
}

fn prompt_of_resume(world: &World) -> Option<String> {
    let Some(Opening::Resume { prompt, .. }) = world.openings().pop() else { panic!("it was not resumed") };
    prompt
}

#[test]
fn a_wait_is_shown_and_the_agent_is_finished_only_after_it() {
    let mut world = waiting(wake_up(10));
    let view = world.view();
    assert_eq!(
        (view.phase, view.detail.unwrap()),
        (Phase::Idle, "waits for the wake-up `look again`".into())
    );
    assert_eq!(
        (view.waits_for[0].kind, view.waits_for[0].due.unwrap().as_second()),
        (AwaitedKind::WakeUp, 600)
    );
    world.pass("10m");
    assert!(world.alerts().is_empty());

    world.begin_turn("look again");
    assert_eq!(world.view().waits_for, []);
    world.end_turn();
    assert_eq!(world.alerts(), ["finished: its turn is complete"]);
}

#[test]
fn after_a_crash_an_idle_agent_is_told_once_what_it_has_lost() {
    for (stop, lost) in [(shell(), "the command `make -j8`"), (wake_up(10), "the wake-up `look again`")] {
        let mut world = waiting(stop);
        world.restart_daemon();
        world.exit(KILLED);
        let told = format!("You were restarted. This is gone: {lost}. Start again what you still need.");
        assert_eq!(prompt_of_resume(&world), Some(told));

        world.come_up();
        world.begin_turn("told");
        world.end_turn();
        world.exit(KILLED);
        world.pass("5s");
        assert_eq!(prompt_of_resume(&world), None);
    }
}

#[test]
fn an_agent_that_a_person_stopped_is_not_set_going_by_what_it_waited_for() {
    let mut world = waiting(shell());
    world.act(|agent, now| agent.stop(Stopper::Person, now));
    world.act(|agent, now| agent.start(None, now));
    assert_eq!(prompt_of_resume(&world), None);
}

#[test]
fn an_unreachable_agent_is_closed_only_when_its_wait_is_over() {
    for (stop, still_waiting) in [(wake_up(60), "1h"), (shell(), "3h58m")] {
        let mut world = waiting(stop);
        world.observe(Observation::OwnerGone);
        world.pass(still_waiting);
        assert_eq!(world.phase(), Phase::Idle);
        world.pass("6m");
        assert_eq!(world.phase(), Phase::Stopped);
    }
}

#[test]
fn a_headless_run_is_left_to_wake() {
    let mut world = World::start("claude -p task", &[]);
    world.hook("UserPromptSubmit", json!({"prompt": "task"}));
    world.hook("Stop", wake_up(120));
    world.signal(Signal::Finished { message: None, failure: None });
    world.pass("2h");
    assert!(world.remedies().is_empty());
    world.pass("6m");
    assert_eq!(world.remedies(), ["kill"]);
}

#[test]
fn only_a_git_lock_from_the_run_itself_is_named() {
    for (age, is_named) in [(30, true), (90, false)] {
        let mut world = World::thinking(&[]);
        world.pass("1m");
        let (path, age) = ("/work/.git/index.lock".into(), Duration::from_secs(age));
        world.observe(Observation::GitLock { run: world.run(), path, age });
        world.exit(KILLED);
        assert_eq!(prompt_of_resume(&world).unwrap().contains("/work/.git/index.lock"), is_named);
        assert_eq!(world.alerts().len(), usize::from(is_named));
    }
}

#[test]
fn an_exit_of_0_is_a_crash_in_a_turn_and_the_end_after_one() {
    let mut world = World::thinking(&[]);
    world.exit(code(0));
    assert!(prompt_of_resume(&world).is_some());
    world.come_up();
    world.begin_turn("go on");
    world.end_turn();
    world.exit(code(0));
    assert_eq!(world.phase(), Phase::Done);
}

#[test]
fn an_interrupt_just_before_an_exit_is_a_person_s_only_after_their_keys() {
    for has_typed in [false, true] {
        let mut world = World::thinking(&[]);
        if has_typed {
            world.person_types("");
        }
        world.hook("Interrupt", json!({}));
        world.pass("6s");
        world.exit(code(0));
        assert_eq!(world.phase() == Phase::Done, has_typed);
    }
}

#[test]
fn a_server_that_is_left_running_is_named_in_the_alert_and_sets_nothing_going_days_later() {
    let mut world = waiting(shell());
    assert_eq!(world.alerts(), ["finished: its turn is complete (still running: the command `make -j8`)"]);
    world.pass("48h");
    world.exit(KILLED);
    assert_eq!(prompt_of_resume(&world), None);
}

#[test]
fn a_person_s_restart_begins_no_turn_for_what_the_agent_waited_for() {
    let mut world = waiting(shell());
    world.act(|agent, now| agent.restart(false, now));
    assert_eq!(prompt_of_resume(&world), None);
}

#[test]
fn a_loss_is_told_once_although_no_hook_comes_of_the_turn_that_tells_it() {
    let mut world = waiting(shell());
    world.exit(KILLED);
    world.vitals.sees_commands = true;
    world.come_up();
    world.show("✻ Pondering…", Activity::Working);
    world.pass("30s");

    world.show("● done", Activity::Done);

    assert!(!world.is_prompted_by_restart());
}
