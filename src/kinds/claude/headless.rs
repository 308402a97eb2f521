//! What `claude -p` prints.

use jiff::Timestamp;
use serde_json::Value;

use crate::kinds::parse::{failure, keep, lines};
use crate::model::{ApiError, Exit, Kind, LineEvent, LineSays};
use crate::policy::Failure;

/// Text output that is longer than this is an answer.
const LONGEST_ERROR: usize = 2000;

pub fn reduce_line(line: &Value) -> Option<LineEvent> {
    // `--output-format json --verbose` prints all its lines as one list.
    let line = line.as_array().and_then(|all| all.last()).unwrap_or(line);
    let says = match (line["type"].as_str()?, line["subtype"].as_str().unwrap_or_default()) {
        ("system", "init") => LineSays::SessionOpened,
        ("system", "api_retry") => {
            LineSays::Retrying { retry_in: line["retry_delay_ms"].as_f64().map(|delay| delay / 1000.) }
        }
        // An API error is printed as if the model had said it.
        ("assistant", _) if line["message"]["model"] != "<synthetic>" => LineSays::Output,
        ("stream_event", _) if line["event"]["type"] == "content_block_delta" => LineSays::Output,
        ("rate_limit_event", _) => {
            let limit = &line["rate_limit_info"];
            let reset_at = Timestamp::from_second(limit["resetsAt"].as_i64()?).ok();
            let is_met = limit["status"] == "rejected" && limit["isUsingOverage"] != true;
            is_met.then_some(LineSays::LimitMet { reset_at })?
        }
        ("result", subtype) if line["queued_turn_count"].as_u64().unwrap_or(0) == 0 => result(line, subtype)?,
        _ => return None,
    };
    Some(lines::event(&line["session_id"], says))
}

fn result(line: &Value, subtype: &str) -> Option<LineSays> {
    let said = line.get("result").unwrap_or(&line["errors"][0]);
    let status = keep::number(&line["api_error_status"]);
    if line["is_error"] != true || subtype.starts_with("error_max_") {
        return Some(LineSays::Finished { message: keep::message(said) });
    }
    // Any other is an interrupt, a failed resume or a fault of its own, which its exit will show.
    (subtype == "success" || status.is_some()).then(|| {
        LineSays::Failed(ApiError {
            code: keep::name(line.get("api_error").unwrap_or(&line["terminal_reason"])),
            message: said.as_str().map(keep::error),
            status,
        })
    })
}

pub fn last_words(kind: Kind, exit: Exit, stdout: &str) -> Option<Failure> {
    // In text, an error is printed in place of the answer.
    let is_text = stdout.len() <= LONGEST_ERROR && !stdout.starts_with(['{', '[']);
    match is_text {
        true => failure::in_text(kind, stdout).filter(|_| exit.code == Some(1)),
        false => lines::failure(kind, &reduce_line(&lines::last_object(stdout)?)?),
    }
}
