//! Hooks' events reach the log once, and in order.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::scene::{self, freeze, guarded, hook};
use crate::support::{Sandbox, Signal, eventually, is_alive, kill_and_wait, signal, until};

fn numbered(sender: usize, number: usize) -> Value {
    json!({"hook_event_name": "PreToolUse", "session_id": sender.to_string(), "tool_use_id": number.to_string()})
}

#[test]
fn ten_thousand_events_from_twenty_hooks_outlast_fifty_kills_once_each_and_in_order() {
    const SENDERS: usize = 20;
    const EACH: usize = 500;
    const PER_KILL: usize = SENDERS * EACH / 50;
    let sandbox = Sandbox::new();
    guarded(&sandbox);
    let (sent, killed) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let send = |sender| {
        for number in 0..EACH {
            let outcome = hook(&sandbox, &[], &numbered(sender, number));
            assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
            if sent.fetch_add(1, Ordering::Relaxed) % PER_KILL == PER_KILL / 2 {
                let mut killed = killed.lock().unwrap();
                killed.push(eventually("a daemon", || scene::daemon(&sandbox)));
                kill_and_wait(*killed.last().unwrap());
            }
        }
    };
    std::thread::scope(|scope| (0..SENDERS).for_each(|sender| _ = scope.spawn(move || send(sender))));

    let mut logged = vec![Vec::new(); SENDERS];
    for event in sandbox.all_events().iter().filter(|event| event["type"] == "hook") {
        let field = |key: &str| event["data"][key].as_str().unwrap().parse::<usize>().unwrap();
        logged[field("session_id")].push(field("tool_use_id"));
    }
    logged.iter().for_each(|numbers| assert_eq!(*numbers, Vec::from_iter(0..EACH)));
    assert_eq!(killed.into_inner().unwrap().len(), 50);
    until("an empty spool", || scene::home(&sandbox).spool().read_dir().unwrap().next().is_none());
}

/// Starts a subagent, has `send_stop` get its stop on the way, and sees that it ends once.
fn a_stop_is_applied_once(send_stop: impl FnOnce(&Sandbox, u32, &dyn Fn())) {
    let sandbox = Sandbox::new();
    sandbox.start("a", &[], &["sleep", "600"]);
    let run = sandbox.status("a")["run"].as_str().unwrap().to_owned();
    let send = |event: &str| {
        let payload =
            json!({"hook_event_name": event, "session_id": "s", "agent_id": "sub", "agent_type": "builder"});
        hook(&sandbox, &[("SHEEPDOG_AGENT", "a"), ("SHEEPDOG_RUN", &run)], &payload).expect(0, "");
    };
    send("SubagentStart");
    sandbox.nth_event("a", "subagent.started", 1);
    send_stop(&sandbox, guarded(&sandbox).0, &|| send("SubagentStop"));

    // Read from the store, so that no command of the test's is what brings the daemon back.
    until("the subagent's end", || {
        let store = sheepdog::state::store::Store::open_to_read(&scene::home(&sandbox).store());
        let events = store.and_then(|store| store.events_after(None, 0, 1000)).unwrap_or_default();
        events.iter().any(|event| event.r#type == "subagent.ended")
    });
    scene::lose_daemon(&sandbox);
    assert_eq!(sandbox.fields("a", "hook", "event"), ["SubagentStart", "SubagentStop"]);
    assert_eq!(sandbox.fields("a", "subagent.ended", "inferred"), ["false"]);
    assert_eq!(sandbox.json(&["subagents", "a"])[0]["state"], "completed");
}

#[test]
fn a_stop_sent_while_the_daemon_is_down_is_applied_once() {
    a_stop_is_applied_once(|sandbox, _, stop| {
        scene::lose_daemon(sandbox);
        stop();
    });
}

#[test]
fn a_stop_sent_while_the_daemon_is_frozen_is_applied_once_whether_it_wakes_or_dies() {
    for fate in [Signal::CONT, Signal::KILL] {
        a_stop_is_applied_once(|_, daemon, stop| {
            freeze(daemon);
            stop();
            signal(daemon, fate);
        });
    }
}

#[test]
fn a_stop_sent_while_the_daemon_is_being_killed_is_applied_once() {
    for _ in 0..5 {
        a_stop_is_applied_once(|_, daemon, stop| {
            std::thread::scope(|scope| {
                scope.spawn(|| kill_and_wait(daemon));
                stop();
            });
        });
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn a_persons_stop_outlasts_the_daemon_that_it_was_sent_to() {
    let sandbox = Sandbox::new();
    sandbox.start("a", &["restart=always"], &["sleep", "600"]);
    let (agent, (daemon, _)) = (sandbox.pid("a"), guarded(&sandbox));
    freeze(daemon);
    let mut stop = sandbox.command(&["stop", "a"]).spawn().unwrap();
    until("the request", || scene::callers(&sandbox) > 0);
    kill_and_wait(daemon);
    assert!(stop.wait().unwrap().success() && !is_alive(agent));
    assert_eq!(
        (sandbox.status("a")["phase"].clone(), sandbox.events("a", "run.exited").len()),
        (json!("stopped"), 1)
    );
}

#[test]
fn after_daemon_stop_no_hook_starts_it_and_a_persons_command_does() {
    let sandbox = Sandbox::new();
    guarded(&sandbox);
    sandbox.ok(&["daemon", "stop"]);
    hook(&sandbox, &[], &numbered(0, 0)).expect(0, "");
    // A daemon that the hook had started would be there by the time that the hook has exited.
    assert!(sandbox.processes().is_empty());
    assert_eq!(sandbox.run(&["daemon", "status"]).code, 3);
    assert_eq!(sandbox.all_events().iter().filter(|event| event["type"] == "hook").count(), 1);
    eventually("a guard", || scene::guard(&sandbox));
}
