//! Pi's events, which sheepdog's extension (`extension.js`) sends in the format of Claude Code's hooks.

use serde_json::Value;

use crate::kinds::claude::hooks as claude_format;
use crate::kinds::parse::{failure, keep};
use crate::model::Hook;
use crate::policy::Signal;

pub const EVENTS: [&str; 13] = [
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "DialogOpened",
    "DialogClosed",
    "Stop",
    "StopFailure",
    "Interrupt",
    "PreCompact",
    "PostCompact",
    "PostModelSwitch",
];

pub fn signal(hook: &Hook) -> Signal {
    match hook.event.as_str() {
        "DialogOpened" => Signal::Asked { what: hook.message.clone().unwrap_or_else(|| "a dialog".into()) },
        "DialogClosed" => Signal::Answered,
        _ => claude_format::signal(hook),
    }
}

pub fn reduce_payload(payload: &Value) -> Option<Hook> {
    let hook = claude_format::reduce_payload(payload)?;
    let error = hook.message.as_deref().filter(|_| hook.event == "StopFailure").map(failure::from_words);
    Some(Hook {
        sender: keep::number(&payload["pid"]),
        status: error.and_then(|error| error.status),
        settings: keep::settings(["model", "thinking"].map(|name| (name, keep::name(&payload[name])))),
        ..hook
    })
}
