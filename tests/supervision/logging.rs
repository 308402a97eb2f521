//! What the daemon and the keepers log about themselves.

use std::fs;

use crate::agents::IDLE;
use crate::support::{Sandbox, as_pid, is_alive, until};

/// Starts and stops an agent, and returns its keeper's log and the daemon's.
fn logs_at(level: Option<&str>) -> [String; 2] {
    let mut sandbox = Sandbox::new();
    if let Some(level) = level {
        sandbox.set("SHEEPDOG_LOG", level);
    }
    sandbox.start_script("a", &[], IDLE);
    let keeper = as_pid(&sandbox.status("a")["keeper_pid"]);
    sandbox.ok(&["stop", "a"]);
    until("the keeper to exit", || !is_alive(keeper));
    ["agents/a/keeper.log", "daemon.log"]
        .map(|log| fs::read_to_string(sandbox.home.join(log)).unwrap_or_default())
}

#[test]
fn by_default_a_keeper_logs_only_its_start_and_its_exit() {
    let [log, _] = logs_at(None);
    let lines: Vec<_> = log.lines().collect();
    let [first, last] = lines[..] else { panic!("{log}") };
    assert!(
        first.contains(" INFO keeper ") && first.contains("started") && last.ends_with("exiting"),
        "{log}"
    );
}

#[test]
fn the_level_of_the_command_that_starts_the_daemon_reaches_its_keepers() {
    let [log, _] = logs_at(Some("debug"));
    assert!(log.contains(" DEBUG run "), "{log}");
    assert_eq!(logs_at(Some("off")), ["", ""]);
}

#[test]
fn a_level_that_is_not_one_is_named_and_the_default_is_used() {
    let [keeper, daemon] = logs_at(Some("loud"));
    assert!(daemon.contains(r#"WARN SHEEPDOG_LOG: "loud" is not"#), "{daemon}");
    assert!(keeper.contains(" INFO keeper "), "{keeper}");
}
