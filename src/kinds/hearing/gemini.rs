//! Gemini CLI. No hook tells of an interrupt, a denial or an API error, and none has a call's id.

use serde_json::{Value, json};

use super::{claude, failure, keep, line, request};
use crate::model::{Exit, Hook, Kind, ToolRequest, text};
use crate::policy::{Failure, Signal};

/// Without `PreCompress`, which comes before every request whether or not anything is compressed.
pub const EVENTS: [&str; 7] =
    ["SessionStart", "SessionEnd", "BeforeAgent", "AfterAgent", "BeforeTool", "AfterTool", "Notification"];

/// What stands for the answer of a turn in which the model said nothing.
const NO_ANSWER: &str = "[no response text]";

/// How it begins to say what ended a run whose output is text.
const LAST_WORDS: &str = "An unexpected critical error occurred:";

pub fn signal(hook: &Hook) -> Signal {
    match (hook.event.as_str(), hook.reason.as_deref()) {
        // An end's reason is `exit` after a signal as well as after `/quit`, so that one is no `Quit`.
        ("SessionStart" | "SessionEnd", _) => claude::signal(Kind::Gemini, hook),
        ("BeforeAgent", _) => Signal::TurnStarted { prompt: hook.prompt.clone() },
        ("AfterAgent", _) if hook.message.is_some() => {
            Signal::TurnCompleted { message: hook.message.clone(), background: None }
        }
        // Most likely an API error, which only the screen shows. It must not pass for finished work.
        ("AfterAgent", _) => Signal::TurnInterrupted,
        ("BeforeTool", _) => keep::tool_started(hook),
        ("AfterTool", _) => keep::tool_ended(hook),
        ("Notification", Some("ToolPermission")) => {
            Signal::Asked { what: format!("approve {}", hook.tool_subject.as_deref().unwrap_or("a tool")) }
        }
        _ => Signal::Other,
    }
}

pub fn reduce_payload(payload: &Value) -> Option<Hook> {
    let mut hook = claude::reduce_payload(payload)?;
    // A call's start and end are matched by what it asks for.
    let call = hook.tool_name.as_ref().zip(hook.input_digest.as_ref());
    hook.tool_use_id = call.map(|(tool, input)| format!("{:016x}", text::digest(format!("{tool} {input}"))));
    match hook.event.as_str() {
        "AfterAgent" => {
            let answer = keep::message(&payload["prompt_response"]).map(|it| it.trim().to_owned());
            (hook.prompt, hook.message) = (None, answer.filter(|it| !it.is_empty() && it != NO_ANSWER));
        }
        "Notification" => {
            hook.tool_subject = keep::subject(&payload["details"]);
            hook.request = request_in(&payload["details"]);
        }
        _ => {}
    }
    Some(hook)
}

/// The details of other dialogs, such as that for an MCP tool, leave the call's input out.
fn request_in(details: &Value) -> Option<ToolRequest> {
    match details["type"].as_str()? {
        "exec" => request::of("run_shell_command", &json!({"command": details["command"].as_str()?})),
        "edit" => {
            request::of("edit", &json!({"path": details["filePath"], "diff": details["fileDiff"].as_str()?}))
        }
        _ => None,
    }
}

/// A run may have no hooks, so its lines open its turn and its tools. A tool that both tell of is
/// open twice, under two ids, and each is closed by whichever opened it.
pub fn reduce_line(line: &Value) -> Option<Hook> {
    let event = |name| line::event(name, &line["session_id"]);
    let tool = |name| Hook { tool_use_id: keep::name(&line["tool_id"]), ..event(name) };
    match line["type"].as_str() {
        Some("init") => Some(event(line::SESSION)),
        Some("message") if line["role"] == "user" => Some(event(line::PROMPT)),
        Some("message") => Some(event(line::OUTPUT)),
        Some("tool_use") => Some(Hook {
            tool_name: keep::name(&line["tool_name"]),
            tool_subject: keep::subject(&line["parameters"]),
            ..tool(line::TOOL_START)
        }),
        Some("tool_result") => Some(tool(line::TOOL_END)),
        Some("result") => result(line),
        // The one document of `-o json`.
        None if line["session_id"].is_string()
            && (line["stats"].is_object() || line["error"].is_object()) =>
        {
            result(line)
        }
        _ => None,
    }
}

fn result(line: &Value) -> Option<Hook> {
    let (error, event) = (&line["error"], |name| line::event(name, &line["session_id"]));
    match error["type"].as_str() {
        None => Some(Hook { message: keep::message(&line["response"]), ..event(line::RESULT) }),
        Some("FatalCancellationError") => None,
        // Its own refusals, such as the turn limit.
        Some(name) if name.starts_with("Fatal") && name != "FatalAuthenticationError" => {
            Some(Hook { message: keep::message(&error["message"]), ..event(line::RESULT) })
        }
        Some(_) => Some(Hook {
            error: keep::name(&error["type"]),
            status: keep::number(&error["code"]),
            message: error["message"].as_str().map(keep::error),
            ..event(line::FAILURE)
        }),
    }
}

pub fn last_words(exit: Exit, stdout: &str, stderr: &str) -> Option<Failure> {
    // With `-o json`, an error's document goes to stderr.
    if let Some(mut hook) = [stdout, stderr].into_iter().find_map(|it| reduce_line(&line::last_object(it)?)) {
        // It exits with the error's HTTP status, of which the system keeps the low byte.
        let status = exit.code.filter(|code| *code >= 144).and_then(|code| u16::try_from(code + 256).ok());
        hook.status = hook.status.or(status);
        return line::failure(Kind::Gemini, Some(hook));
    }
    let (_, said) = stderr.rsplit_once(LAST_WORDS).filter(|_| exit.code == Some(1))?;
    let said = said.trim();
    let with_status = said.strip_suffix(')').and_then(|it| it.rsplit_once(" (Status: "));
    match with_status.and_then(|(_, status)| status.parse().ok()) {
        Some(status) => {
            let hook = Hook { status: Some(status), message: Some(said.into()), ..Hook::default() };
            Some(failure::of(Kind::Gemini, &hook))
        }
        // A fault of its own is announced in the same words, with a stack after it.
        None => failure::in_text(Kind::Gemini, said.lines().next()?),
    }
}
