//! `uninstall`.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Sandbox, is_alive, kill_and_wait};
use crate::{copy_of_sheepdog, files_below, finish};

/// Leaves some of everything that sheepdog writes.
fn use_it(sandbox: &Sandbox) {
    sandbox.start_script("app", &["log_limit=1KiB", "probe=watchdog"], "seq 2000; exec sleep 600");
    sandbox.start("coder", &["kind=claude"], &["sheepdog", "stand-in"]);
    sandbox.wait_for_screen("app", "2000");
    sandbox.ok(&["dump", "app"]);
    sandbox.ok(&["daemon", "token"]);
    sandbox.ok(&["stop", "--all"]);
    sandbox.ok(&["daemon", "stop"]);
    let payload = r#"{"hook_event_name": "SessionStart", "session_id": "45d7ebc3"}"#;
    Sandbox::feed(&mut sandbox.command(&["hook", "--kind", "claude"]), payload);
    assert_eq!(files_below(&sandbox.home.join("spool")).len(), 1);
}

#[test]
fn it_removes_the_hooks_stops_the_daemon_and_keeps_the_state() {
    let sandbox = Sandbox::new();
    let settings = sandbox.user_home().join(".claude/settings.json");
    fs::create_dir(settings.parent().unwrap()).unwrap();
    fs::write(&settings, "{\"model\": \"opus\"}\n").unwrap();
    sandbox.ok(&["hooks", "install", "--kind", "claude"]);
    sandbox.ok(&["daemon", "start"]);
    let outcome = sandbox.run(&["uninstall"]);
    for said in ["removed the hooks for claude", "stopped the daemon", "--purge", "itself: rm /"] {
        outcome.expect(0, said);
    }
    assert_eq!(fs::read_to_string(settings).unwrap(), "{\"model\": \"opus\"}\n");
    assert!(sandbox.processes().is_empty() && sandbox.home.join("store.db").exists());
}

#[test]
fn it_changes_nothing_while_an_agent_runs_or_waits_to() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["hooks", "install", "--kind", "claude"]);
    sandbox.start("app", &["backoff=1h", "backoff_max=1h"], &["sleep", "600"]);
    let (daemon, before) = (sandbox.daemon_pid(), files_below(&sandbox.user_home()));
    sandbox.run(&["uninstall", "--purge"]).expect(3, "running: app");
    kill_and_wait(sandbox.pid("app"));
    sandbox.nth_event("app", "run.started", 2);
    kill_and_wait(sandbox.pid("app"));
    sandbox.wait("app", "backoff");
    sandbox.run(&["uninstall"]).expect(3, "sheepdog stop --all");
    assert!(is_alive(daemon) && files_below(&sandbox.user_home()) == before);
}

#[test]
fn purge_leaves_nothing_of_a_home_that_was_only_sheepdogs() {
    let sandbox = Sandbox::new();
    use_it(&sandbox);
    sandbox.ok(&["daemon", "start"]);
    sandbox.ok(&["uninstall", "--purge"]);
    assert!(!sandbox.home.exists(), "{:?}", files_below(&sandbox.home));
}

#[test]
fn purge_leaves_a_persons_files_whatever_they_are_called() {
    let sandbox = Sandbox::new();
    use_it(&sandbox);
    let evidence =
        files_below(&sandbox.home).into_iter().find(|file| file.ends_with("/summary.txt")).unwrap();
    let mut theirs = [
        "agents/app/notes.md",
        "agents/reviewer/agent.json",
        "agents/reviewer/output.log",
        "config.toml",
        "evidence/case/000001-photos/report.json",
        &evidence.replace("summary.txt", "mine.txt"),
        "notes/ideas.json",
        "spool/print-job.json",
        "thesis.tex",
    ]
    .map(String::from);
    for file in &theirs {
        fs::create_dir_all(sandbox.home.join(file).parent().unwrap()).unwrap();
        fs::write(sandbox.home.join(file), "{}").unwrap();
    }
    let outside = sandbox.write("outside/precious", "");
    symlink(outside.parent().unwrap(), sandbox.home.join("agents/coder/injected/link")).unwrap();
    sandbox.run(&["uninstall", "--purge"]).expect(0, "kept your settings");
    theirs.sort();
    assert_eq!(files_below(&sandbox.home), theirs);
    assert!(outside.exists());
}

#[test]
fn purge_neither_deletes_nor_adds_where_sheepdog_has_never_been() {
    let mut sandbox = Sandbox::new();
    let work = sandbox.work.clone();
    sandbox.set("SHEEPDOG_HOME", &work);
    sandbox.write("token", format!("{}\n", "0".repeat(64)));
    sandbox.write("daemon.log", "");
    rusqlite::Connection::open(work.join("store.db"))
        .unwrap()
        .execute("CREATE TABLE agents (a)", [])
        .unwrap();
    assert_eq!(sandbox.json(&["uninstall", "--purge"])["deleted"], 0);
    assert_eq!(files_below(&work), ["daemon.log", "store.db", "token"]);
}

#[test]
fn settings_that_cannot_be_edited_are_named_and_the_rest_is_still_done() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.user_home().join(".claude")).unwrap();
    fs::write(sandbox.user_home().join(".claude/settings.json"), "{\"hooks\": ").unwrap();
    sandbox.ok(&["daemon", "start"]);
    sandbox.run(&["uninstall"]).expect(1, ".claude/settings.json");
    assert_eq!(sandbox.run(&["daemon", "status"]).code, 3);
}

#[test]
fn a_binary_that_cargo_installed_is_for_cargo_to_remove() {
    let sandbox = Sandbox::new();
    let installed = copy_of_sheepdog(&sandbox, "bin");
    sandbox.write(".crates.toml", "[v1]\n\"sheepdog 0.1.0 (path+file:///src)\" = [\"sheepdog\"]\n");
    finish(sandbox.program(installed).arg("uninstall")).expect(0, "cargo uninstall --root");
    assert!(!sandbox.home.exists());
}
