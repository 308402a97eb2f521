//! The events that a headless run's JSON lines become, whichever CLI printed them.
//!
//! The run's hooks may tell the same story, sooner or later, so each of these is harmless to hear
//! twice and out of order.

use std::time::Duration;

use serde_json::Value;

use super::{failure, keep};
use crate::model::{Hook, Kind};
use crate::policy::{Failure, Signal};

pub const SESSION: &str = "line:session";
pub const PROMPT: &str = "line:prompt";
pub const OUTPUT: &str = "line:output";
pub const TOOL_START: &str = "line:tool_start";
pub const TOOL_END: &str = "line:tool_end";
pub const RETRY: &str = "line:retry";
pub const LIMIT: &str = "line:limit";
pub const RESULT: &str = "line:result";
pub const FAILURE: &str = "line:failure";

/// No CLI waits longer than for a weekly limit.
const LONGEST_WAIT: Duration = Duration::from_hours(8 * 24);

pub fn event(name: &str, session: &Value) -> Hook {
    Hook { event: name.into(), session_id: keep::name(session), ..Hook::default() }
}

/// Nothing, if the event came from a hook.
pub fn signal(kind: Kind, hook: &Hook) -> Option<Signal> {
    Some(match hook.event.as_str() {
        // A headless run has its prompt from the start, so this never takes back what a hook has said.
        SESSION => Signal::SessionStarted { dir: None, has_history: true, switched: false },
        PROMPT => Signal::TurnStarted { prompt: None },
        OUTPUT => Signal::Wrote,
        TOOL_START => keep::tool_started(hook),
        TOOL_END => keep::tool_ended(hook),
        RETRY => retrying(hook),
        LIMIT => Signal::LimitResets(hook.reset_at?),
        RESULT => Signal::Finished { message: hook.message.clone(), failure: None },
        FAILURE => Signal::Finished { message: None, failure: Some(failure::of(kind, hook)) },
        _ => return None,
    })
}

pub fn retrying(hook: &Hook) -> Signal {
    let wait = Duration::try_from_secs_f64(hook.retry_in.unwrap_or_default()).unwrap_or_default();
    Signal::Retrying { wait: wait.min(LONGEST_WAIT) }
}

/// The failure that a reduced line reports, if it reports one.
pub fn failure(kind: Kind, hook: Option<Hook>) -> Option<Failure> {
    hook.filter(|hook| hook.event == FAILURE).map(|hook| failure::of(kind, &hook))
}

/// The JSON object that some output ends with: a line, a document, or the last item of a list whose
/// start may have been cut off.
pub fn last_object(tail: &str) -> Option<Value> {
    let tail = tail.trim_end();
    let tail = tail.strip_suffix(']').unwrap_or(tail);
    tail.rmatch_indices('{').find_map(|(start, _)| serde_json::from_str(&tail[start..]).ok())
}
