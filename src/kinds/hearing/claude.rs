//! Claude Code. Its hook format is also that of Codex and of any CLI that sheepdog does not know.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{failure, keep, line, request};
use crate::model::{BackgroundTask, Exit, Hook, Kind, SubagentState, ToolRequest};
use crate::policy::{Failure, Signal};

/// Without `PostCompact`, whose hooks are announced on the screen: a `SessionStart` says the same.
pub const EVENTS: [&str; 16] = [
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "PermissionRequest",
    "Notification",
    "Stop",
    "StopFailure",
    "Interrupt",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostModelSwitch",
];

/// Text output that is longer than this is an answer.
const LONGEST_ERROR: usize = 2000;

pub fn signal(kind: Kind, hook: &Hook) -> Signal {
    let r#type = hook.agent_type.clone().unwrap_or_default();
    match (hook.event.as_str(), hook.reason.as_deref().unwrap_or(""), hook.agent_id.is_some()) {
        ("SubagentStart", _, true) => Signal::SubagentStarted { r#type },
        ("SubagentStop", _, true) => Signal::SubagentEnded { r#type, state: SubagentState::Completed },
        ("StopFailure", _, true) => Signal::SubagentEnded { r#type, state: SubagentState::Failed },
        ("Interrupt", _, true) => Signal::SubagentEnded { r#type, state: SubagentState::Cancelled },
        ("SessionStart", "compact", _) | ("PostCompact", ..) => Signal::CompactionEnded,
        ("SessionStart", source, _) => Signal::SessionStarted {
            dir: hook.cwd.as_ref().map(Into::into),
            has_history: matches!(source, "resume" | "fork"),
            switched: matches!(source, "clear" | "resume" | "fork"),
        },
        ("SessionEnd", "prompt_input_exit" | "logout", _) => Signal::Quit,
        ("UserPromptSubmit", ..) => Signal::TurnStarted {
            prompt: hook.prompt.clone().filter(|it| !it.starts_with("<task-notification>")),
        },
        ("PreToolUse", ..) => keep::tool_started(hook),
        ("PostToolUse" | "PostToolUseFailure", ..) => keep::tool_ended(hook),
        ("PostToolBatch", ..) => Signal::ToolsEnded,
        ("PermissionRequest", ..) => Signal::Asked { what: format!("approve {}", keep::what(hook)) },
        ("Notification", "agent_needs_input" | "elicitation_dialog", _) => {
            Signal::Asked { what: hook.message.clone().unwrap_or_default() }
        }
        ("Notification", "permission_prompt", _) => Signal::StillAsking,
        ("Notification", "idle_prompt", _) => Signal::StillIdle,
        ("PreCompact", ..) => Signal::CompactionStarted,
        ("Stop", ..) => {
            Signal::TurnCompleted { message: hook.message.clone(), background: hook.background_tasks.clone() }
        }
        ("Interrupt", ..) => Signal::TurnInterrupted,
        // A generic agent has no rules of its own, and the words are Claude Code's.
        ("StopFailure", ..) if kind == Kind::Generic => Signal::TurnFailed(failure::of(Kind::Claude, hook)),
        ("StopFailure", ..) => Signal::TurnFailed(failure::of(kind, hook)),
        _ => Signal::Other,
    }
}

pub fn reduce_payload(payload: &Value) -> Option<Hook> {
    let name = |key: &str| keep::name(&payload[key]);
    let (event, response) = (name("hook_event_name")?, &payload["tool_response"]);
    // A failed tool's error is its output.
    let tool_error = payload.get("error").filter(|_| event == "PostToolUseFailure");
    let said = payload.get("last_assistant_message").unwrap_or(&payload["message"]);
    let launched = response["agentId"].as_str().filter(|_| response["status"] == "async_launched");
    let launched = launched.map(|id| vec![task(&json!({"id": id, "type": "subagent", "status": "running"}))]);
    Some(Hook {
        session_id: name("session_id"),
        transcript_path: keep::path(&payload["transcript_path"]),
        cwd: keep::path(&payload["cwd"]),
        reason: ["reason", "notification_type", "trigger", "source"].into_iter().find_map(name),
        tool_name: name("tool_name"),
        tool_use_id: name("tool_use_id"),
        request: name("tool_name")
            .filter(|_| event == "PermissionRequest")
            .and_then(|tool| request_of(&tool, payload)),
        agent_id: name("agent_id"),
        agent_type: name("agent_type"),
        prompt: keep::prompt(&payload["prompt"]),
        error: keep::message(&payload["error"]).filter(|_| tool_error.is_none()),
        message: if event == "StopFailure" { said.as_str().map(keep::error) } else { keep::message(said) },
        background_tasks: payload["background_tasks"]
            .as_array()
            .map(|all| all.iter().take(200).map(task).collect())
            .or(launched),
        event,
        ..keep::tool(payload.get("tool_input"), payload.get("tool_response").or(tool_error))
    })
}

/// The model chooses where a command runs, and neither CLI's dialog shows that.
fn request_of(tool: &str, payload: &Value) -> Option<ToolRequest> {
    let dir = keep::path(&payload["cwd"]).filter(|_| request::is_shell(tool));
    Some(request::of(tool, &payload["tool_input"])?.running_in(dir))
}

fn task(task: &Value) -> BackgroundTask {
    BackgroundTask {
        id: keep::name(&task["id"]).unwrap_or_default(),
        r#type: keep::name(&task["type"]).unwrap_or_default(),
        status: keep::name(&task["status"]).unwrap_or_default(),
        agent_type: keep::name(&task["agent_type"]),
    }
}

pub fn reduce_line(line: &Value) -> Option<Hook> {
    // `--output-format json --verbose` prints all its lines as one list.
    let line = line.as_array().and_then(|all| all.last()).unwrap_or(line);
    let event = |name| line::event(name, &line["session_id"]);
    match (line["type"].as_str()?, line["subtype"].as_str().unwrap_or_default()) {
        ("system", "init") => Some(event(line::SESSION)),
        ("system", "api_retry") => Some(Hook {
            retry_in: line["retry_delay_ms"].as_f64().map(|delay| delay / 1000.),
            ..event(line::RETRY)
        }),
        // An API error is printed as if the model had said it.
        ("assistant", _) if line["message"]["model"] != "<synthetic>" => Some(event(line::OUTPUT)),
        ("stream_event", _) if line["event"]["type"] == "content_block_delta" => Some(event(line::OUTPUT)),
        ("rate_limit_event", _) => {
            let limit = &line["rate_limit_info"];
            let reset_at = Timestamp::from_second(limit["resetsAt"].as_i64()?).ok();
            let is_met = limit["status"] == "rejected" && limit["isUsingOverage"] != true;
            is_met.then(|| Hook { reset_at, ..event(line::LIMIT) })
        }
        ("result", subtype) if line["queued_turn_count"].as_u64().unwrap_or(0) == 0 => result(line, subtype),
        _ => None,
    }
}

fn result(line: &Value, subtype: &str) -> Option<Hook> {
    let event = |name| line::event(name, &line["session_id"]);
    let said = line.get("result").unwrap_or(&line["errors"][0]);
    let status = keep::number(&line["api_error_status"]);
    if line["is_error"] != true || subtype.starts_with("error_max_") {
        return Some(Hook { message: keep::message(said), ..event(line::RESULT) });
    }
    // Any other is an interrupt, a failed resume or a fault of its own, which its exit will show.
    (subtype == "success" || status.is_some()).then(|| Hook {
        error: keep::name(line.get("api_error").unwrap_or(&line["terminal_reason"])),
        message: said.as_str().map(keep::error),
        status,
        ..event(line::FAILURE)
    })
}

pub fn last_words(exit: Exit, stdout: &str) -> Option<Failure> {
    // In text, an error is printed in place of the answer.
    let is_text = stdout.len() <= LONGEST_ERROR && !stdout.starts_with(['{', '[']);
    match is_text {
        true => failure::in_text(Kind::Claude, stdout).filter(|_| exit.code == Some(1)),
        false => line::failure(Kind::Claude, reduce_line(&line::last_object(stdout)?)),
    }
}
