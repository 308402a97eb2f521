//! What `qwen -p` prints. No hook tells of an API error in such a run.

use serde_json::Value;

use crate::kinds::parse::{failure, keep, lines};
use crate::model::{ApiError, Exit, Kind, LineEvent, LineSays};
use crate::policy::Failure;

const API_ERROR: &str = "[API Error: ";
const SPENT_QUOTA: &str = "Quota exhausted: ";

pub fn reduce_line(line: &Value) -> Option<LineEvent> {
    // `-o json` prints all its lines as one list.
    let line = line.as_array().and_then(|all| all.last()).unwrap_or(line);
    let says = match line["type"].as_str()? {
        "system" if line["subtype"] == "init" => LineSays::SessionOpened,
        // An API error is printed as if the model had said it.
        "assistant" if line["message"]["content"][0]["text"].as_str().and_then(api_error).is_none() => {
            LineSays::Output
        }
        "stream_event" if line["event"]["type"] == "content_block_delta" => LineSays::Output,
        "result" if line["is_error"] != true => {
            LineSays::Finished { message: keep::message(&line["result"]) }
        }
        // Any other error is an interrupt, a cap or a fault of its own, which its exit will show.
        "result" => LineSays::Failed(api_error(line["error"]["message"].as_str()?)?),
        _ => return None,
    };
    Some(lines::event(&line["session_id"], says))
}

fn api_error(said: &str) -> Option<ApiError> {
    let words = said.strip_prefix(API_ERROR).map(|words| words.trim_end().trim_end_matches(']'));
    words.or(said.starts_with(SPENT_QUOTA).then_some(said)).map(failure::from_words)
}

pub fn last_words(kind: Kind, exit: Exit, stdout: &str, stderr: &str) -> Option<Failure> {
    if let Some(result) = lines::last_object(stdout).filter(|last| last["type"] == "result") {
        return lines::failure(kind, &reduce_line(&result)?);
    }
    // Advice may follow the error, in up to two lines.
    let error = stderr.trim_end().lines().rev().take(3).find_map(api_error)?;
    (exit.code == Some(1)).then(|| failure::of(kind, &error))
}
