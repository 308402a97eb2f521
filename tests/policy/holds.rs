//! Remedies that have to wait, while the world moves on.

use std::time::Duration;

use serde_json::json;
use sheepdog::model::{Activity, Phase, Trouble};
use sheepdog::policy::{Action, Answer, FailureKind, Keystroke, Now, Observation, Reading, Role, Signal};
use sheepdog::protocol::keeper::{Halt, Probed, Report, Vitals};

use crate::limits::limit_menu;
use crate::loops::repeat;
use crate::world::{KILLED, World, code};

pub fn captures(world: &World) -> usize {
    world.pick(|action| matches!(action, Action::Capture { .. }).then_some(())).len()
}

#[test]
fn a_held_remedy_is_told_of_although_the_phase_changed_while_a_person_typed() {
    let mut world = World::thinking(&["recover=false"]);
    world.person_types("");
    for _ in 0..3 {
        repeat(&mut world, &["make"], 5);
        world.pass("30s");
    }
    assert_eq!(world.alerts().len(), 1);
}

#[test]
fn a_run_that_is_suspended_with_ctrl_z_is_not_restarted_for_its_memory() {
    let mut world = World::idle(&["max_memory=1000MiB"]);
    (world.vitals.memory, world.vitals.halt) = (2000 << 20, Some(Halt::Person));
    world.snapshot();
    world.pass("1h");
    assert_eq!((world.view().trouble, world.remedies()), (Some(Trouble::OverMemory), vec![]));
}

#[test]
fn a_debugger_that_is_attached_while_a_remedy_waits_is_found() {
    let mut world = World::idle(&["max_memory=1000MiB"]);
    world.act(|agent, now| agent.pause(None, now));
    world.vitals.memory = 2000 << 20;
    world.snapshot();
    world.pass("10m");
    world.is_traced = true;
    world.act(|agent, now| agent.unpause(now));
    world.pass("10m");
    assert_eq!(world.remedies(), [""; 0]);
    world.is_traced = false;
    world.pass("6m");
    assert_eq!(world.remedies(), ["restart"]);
}

#[test]
fn evidence_of_a_run_under_a_debugger_is_taken_every_five_minutes_at_most() {
    let mut world = World::thinking(&[]);
    world.is_traced = true;
    world.fail(FailureKind::Transient, "529", None);
    world.pass("1h");
    assert_eq!((captures(&world), world.strokes()), (12, vec![]));
}

#[test]
fn news_that_waits_behind_the_evidence_calls_a_restart_off() {
    let mut world = World::start("claude -p task", &[]);
    world.hook("UserPromptSubmit", json!({"prompt": "task"}));
    world.pass("359s");
    world.now = world.now + std::time::Duration::from_secs(1);
    let run = world.run();
    world.act(|agent, now| {
        let ticket = agent.tick(now).into_iter().find_map(|action| match action {
            Action::Capture { ticket, .. } => Some(ticket),
            _ => None,
        });
        let report = Report::Captured { ticket: ticket.unwrap(), result: Err("none".into()), traced: false };
        agent.observe(Observation::Report(report), now)
    });
    world.signal(Signal::Wrote);
    world.pass("1m");
    assert_eq!((world.run(), world.remedies()), (run, vec![]));
}

#[test]
fn a_quit_that_crosses_a_restart_on_its_way_stands() {
    let mut world = World::idle(&["max_memory=1000MiB"]);
    let (run, vitals) = (world.run(), Box::new(Vitals { memory: 2000 << 20, ..world.vitals.clone() }));
    world.act(|agent, now| {
        // The keeper hears none of this in time.
        agent.observe(Observation::Snapshot { run, vitals, reading: None }, now);
        agent.tick(Now { at: now.at + Duration::from_secs(25), ..now });
        Vec::new()
    });
    assert_eq!(world.phase(), Phase::Stopping);
    world.exit_after_keys(code(0), Some("1s"));
    assert_eq!((world.phase(), world.openings().len()), (Phase::Done, 1));
}

#[test]
fn a_nudge_that_waits_is_dropped_when_a_send_has_set_it_going() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::Transient, "529", None);
    world.take_nudge("10s");
    world.fail(FailureKind::Transient, "529", None);
    world.act(|agent, now| agent.assign(Some(Role::Held), now));
    world.pass("1m");
    world.begin_turn("sent by a person");
    world.act(|agent, now| agent.assign(None, now));
    assert_eq!(world.remedies(), ["nudge"]);
}

#[test]
fn a_nudge_is_called_off_by_a_person_who_types_while_it_is_on_its_way() {
    let mut world = World::thinking(&[]);
    world.pass("6m");
    world.holds_writes = true;
    world.hook("Interrupt", json!({}));
    world.show("", Activity::Idle);
    world.pass("1s");
    world.person_types("");
    world.refuse_key();
    world.redraw();
    world.pass("5m");
    assert!(
        matches!(world.strokes()[..], [Keystroke::Interrupt, Keystroke::Paste(_)]),
        "{:?}",
        world.strokes()
    );
}

#[test]
fn a_person_is_called_when_the_prompt_of_a_resume_cannot_be_typed() {
    let mut world = World::start_as("a", "claude", &[], |traits| traits.resumes_unprompted = true);
    world.come_up();
    world.begin_turn("the task");
    world.exit(KILLED);
    world.come_up();
    world.pass("1m");
    assert_eq!((world.phase(), world.alerts().len()), (Phase::NeedsYou, 1));
}

