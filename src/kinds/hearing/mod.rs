//! What a CLI says of itself, through hooks and JSON lines, in terms that hold for every CLI.
//!
//! It takes two steps. `reduce_*` runs where the words arrive, and keeps a little of them as a
//! [`Hook`]; it reads no rules, because a CLI waits for it. `hear` runs in the daemon, and keeps no
//! state, so that a stored event always means the same.

mod claude;
mod codex;
mod failure;
mod gemini;
mod keep;
mod line;
mod opencode;
mod payload;
pub(super) mod request;
mod settings;

use anstream::adapter::strip_str;
use serde_json::Value;

pub use self::payload::{Payload, parse_payload};
use crate::model::{Exit, Hook, Kind};
use crate::policy::{CliEvent, Failure};

/// The events that sheepdog's hook is registered for. OpenCode's plugin picks its own.
pub fn events(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Claude | Kind::Generic | Kind::Described(_) => &claude::EVENTS,
        Kind::Codex => &codex::EVENTS,
        Kind::Gemini => &gemini::EVENTS,
        Kind::Opencode => &opencode::EVENTS,
    }
}

/// The field of a payload that names its event.
pub fn event_field(kind: Kind) -> &'static str {
    if kind == Kind::Opencode { "type" } else { "hook_event_name" }
}

/// Keeps the ids, names and capped text of a hook's payload.
pub fn reduce_payload(kind: Kind, payload: &Value) -> Option<Hook> {
    let hook = match kind {
        Kind::Claude | Kind::Codex | Kind::Generic | Kind::Described(_) => claude::reduce_payload(payload),
        Kind::Gemini => gemini::reduce_payload(payload),
        Kind::Opencode => opencode::reduce_payload(payload),
    }?;
    Some(Hook { settings: settings::in_payload(kind, payload), ..hook })
}

/// The same for one line of a headless run's output, if it says anything of use.
pub fn reduce_line(kind: Kind, line: &Value) -> Option<Hook> {
    match kind {
        Kind::Claude => claude::reduce_line(line),
        Kind::Codex => codex::reduce_line(line),
        Kind::Gemini => gemini::reduce_line(line),
        Kind::Opencode => opencode::reduce_line(line),
        Kind::Generic | Kind::Described(_) => None,
    }
}

/// The API error that ended a headless run, going by its exit and the end of what it printed.
pub fn last_words(kind: Kind, exit: Exit, stdout: &str, stderr: &str) -> Option<Failure> {
    if exit.is_success() {
        return None;
    }
    // On a terminal, or after `2>&1`, the two are one.
    let stderr = if stderr.is_empty() { stdout } else { stderr };
    let [stdout, stderr] = [stdout, stderr].map(|tail| strip_str(tail).to_string());
    match kind {
        Kind::Claude => claude::last_words(exit, &stdout),
        Kind::Codex => codex::last_words(exit, &stdout, &stderr),
        Kind::Gemini => gemini::last_words(exit, &stdout, &stderr),
        Kind::Opencode => opencode::last_words(exit, &stdout, &stderr),
        Kind::Generic | Kind::Described(_) => {
            let last = stderr.trim_end().lines().next_back().filter(|_| exit.is_own())?;
            failure::in_text(kind, last)
        }
    }
}

pub fn hear(kind: Kind, hook: &Hook) -> CliEvent {
    let signal = line::signal(kind, hook).unwrap_or_else(|| match kind {
        Kind::Claude | Kind::Codex | Kind::Generic | Kind::Described(_) => claude::signal(kind, hook),
        Kind::Gemini => gemini::signal(hook),
        Kind::Opencode => opencode::signal(hook),
    });
    let (session, subagent) = (hook.session_id.clone(), hook.agent_id.clone());
    // Claude Code and Codex ask about a call without its id.
    let call = if kind == Kind::Opencode { &hook.tool_use_id } else { &hook.input_digest };
    let (request, call) = (hook.request.clone(), call.clone());
    let (settings, transcript) = (hook.settings.clone(), hook.transcript_path.as_ref().map(Into::into));
    CliEvent {
        sent_at: None,
        session,
        sender: hook.sender,
        subagent,
        signal,
        request,
        call,
        settings,
        transcript,
    }
}
