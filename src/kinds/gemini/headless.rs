//! What `gemini -p` prints.

use serde_json::Value;

use crate::kinds::parse::{failure, keep, lines};
use crate::model::{ApiError, Exit, Kind, LineEvent, LineSays};
use crate::policy::Failure;

/// How it begins to say what ended a run whose output is text.
const LAST_WORDS: &str = "An unexpected critical error occurred:";

/// How it begins to warn that a hook has refused its prompt, or has sent it on after a reply.
const BLOCKED: &str = "Agent execution blocked";

/// A run may have no hooks, so its lines open its turn and its tools. A tool that both tell of is
/// open twice, under two ids, and each is closed by whichever opened it.
pub fn reduce_line(line: &Value) -> Option<LineEvent> {
    let is_document =
        line["session_id"].is_string() && (line["stats"].is_object() || line["error"].is_object());
    let says = match line["type"].as_str() {
        Some("init") => LineSays::SessionOpened,
        Some("message") if line["role"] == "user" => LineSays::PromptTaken,
        Some("message") => LineSays::Output,
        Some("tool_use") => LineSays::ToolStarted {
            tool_use_id: keep::name(&line["tool_id"]),
            tool_name: keep::name(&line["tool_name"]),
            tool_subject: keep::subject(&line["parameters"]),
        },
        Some("tool_result") => LineSays::ToolEnded { tool_use_id: keep::name(&line["tool_id"]) },
        Some("result") => result(line)?,
        // The one document of `-o json`.
        None if is_document => result(line)?,
        _ => return None,
    };
    Some(lines::event(&line["session_id"], says))
}

fn result(line: &Value) -> Option<LineSays> {
    let error = &line["error"];
    match error["type"].as_str() {
        None => Some(LineSays::Finished { message: keep::message(&line["response"]) }),
        Some("FatalCancellationError") => None,
        // Its own refusals, such as the turn limit.
        Some(name) if name.starts_with("Fatal") && name != "FatalAuthenticationError" => {
            Some(LineSays::Finished { message: keep::message(&error["message"]) })
        }
        Some(_) => Some(LineSays::Failed(ApiError {
            code: keep::name(&error["type"]),
            status: keep::number(&error["code"]),
            message: error["message"].as_str().map(keep::error),
        })),
    }
}

pub fn last_words(kind: Kind, exit: Exit, stdout: &str, stderr: &str) -> Option<Failure> {
    // With `-o json`, an error's document goes to stderr.
    if let Some(last) = [stdout, stderr].into_iter().find_map(|it| reduce_line(&lines::last_object(it)?)) {
        let LineSays::Failed(error) = last.says else { return None };
        // It exits with the error's HTTP status, of which the system keeps the low byte.
        let status = exit.code.filter(|code| *code >= 144).and_then(|code| u16::try_from(code + 256).ok());
        return Some(failure::of(kind, &ApiError { status: error.status.or(status), ..error }));
    }
    let (_, said) = stderr.rsplit_once(LAST_WORDS).filter(|_| exit.code == Some(1))?;
    let said = said.trim();
    let with_status = said.strip_suffix(')').and_then(|it| it.rsplit_once(" (Status: "));
    match with_status.and_then(|(_, status)| status.parse().ok()) {
        Some(status) => Some(failure::of(
            kind,
            &ApiError { code: None, status: Some(status), message: Some(said.into()) },
        )),
        // A fault of its own is announced in the same words, with a stack after it.
        None => failure::in_text(kind, said.lines().next()?),
    }
}

/// The warning is a refusal only if no reply came before or after it.
pub fn refused_prompt(stdout: &str, stderr: &str) -> Option<String> {
    let said = match lines::last_object(stdout) {
        Some(document) if document["warnings"].is_array() => {
            let has_no_reply = document["stats"]["models"].as_object()?.is_empty();
            document["warnings"].as_array()?.last()?.as_str().filter(|_| has_no_reply)?.to_owned()
        }
        _ if stdout.is_empty() || stdout == stderr => {
            stderr.trim_end().lines().next_back()?.strip_prefix("[WARNING] ")?.to_owned()
        }
        _ => return None,
    };
    said.starts_with(BLOCKED).then_some(said)
}
