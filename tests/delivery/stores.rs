//! What is remembered of agents when their store is damaged, deleted or put back from an earlier time.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::scene::{self, converse, own_alerts};
use crate::support::{Sandbox, eventually, kill_and_wait, until};

/// Each way to lose the store, with the words of its alert.
type Loss = (fn(&Path), &'static str);

const LOSSES: [Loss; 3] = [
    (|store| fs::write(store, [0xee; 8192]).unwrap(), "the store is damaged"),
    (|store| fs::write(store, "").unwrap(), "deleted or emptied"),
    (|store| fs::remove_file(store).unwrap(), "deleted or emptied"),
];

#[test]
fn a_lost_store_is_reported_and_costs_no_conversation_pause_or_result() {
    for (lose, words) in LOSSES {
        let sandbox = Sandbox::new();
        let session = converse(&sandbox, "a");
        sandbox.start("paused", &[], &["sleep", "600"]);
        sandbox.ok(&["pause", "paused"]);
        sandbox.start("done", &[], &["true"]);
        sandbox.wait("done", "done");
        let agent = sandbox.pid("a");
        scene::guarded(&sandbox);
        sandbox.ok(&["daemon", "stop"]);
        lose(&scene::home(&sandbox).store());

        assert!(own_alerts(&sandbox).concat().contains(words), "{words}");
        assert_eq!(sandbox.status("paused")["paused"], true);
        assert_eq!(sandbox.status("done")["phase"], "done");
        assert_eq!(sandbox.pid("a"), agent);
        kill_and_wait(agent);
        assert_eq!(sandbox.nth_event("a", "run.started", 1)["data"]["resumed"], true);
        assert_eq!(sandbox.status("a")["session_id"], session);
    }
}

#[test]
fn a_lost_store_gives_back_no_permission_that_was_taken_away() {
    let sandbox = Sandbox::new();
    let script = sandbox.write("script", "#!/bin/sh\necho \"$*\" >> launches\nexec sleep 600\n");
    let cli = scene::install(script, sandbox.work.join("claude"), "755");
    sandbox.start("a", &[], &[cli.to_str().unwrap()]);
    let status = sandbox.status("a");
    let session = &status["session_id"];
    let marker = [("SHEEPDOG_AGENT", "a"), ("SHEEPDOG_RUN", status["run"].as_str().unwrap())];
    for (event, mode) in [("UserPromptSubmit", "acceptEdits"), ("Stop", "plan")] {
        let payload = json!({"hook_event_name": event, "session_id": session, "permission_mode": mode});
        scene::hook(&sandbox, &marker, &payload);
        until("the hook", || sandbox.fields("a", "hook", "event").contains(&event.into()));
    }
    sandbox.ok(&["daemon", "stop"]);
    fs::remove_file(scene::home(&sandbox).store()).unwrap();

    sandbox.ok(&["restart", "a"]);
    let resumed = eventually("the resume", || {
        sandbox.read("launches").lines().find(|line| line.contains("--resume")).map(String::from)
    });
    assert!(resumed.contains("--permission-mode=plan"), "{resumed}");
}

#[test]
fn a_store_that_is_put_back_undoes_no_stop_removal_pause_or_start() {
    let sandbox = Sandbox::new();
    for name in ["stopped", "removed", "paused", "started"] {
        sandbox.start(name, &["restart=always"], &["sleep", "600"]);
    }
    sandbox.ok(&["stop", "started"]);
    sandbox.ok(&["daemon", "stop"]);
    let store = scene::home(&sandbox).store();
    let earlier = fs::read(&store).unwrap();
    for command in [
        ["stop", "stopped"],
        ["stop", "removed"],
        ["rm", "removed"],
        ["pause", "paused"],
        ["start", "started"],
    ] {
        sandbox.ok(&command);
    }
    let started = sandbox.pid("started");
    sandbox.ok(&["daemon", "stop"]);
    fs::write(&store, earlier).unwrap();

    assert!(own_alerts(&sandbox).concat().contains("had lost track of 3 agents"));
    // The second daemon goes by what the first has stored.
    for _ in 0..2 {
        let phases = ["stopped", "removed"].map(|name| sandbox.status(name)["phase"].clone());
        assert_eq!(json!(phases), json!(["stopped", "stopped"]));
        assert_eq!(
            (sandbox.status("paused")["paused"].clone(), sandbox.pid("started")),
            (json!(true), started)
        );
        sandbox.ok(&["daemon", "stop"]);
    }
}

#[test]
fn a_store_that_is_whole_raises_no_alert_and_gives_its_agents_their_backups() {
    let sandbox = Sandbox::new();
    converse(&sandbox, "a");
    sandbox.ok(&["daemon", "stop"]);
    assert_eq!(own_alerts(&sandbox), [""; 0]);
    sandbox.ok(&["daemon", "stop"]);
    let backup = sandbox.home.join("agents/a/record.json");
    fs::remove_file(&backup).unwrap();
    assert_eq!(own_alerts(&sandbox), [""; 0]);
    assert!(backup.exists());
}
