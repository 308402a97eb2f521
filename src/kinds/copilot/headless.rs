//! What `copilot -p` prints.

use serde_json::Value;

use crate::kinds::parse::{failure, keep, lines};
use crate::model::{ApiError, Exit, Kind, LineEvent, LineSays};
use crate::policy::Failure;

/// How the table begins that ends a run in text, unless it is `--silent`.
const STATISTICS: &str = "Changes ";

pub fn reduce_line(line: &Value) -> Option<LineEvent> {
    let data = &line["data"];
    let says = match line["type"].as_str()? {
        "assistant.message" | "assistant.message_delta" | "assistant.reasoning_delta" => LineSays::Output,
        "session.error" if line["agentId"].is_null() => LineSays::Failed(ApiError {
            code: keep::name(&data["errorType"]),
            status: keep::number(&data["statusCode"]),
            message: data["message"].as_str().map(keep::error),
        }),
        "result" if line["exitCode"] == 0 => LineSays::Finished { message: None },
        _ => return None,
    };
    Some(lines::event(&line["sessionId"], says))
}

pub fn last_words(kind: Kind, exit: Exit, stdout: &str, stderr: &str) -> Option<Failure> {
    let mut events = stdout.lines().rev().filter_map(|line| reduce_line(&serde_json::from_str(line).ok()?));
    if let Some(last) = events.next() {
        return lines::failure(kind, &last);
    }
    let stderr = stderr.replace('\r', "");
    let mut paragraphs = stderr.rsplit("\n\n").map(str::trim);
    let said = paragraphs.find(|words| !words.is_empty() && !words.starts_with(STATISTICS))?;
    failure::in_text(kind, said).filter(|_| exit.code == Some(1))
}