#[test]
fn a_headless_run_that_has_its_result_is_left_to_exit_whatever_its_memory_or_owner() {
    let mut world = World::start("claude -p task", &["max_memory=1000MiB"]);
    world.hook("UserPromptSubmit", json!({"prompt": "task"}));
    world.vitals.memory = 1200 << 20;
    world.snapshot();
    world.observe(Observation::OwnerGone);
    world.pass("5m");
    world.signal(Signal::Wrote);
    world.signal(Signal::Finished { message: None, failure: None });
    world.pass("5s");
    world.exit(code(0));
    assert_eq!((world.phase(), world.remedies()), (Phase::Done, vec![]));
}

#[test]
fn an_answer_for_a_stopped_process_is_refused_at_once() {
    let mut world = World::thinking(&[]);
    world.vitals.halt = Some(Halt::Signal);
    world.read(limit_menu());
    let id = world.view().question.unwrap().id;
    let answer = Answer { id, options: vec!["Keep trying".into()], ..Answer::default() };
    assert_eq!(world.agent.may_answer(&answer).unwrap_err().why, "its process is stopped");
}

#[test]
fn explain_names_a_debugger_as_what_holds_a_remedy_back() {
    let mut world = World::thinking(&["thinking_timeout=1m"]);
    world.is_traced = true;
    world.pass("3m");
    let signals = world.agent.explain(world.now).signals;
    assert_eq!(signals.last().unwrap(), "remedy: held back, because a debugger is attached");
}

#[test]
fn a_resume_that_never_comes_up_is_replaced_after_a_pause() {
    let mut world = World::thinking(&[]);
    world.exit(KILLED);
    world.act(|agent, now| agent.pause(None, now));
    world.pass("10m");

    world.act(|agent, now| agent.unpause(now));

    world.pass_until("3m", |world| world.remedies().contains(&"fresh_start"));
}

#[test]
fn what_holds_a_remedy_back_after_a_pause_is_told_of_too() {
    let mut world = World::idle(&["max_memory=1000MiB"]);
    world.person_types("half a thought");
    world.pass("2m");
    world.act(|agent, now| agent.pause(None, now));
    world.vitals.memory = 2000 << 20;
    world.snapshot();

    world.act(|agent, now| agent.unpause(now));

    let alerts = world.alerts();
    assert!(
        matches!(&alerts[..], [first, second] if first.ends_with("paused") && second.ends_with("draft")),
        "{alerts:?}"
    );
}

#[test]
fn the_prompt_of_a_resume_is_typed_although_the_run_came_up_late() {
    let mut world = World::start_as("a", "claude", &[], |traits| traits.resumes_unprompted = true);
    world.come_up();
    world.begin_turn("the task");
    world.exit(KILLED);
    world.hook("SessionStart", json!({"source": "resume"}));
    world.pass("3m");

    world.show("", Activity::Idle);

    assert!(world.take_nudge("5s").starts_with("Your last turn was cut short"));
}

#[test]
fn an_error_is_found_again_once_a_stopped_run_has_been_continued() {
    let mut world = World::thinking(&[]);
    world.fail(FailureKind::Transient, "529", None);
    for within in ["7s", "20s", "40s", "80s"] {
        world.take_nudge(within);
        world.fail(FailureKind::Transient, "529", None);
    }
    (world.probes, world.vitals.halt) = (None, Some(Halt::Signal));
    world.snapshot();
    world.pass_until("100s", |world| world.remedies().contains(&"continue"));

    (world.probes, world.vitals.halt) = (Some(Probed::Answered), None);
    world.redraw();

    assert_eq!(world.view().trouble, Some(Trouble::Errored));
}

#[test]
fn a_nudge_that_a_stop_signal_has_cut_short_is_sent_once_the_run_is_continued() {
    let mut world = World::thinking(&[]);
    world.pass_until("7m", |world| !world.strokes().is_empty());
    world.heed_interrupt();
    world.pass("1s");
    (world.probes, world.vitals.halt) = (None, Some(Halt::Signal));
    world.snapshot();
    world.pass_until("100s", |world| world.remedies().contains(&"continue"));

    (world.probes, world.vitals.halt) = (Some(Probed::Answered), None);
    world.draft = "Your last turn was cut short.".into();
    world.redraw();

    world.pass_until("1s", |world| world.strokes().last() == Some(&Keystroke::Submit));
}

#[test]
fn a_pasted_nudge_gets_its_full_time_to_show_after_a_short_stop() {
    let mut world = World::thinking(&[]);
    world.pass_until("7m", |world| !world.strokes().is_empty());
    world.heed_interrupt();
    world.pass_until("2s", |world| world.strokes().len() == 2);
    world.vitals.halt = Some(Halt::Signal);
    world.snapshot();
    world.pass("20s");

    world.vitals.halt = None;
    world.read(Reading::default());
    world.draft = "Your last turn was cut short.".into();
    world.redraw();

    world.pass_until("1s", |world| world.strokes().last() == Some(&Keystroke::Submit));
    assert_eq!(world.remedies(), ["interrupt"]);
}
