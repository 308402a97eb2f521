//! What was decided while the store could not be written, when that daemon is then killed.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::agent::{self, PLAIN, STUBBORN};
use crate::scene;
use crate::support::{Sandbox, Signal, is_alive, kill_and_wait, signal, until};

fn on_a_small_disk(test: impl FnOnce(&Sandbox)) {
    scene::on_a_disk("size=4m", test);
}

/// Returns the ballast. The store's journal is emptied first, or it would be written over.
fn fill_disk(sandbox: &Sandbox) -> PathBuf {
    until("the start to be stored", || !sandbox.events("a", "run.started").is_empty());
    scene::open_store(sandbox).execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    scene::fill_disk(sandbox)
}

/// Calls `meanwhile` between one daemon and the next, and frees the disk.
fn lose_daemon(sandbox: &Sandbox, ballast: PathBuf, meanwhile: impl FnOnce()) {
    let (daemon, guard) = scene::guarded(sandbox);
    [daemon, guard].into_iter().for_each(scene::freeze);
    meanwhile();
    kill_and_wait(daemon);
    fs::remove_file(ballast).unwrap();
    signal(guard, Signal::CONT);
    scene::next_daemon(sandbox, daemon);
}

#[test]
fn restarts_that_were_never_stored_stand_and_are_logged() {
    on_a_small_disk(|sandbox| {
        agent::start(sandbox, PLAIN);
        let ballast = fill_disk(sandbox);
        (1..4).for_each(|count| kill_and_wait(agent::nth(sandbox, "runs", count).pid()));
        let healthy = agent::nth(sandbox, "runs", 4);
        lose_daemon(sandbox, ballast, || {});
        sandbox.nth_event("a", "run.started", 4);
        let status = sandbox.status("a");
        assert_eq!(
            json!([status["pid"], status["restarts"], status["trouble"]]),
            json!([healthy.pid(), 3, null])
        );

        kill_and_wait(healthy.pid());
        sandbox.nth_event("a", "run.started", 5);
        let mut runs: Vec<_> =
            sandbox.events("a", "run.started").iter().map(|it| it["run"].to_string()).collect();
        runs.sort();
        runs.dedup();
        assert_eq!((runs.len(), sandbox.events("a", "run.exited").len()), (5, 4));
    });
}

#[test]
fn a_run_that_was_never_stored_is_ended_when_its_keeper_is_lost_too() {
    on_a_small_disk(|sandbox| {
        let first = agent::start(sandbox, PLAIN);
        let ballast = fill_disk(sandbox);
        kill_and_wait(first.pid());
        let unknown = agent::nth(sandbox, "runs", 2);
        lose_daemon(sandbox, ballast, || {
            kill_and_wait(unknown.parent);
            // They are there if the first run's made room for them.
            let dir = agent::dir(sandbox);
            let _ = [dir.running_lock(), dir.path().join("tree.json")].map(fs::remove_file);
        });
        agent::nth(sandbox, "runs", 3);
        assert!(!is_alive(unknown.pid()));
    });
}

#[test]
fn no_keeper_is_started_beside_what_a_dead_one_left() {
    let sandbox = Sandbox::new();
    let first = agent::start(&sandbox, PLAIN);
    sandbox.ok(&["stop", "a"]);
    until("the keeper to go", || !is_alive(first.parent));
    sandbox.ok(&["daemon", "stop"]);
    let files = [scene::home(&sandbox).store(), agent::dir(&sandbox).backup()];
    let before = files.map(|file| (fs::read(&file).unwrap(), file));

    // Records that are put back know as little of the second run as those that could not be written.
    sandbox.ok(&["start", "a"]);
    let unknown = agent::nth(&sandbox, "runs", 2);
    sandbox.ok(&["daemon", "stop"]);
    kill_and_wait(unknown.parent);
    before.into_iter().for_each(|(bytes, file)| fs::write(file, bytes).unwrap());

    sandbox.ok(&["start", "a"]);
    assert!(!is_alive(unknown.pid()));
}

#[test]
fn a_stop_that_was_never_stored_holds() {
    on_a_small_disk(|sandbox| {
        agent::start(sandbox, PLAIN);
        let ballast = fill_disk(sandbox);
        sandbox.ok(&["stop", "a"]);
        lose_daemon(sandbox, ballast, || {});
        sandbox.nth_event("a", "run.exited", 1);
        until("the keeper to go", || sandbox.status("a")["keeper_pid"].is_null());
        assert_eq!((sandbox.status("a")["phase"].clone(), sandbox.remedies("a")), ("stopped".into(), vec![]));
        until("the note to go", || !sandbox.home.join("agents/a/stopped").exists());
    });
}

#[test]
fn a_stop_holds_for_a_run_that_was_never_stored_and_is_heard_of_only_afterwards() {
    on_a_small_disk(|sandbox| {
        let first = agent::start(sandbox, PLAIN);
        let ballast = fill_disk(sandbox);
        kill_and_wait(first.pid());
        let unknown = agent::nth(sandbox, "runs", 2);
        // It says nothing until the command to stop has it continued.
        lose_daemon(sandbox, ballast, || scene::freeze(unknown.parent));
        sandbox.ok(&["stop", "a"]);
        assert!(!is_alive(unknown.pid()));
        assert_eq!(sandbox.status("a")["phase"], "stopped");
    });
}

#[test]
fn a_command_is_not_taken_for_a_repeat_of_one_that_was_never_stored() {
    let sandbox = Sandbox::new();
    agent::start(&sandbox, PLAIN);
    sandbox.ok(&["daemon", "stop"]);
    // The store now knows of no command, and the next daemon gives one before the keeper can say better.
    let forget = "UPDATE agents SET record = json_set(record, '$.last_command', 0, '$.outbox', json('[]'))";
    assert_eq!(scene::open_store(&sandbox).execute(forget, []), Ok(1));
    fs::write(agent::dir(&sandbox).stop_note(), "").unwrap();
    sandbox.ok(&["daemon", "start"]);
    assert_eq!(sandbox.nth_event("a", "run.exited", 1)["data"]["signal"], 15);
}

#[test]
fn a_quiet_run_that_began_on_a_full_disk_gets_its_lock_and_its_record_later() {
    on_a_small_disk(|sandbox| {
        let first = agent::start(sandbox, STUBBORN);
        agent::await_record(sandbox, &agent::nth(sandbox, "left", 1));
        // Second names keep the room of the first run's files taken.
        for file in ["running.lock", "tree.json"] {
            fs::hard_link(agent::dir(sandbox).path().join(file), sandbox.home.join(file)).unwrap();
        }
        let ballast = fill_disk(sandbox);
        kill_and_wait(first.pid());
        let (run, left) = (agent::nth(sandbox, "runs", 2), agent::nth(sandbox, "left", 2));
        assert_eq!(sandbox.status("a")["state"], "stopped");
        // The fault lasts for longer than the keeper goes on counting after the last activity.
        std::thread::sleep(std::time::Duration::from_secs(3));
        fs::remove_file(ballast).unwrap();

        until("the lock", || sandbox.status("a")["state"] == "running");
        agent::await_record(sandbox, &left);
        kill_and_wait(run.parent);
        agent::nth(sandbox, "runs", 3);
        assert!(!is_alive(left.pid()));
    });
}
