//! Runs that end before they have opened their conversation, and flags that rule a resume out.

use serde_json::json;
use sheepdog::model::{Activity, Exit, Phase};
use sheepdog::policy::{LastOutput, Observation, Opening, OpeningPrompt, Trace};
use sheepdog::protocol::api::Stopper;
use sheepdog::protocol::keeper::{NotStarted, Report};

use crate::transcripts::record;
use crate::world::{KILLED, World, code};

/// An agent that has crashed in a turn and has been launched again, and its conversation.
fn relaunched() -> (World, String) {
    let mut world = World::thinking(&[]);
    let session = world.view().session_id.unwrap();
    world.exit(KILLED);
    (world, session)
}

fn await_launch(world: &mut World) {
    world.pass_until("6m", |world| world.phase() != Phase::Backoff);
}

fn is_resuming(world: &World, conversation: &str) -> bool {
    matches!(world.openings().pop(), Some(Opening::Resume { session, prompt: Some(_), .. }) if session == conversation)
}

fn print(world: &mut World, output: LastOutput) {
    world.observe(Observation::LastOutput { run: world.run(), output });
}

#[test]
fn a_cli_that_exits_at_once_for_a_while_costs_neither_a_restart_nor_the_conversation() {
    for exit in [code(1), code(0), code(127), Exit { code: None, signal: Some(11) }] {
        let (mut world, session) = relaunched();
        for _ in 0..4 {
            world.exit(exit);
            await_launch(&mut world);
            assert!(is_resuming(&world, &session), "{exit}");
        }
        world.come_up();
        assert_eq!((world.remedies(), world.view().restarts), (vec!["restart"], 1));
        assert!(world.alerts().is_empty());
    }
}

#[test]
fn an_input_box_with_no_hook_proves_a_start_only_once_the_run_has_stayed_up() {
    for (stays_up, restarts) in [("5s", 1), ("31s", 2)] {
        let (mut world, session) = relaunched();
        world.show("", Activity::Idle);
        world.pass(stays_up);
        world.exit(code(1));
        await_launch(&mut world);
        assert!(is_resuming(&world, &session));
        assert_eq!(world.view().restarts, restarts);
    }
}

#[test]
fn a_cli_that_is_missing_for_a_while_is_waited_for_with_one_alert() {
    let mut world = World::thinking(&[]);
    let session = world.view().session_id.unwrap();
    world.cannot_launch = Some(NotStarted::passing(127, "`claude` was not found"));
    world.exit(KILLED);
    world.pass("30m");
    world.cannot_launch = None;
    await_launch(&mut world);
    assert!(is_resuming(&world, &session));
    assert_eq!((world.view().restarts, world.alerts().len()), (1, 1));
}

#[test]
fn a_cli_that_stays_broken_fails_after_an_hour_and_keeps_its_conversation() {
    let (mut world, session) = relaunched();
    while world.phase() != Phase::Failed {
        world.exit(code(1));
        await_launch(&mut world);
    }
    assert!((3600..4000).contains(&(world.now.0 / 1000)));
    assert!(world.openings().iter().any(|opening| matches!(opening, Opening::Fresh { .. })));
    assert_eq!(world.remedies(), ["restart", "give_up"]);
    world.act(|agent, now| agent.start(None, now));
    assert!(is_resuming(&world, &session));
}

#[test]
fn a_conversation_that_is_refused_without_a_reason_is_replaced_once_a_fresh_one_begins() {
    let (mut world, session) = relaunched();
    while is_resuming(&world, &session) {
        world.exit(code(1));
        await_launch(&mut world);
    }
    assert!((60..180).contains(&(world.now.0 / 1000)));
    assert_eq!(world.remedies(), ["restart"]);
    world.come_up();
    assert_eq!(world.remedies(), ["restart", "fresh_start"]);
    assert_ne!(world.view().session_id.unwrap(), session);
}

#[test]
fn a_conversation_that_the_cli_denies_is_replaced_at_once_but_kept_until_the_fresh_one_begins() {
    let (mut world, session) = relaunched();
    print(&mut world, LastOutput::NoConversation);
    world.exit(code(1));
    await_launch(&mut world);
    assert!(matches!(world.openings().pop(), Some(Opening::Fresh { task: OpeningPrompt::Handover(_), .. })));
    world.restart_daemon();
    world.act(|agent, now| agent.stop(Stopper::Person, now));
    assert_eq!(world.view().session_id.unwrap(), session);
}

