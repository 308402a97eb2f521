//! The guard brings the daemon back, and knows when not to.

use std::fs;
use std::time::Duration;

use crate::scene::{self, callers, daemon_as_child, freeze, guarded, next_daemon};
use crate::support::{Process, Sandbox, Signal, eventually, is_alive, kill_and_wait, signal, until};

/// The guard waits twice this for an answer.
fn pinged_every(length: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("SHEEPDOG_GUARD_PING", length);
    sandbox
}

fn log(sandbox: &Sandbox) -> String {
    fs::read_to_string(scene::home(sandbox).daemon_log()).unwrap()
}

#[test]
fn a_killed_daemon_comes_back_every_time_and_costs_no_agent() {
    let sandbox = Sandbox::new();
    sandbox.start("a", &[], &["sleep", "600"]);
    let (agent, (mut daemon, guard)) = (sandbox.pid("a"), guarded(&sandbox));
    for _ in 0..12 {
        kill_and_wait(daemon);
        daemon = next_daemon(&sandbox, daemon);
    }
    assert_eq!((sandbox.pid("a"), scene::guard(&sandbox)), (agent, Some(guard)));
}

#[test]
fn a_killed_guard_is_replaced_by_one_that_works() {
    let sandbox = Sandbox::new();
    let (mut daemon, mut guard) = guarded(&sandbox);
    // The first guard is the daemon's child, and the second is its parent.
    for _ in 0..2 {
        kill_and_wait(guard);
        guard = eventually("another guard", || scene::guard(&sandbox));
        kill_and_wait(daemon);
        daemon = next_daemon(&sandbox, daemon);
    }
}

#[test]
fn a_home_has_one_guard_and_it_holds_nothing_of_the_shell_that_started_it() {
    let sandbox = Sandbox::new();
    let mut daemon = daemon_as_child(&sandbox, &[("SECRET", "hunter2"), ("SHEEPDOG_RUN", "outer")]);
    let guard = Process::of(eventually("a guard", || scene::guard(&sandbox))).unwrap();
    assert_eq!(guard.arguments(), ["sheepdog", "guard"]);
    assert!(
        !guard.has_variables(&[b"SECRET=hunter2".into()])
            && !guard.has_variables(&[b"SHEEPDOG_RUN=outer".into()])
    );
    sandbox.ok(&["guard"]);
    assert_eq!(scene::guard(&sandbox), Some(guard.pid()));
    sandbox.ok(&["daemon", "stop"]);
    daemon.wait().unwrap();
}

#[test]
fn a_frozen_daemon_is_dumped_replaced_and_reported_once() {
    let sandbox = pinged_every("2s");
    sandbox.start("a", &[], &["sleep", "600"]);
    let (agent, (frozen, _)) = (sandbox.pid("a"), guarded(&sandbox));
    freeze(frozen);
    let second = next_daemon(&sandbox, frozen);
    assert!(!is_alive(frozen));
    kill_and_wait(second);
    next_daemon(&sandbox, second);

    let mut alerts = scene::own_alerts(&sandbox);
    alerts.retain(|alert| alert.contains(&format!("(pid {frozen}) was frozen")));
    let folders = sheepdog::process::evidence::list(&scene::home(&sandbox).evidence_of("sheepdog.daemon"));
    assert_eq!(alerts.len(), 1);
    let folder = folders.iter().find(|it| alerts[0].contains(it.path.to_str().unwrap())).expect(&alerts[0]);
    let summary = fs::read_to_string(folder.path.join("summary.txt")).unwrap();
    assert!(
        folder.path.join(sheepdog::process::evidence::DUMPED).exists() || summary.contains("forbidden"),
        "{summary}"
    );
    assert_eq!(sandbox.pid("a"), agent);
}

#[test]
fn the_daemons_evidence_is_pruned_like_an_agents() {
    let sandbox = pinged_every("2s");
    sandbox.start("a", &[], &["sleep", "600"]);
    let (other, into) = (sandbox.pid("a").to_string(), scene::home(&sandbox).evidence_of("sheepdog.daemon"));
    for _ in 0..5 {
        sandbox.ok(&["dump", "--pid", &other, "--out", into.to_str().unwrap()]);
    }
    let (frozen, _) = guarded(&sandbox);
    freeze(frozen);
    next_daemon(&sandbox, frozen);
    let folders = sheepdog::process::evidence::list(&into);
    assert_eq!((folders.len(), folders[4].reason.as_str()), (5, "frozen"));
}

