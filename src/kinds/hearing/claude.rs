//! Claude Code's hooks.

use serde_json::{Value, json};

use crate::kinds;
use crate::model::{BackgroundTask, Hook, Kind, SubagentState, text};
use crate::policy::{Call, Failure, FailureKind, Signal};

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
    "PostCompact",
];

pub fn signal(hook: &Hook) -> Signal {
    let or_empty = |field: &Option<String>| field.clone().unwrap_or_default();
    let (id, r#type) = (or_empty(&hook.tool_use_id), or_empty(&hook.agent_type));
    let what = hook.tool_subject.clone().unwrap_or_else(|| or_empty(&hook.tool_name));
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
        ("PreToolUse", ..) => Signal::ToolStarted { id, what },
        ("PostToolUse" | "PostToolUseFailure", ..) => {
            let backgrounded = hook.background_tasks.iter().flatten().next().map(|task| task.id.clone());
            let call = hook.input_digest.as_ref().zip(hook.output_digest.as_ref()).map(|(input, output)| {
                Call { what, digest: text::digest(format!("{} {input} {output}", or_empty(&hook.tool_name))) }
            });
            Signal::ToolEnded { id, backgrounded, call }
        }
        ("PostToolBatch", ..) => Signal::ToolsEnded,
        ("PermissionRequest", ..) => Signal::Asked { what: format!("approve {what}") },
        ("Notification", "agent_needs_input" | "elicitation_dialog", _) => {
            Signal::Asked { what: or_empty(&hook.message) }
        }
        ("Notification", "permission_prompt", _) => Signal::StillAsking,
        ("Notification", "idle_prompt", _) => Signal::StillIdle,
        ("PreCompact", ..) => Signal::CompactionStarted,
        ("Stop", ..) => {
            Signal::TurnCompleted { message: hook.message.clone(), background: hook.background_tasks.clone() }
        }
        ("Interrupt", ..) => Signal::TurnInterrupted,
        ("StopFailure", ..) => Signal::TurnFailed(failure(hook)),
        _ => Signal::Other,
    }
}

fn failure(hook: &Hook) -> Failure {
    let message = text::one_line(hook.message.as_ref().or(hook.error.as_ref()).map_or("", String::as_str));
    let kind = match hook.error.as_deref() {
        Some("rate_limit" | "server_error" | "overloaded") => {
            kinds::classify(Kind::Claude, &message).unwrap_or(FailureKind::Transient)
        }
        Some("authentication_failed" | "billing_error" | "invalid_request") => FailureKind::NeedsPerson,
        _ => kinds::classify(Kind::Claude, &message).unwrap_or(FailureKind::NeedsPerson),
    };
    Failure::new(kind, message)
}

/// Keeps the ids, names and capped text of a payload, and only digests of what tools read and wrote.
pub fn reduce_payload(payload: &Value) -> Option<Hook> {
    let capped = |value: &Value, limit| value.as_str().map(|value| text::cut(value, limit));
    let name = |key: &str| capped(&payload[key], 200);
    let digest =
        |key: &str| payload.get(key).map(|value| format!("{:016x}", text::digest(value.to_string())));
    let task = |task: &Value| BackgroundTask {
        id: capped(&task["id"], 200).unwrap_or_default(),
        r#type: capped(&task["type"], 200).unwrap_or_default(),
        status: capped(&task["status"], 200).unwrap_or_default(),
        agent_type: capped(&task["agent_type"], 200),
    };
    let (event, input, response) =
        (name("hook_event_name")?, &payload["tool_input"], &payload["tool_response"]);
    let launched = response["agentId"].as_str().filter(|_| response["status"] == "async_launched");
    let launched = launched.map(|id| vec![task(&json!({"id": id, "type": "subagent", "status": "running"}))]);
    let subject =
        ["command", "file_path", "pattern", "url", "description"].iter().find_map(|key| input[key].as_str());
    Some(Hook {
        session_id: name("session_id"),
        transcript_path: capped(&payload["transcript_path"], 4096),
        cwd: capped(&payload["cwd"], 4096),
        sender: None,
        reason: ["reason", "notification_type", "trigger", "source"].into_iter().find_map(name),
        tool_name: name("tool_name"),
        tool_use_id: name("tool_use_id"),
        // The first line only: a here-document after it is a file's contents.
        tool_subject: subject
            .and_then(|it| it.trim().lines().next())
            .map(|it| text::one_line(&text::cut(it, 120))),
        input_digest: digest("tool_input"),
        output_digest: digest("tool_response")
            .or_else(|| digest("error").filter(|_| event == "PostToolUseFailure")),
        agent_id: name("agent_id"),
        agent_type: name("agent_type"),
        tool_subagent: capped(&input["subagent_type"], 200),
        prompt: capped(&payload["prompt"], 8000),
        // A failed tool's error is its output.
        error: capped(&payload["error"], 500).filter(|_| event != "PostToolUseFailure"),
        message: capped(&payload["last_assistant_message"], 500).or_else(|| capped(&payload["message"], 500)),
        background_tasks: payload["background_tasks"]
            .as_array()
            .map(|all| all.iter().take(200).map(task).collect())
            .or(launched),
        event,
    })
}
