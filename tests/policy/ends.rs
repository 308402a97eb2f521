//! Quits, crashes and restarts.

use serde_json::json;
use sheepdog::model::{Exit, Phase};
use sheepdog::policy::{Now, Observation, Opening, OpeningPrompt};
use sheepdog::protocol::api::Stopper;
use sheepdog::protocol::keeper::NotStarted;

use crate::world::{KILLED, World, code};

#[test]
fn each_kind_of_end_meets_each_restart_setting() {
    use Phase::{Done, Failed, Stopped, Working as Again};
    let interrupted = Exit { code: None, signal: Some(2) };
    let ends = [
        // How it ended, how long after a person's key, and the phase under never, on-failure and always.
        (code(0), None, [Done, Done, Again]),
        (code(1), None, [Failed, Again, Again]),
        (interrupted, None, [Failed, Again, Again]),
        (code(0), Some("4s"), [Done, Done, Done]),
        (interrupted, Some("4s"), [Stopped, Stopped, Stopped]),
        (code(1), Some("6s"), [Failed, Again, Again]),
        (KILLED, Some("1s"), [Failed, Again, Again]),
        (code(128 + 11), Some("1s"), [Failed, Again, Again]),
    ];
    for (exit, since_keys, expected) in ends {
        let phases = ["restart=never", "restart=on-failure", "restart=always"].map(|setting| {
            let mut world = World::start("make", &[setting]);
            world.exit_after_keys(exit, since_keys);
            world.phase()
        });
        assert_eq!(phases, expected, "{exit} {since_keys:?}");
    }
}

#[test]
fn the_first_restart_is_immediate_and_the_rest_back_off_until_the_budget_is_spent() {
    let mut world = World::start("make", &["backoff=10s"]);
    for expected in [0., 10., 20., 40., 80.] {
        world.exit(code(1));
        let crashed_at = world.now;
        world.pass_until("2m", |world| world.phase() == Phase::Working);
        let waited = (world.now - crashed_at).as_secs_f64();
        assert!((expected * 0.8..=expected * 1.2 + 0.1).contains(&waited), "{waited} for {expected}");
    }
    world.exit(code(1));
    assert_eq!((world.phase(), world.remedies().pop()), (Phase::Failed, Some("give_up")));
}

fn crashed_without_a_terminal() -> World {
    let mut world = World::start("make", &[]);
    world.cannot_launch = Some(NotStarted::ours("cannot open a terminal for it", "none is left"));
    world.exit(code(1));
    world
}

#[test]
fn what_sheepdog_lacks_for_a_launch_costs_the_agent_no_restart_and_a_person_one_alert() {
    let mut world = crashed_without_a_terminal();
    world.pass("50m");
    world.cannot_launch = None;
    world.pass_until("6m", |world| world.phase() == Phase::Working);
    assert_eq!((world.view().restarts, world.remedies()), (1, vec!["restart"]));
    assert_eq!(world.alerts().iter().filter(|alert| alert.contains("none is left")).count(), 1);
    world.exit(code(1));
    assert_eq!(world.view().restarts, 2);
}

#[test]
fn a_launch_that_stays_impossible_is_given_up_after_an_hour() {
    let mut world = crashed_without_a_terminal();
    world.pass("59m");
    assert_eq!(world.phase(), Phase::Backoff);
    world.pass_until("7m", |world| world.phase() == Phase::Failed);
}

#[test]
fn a_program_that_has_gone_spends_restarts_even_after_sheepdog_was_held_up() {
    let mut world = crashed_without_a_terminal();
    world.cannot_launch = Some(NotStarted::passing(127, "`make` was not found"));
    world.pass_until("1m", |world| world.phase() == Phase::Failed);
}

#[test]
fn restarts_leave_the_budget_as_the_window_slides() {
    let mut world = World::start("make", &[]);
    for _ in 0..50 {
        world.exit(code(1));
        world.pass("4m");
    }
    assert_eq!((world.phase(), world.view().restarts), (Phase::Working, 50));
}

#[test]
fn a_restart_prompts_only_if_a_turn_was_cut_short() {
    let mut world = World::thinking(&["nudge=go on"]);
    let session = world.view().session_id.unwrap();
    world.exit(KILLED);
    world.come_up();
    world.begin_turn("go on");
    world.end_turn();
    world.exit(KILLED);
    world.pass("2s");
    let resume = |prompt: Option<&str>| Opening::Resume {
        session: session.clone(),
        dir: None,
        prompt: prompt.map(Into::into),
    };
    assert_eq!(world.openings()[1..], [resume(Some("go on")), resume(None)]);
}

