use std::fs;

use crate::scene::{self, freeze, guarded};
use crate::support::{Outcome, SHEEPDOG, Signal, as_pid, is_alive, kill_and_wait, signal, until};
use crate::{Report, clinic, examine, fix, unprivileged};

#[test]
fn a_daemon_that_is_down_while_agents_run_is_started_only_by_fix() {
    let sandbox = clinic();
    sandbox.start("a", &[], &["sleep", "600"]);
    let agent = sandbox.pid("a");
    sandbox.ok(&["daemon", "stop"]);
    examine(&sandbox).has("daemon", "warn", &["a person stopped it", "`a`"]);
    scene::lose_daemon(&sandbox);
    examine(&sandbox).has("daemon", "fail", &["not running", "`a`", "--fix"]);
    assert_eq!(scene::daemon(&sandbox), None);
    fix(&sandbox).did("started the daemon").has("daemon", "ok", &["running"]);
    assert_eq!(sandbox.pid("a"), agent);
}

#[test]
fn a_frozen_daemon_and_a_stopped_guard_are_both_put_right() {
    let sandbox = clinic();
    let (daemon, guard) = guarded(&sandbox);
    [daemon, guard].into_iter().for_each(freeze);
    examine(&sandbox).has("daemon", "fail", &["frozen", "--fix"]).has("guard", "warn", &["stopped", "--fix"]);
    fix(&sandbox).did("sheepdog.daemon").did("continued the guard").has("daemon", "ok", &[]).has(
        "guard",
        "ok",
        &[],
    );
    assert!(!is_alive(daemon) && scene::own_alerts(&sandbox).concat().contains("was frozen"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_daemon_under_a_debugger_is_not_taken_for_frozen() {
    let sandbox = clinic();
    let mut daemon = scene::daemon_as_child(&sandbox, &[]);
    let debugger = || scene::debug(&daemon).then(|| _ = fix(&sandbox).has("daemon", "warn", &["debugger"]));
    std::thread::scope(|scope| scope.spawn(debugger).join().unwrap());
    assert_eq!(sandbox.daemon_pid(), daemon.id());
    sandbox.ok(&["daemon", "stop"]);
    daemon.wait().unwrap();
}

#[test]
fn a_guard_that_cannot_start_is_reported() {
    let sandbox = clinic();
    sandbox.configure("");
    fs::create_dir(scene::home(&sandbox).guard_lock()).unwrap();
    sandbox.ok(&["daemon", "start"]);
    examine(&sandbox).has("guard", "warn", &["not running", "daemon.log"]);
}

#[test]
fn a_guard_that_cannot_start_a_daemon_is_reported() {
    let sandbox = clinic();
    let (daemon, _) = guarded(&sandbox);
    scene::open_store(&sandbox).pragma_update(None, "user_version", 999).unwrap();
    kill_and_wait(daemon);
    // Now and then there is a daemon, for the moment that it takes to fail.
    crate::support::until("the report", || examine(&sandbox).row("guard")["status"] == "warn");
}

#[test]
fn after_an_upgrade_fix_replaces_the_daemon_and_restart_the_keeper() {
    let sandbox = clinic();
    let installed = sandbox.work.join("sheepdog");
    let release = |year: &str| {
        scene::install(SHEEPDOG, installed.clone(), "755");
        assert!(
            sandbox
                .program("touch")
                .args(["-t", &format!("{year}01010000")])
                .arg(&installed)
                .status()
                .unwrap()
                .success()
        );
    };
    let run = |arguments: &[&str]| {
        Outcome::of(sandbox.program(&installed).args(arguments).spawn().unwrap()).expect(0, "");
    };
    let doctor = |flags: &[&str]| Report::of(&mut sandbox.program(&installed), flags);
    release("2020");
    run(&["start", "a", "--", "sleep", "600"]);
    let (agent, (daemon, guard)) = (sandbox.pid("a"), guarded(&sandbox));
    release("2021");
    doctor(&[]).has("daemon", "warn", &["older", "--fix"]).has("keepers", "warn", &["`a`", "restart"]);
    doctor(&["--fix"]).did("replaced the daemon").has("daemon", "ok", &[]).has("keepers", "warn", &[]);
    assert_eq!((sandbox.pid("a"), is_alive(daemon), is_alive(guard)), (agent, false, false));
    run(&["restart", "a"]);
    doctor(&[]).has("keepers", "ok", &["1 keeper"]);

    let daemon = sandbox.daemon_pid();
    release("2019");
    doctor(&["--fix"]).has("daemon", "warn", &["newer"]);
    assert_eq!(sandbox.daemon_pid(), daemon);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build can be asked to panic")]
fn a_keepers_panic_is_recorded_and_reported_until_its_record_is_deleted() {
    let mut sandbox = clinic();
    sandbox.set("SHEEPDOG_CRASH_AT", "keeper-screen").start("a", &[], &["sleep", "600"]);
    sandbox.run(&["screen", "a"]);
    sandbox.nth_event("a", "run.started", 2);
    let read = |file| std::fs::read_to_string(sandbox.home.join("agents/a").join(file)).unwrap_or_default();
    until("the record", || read("keeper.panic").contains("a test asked for this"));
    assert!(read("keeper.panic").contains("panic_if_a_test_asks"), "no backtrace: {}", read("keeper.panic"));
    assert!(read("keeper.log").contains(" ERROR panicked at src/keeper/mod.rs"), "{}", read("keeper.log"));
    examine(&sandbox).has("keepers", "warn", &["`a` crashed", "a test asked for this", "keeper.panic"]);
    std::fs::remove_file(sandbox.home.join("agents/a/keeper.panic")).unwrap();
    examine(&sandbox).has("keepers", "ok", &[]);
}

#[test]
fn a_stopped_keeper_is_reported() {
    let sandbox = clinic();
    sandbox.start("a", &[], &["sleep", "600"]);
    let keeper = as_pid(&sandbox.status("a")["keeper_pid"]);
    // The daemon would continue it.
    sandbox.ok(&["daemon", "stop"]);
    freeze(keeper);
    examine(&sandbox).has("keepers", "fail", &[&format!("kill -CONT {keeper}")]);
    signal(keeper, Signal::CONT);
    examine(&sandbox).has("keepers", "ok", &[]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs ptrace")]
fn forbidden_dumps_are_reported() {
    let sandbox = clinic();
    // The kernel lets nobody trace a program that they may not read.
    let unreadable = scene::install(SHEEPDOG, sandbox.work.join("sheepdog"), "111");
    let mut command = unprivileged(&sandbox, "env");
    Report::of(command.arg(unreadable), &[]).has("dumps", "warn", &["forbidden"]);
}
