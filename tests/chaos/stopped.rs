//! Keepers and guards that a stray signal has stopped, and that nobody else continues.

use std::fs;

use crate::agent::{self, PLAIN};
use crate::descriptors::Famine;
use crate::scene;
use crate::support::{Process, Sandbox, Signal, is_alive, kill_and_wait, signal, until};

fn hasty() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("SHEEPDOG_GUARD_PING", "2s");
    sandbox
}

#[test]
fn a_stopped_keeper_is_continued_and_its_blocked_agent_goes_on() {
    let sandbox = hasty();
    let flood =
        "echo $$ >> runs; until [ -e go ]; do sleep 0.1; done; seq 100000; touch printed; exec sleep 600";
    let run = agent::start(&sandbox, flood);
    signal(run.parent, Signal::STOP);
    sandbox.write("go", "");
    until("the agent to get its output out", || sandbox.work.join("printed").exists());
    assert_eq!((sandbox.pid("a"), sandbox.remedies("a")), (run.pid(), vec![]));
}

#[test]
fn a_crash_under_a_stopped_keeper_is_restarted() {
    let sandbox = hasty();
    let run = agent::start(&sandbox, PLAIN);
    signal(run.parent, Signal::STOP);
    kill_and_wait(run.pid());
    assert_eq!(agent::nth(&sandbox, "runs", 2).parent, run.parent);
}

#[test]
fn a_stopped_keeper_that_is_on_no_record_is_continued() {
    let sandbox = hasty();
    let run = agent::start(&sandbox, PLAIN);
    sandbox.ok(&["daemon", "stop"]);
    fs::remove_file(scene::home(&sandbox).store()).unwrap();
    scene::freeze(run.parent);
    until("the keeper's hello", || sandbox.status("a")["keeper_pid"] == run.parent);
    assert!(is_alive(run.pid()));
}

#[test]
#[ignore = "takes over a minute; .ci/chaos runs it"]
fn a_keeper_that_continuing_does_not_help_is_replaced_when_a_run_has_to_end() {
    let sandbox = hasty();
    sandbox.start_script("a", &["stop_timeout=100ms"], PLAIN);
    let run = agent::nth(&sandbox, "runs", 1);
    // With no descriptors it stays unable to end the run, however often it is continued.
    let _famine = Famine::of(&Process::of(run.parent).unwrap(), 0).unwrap();
    signal(run.parent, Signal::STOP);
    sandbox.ok(&["stop", "a"]);
    assert!(!is_alive(run.pid()));
    assert!(sandbox.fields("a", "alert", "message").concat().contains("is replaced"));
}

#[test]
fn a_stopped_guard_is_continued() {
    let sandbox = hasty();
    let (_, guard) = scene::guarded(&sandbox);
    // It may be continued before it is seen to stop, so it is stopped until it has been seen.
    until("the guard to stop", || {
        signal(guard, Signal::STOP);
        Process::of(guard).unwrap().stopped
    });
    until("the guard to go on", || !Process::of(guard).unwrap().stopped);
}
