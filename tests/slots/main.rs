//! Slots and subagents, with real processes.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

use std::process::Child;

use serde_json::{Value, json};
use support::{Outcome, Sandbox, Signal, is_alive, kill_and_wait, signal, until};

fn count(sandbox: &Sandbox, field: &str) -> usize {
    sandbox.json(&["slot", "ls"])[0][field].as_array().map_or(0, Vec::len)
}

/// Starts `slot run`, and waits until it is holding or in line.
fn queue(sandbox: &Sandbox, options: &[&str], script: &str) -> Child {
    let in_line = || count(sandbox, "holders") + count(sandbox, "waiting");
    let before = in_line();
    let child = sandbox
        .command(&[&["slot", "run", "build"], options, &["--", "sh", "-c", script]].concat())
        .spawn()
        .unwrap();
    until("it to be in line", || in_line() > before);
    child
}

const HOLD: &str = "echo $$ >holder; exec sleep 600 >/dev/null 2>&1";

#[test]
fn it_returns_the_command_s_code_and_passes_its_streams_through() {
    let sandbox = Sandbox::new();
    let run = |command: &[&str]| {
        Sandbox::feed(&mut sandbox.command(&[&["slot", "run", "s", "--"], command].concat()), "in")
    };
    assert_eq!(run(&["cat"]).expect(0, "").stdout, "in");
    run(&["sh", "-c", "echo oops >&2; exit 7"]).expect(7, "oops");
    run(&["sh", "-c", "kill -9 $$"]).expect(137, "");
    run(&["no-such-program"]).expect(127, "not found");
    sandbox.run(&["slot", "run", "bad name", "--", "true"]).expect(125, "not a valid name");
}

#[test]
fn commands_are_served_in_order_through_a_daemon_s_death_and_one_that_leaves_the_line_never_runs() {
    let sandbox = Sandbox::new();
    let holder = queue(&sandbox, &[], HOLD);
    let mut line: Vec<_> =
        (0..5).map(|place| queue(&sandbox, &[], &format!("echo {place} >>served"))).collect();
    sandbox
        .run(&["slot", "run", "build", "--timeout", "100ms", "--", "touch", "served"])
        .expect(124, "did not come free");
    let leaver = line.remove(2);
    signal(leaver.id(), Signal::KILL);
    Outcome::of(leaver);

    kill_and_wait(sandbox.daemon_pid());
    assert_eq!((count(&sandbox, "holders"), sandbox.work.join("served").exists()), (1, false));
    signal(holder.id(), Signal::TERM);

    assert_eq!(Outcome::of(holder).code, 143);
    assert!(line.into_iter().all(|child| Outcome::of(child).code == 0));
    assert_eq!(sandbox.read("served"), "0\n1\n3\n4\n");
}

#[test]
fn a_slot_is_held_while_its_command_outlives_the_caller_and_freed_if_it_ends_with_no_daemon() {
    let sandbox = Sandbox::new();
    let (caller, command) = (queue(&sandbox, &[], HOLD), sandbox.pid_in("holder"));
    signal(caller.id(), Signal::KILL);
    Outcome::of(caller);
    sandbox.run(&["slot", "run", "build", "--timeout", "0", "--", "true"]).expect(124, "");
    assert!(is_alive(command));

    sandbox.ok(&["daemon", "stop"]);
    kill_and_wait(command);
    sandbox.ok(&["slot", "run", "build", "--timeout", "60", "--", "true"]);
}

#[test]
fn many_at_once_never_exceed_the_capacity() {
    let sandbox = Sandbox::new();
    // With two places, a third at once would find both directories taken.
    let script = "for place in a b; do mkdir $place 2>/dev/null && { ls >/dev/null; rmdir $place; exit; }; done; exit 9";
    let spawn = |_| {
        sandbox
            .command(&["slot", "run", "build", "--capacity", "2", "--", "sh", "-c", script])
            .spawn()
            .unwrap()
    };
    let children: Vec<_> = (0..30).map(spawn).collect();
    children.into_iter().for_each(|child| _ = Outcome::of(child).expect(0, ""));
    let change =
        |event: &Value| i32::from(event["type"] == "slot.taken") - i32::from(event["type"] == "slot.freed");
    let held = sandbox
        .all_events()
        .iter()
        .map(change)
        .scan(0, |held, change| {
            *held += change;
            Some(*held)
        })
        .max();
    assert!(matches!(held, Some(1 | 2)), "{held:?}");
}

/// An agent that does nothing, and in whose name the test sends hooks.
fn parent(capacity: u32) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.configure(&format!("[slots.build]\ncapacity = {capacity}\nsubagent_types = ['builder']\n"));
    sandbox.start_script("parent", &["kind=claude", "probe=off"], "exec sleep 600");
    let run = sandbox.status("parent")["run"].as_str().unwrap().to_owned();
    sandbox.set("SHEEPDOG_AGENT", "parent").set("SHEEPDOG_RUN", run);
    sandbox
}

fn hook(sandbox: &Sandbox, verb: &[&str], payload: Value) -> String {
    Sandbox::feed(&mut sandbox.command(verb), payload.to_string()).expect(0, "").stdout.clone()
}

fn subagent(sandbox: &Sandbox, event: &str, id: u32) {
    hook(
        sandbox,
        &["hook"],
        json!({"hook_event_name": event, "agent_id": format!("s{id}"), "agent_type": "builder"}),
    );
}

fn gate(sandbox: &Sandbox, r#type: &str) -> String {
    let payload = json!({"hook_event_name": "PreToolUse", "tool_name": "Agent", "tool_input": {"subagent_type": r#type}});
    hook(sandbox, &["slot", "gate"], payload)
}

#[test]
fn of_eight_subagents_with_one_stop_seven_end_as_inferred_and_free_their_slots() {
    let sandbox = parent(8);
    (0..8).for_each(|id| subagent(&sandbox, "SubagentStart", id));
    subagent(&sandbox, "SubagentStop", 0);
    sandbox.ok(&["daemon", "stop"]);
    assert_eq!(count(&sandbox, "holders"), 7);

    hook(&sandbox, &["hook"], json!({"hook_event_name": "Stop", "background_tasks": []}));
    sandbox.wait("parent", "idle");

    let inferred: Vec<_> =
        sandbox.json(&["subagents"]).as_array().unwrap().iter().map(|it| it["inferred"] == true).collect();
    assert_eq!(inferred, [false, true, true, true, true, true, true, true]);
    assert_eq!((count(&sandbox, "holders"), sandbox.events("parent", "slot.freed").len()), (0, 8));
}

#[test]
fn the_gate_refuses_only_what_needs_a_full_slot_and_only_while_the_daemon_can_be_asked() {
    let sandbox = parent(1);
    subagent(&sandbox, "SubagentStart", 0);
    let refusal: Value = serde_json::from_str(&gate(&sandbox, "builder")).unwrap();
    assert_eq!(refusal["hookSpecificOutput"]["permissionDecision"], "deny");
    assert_eq!(gate(&sandbox, "reviewer"), "");

    let daemon = sandbox.daemon_pid();
    signal(daemon, Signal::STOP);
    assert_eq!(gate(&sandbox, "builder"), "");
    signal(daemon, Signal::CONT);
    sandbox.ok(&["daemon", "stop"]);
    assert_eq!(gate(&sandbox, "builder"), "");
}