#[test]
fn a_daemon_whose_socket_has_been_deleted_puts_it_back_unasked() {
    let sandbox = pinged_every("2s");
    let ((daemon, _), socket) = (guarded(&sandbox), scene::home(&sandbox).socket());
    fs::remove_file(&socket).unwrap();
    until("the socket", || sheepdog::sys::socket::connect(&socket).is_ok());
    assert_eq!(sandbox.daemon_pid(), daemon);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn time_in_which_everything_was_stopped_counts_against_no_daemon() {
    let sandbox = pinged_every("3s");
    let (daemon, guard) = guarded(&sandbox);
    let wakings = || {
        let status = fs::read_to_string(format!("/proc/{guard}/status")).unwrap();
        status
            .lines()
            .find_map(|it| it.strip_prefix("voluntary_ctxt_switches:")?.trim().parse::<u64>().ok())
            .unwrap()
    };
    freeze(daemon);
    until("a ping", || callers(&sandbox) > 0);
    freeze(guard);
    // The pause is the fault under test: it outlasts the guard's patience.
    std::thread::sleep(Duration::from_secs(7));
    let before = wakings();
    signal(guard, Signal::CONT);
    until("the guard to wake first", || wakings() > before + 2);
    signal(daemon, Signal::CONT);
    assert_eq!(sandbox.daemon_pid(), daemon);

    freeze(daemon);
    until("the ping that shows the last one settled", || callers(&sandbox) > 0);
    signal(daemon, Signal::CONT);
    assert_eq!(sandbox.daemon_pid(), daemon);
    assert!(!scene::home(&sandbox).evidence().exists());
}

#[test]
#[cfg(target_os = "linux")]
fn a_daemon_under_a_debugger_is_left_alone() {
    let sandbox = pinged_every("2s");
    let mut daemon = daemon_as_child(&sandbox, &[]);
    eventually("a guard", || scene::guard(&sandbox));
    // A guard that held the silence against it would kill it after one ping.
    let debugger = || scene::debug(&daemon).then(|| until("three pings", || callers(&sandbox) >= 3));
    std::thread::scope(|scope| scope.spawn(debugger).join().unwrap());
    assert_eq!(sandbox.daemon_pid(), daemon.id());
    sandbox.ok(&["daemon", "stop"]);
    daemon.wait().unwrap();
}

#[test]
fn the_guard_backs_off_while_no_daemon_can_start_and_succeeds_once_one_can() {
    let sandbox = Sandbox::new();
    let (daemon, _) = guarded(&sandbox);
    let set_format =
        |format: u32| scene::open_store(&sandbox).pragma_update(None, "user_version", format).unwrap();
    let format =
        scene::open_store(&sandbox).pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    set_format(999);
    kill_and_wait(daemon);
    until("a longer delay", || log(&sandbox).contains("exited with code 1; starting another in 1s"));
    set_format(format);
    next_daemon(&sandbox, daemon);
}

#[test]
fn daemon_stop_returns_when_both_are_gone_even_if_both_are_frozen() {
    for are_frozen in [false, true] {
        let sandbox = Sandbox::new();
        let both: [u32; 2] = guarded(&sandbox).into();
        both.into_iter().filter(|_| are_frozen).for_each(freeze);
        sandbox.ok(&["daemon", "stop"]);
        assert_eq!(both.map(is_alive), [false, false]);
    }
}

#[test]
fn a_daemon_that_is_ended_on_purpose_takes_its_guard_with_it() {
    for ending in [Signal::TERM, Signal::INT] {
        let sandbox = Sandbox::new();
        let mut daemon = daemon_as_child(&sandbox, &[]);
        eventually("a guard", || scene::guard(&sandbox));
        signal(daemon.id(), ending);
        assert!(eventually("its exit", || daemon.try_wait().unwrap()).success());
        assert!(sandbox.processes().is_empty(), "{:?}", sandbox.processes());
    }
}

#[test]
fn neither_outlasts_its_home_or_makes_it_again() {
    let sandbox = pinged_every("2s");
    guarded(&sandbox);
    sandbox.all_events();
    until("the home to be deleted", || fs::remove_dir_all(&sandbox.home).is_ok());
    until("both to go", || sandbox.processes().is_empty());
    assert!(!sandbox.home.exists());
}