#[test]
fn a_person_s_fresh_start_is_still_fresh_after_the_cli_was_broken() {
    let mut world = World::thinking(&[]);
    world.act(|agent, now| agent.restart(true, now));
    world.exit(code(1));
    await_launch(&mut world);
    assert!(matches!(world.openings()[2], Opening::Fresh { task: OpeningPrompt::Original, .. }));
}

fn headless_in_a_turn(command: &str) -> World {
    let mut world = World::start(command, &[]);
    world.hook("UserPromptSubmit", json!({"prompt": "task"}));
    world
}

#[test]
fn an_empty_program_that_exits_0_has_not_done_a_headless_run_s_task() {
    let mut world = headless_in_a_turn("claude -p task");
    world.exit(KILLED);
    print(&mut world, LastOutput::Nothing);
    world.exit(code(0));
    assert_eq!(world.phase(), Phase::Backoff);
    await_launch(&mut world);
    world.exit(code(0));
    assert_eq!(world.phase(), Phase::Done);
}

#[test]
fn a_run_that_has_taken_a_stream_of_prompts_is_not_resumed_without_them() {
    for (format, phase) in [("stream-json", Phase::Failed), ("text", Phase::Starting)] {
        let mut world = headless_in_a_turn(&format!("claude -p --input-format {format}"));
        let run = world.run();
        let exited = Report::Exited { run: run.clone(), exit: KILLED, since_keys: None, fed: true, at: None };
        world.observe(Observation::Report(exited));
        world.observe(Observation::Report(Report::Cleared { run, leftovers: Vec::new() }));
        assert_eq!(world.phase(), phase);
    }
}

#[test]
fn piped_input_that_an_earlier_run_took_rules_out_a_fresh_start() {
    let mut world = headless_in_a_turn("claude -p task");
    let run = world.run();
    let exited = Report::Exited { run: run.clone(), exit: KILLED, since_keys: None, fed: true, at: None };
    world.observe(Observation::Report(exited));
    world.observe(Observation::Report(Report::Cleared { run, leftovers: Vec::new() }));
    print(&mut world, LastOutput::NoConversation);
    world.exit(code(1));
    assert_eq!(world.remedies(), ["restart", "give_up"]);
}

#[test]
fn a_run_that_saves_no_conversation_is_started_fresh_with_no_try_at_a_resume() {
    for command in ["claude -p task --no-session-persistence", "codex exec --ephemeral task"] {
        let mut world = World::start(command, &[]);
        world.hook("UserPromptSubmit", json!({"prompt": "task", "session_id": "unsaved"}));
        world.exit(KILLED);
        assert!(matches!(world.openings()[1], Opening::Fresh { task: OpeningPrompt::Handover(None), .. }));
        assert_eq!(world.remedies(), ["fresh_start"]);
    }
}

#[test]
fn a_reboot_does_not_renew_max_runtime() {
    let mut world = World::start("make", &["max_runtime=1h"]);
    world.pass("50m");
    // Each tick stores the clock, from which the next daemon goes on.
    assert!(world.agent.next_deadline(world.now).unwrap().0 - world.now.0 <= 60_000);
    world.observe(Observation::Rebooted);
    world.pass("9m");
    assert_eq!(world.phase(), Phase::Working);
    world.pass("2m");
    assert_eq!(world.phase(), Phase::Failed);
}

#[test]
fn a_reboot_does_not_empty_the_restart_window() {
    let mut world = World::start("make", &["restart_limit=1"]);
    world.exit(code(1));
    world.observe(Observation::Rebooted);
    assert_eq!(world.phase(), Phase::Working);
    world.exit(code(1));
    assert_eq!(world.phase(), Phase::Failed);
}

#[test]
fn a_slow_resume_that_comes_up_while_its_remedy_waits_keeps_its_conversation() {
    let (mut world, session) = relaunched();
    world.pass("110s");
    world.person_types("");
    world.pass("20s");
    assert!(world.story().contains("dump"));
    world.come_up();
    world.pass("5m");
    assert_eq!((world.remedies(), world.view().session_id), (vec!["restart"], Some(session)));
    assert_eq!(world.view().trouble, None);
}

#[test]
fn a_step_in_the_transcript_proves_a_start_with_no_hook() {
    let (mut world, _) = relaunched();
    world.show("✻ Pondering…", Activity::Working);
    record(&mut world, Trace::Model);

    world.exit(code(1));
    await_launch(&mut world);

    assert_eq!(world.view().restarts, 2);
}
