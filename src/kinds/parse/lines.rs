//! What the JSON lines of every CLI's headless runs have in common.

use std::time::Duration;

use serde_json::Value;

use super::{failure, keep};
use crate::model::{Kind, LineEvent, LineSays};
use crate::policy::{Failure, Signal};

/// No CLI waits longer than for a weekly limit.
const LONGEST_WAIT: Duration = Duration::from_hours(8 * 24);

pub fn event(session: &Value, says: LineSays) -> LineEvent {
    LineEvent { session_id: keep::name(session), says }
}

pub fn signal(kind: Kind, says: &LineSays) -> Signal {
    match says.clone() {
        // A headless run has its prompt from the start, so this never takes back what a hook has said.
        LineSays::SessionOpened => Signal::SessionStarted { dir: None, has_history: true, switched: false },
        LineSays::PromptTaken => Signal::TurnStarted { prompt: None },
        LineSays::Output => Signal::Wrote,
        LineSays::ToolStarted { tool_use_id, tool_name, tool_subject } => Signal::ToolStarted {
            id: tool_use_id.unwrap_or_default(),
            what: tool_subject.or(tool_name).unwrap_or_default(),
        },
        LineSays::ToolEnded { tool_use_id } => {
            Signal::ToolEnded { id: tool_use_id.unwrap_or_default(), backgrounded: None, call: None }
        }
        LineSays::Retrying { retry_in } => retrying(retry_in),
        LineSays::LimitMet { reset_at } => reset_at.map_or(Signal::Other, Signal::LimitResets),
        LineSays::Finished { message } => Signal::Finished { message, failure: None },
        LineSays::Failed(error) => {
            Signal::Finished { message: None, failure: Some(failure::of(kind, &error)) }
        }
        LineSays::Unknown => Signal::Other,
    }
}

pub fn retrying(seconds: Option<f64>) -> Signal {
    let wait = Duration::try_from_secs_f64(seconds.unwrap_or_default()).unwrap_or_default();
    Signal::Retrying { wait: wait.min(LONGEST_WAIT) }
}

/// The failure that a line reports, if it reports one.
pub fn failure(kind: Kind, line: &LineEvent) -> Option<Failure> {
    if let LineSays::Failed(error) = &line.says { Some(failure::of(kind, error)) } else { None }
}

/// The JSON object that some output ends with: a line, a document, or the last item of a list whose
/// start may have been cut off.
pub fn last_object(tail: &str) -> Option<Value> {
    let tail = tail.trim_end();
    let tail = tail.strip_suffix(']').unwrap_or(tail);
    tail.rmatch_indices('{').find_map(|(start, _)| serde_json::from_str(&tail[start..]).ok())
}
