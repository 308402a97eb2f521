//! The hook as it is registered with a CLI.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::Value;
use sheepdog::hook::{ATTEMPT, BUDGET, CONNECT, PAUSES, STDIN_PATIENCE};

use crate::scene::{VITAL, feed, payload};
use crate::support::{SHEEPDOG, Sandbox};

/// Starts an agent, and returns each hook in the settings that it was given.
fn registered(sandbox: &Sandbox) -> Vec<Value> {
    let claude = sandbox.write("claude", "#!/bin/sh\nexec sleep 600");
    fs::set_permissions(claude, fs::Permissions::from_mode(0o755)).unwrap();
    sandbox.start("a", &[], &["./claude"]);
    let text = fs::read_to_string(sandbox.home.join("agents/a/injected/hooks/hooks.json")).unwrap();
    let settings: Value = serde_json::from_str(&text).unwrap();
    let groups = settings["hooks"].as_object().unwrap().values().flat_map(|event| event.as_array().unwrap());
    let hooks: Vec<_> = groups.flat_map(|group| group["hooks"].as_array().unwrap().clone()).collect();
    assert!(!hooks.is_empty());
    hooks
}

#[test]
fn the_hooks_bounds_add_up_to_less_than_its_registered_timeout() {
    let attempts = ATTEMPT * (PAUSES.len() as u32 + 1) + PAUSES.iter().sum::<Duration>();
    assert!(CONNECT < ATTEMPT && attempts <= BUDGET);
    for hook in registered(&Sandbox::new()) {
        // Starting a process and syncing the spool have no bound, and are left a second.
        let timeout = Duration::from_secs(hook["timeout"].as_u64().unwrap());
        assert!(STDIN_PATIENCE + BUDGET + Duration::from_secs(1) < timeout, "{hook}");
    }
}

#[test]
fn the_registered_command_delivers_and_is_harmless_once_the_binary_has_gone() {
    let sandbox = Sandbox::new();
    let command = registered(&sandbox)[0]["command"].as_str().unwrap().to_owned();
    let run = |command: &str| feed(sandbox.program("sh").args(["-c", command]), payload(VITAL, "a"));
    assert_eq!(run(&command), "");
    sandbox.nth_event("claude-s1", "hook", 1);

    let binary = fs::canonicalize(SHEEPDOG).unwrap().display().to_string();
    assert!(command.contains(&binary), "{command}");
    assert_eq!(run(&command.replace(&binary, &sandbox.work.join("gone").display().to_string())), "");
}
