//! Gemini CLI's hooks. None tells of an interrupt, a denial or an API error, and none has a call's id.

use serde_json::{Value, json};

use crate::kinds::claude::hooks as claude_format;
use crate::kinds::parse::{keep, request};
use crate::model::{Hook, ToolRequest};
use crate::policy::Signal;

/// Without `PreCompress`, which comes before every request whether or not anything is compressed.
pub const EVENTS: [&str; 7] =
    ["SessionStart", "SessionEnd", "BeforeAgent", "AfterAgent", "BeforeTool", "AfterTool", "Notification"];

/// What stands for the answer of a turn in which the model said nothing.
const NO_ANSWER: &str = "[no response text]";

pub fn is_vital(hook: &Hook) -> bool {
    matches!(hook.event.as_str(), "SessionStart" | "SessionEnd" | "BeforeAgent" | "AfterAgent")
}

pub fn signal(hook: &Hook) -> Signal {
    match (hook.event.as_str(), hook.reason.as_deref()) {
        // An end's reason is `exit` after a signal as well as after `/quit`, so that one is no `Quit`.
        ("SessionStart" | "SessionEnd", _) => claude_format::signal(hook),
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
    let mut hook = claude_format::reduce_payload(payload)?;
    hook.tool_use_id = keep::id_by_input(&hook);
    match hook.event.as_str() {
        "AfterAgent" => {
            let answer = keep::message(&payload["prompt_response"]).map(|it| it.trim().to_owned());
            hook.prompt = None;
            hook.message = answer.filter(|it| !it.is_empty() && it != NO_ANSWER);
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
