//! Homes that are copied, moved, deleted or put back while their agents run.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::scene::{self, alerts, converse, own_alerts};
use crate::support::{Sandbox, as_pid, is_alive, kill_and_wait, until};

/// It is done again if a keeper renames a file under it.
fn copy(options: &str, from: &Path, to: &Path) {
    until("a whole copy", || {
        let is_new = !to.exists();
        let is_whole = Command::new("cp").arg(options).args([from, to]).status().unwrap().success();
        if is_new && !is_whole {
            fs::remove_dir_all(to).unwrap();
        }
        is_whole
    });
}

/// The daemon is stopped meanwhile, so that no file changes under `cp`.
fn copy_of(original: &Sandbox) -> Sandbox {
    let other = Sandbox::new();
    original.ok(&["daemon", "stop"]);
    copy("-a", &original.home, &other.home);
    original.ok(&["daemon", "start"]);
    other
}

fn pids(sandbox: &Sandbox, name: &str) -> [u32; 2] {
    ["pid", "keeper_pid"].map(|key| as_pid(&sandbox.status(name)[key]))
}

#[track_caller]
fn assert_is_disowned(copy: &Sandbox, original: &Sandbox) {
    let status = copy.status("a");
    assert_eq!(json!([status["phase"], status["state"], status["pid"]]), json!(["stopped", "stopped", null]));
    assert!(status["detail"].as_str().unwrap().contains(original.home.to_str().unwrap()), "{status}");
    assert!(own_alerts(copy).concat().contains("neither touched nor restarted"));
}

