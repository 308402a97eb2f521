//! A socket that is missing or refuses a caller proves nothing about the process behind it.

use std::fs;

use serde_json::json;

use crate::scene::{self, alerts, guarded};
use crate::support::{Sandbox, is_alive, until};

fn remove(sandbox: &Sandbox, files: &[&str]) {
    files.iter().for_each(|file| fs::remove_file(sandbox.home.join(file)).unwrap());
}

#[test]
fn a_command_that_finds_no_socket_reaches_the_same_daemon_and_starts_no_other() {
    let mut sandbox = Sandbox::new();
    // Nothing else is to wake the daemon.
    sandbox.set("SHEEPDOG_GUARD_PING", "1h");
    let (daemon, _) = guarded(&sandbox);
    remove(&sandbox, &["daemon.sock"]);
    sandbox.ok(&["ls"]);
    assert_eq!(sandbox.daemon_pid(), daemon);
    assert!(!fs::read_to_string(scene::home(&sandbox).daemon_log()).unwrap().contains("already"));
}

/// That is how a full queue looks on macOS.
#[test]
fn a_hook_that_is_refused_starts_no_daemon_while_the_lock_is_held() {
    let sandbox = Sandbox::new();
    let home = scene::home(&sandbox);
    home.prepare().unwrap();
    let lock = sheepdog::state::home::try_lock(&home.daemon_lock()).unwrap().unwrap();
    drop(sheepdog::sys::socket::listen(&home.socket()).unwrap());
    let hook = || scene::hook(&sandbox, &[], &json!({"hook_event_name": "Stop", "session_id": "s"}));
    hook();
    // The log is made before a daemon is started.
    assert!(!home.daemon_log().exists());
    drop(lock);
    until("a hook to start a daemon", || hook().code == 0 && home.daemon_log().exists());
}

#[test]
fn a_keeper_whose_files_are_removed_puts_them_back_for_the_next_daemon() {
    let files = ["agents/a/keeper.sock", "agents/a/keeper.lock", "store.db", "agents/a/record.json"];
    for count in 1..=files.len() {
        let sandbox = Sandbox::new();
        sandbox.start_script("a", &[], "until [ -e go ]; do sleep 0.1; done");
        let agent = sandbox.pid("a");
        sandbox.ok(&["daemon", "stop"]);
        remove(&sandbox, &files[..count]);
        sandbox.ok(&["daemon", "start"]);
        until("the socket", || sandbox.home.join(files[0]).exists());
        assert_eq!(sandbox.pid("a"), agent);
        // Only its keeper could tell how it ended.
        sandbox.write("go", "");
        sandbox.wait("a", "done");
        assert!(sandbox.remedies("a").is_empty());
    }
}

#[test]
fn a_command_has_a_keeper_put_back_its_socket() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], "echo here; exec sleep 600");
    sandbox.wait_for_screen("a", "here");
    remove(&sandbox, &["agents/a/keeper.sock"]);
    assert!(sandbox.ok(&["screen", "a"]).contains("here"));
}

#[test]
fn an_agent_whose_keeper_stays_out_of_reach_is_left_alone_until_a_person_ends_it() {
    for verb in ["stop", "restart"] {
        let sandbox = Sandbox::new();
        let script = "trap 'echo yes > graceful; exit' TERM; echo $$ > pid; while :; do sleep 0.1; done";
        sandbox.start_script("a", &[], script);
        let agent = sandbox.pid_in("pid");
        sandbox.ok(&["daemon", "stop"]);
        // A keeper whose lock has been moved makes no new socket, just like one of the first release.
        fs::rename(sandbox.home.join("agents/a/keeper.lock"), sandbox.work.join("lock")).unwrap();
        remove(&sandbox, &["agents/a/keeper.sock"]);
        until("the alert", || alerts(&sandbox, "a").contains("cannot be reached"));
        assert!(is_alive(agent) && sandbox.pid("a") == agent);

        sandbox.ok(&[verb, "a"]);
        assert!(!is_alive(agent) && sandbox.read("graceful") == "yes\n");
        assert_eq!(sandbox.status("a")["state"], if verb == "stop" { "stopped" } else { "running" });
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_order_that_a_dying_daemon_has_not_read_goes_to_the_next_one_once() {
    let sandbox = Sandbox::new();
    sandbox.start_script("a", &[], "cat >> typed");
    sandbox.wait("a", "working");
    let (daemon, _) = guarded(&sandbox);
    scene::freeze(daemon);
    let callers = scene::callers(&sandbox);
    let order = sandbox.command(&["send", "a", "first", "--wait", "60s"]).spawn().unwrap();
    until("the order to reach the socket", || scene::callers(&sandbox) > callers);

    crate::support::kill_and_wait(daemon);

    crate::support::Outcome::of(order).expect(0, "");
    sandbox.ok(&["send", "a", "second", "--wait", "60s"]);
    until("the keys", || sandbox.read("typed").ends_with("second\n"));
    assert_eq!(sandbox.read("typed"), "first\nsecond\n");
}
