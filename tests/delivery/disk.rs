//! The store and the logs, when they are old, damaged, too new or out of room.

use std::fs;

use serde_json::json;
use sheepdog::state::store::aside;

use crate::scene::{self, hook, own_alerts};
use crate::support::{Sandbox, Signal, eventually, is_alive, kill_and_wait, signal, until};

fn stop_event(session: &str) -> serde_json::Value {
    json!({"hook_event_name": "Stop", "session_id": session})
}

#[test]
fn a_flood_is_capped_at_the_log_limit() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &["log_limit=64KiB"], "seq 200000; echo the end; exec sleep 600");
    sandbox.wait_for_screen("a", "the end");
    let log = sandbox.ok(&["logs", "a", "--raw"]);
    assert!(log.len() <= 64 * 1024 && log.contains("the end"), "{} bytes", log.len());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
fn a_flood_that_fills_the_disk_spares_the_agent_and_the_loss_is_reported() {
    scene::on_a_disk("size=3m", |sandbox| {
        let ballast = sandbox.home.join("ballast");
        fs::write(&ballast, vec![0; 1 << 20]).unwrap();
        sandbox.start("a", &[], &["sleep", "600"]);
        sandbox.start_script("b", &[], "seq 400000; echo the end; exec sleep 600");
        let agents = [sandbox.pid("a"), sandbox.pid("b")];
        sandbox.wait_for_screen("b", "the end");
        assert_eq!(sheepdog::sys::free_space(&sandbox.home).unwrap().bytes, 0);
        assert_eq!(agents.map(is_alive), [true, true]);
        assert!(hook(sandbox, &[], &stop_event("s")).expect(0, "is lost").stdout.is_empty());

        sandbox.ok(&["stop", "a"]);
        assert_eq!(agents.map(is_alive), [false, true]);

        fs::remove_file(ballast).unwrap();
        until("the report", || {
            sandbox.fields("b", "alert", "message").concat().contains("could not be logged")
        });
        sandbox.nth_event("a", "run.exited", 1);
        assert_eq!((sandbox.status("a")["phase"].clone(), sandbox.pid("b")), (json!("stopped"), agents[1]));
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
fn on_a_full_disk_a_killed_daemon_comes_back_and_stop_works() {
    scene::on_a_disk("size=2m", |sandbox| {
        sandbox.start("a", &["restart=always"], &["sleep", "600"]);
        let (agent, (daemon, _)) = (sandbox.pid("a"), scene::guarded(sandbox));
        let ballast = scene::fill_disk(sandbox);
        kill_and_wait(daemon);
        scene::next_daemon(sandbox, daemon);
        sandbox.ok(&["stop", "a"]);
        assert!(!is_alive(agent));
        fs::remove_file(ballast).unwrap();
        sandbox.nth_event("a", "run.exited", 1);
        assert_eq!(sandbox.status("a")["phase"], "stopped");
    });
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs namespaces")]
fn on_a_full_disk_a_daemon_starts_from_nothing_and_stop_works() {
    scene::on_a_disk("size=2m", |sandbox| {
        sandbox.start("a", &["restart=always"], &["sleep", "600"]);
        let agent = sandbox.pid("a");
        scene::lose_daemon(sandbox);
        let ballast = scene::fill_disk(sandbox);
        sandbox.ok(&["stop", "a"]);
        assert!(!is_alive(agent));
        fs::remove_file(ballast).unwrap();
        sandbox.nth_event("a", "run.exited", 1);
        assert_eq!(sandbox.status("a")["phase"], "stopped");
    });
}

#[test]
fn events_older_than_events_kept_are_pruned_and_their_numbers_are_not_reused() {
    let sandbox = Sandbox::new();
    sandbox.configure("[daemon]\nevents_kept = \"1h\"\n");
    hook(&sandbox, &[], &stop_event("old"));
    sandbox.all_events();
    sandbox.ok(&["daemon", "stop"]);
    let many_old = "
        UPDATE events SET time = time - 2 * 3600 * 1000;
        WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        INSERT INTO events (id, time, type, data) SELECT i, 0, 'progress', '{}' FROM n";
    scene::open_store(&sandbox).execute_batch(many_old).unwrap();
    hook(&sandbox, &[], &stop_event("new"));
    let is_new = |event: &serde_json::Value| event["seq"].as_u64().unwrap() > 5001;
    let left = eventually("the pruning", || Some(sandbox.all_events()).filter(|all| all.iter().all(is_new)));
    assert!(left.iter().any(|event| event["data"]["session_id"] == "new"), "{left:?}");
}

#[test]
fn an_older_binary_refuses_a_newer_store_and_leaves_it_as_it_is() {
    let sandbox = Sandbox::new();
    scene::guarded(&sandbox);
    sandbox.ok(&["daemon", "stop"]);
    scene::open_store(&sandbox).pragma_update(None, "user_version", 999).unwrap();
    let (path, before) = (scene::home(&sandbox).store(), fs::read(scene::home(&sandbox).store()).unwrap());
    sandbox.run(&["ls"]).expect(1, "a newer sheepdog wrote it");
    assert!(fs::read(&path).unwrap() == before && aside::list(&path).is_empty());
}

/// With one agent running and one stopped, has `damage` done, and returns the last event's number before it.
fn the_daemon_replaces_the_store(damage: impl FnOnce(&Sandbox)) -> (Sandbox, u64) {
    let sandbox = Sandbox::new();
    ["running", "stopped"]
        .into_iter()
        .for_each(|name| sandbox.start(name, &["restart=always"], &["sleep", "600"]));
    sandbox.ok(&["stop", "stopped"]);
    let (agent, last) =
        (sandbox.pid("running"), sandbox.all_events().pop().unwrap()["seq"].as_u64().unwrap());
    sandbox.ok(&["daemon", "stop"]);
    damage(&sandbox);
    sandbox.ok(&["daemon", "start"]);
    let aside = eventually("a store set aside", || {
        sandbox.run(&["events", "--agent", "running"]);
        aside::list(&scene::home(&sandbox).store()).pop()
    });
    assert!(aside.metadata().unwrap().len() > 0);
    assert_eq!(
        (sandbox.pid("running"), sandbox.status("stopped")["phase"].clone()),
        (agent, json!("stopped"))
    );
    sandbox.ok(&["stop", "running"]);
    assert!(!is_alive(agent));
    (sandbox, last)
}

#[test]
fn a_store_that_is_no_database_is_set_aside_and_its_agents_are_adopted() {
    let (sandbox, _) = the_daemon_replaces_the_store(|sandbox| {
        fs::write(scene::home(sandbox).store(), [0xee; 8192]).unwrap()
    });
    assert!(own_alerts(&sandbox).concat().contains("the store is damaged"));
}

#[test]
fn damage_that_only_a_query_meets_is_dealt_with_too_and_the_numbering_goes_on() {
    for part in ["events", "events_by_agent"] {
        let (sandbox, last) = the_daemon_replaces_the_store(|sandbox| scene::damage(sandbox, part));
        assert!(own_alerts(&sandbox).concat().contains("the store is damaged"));
        assert!(sandbox.all_events()[0]["seq"].as_u64().unwrap() > last);
    }
}

#[test]
fn a_crash_while_a_damaged_store_is_replaced_costs_no_agent() {
    the_daemon_replaces_the_store(|sandbox| {
        scene::damage(sandbox, "events");
        let mut daemon = scene::daemon_as_child(sandbox, &[("SHEEPDOG_CRASH_AT", "aside:1")]);
        // Only a debug build can be made to crash.
        if !cfg!(debug_assertions) {
            daemon.kill().unwrap();
        }
        until("the crash", || daemon.try_wait().unwrap().is_some());
    });
}

#[test]
fn no_event_goes_into_a_store_that_has_been_deleted() {
    let sandbox = Sandbox::new();
    sandbox.start("a", &[], &["sleep", "600"]);
    let (agent, (daemon, _)) = (sandbox.pid("a"), scene::guarded(&sandbox));
    scene::freeze(daemon);
    for file in ["store.db", "store.db-wal", "store.db-shm"] {
        fs::remove_file(sandbox.home.join(file)).unwrap();
    }
    hook(&sandbox, &[], &stop_event("s"));
    signal(daemon, Signal::CONT);
    scene::next_daemon(&sandbox, daemon);
    assert_eq!(sandbox.all_events().iter().filter(|event| event["type"] == "hook").count(), 1);
    assert_eq!(sandbox.pid("a"), agent);
}
