//! What `opencode run` prints.

use serde_json::Value;

use super::hooks::api_error;
use crate::kinds::parse::{failure, lines};
use crate::model::{Exit, Kind, LineEvent, LineSays};
use crate::policy::{Failure, FailureKind};

/// No line says that a run is over, unless it is an API error that OpenCode has given up on.
pub fn reduce_line(line: &Value) -> Option<LineEvent> {
    let says = match (line["type"].as_str()?, line["error"]["name"].as_str()) {
        ("text" | "reasoning" | "tool_use", _) => LineSays::Output,
        ("error", Some("APIError" | "ProviderAuthError")) => LineSays::Failed(api_error(&line["error"])),
        _ => return None,
    };
    Some(lines::event(&line["sessionID"], says))
}

/// After an overflow it compacts, goes on, and exits 1 all the same. So only its very last word counts.
pub fn last_words(kind: Kind, exit: Exit, stdout: &str, stderr: &str) -> Option<Failure> {
    if let Some(last) = lines::last_object(stdout).filter(|last| last["sessionID"].is_string()) {
        let error = api_error(&last["error"]);
        return match last["error"]["name"].as_str()? {
            "APIError" | "ProviderAuthError" | "ContextOverflowError" => Some(failure::of(kind, &error)),
            _ => failure::in_text(kind, &error.message?),
        };
    }
    let words = stderr.trim_end().lines().next_back()?.strip_prefix("Error: ")?;
    let failure = failure::in_text(kind, words).filter(|_| exit.code == Some(1))?;
    let went_on = failure.kind == FailureKind::ContextFull && !stdout.trim().is_empty();
    (!went_on).then_some(failure)
}
