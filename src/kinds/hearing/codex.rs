//! Codex. Its hooks are in Claude Code's format, but none tells of an API error.
//!
//! A command that outlasts its first wait gets no `PostToolUse`, and stays open until the turn ends.
//! That errs towards patience: the model polls such a command without any hook.

use serde_json::Value;

use super::{failure, keep, line};
use crate::model::{Exit, Hook, Kind};
use crate::policy::Failure;

/// Codex does not start if it is given a name that it does not know.
pub const EVENTS: [&str; 12] = [
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PermissionRequest",
    "Stop",
    "Interrupt",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
];

pub fn reduce_line(line: &Value) -> Option<Hook> {
    let event = |name| line::event(name, &line["thread_id"]);
    match line["type"].as_str()? {
        "thread.started" => Some(event(line::SESSION)),
        // An item of type `error` is a warning of the CLI's own.
        "item.started" | "item.updated" | "item.completed" if line["item"]["type"] != "error" => {
            Some(event(line::OUTPUT))
        }
        "error" if line["message"].as_str()?.starts_with("Reconnecting") => Some(event(line::RETRY)),
        "turn.completed" => Some(event(line::RESULT)),
        "turn.failed" => Some(failed(line["error"]["message"].as_str().unwrap_or_default())),
        _ => None,
    }
}

fn failed(words: &str) -> Hook {
    let after = ["unexpected status ", "last status: "].iter().find_map(|label| words.split_once(label));
    Hook {
        event: line::FAILURE.into(),
        status: after.and_then(|(_, rest)| rest.get(..3)?.parse().ok()),
        message: Some(keep::error(words)),
        ..Hook::default()
    }
}

pub fn last_words(exit: Exit, stdout: &str, stderr: &str) -> Option<Failure> {
    if let Some(last) = line::last_object(stdout) {
        return line::failure(Kind::Codex, reduce_line(&last));
    }
    let mut lines: Vec<_> = stderr.lines().filter(|line| !line.starts_with("hook: ")).collect();
    if let [.., "tokens used", _] = lines[..] {
        lines.truncate(lines.len() - 2);
    }
    // Tools' output is on stderr too. The error that ends a turn comes last, and is printed twice.
    let (before, error) = lines.split_at(lines.iter().rposition(|line| line.starts_with("ERROR: "))?);
    let is_final = exit.code == Some(1) && before.ends_with(error);
    is_final.then(|| failure::of(Kind::Codex, &failed(&error.join(" ")["ERROR: ".len()..])))
}