#[test]
fn a_conversation_that_keeps_crashing_gets_one_fresh_start_with_its_task() {
    let mut world = World::thinking(&[]);
    while world.phase() != Phase::Failed {
        world.exit(KILLED);
        world.pass_until("1m", |world| world.phase() != Phase::Backoff);
        world.come_up();
        world.begin_turn("a nudge or a handover");
    }
    assert_eq!(world.remedies(), ["restart", "restart", "fresh_start", "give_up"]);
    let Some(Opening::Fresh { task, .. }) = world.openings().pop() else { panic!("no fresh start") };
    assert_eq!(task, OpeningPrompt::Handover(Some("the task".into())));
}

#[test]
fn a_long_turn_that_is_getting_somewhere_keeps_its_conversation_through_any_number_of_crashes() {
    let mut world = World::thinking(&[]);
    for _ in 0..10 {
        world.hook("PreToolUse", json!({"tool_use_id": "t"}));
        world.pass("20m");
        world.hook("PostToolUse", json!({"tool_use_id": "t"}));
        world.exit(KILLED);
        world.come_up();
        world.begin_turn("a nudge");
    }
    assert_eq!(world.remedies(), ["restart"; 10]);
}

#[test]
fn a_resume_that_never_comes_up_counts_as_failed() {
    let mut world = World::thinking(&[]);
    world.exit(KILLED);
    world.pass("125s");
    assert_eq!(world.remedies(), ["restart", "fresh_start"]);
}

#[test]
fn a_cli_that_rejects_its_command_line_is_not_restarted() {
    let mut world = World::start("claude --no-such-flag", &[]);
    world.exit(code(1));
    assert_eq!((world.phase(), world.remedies()), (Phase::Failed, vec![]));
}

#[test]
fn a_headless_result_stands_unless_it_is_a_transient_error() {
    for (error, phase) in [(None, Phase::Failed), (Some("server_error"), Phase::Backoff)] {
        let mut world = World::start("claude -p task", &[]);
        world.hook("UserPromptSubmit", json!({"prompt": "task"}));
        error.into_iter().for_each(|error| world.hook("StopFailure", json!({"error": error})));
        world.exit(code(1));
        assert_eq!(world.phase(), phase);
    }
}

#[test]
fn the_latest_conversation_of_the_top_level_cli_is_the_one_resumed() {
    let mut world = World::idle(&[]);
    world.hook("SessionStart", json!({"source": "clear", "session_id": "second"}));
    world.hook("UserPromptSubmit", json!({"session_id": "second"}));
    world.hook("SessionStart", json!({"source": "startup", "session_id": "nested"}));
    world.hook("Stop", json!({"session_id": "nested"}));
    world.exit(KILLED);
    assert!(
        matches!(world.openings().pop(), Some(Opening::Resume { session, prompt: Some(_), .. }) if session == "second")
    );
}

#[test]
fn a_reboot_resumes_an_agent_but_not_one_that_a_person_was_stopping() {
    let mut world = World::thinking(&[]);
    world.observe(Observation::Rebooted);
    assert_eq!(world.openings().len(), 2);
    // The keeper never hears of this stop.
    world.agent.stop(Stopper::Person, Now { at: world.now, wall: jiff::Timestamp::UNIX_EPOCH });
    world.observe(Observation::Rebooted);
    assert_eq!((world.phase(), world.openings().len()), (Phase::Stopped, 2));
}

#[test]
fn over_its_memory_it_is_restarted_once_it_is_idle_or_at_half_as_much_again() {
    let mut world = World::thinking(&["max_memory=1000MiB"]);
    let hold = |world: &mut World, mebibytes: u64| {
        world.vitals.memory = mebibytes << 20;
        world.snapshot();
        world.pass("1m");
    };
    hold(&mut world, 1499);
    world.end_turn();
    world.come_up();
    world.begin_turn("more");
    hold(&mut world, 1000);
    hold(&mut world, 1500);
    assert_eq!(
        world.story(),
        "over_memory@0 evidence@60 restart@60 over_memory@120 evidence@120 restart@121"
    );
}
