//! Running the hook, and looking at what it left.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use sheepdog::state::spool::Spool;

use crate::support::{Outcome, Sandbox, until};

/// A start or a stop, and an event that is neither.
pub const VITAL: &str = "SubagentStop";
pub const ADVISORY: &str = "PreToolUse";

/// `label` is what tests know the event by.
pub fn payload(event: &str, label: &str) -> String {
    json!({"hook_event_name": event, "session_id": "s1", "tool_use_id": label}).to_string()
}

pub fn label(event: &Value) -> String {
    event["hook"]["tool_use_id"].as_str().unwrap().to_owned()
}

/// A sandbox whose daemon has been stopped, so that events stay in the spool.
pub fn without_daemon() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure("");
    sandbox.ok(&["daemon", "stop"]);
    sandbox
}

/// Asserts what holds whatever happens, and returns stderr.
#[track_caller]
pub fn harmless(outcome: Outcome) -> String {
    assert!(
        outcome.code == 0 && outcome.stdout.is_empty() && !outcome.stderr.contains("panicked"),
        "{outcome:?}"
    );
    // Shown if the test fails.
    eprint!("{}", outcome.stderr.lines().take(20).map(|line| format!("{line}\n")).collect::<String>());
    outcome.stderr
}

/// Input that fits is in the pipe beforehand, so that a starved test cannot be late with it.
#[track_caller]
pub fn feed(command: &mut Command, input: impl AsRef<[u8]>) -> String {
    if input.as_ref().len() > 4096 {
        return harmless(Sandbox::feed(command, input));
    }
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(input.as_ref()).unwrap();
    drop(writer);
    harmless(Outcome::of(command.stdin(reader).spawn().unwrap()))
}

#[track_caller]
pub fn hook(sandbox: &Sandbox, arguments: &[&str], input: impl AsRef<[u8]>) -> String {
    feed(sandbox.command(&["hook"]).args(arguments), input)
}

/// As often as it takes: on a loaded machine any attempt may time out.
pub fn flush(sandbox: &Sandbox, url: &str) {
    until("the spool to empty", || hook(sandbox, &["--url", url, "--flush"], "").contains("nothing is left"));
}

pub fn spooled(sandbox: &Sandbox) -> Vec<Value> {
    let entries = Spool::at(sandbox.home.join("spool")).entries();
    entries.iter().map(|entry| serde_json::from_slice(&fs::read(entry.path()).unwrap()).unwrap()).collect()
}

pub fn waiting(sandbox: &Sandbox) -> Vec<String> {
    spooled(sandbox).iter().map(label).collect()
}

pub fn set_aside(sandbox: &Sandbox) -> usize {
    count_files(&sandbox.home.join("spool.aside"))
}

pub fn count_files(dir: &Path) -> usize {
    fs::read_dir(dir).map_or(0, Iterator::count)
}

/// Runs a script in namespaces of its own, with the binary in `$0`. Nothing if there can be none.
pub fn unshared(sandbox: &Sandbox, flags: &[&str], setup: &str, script: &str) -> Option<Command> {
    let command = |script: &str| {
        let mut command = sandbox.program("unshare");
        command.args(flags).args(["sh", "-c", script, crate::support::SHEEPDOG]);
        command
    };
    match command(setup).output() {
        Ok(trial) if trial.status.success() => Some(command(&format!("{setup} || exit 9\n{script}"))),
        trial => {
            eprintln!("skipped: `unshare {flags:?}` cannot run `{setup}` here: {trial:?}");
            None
        }
    }
}
