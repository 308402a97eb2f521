//! What a CLI says of itself, through hooks and JSON lines, in terms that hold for every CLI.

mod claude;

use serde_json::Value;

use crate::model::{Exit, Hook, Kind};
use crate::policy::{Failure, Heard};

/// The events that sheepdog's hook is registered for.
pub fn events(_: Kind) -> &'static [&'static str] {
    &claude::EVENTS
}

/// Keeps the ids, names and capped text of a hook's payload.
pub fn reduce_payload(_: Kind, payload: &Value) -> Option<Hook> {
    claude::reduce_payload(payload)
}

/// The same for one line of a headless run's output, if it says anything of use.
pub fn reduce_line(_: Kind, _: &Value) -> Option<Hook> {
    None
}

/// The API error that ended a headless run, going by its exit and the end of what it printed.
pub fn last_words(_: Kind, _: Exit, _stdout: &str, _stderr: &str) -> Option<Failure> {
    None
}

pub fn hear(_: Kind, hook: &Hook) -> Heard {
    let (session, subagent) = (hook.session_id.clone(), hook.agent_id.clone());
    Heard { session, sender: hook.sender, subagent, signal: claude::signal(hook) }
}
