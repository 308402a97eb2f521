//! The ledger, on Claude Code's real sequences and on broken ones.

use serde_json::{Value, json};
use sheepdog::model::Phase;

use crate::world::{KILLED, World};

/// Plays a recorded conversation, and returns the phase after each of its `Stop`s.
fn replay(name: &str) -> (World, Vec<Phase>) {
    let path = format!("{}/tests/fixtures/claude/hooks/{name}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let (mut world, mut after_stops) = (World::start("claude", &["probe=off"]), Vec::new());
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let payload = &serde_json::from_str::<Value>(line).unwrap()["payload"];
        world.hook_of(world.run(), payload);
        if payload["hook_event_name"] == "Stop" {
            after_stops.push(world.phase());
        }
    }
    (world, after_stops)
}

fn ledger(world: &World) -> Vec<String> {
    let entry = |it: sheepdog::model::Subagent| format!("{}{}", it.state, if it.inferred { "?" } else { "" });
    world.agent.subagents().into_iter().map(entry).collect()
}

fn subagent(world: &mut World, event: &str, id: &str) {
    world.hook(event, json!({"agent_id": id, "agent_type": "builder"}));
}

#[test]
fn a_parent_is_not_idle_while_a_background_subagent_outlives_its_stop() {
    let (world, after_stops) = replay("background-subagents");
    assert_eq!(after_stops, [Phase::Working, Phase::Working, Phase::Idle]);
    assert_eq!(ledger(&world), ["completed", "completed"]);
}

#[test]
fn an_error_ends_a_subagent_that_sends_no_stop_and_leaves_its_parent_well() {
    let (world, after_stops) = replay("failed-subagent");
    assert_eq!((ledger(&world), after_stops), (vec!["failed".into()], vec![Phase::Idle; 2]));
}

#[test]
fn an_interrupt_ends_a_foreground_subagent() {
    let (mut world, _) = replay("foreground-subagents");
    assert_eq!((world.phase(), ledger(&world)), (Phase::Tool, vec!["completed".into(), "running".into()]));
    world.hook("Interrupt", json!({}));
    assert_eq!((world.phase(), ledger(&world)), (Phase::Idle, vec!["completed".into(), "cancelled?".into()]));
}

#[test]
fn interrupts_denials_and_background_shells_leave_no_tool_or_subagent_open() {
    assert_eq!(replay("background-shell").1, [Phase::Idle; 3]);
    assert_eq!(replay("denied").0.phase(), Phase::Idle);
    assert_eq!(replay("interrupts").0.view().detail.as_deref(), Some("tail -f /dev/null"));
}

#[test]
fn a_stop_before_its_start_or_with_none_leaves_nothing_running() {
    let mut world = World::thinking(&[]);
    subagent(&mut world, "SubagentStop", "early");
    subagent(&mut world, "SubagentStart", "early");
    subagent(&mut world, "SubagentStop", "unannounced");
    world.hook("SubagentStop", json!({"agent_id": "compaction", "agent_type": ""}));
    assert_eq!(ledger(&world), ["completed", "completed"]);
}

#[test]
fn seven_lost_stops_are_inferred_and_a_late_one_corrects_its_entry() {
    let mut world = World::thinking(&[]);
    (0..8).for_each(|id| subagent(&mut world, "SubagentStart", &id.to_string()));
    subagent(&mut world, "SubagentStop", "0");
    world.restart_daemon();
    let run = world.run();
    world.exit(KILLED);
    assert_eq!(ledger(&world)[1..], ["cancelled?"; 7]);
    world.hook_of(run, &json!({"hook_event_name": "SubagentStop", "agent_id": "1", "agent_type": "builder"}));
    assert_eq!(ledger(&world)[..3], ["completed", "completed", "cancelled?"]);
}

#[test]
fn one_that_is_never_heard_of_again_goes_stale() {
    let mut world = World::thinking(&["tool_timeout=off"]);
    world.hook("Stop", json!({"background_tasks": [{"id": "x", "type": "subagent", "status": "running"}]}));
    world.show("", sheepdog::model::Activity::Working);
    world.pass("359m");
    assert_eq!((world.phase(), ledger(&world)), (Phase::Working, vec!["running".into()]));
    world.pass("1m");
    assert_eq!((world.phase(), ledger(&world)), (Phase::Idle, vec!["stale?".into()]));
}