#[test]
fn nothing_that_is_done_in_a_copy_touches_the_originals_agent() {
    let losses: [&[&str]; 3] = [&[], &["store.db"], &["agents/a/record.json"]];
    for lost in losses.into_iter().chain([&["store.db", "agents/a/record.json"][..]]) {
        let original = Sandbox::new();
        converse(&original, "a");
        let (before, copy) = (pids(&original, "a"), copy_of(&original));
        lost.iter().for_each(|file| fs::remove_file(copy.home.join(file)).unwrap());
        assert_is_disowned(&copy, &original);
        for command in [&["stop", "--all"][..], &["orphans", "--reap"], &["rm", "a"]] {
            copy.ok(command);
        }
        assert_eq!((pids(&original, "a"), before.map(is_alive)), (before, [true, true]), "{lost:?}");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs GNU cp")]
fn a_copy_of_hard_links_does_not_take_over_the_keeper() {
    let original = Sandbox::new();
    converse(&original, "a");
    let (before, other) = (pids(&original, "a"), copy_of(&original));
    fs::remove_dir_all(other.home.join("agents")).unwrap();
    copy("-al", &original.home.join("agents"), &other.home.join("agents"));
    assert_is_disowned(&other, &original);
    other.ok(&["stop", "--all"]);
    original.wait_for_screen("a", "finished");
    assert_eq!(pids(&original, "a"), before);
}

#[test]
fn a_copy_starts_no_second_run_on_a_conversation_even_if_the_keeper_it_knows_has_gone() {
    let original = Sandbox::new();
    let (session, copy) = (converse(&original, "a"), copy_of(&original));
    original.ok(&["stop", "a"]);
    original.ok(&["start", "a"]);
    assert_is_disowned(&copy, &original);
    for verb in ["start", "restart"] {
        copy.run(&[verb, "a"]).expect(3, "of which this home is a copy");
    }
    let [_, keeper] = pids(&original, "a");
    original.ok(&["stop", "a"]);
    until("the keeper to go", || !is_alive(keeper));
    copy.ok(&["start", "a"]);
    assert_eq!(copy.status("a")["session_id"], session);
}

#[test]
fn a_home_that_is_put_back_revives_no_agent() {
    let sandbox = Sandbox::new();
    sandbox.start("a", &["restart=always"], &["sleep", "600"]);
    let ([_, keeper], saved) = (pids(&sandbox, "a"), copy_of(&sandbox));
    sandbox.ok(&["stop", "a"]);
    until("the keeper to go", || !is_alive(keeper));
    sandbox.ok(&["daemon", "stop"]);
    fs::remove_dir_all(&sandbox.home).unwrap();
    fs::rename(&saved.home, &sandbox.home).unwrap();
    let status = sandbox.status("a");
    assert!(status["phase"] == "stopped" && status["detail"].to_string().contains("put back"), "{status}");
}

/// Within one disk, and as `mv` does it between two.
const MOVES: [fn(&Path, &Path); 2] = [
    |from, to| fs::rename(from, to).unwrap(),
    |from, to| {
        copy("-a", from, to);
        fs::remove_dir_all(from).unwrap();
    },
];

#[test]
fn in_a_moved_home_an_agent_goes_on_and_its_next_run_resumes_there() {
    for relocate in MOVES {
        let (old, new) = (Sandbox::new(), Sandbox::new());
        let (session, before) = (converse(&old, "a"), pids(&old, "a"));
        old.ok(&["daemon", "stop"]);
        relocate(&old.home, &new.home);
        new.run(&["start", "a"]).expect(3, "running already");
        assert!(alerts(&new, "a").contains("has been moved"));
        assert_eq!((pids(&new, "a"), before.map(is_alive)), (before, [true, true]));

        kill_and_wait(before[0]);
        assert_eq!(new.nth_event("a", "run.started", 2)["data"]["resumed"], true);
        until("the old keeper to go", || !is_alive(before[1]));
        new.wait("a", "idle");
        assert_eq!(new.status("a")["session_id"], session);
    }
}

#[test]
fn the_agent_of_a_moved_home_has_no_twin_and_can_be_stopped_under_either_path() {
    for relocate in MOVES {
        for is_stopped_at_old_path in [false, true] {
            let (old, new) = (Sandbox::new(), Sandbox::new());
            old.start("a", &[], &["sleep", "600"]);
            let before = pids(&old, "a");
            old.ok(&["daemon", "stop"]);
            relocate(&old.home, &new.home);
            let used = if is_stopped_at_old_path { &old } else { &new };
            used.run(&["start", "a", "--", "sleep", "600"]).expect(3, "running already");
            used.ok(&["stop", "a"]);
            assert!(!is_alive(before[0]));
            until("the keeper to go", || !is_alive(before[1]));
            assert_eq!(used.status("a")["state"], "stopped");
        }
    }
}

fn delete_home(sandbox: &Sandbox) {
    until("the home to be deleted", || fs::remove_dir_all(&sandbox.home).is_ok());
}

#[test]
fn the_agent_of_a_deleted_home_is_listed_has_no_twin_and_can_be_stopped() {
    for command in [&["sleep", "600"][..], &["env", "-i", "sleep", "600"]] {
        let sandbox = Sandbox::new();
        sandbox.start("a", &[], command);
        let before = pids(&sandbox, "a");
        scene::guarded(&sandbox);
        delete_home(&sandbox);
        sandbox.run(&["start", "a", "--", "sleep", "600"]).expect(3, "running already");
        assert!(alerts(&sandbox, "a").contains("deleted or moved"));
        sandbox.run(&["restart", "a"]).expect(1, "--refresh-env");
        sandbox.ok(&["orphans", "--reap"]);
        until("its keeper to answer", || sandbox.status("a")["keeper_pid"] == before[1]);
        assert_eq!(sandbox.pid("a"), before[0]);
        sandbox.ok(&["stop", "a"]);
        assert!(!is_alive(before[0]));
        until("the keeper to go", || !is_alive(before[1]));
    }
}

#[test]
fn the_keeper_of_a_deleted_home_goes_when_its_run_ends() {
    let sandbox = Sandbox::new();
    sandbox.start("a", &["restart=always"], &["sleep", "600"]);
    let agent = sandbox.pid("a");
    sandbox.ok(&["daemon", "stop"]);
    delete_home(&sandbox);
    kill_and_wait(agent);
    until("everything to go", || sandbox.processes().is_empty());
    assert!(!sandbox.home.exists());
}
