//! What a CLI says of itself, through hooks and JSON lines, in terms that hold for every CLI.
//!
//! It takes two steps. `reduce_*` runs where the words arrive, and keeps a little of them; it reads no rules,
//! because a CLI waits for it. [`hook`] and [`line`] run in the daemon, and keep no state, so that a stored event
//! always means the same.

pub(super) mod failure;
pub(super) mod keep;
pub(super) mod lines;
mod payload;
pub(super) mod request;

use anstream::adapter::strip_str;
use serde_json::Value;

pub use self::payload::{Payload, parse_payload};
use super::{ADAPTERS, Adapter, adapter_of, default_kind};
use crate::model::{Exit, Hook, HookEvent, Kind, LineEvent, Name};
use crate::policy::{CliEvent, Failure, FailureKind, Signal};

/// The code that reads a kind's hooks. A kind that is not built in sends them in the default CLI's format.
pub fn hook_format(kind: Kind) -> &'static dyn Adapter {
    adapter_of(kind).unwrap_or(ADAPTERS[0])
}

/// Keeps the ids, names and capped text of a hook's payload.
pub fn reduce_payload(kind: Kind, payload: &Value) -> Option<Hook> {
    let mut hook = hook_format(kind).reduce_payload(payload)?;
    hook.settings.retain(|_, value| kind != Kind::Generic && !value.contains(char::is_control));
    Some(hook)
}

/// The same for one line of the output of a built-in CLI's headless run, if it says anything of use.
pub fn reduce_line(kind: Kind, line: &Value) -> Option<LineEvent> {
    adapter_of(kind)?.reduce_line(line)
}

/// Whether the event is worth more room in the spool, and more tries to deliver, than most.
pub fn is_vital(event: &HookEvent) -> bool {
    hook_format(event.kind).is_vital(&event.hook)
}

pub fn hook(kind: Kind, hook: &Hook) -> CliEvent {
    let format = hook_format(kind);
    // A generic agent has no rules of its own for the words of an error.
    let rules = if kind == Kind::Generic { default_kind() } else { kind };
    CliEvent {
        sent_at: None,
        arrived_at: None,
        session: hook.session_id.clone(),
        sender: hook.sender,
        subagent: hook.agent_id.clone(),
        signal: match format.signal(hook) {
            Signal::TurnFailed(_) => Signal::TurnFailed(failure::of(rules, &hook.into())),
            signal => signal,
        },
        request: hook.request.clone(),
        call: format.call_key(hook),
        settings: hook.settings.clone(),
        transcript: hook.transcript_path.as_ref().map(Into::into),
    }
}

/// What an event in the log means. The log does not say which CLI sent it, so it is read in the default format.
pub fn logged_signal(hook: &Hook) -> Signal {
    hook_format(default_kind()).signal(hook)
}

pub fn line(kind: Kind, line: &LineEvent) -> CliEvent {
    CliEvent {
        session: line.session_id.clone(),
        signal: lines::signal(kind, &line.says),
        ..CliEvent::default()
    }
}

/// The API error or the refusal that ended a headless run, going by its exit and the end of what it printed.
pub fn last_words(kind: Kind, exit: Exit, stdout: &str, stderr: &str) -> Option<Failure> {
    // On a terminal, or after `2>&1`, the two are one.
    let stderr = if stderr.is_empty() { stdout } else { stderr };
    let [stdout, stderr] = [stdout, stderr].map(|tail| strip_str(tail).to_string());
    match super::of(kind).adapter() {
        adapter if exit.is_success() => {
            let said = adapter?.refused_prompt(&stdout, &stderr)?;
            Some(Failure::new(FailureKind::NeedsPerson, keep::error(&said)))
        }
        Some(adapter) => adapter.last_words(kind, exit, &stdout, &stderr),
        None => failure::in_text(kind, stderr.trim_end().lines().next_back().filter(|_| exit.is_own())?),
    }
}

/// What the agent is called that sent a hook, if sheepdog did not start it.
pub fn watched_name(kind: Kind, hook: &Hook) -> Option<Name> {
    Name::of_session(kind, hook.session_id.as_ref()?, hook_format(kind).ids_begin_with_time())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sessions_that_begin_in_the_same_minute_have_names_of_their_own() {
        let name = |session: &str| {
            let hook = Hook { session_id: Some(session.into()), ..Hook::default() };
            watched_name(Kind::named("codex"), &hook).unwrap().to_string()
        };
        assert_eq!(name("01a2acb4-c138-7253-9e69-a90bdd9ccf52"), "codex-dd9ccf52");
        assert_ne!(name("日本"), name("中国"));
    }
}
