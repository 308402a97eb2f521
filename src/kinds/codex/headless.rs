//! What `codex exec` prints.

use serde_json::Value;

use crate::kinds::parse::{failure, keep, lines};
use crate::model::{ApiError, Exit, Kind, LineEvent, LineSays};
use crate::policy::Failure;

pub fn reduce_line(line: &Value) -> Option<LineEvent> {
    let says = match line["type"].as_str()? {
        "thread.started" => LineSays::SessionOpened,
        // An item of type `error` is a warning of the CLI's own.
        "item.started" | "item.updated" | "item.completed" if line["item"]["type"] != "error" => {
            LineSays::Output
        }
        "error" if line["message"].as_str()?.starts_with("Reconnecting") => {
            LineSays::Retrying { retry_in: None }
        }
        "turn.completed" => LineSays::Finished { message: None },
        "turn.failed" => LineSays::Failed(api_error(line["error"]["message"].as_str().unwrap_or_default())),
        _ => return None,
    };
    Some(lines::event(&line["thread_id"], says))
}

fn api_error(words: &str) -> ApiError {
    let after = ["unexpected status ", "last status: "].iter().find_map(|label| words.split_once(label));
    ApiError {
        code: None,
        status: after.and_then(|(_, rest)| rest.get(..3)?.parse().ok()),
        message: Some(keep::error(words)),
    }
}

pub fn last_words(kind: Kind, exit: Exit, stdout: &str, stderr: &str) -> Option<Failure> {
    if let Some(last) = lines::last_object(stdout) {
        return lines::failure(kind, &reduce_line(&last)?);
    }
    let mut lines: Vec<_> = stderr.lines().filter(|line| !line.starts_with("hook: ")).collect();
    if let [.., "tokens used", _] = lines[..] {
        lines.truncate(lines.len() - 2);
    }
    // Tools' output is on stderr too. The error that ends a turn comes last, and is printed twice.
    let (before, error) = lines.split_at(lines.iter().rposition(|line| line.starts_with("ERROR: "))?);
    let is_final = exit.code == Some(1) && before.ends_with(error);
    is_final.then(|| failure::of(kind, &api_error(&error.join(" ")["ERROR: ".len()..])))
}
