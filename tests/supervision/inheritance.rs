//! An agent has the attributes of the command that started it, whichever command started the daemon.

#![cfg(target_os = "linux")]

use std::fs;

use crate::support::{Outcome, SHEEPDOG, Sandbox, as_pid, eventually, is_alive, kill_and_wait, until};

/// Each runs the rest of its command line with one thing changed.
const WRAPPERS: [&str; 10] = [
    "nice -n 7",
    "setpriv --no-new-privs",
    "prlimit --nofile=256",
    "prlimit --cpu=1000:",
    "prlimit --sigpending=100",
    "choom -n 900 --",
    "ionice -c 3",
    "chrt --idle 0",
    "chrt --batch 0",
    "sh ./on-one-cpu",
];

/// Prints what a shell has inherited.
const DESCRIBE: &str = r"umask; nice; ionice; chrt -p $$ | cut -d: -f2; cat /proc/$$/limits /proc/$$/oom_score_adj
    grep -E '^(NoNewPrivs|Cpus_allowed_list|Groups)' /proc/$$/status";

/// Without these, root is as unable as any user to undo a confinement.
const UNPRIVILEGED: &str = "setpriv --bounding-set -sys_nice,-sys_resource";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("describe", DESCRIBE);
    sandbox.write("on-one-cpu", r#"exec taskset -c "$(taskset -cp $$ | grep -o '[0-9]*$')" "$@""#);
    sandbox
}

fn spawn(sandbox: &Sandbox, line: &str) -> std::process::Child {
    let user = if rustix::process::geteuid().is_root() { UNPRIVILEGED } else { "" };
    sandbox.program("sh").args(["-c", &format!("exec {user} {line}")]).spawn().unwrap()
}

#[track_caller]
fn shell(sandbox: &Sandbox, line: &str) -> Outcome {
    let outcome = Outcome::of(spawn(sandbox, line));
    outcome.expect(0, "");
    outcome
}

fn start(name: &str) -> String {
    format!(
        "sheepdog start {name} -- sh -c 'sh ./describe > {name}.new; mv {name}.new {name}; exec sleep 600'"
    )
}

/// Asserts that the agent's next description is that of a shell under `wrapper`.
#[track_caller]
fn assert_like(sandbox: &Sandbox, name: &str, wrapper: &str) {
    let described = eventually("a description", || Some(sandbox.read(name)).filter(|it| !it.is_empty()));
    fs::remove_file(sandbox.work.join(name)).unwrap();
    assert_eq!(described, shell(sandbox, &format!("{wrapper} sh ./describe")).stdout, "under {wrapper:?}");
}

#[test]
fn an_agent_has_nothing_of_the_command_that_started_the_daemon() {
    for wrapper in WRAPPERS {
        eprintln!("{wrapper}");
        let sandbox = sandbox();
        shell(&sandbox, &format!("{wrapper} {}", start("early")));
        let early = sandbox.pid("early");
        assert_like(&sandbox, "early", wrapper);
        assert_eq!(
            shell(&sandbox, &start("late")).stderr.lines().filter(|it| !it.contains("nobody")).count(),
            1
        );
        assert_like(&sandbox, "late", "");
        assert_eq!(sandbox.pid("early"), early);
    }
}

#[test]
fn an_agent_has_what_confines_its_own_starter_in_every_run_and_the_daemon_stays() {
    let sandbox = sandbox();
    shell(&sandbox, "sheepdog daemon start");
    let daemon = sandbox.daemon_pid();
    for (number, wrapper) in WRAPPERS.iter().enumerate() {
        let name = format!("a{number}");
        shell(&sandbox, &format!("{wrapper} {}", start(&name)));
        assert_like(&sandbox, &name, wrapper);
        shell(&sandbox, &format!("sheepdog restart {name}"));
        assert_like(&sandbox, &name, wrapper);
    }
    assert_eq!(sandbox.daemon_pid(), daemon);
}

#[test]
fn a_restart_with_a_fresh_environment_frees_an_agent_that_was_started_confined() {
    let sandbox = sandbox();
    shell(&sandbox, &format!("setpriv --no-new-privs {}", start("a")));
    assert_like(&sandbox, "a", "setpriv --no-new-privs");
    shell(&sandbox, "sheepdog restart a --refresh-env");
    assert_like(&sandbox, "a", "");
}

#[test]
fn an_agent_that_a_confined_daemon_has_to_bring_back_is_reported() {
    let sandbox = sandbox();
    shell(&sandbox, &start("a"));
    assert_like(&sandbox, "a", "");
    let keeper = as_pid(&sandbox.status("a")["keeper_pid"]);
    sandbox.ok(&["daemon", "stop"]);
    kill_and_wait(keeper);
    shell(&sandbox, "setpriv --no-new-privs sheepdog ls");
    assert_like(&sandbox, "a", "setpriv --no-new-privs");
    let alerts = sandbox.fields("a", "alert", "message");
    assert!(alerts.iter().any(|alert| alert.contains("no-new-privileges")), "{alerts:?}");
    shell(&sandbox, "sheepdog restart a --refresh-env");
    assert_like(&sandbox, "a", "");
}

#[test]
fn commands_that_come_together_all_start_their_agents_unconfined() {
    let sandbox = sandbox();
    shell(&sandbox, "nice -n 7 sheepdog ls");
    let names = ["a", "b", "c", "d", "e", "f"];
    for (name, child) in names.map(|name| (name, spawn(&sandbox, &start(name)))) {
        Outcome::of(child).expect(0, "started");
        assert_like(&sandbox, name, "");
    }
    assert!(!sandbox.home.join("daemon.stopped").exists());
}

#[test]
fn a_soft_limit_on_the_first_command_does_not_bind_the_daemon() {
    let sandbox = sandbox();
    shell(&sandbox, "prlimit --cpu=1000: sheepdog ls");
    let limits = fs::read_to_string(format!("/proc/{}/limits", sandbox.daemon_pid())).unwrap();
    assert!(
        limits.lines().any(|line| line.starts_with("Max cpu time") && !line.contains("1000")),
        "{limits}"
    );
}

#[test]
fn a_daemon_that_a_person_runs_in_the_foreground_is_kept_and_the_difference_is_told() {
    let sandbox = sandbox();
    let mut daemon = spawn(&sandbox, &format!("nice -n 7 '{SHEEPDOG}' daemon run"));
    until("the daemon", || sandbox.run(&["daemon", "status"]).code == 0);
    shell(&sandbox, &start("a")).expect(0, "a higher niceness");
    assert!(is_alive(daemon.id()) && sandbox.daemon_pid() == daemon.id());
    sandbox.ok(&["daemon", "stop"]);
    daemon.wait().unwrap();
}
