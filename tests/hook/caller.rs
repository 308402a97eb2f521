//! Which process an event is said to come from.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::scene::{VITAL, harmless, payload, spooled, without_daemon};
use crate::support::{Outcome, Sandbox};

/// Writes a program that leaves its pid in `NAME.pid` and stays the parent of what it runs.
fn program(sandbox: &Sandbox, name: &str, script: &str) {
    let path = sandbox.write(name, format!("#!/bin/sh\necho $$ >{name}.pid\n{script}\nexit"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Runs a script that runs the hook once, and returns the event's process and sender.
fn named_by(sandbox: &Sandbox, script: &str) -> (Value, Value) {
    sandbox.write("payload", payload(VITAL, "a"));
    harmless(Outcome::of(sandbox.program("sh").args(["-c", &format!("{script}; exit")]).spawn().unwrap()));
    let event = spooled(sandbox).pop().unwrap();
    (event["process"]["pid"].clone(), event["hook"]["sender"].clone())
}

#[test]
fn a_hook_that_is_run_by_hand_names_no_process() {
    let sandbox = without_daemon();
    program(&sandbox, "editor", "sheepdog hook \"$@\" <payload");
    for kind in ["claude", "codex", "gemini"] {
        assert_eq!(named_by(&sandbox, &format!("./editor --kind {kind}")), (Value::Null, Value::Null));
    }
}

#[test]
fn a_pid_in_the_environment_counts_only_if_it_is_an_ancestor() {
    let sandbox = without_daemon();
    let script = "sleep 600 >/dev/null 2>&1 & CLAUDE_PID=$! sheepdog hook <payload; kill $!";
    assert_eq!(named_by(&sandbox, script).0, Value::Null);
    program(&sandbox, "wrapper", "sheepdog hook <payload");
    let (process, sender) = named_by(&sandbox, "echo $$ >pid; CLAUDE_PID=$$ ./wrapper");
    assert!(process == sandbox.pid_in("pid") && sender == process);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux names a process after its script")]
fn a_cli_is_known_by_its_name_through_shells_but_not_through_other_programs() {
    let sandbox = without_daemon();
    program(&sandbox, "codex", "\"$@\"");
    program(&sandbox, "make", "\"$@\"");
    let hook = "sh -c 'sheepdog hook --kind codex <payload; exit'";
    // A Claude Code that started it has left its own pid in the environment.
    let named = named_by(&sandbox, &format!("CLAUDE_PID=$$ ./codex {hook}"));
    let codex = json!(sandbox.pid_in("codex.pid"));
    assert_eq!(named, (codex.clone(), codex));
    assert_eq!(named_by(&sandbox, &format!("./codex ./make {hook}")), (Value::Null, Value::Null));
}

#[test]
fn the_server_that_every_codex_shares_is_not_an_agent() {
    let sandbox = without_daemon();
    program(&sandbox, "codex", "sheepdog hook --kind codex <payload");
    assert_eq!(named_by(&sandbox, "./codex app-server").0, Value::Null);
}

#[test]
fn gemini_is_its_launcher_which_a_runtime_runs() {
    let sandbox = without_daemon();
    std::os::unix::fs::symlink("/bin/sh", sandbox.work.join("node")).unwrap();
    let script = "if [ $1 = launcher ]; then echo $$ >pid; ./node -e gemini.js worker; \
                  else sheepdog hook --kind gemini <payload; fi; exit";
    sandbox.write("gemini.js", script);
    let (process, sender) = named_by(&sandbox, "./node gemini.js launcher");
    assert!(process == sandbox.pid_in("pid") && sender == process);
}
