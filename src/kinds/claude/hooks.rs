//! Claude Code's hooks. Their format is also that of Codex and of any CLI that sheepdog does not know.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::kinds::parse::{failure, keep, request};
use crate::model::{BackgroundTask, Hook, SubagentState, ToolRequest};
use crate::policy::Signal;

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

/// No more tasks and wake-ups than this are kept of one payload.
pub const MOST_LEFT_GOING: usize = 200;

pub fn is_vital(hook: &Hook) -> bool {
    let of_turns = ["UserPromptSubmit", "Stop", "StopFailure", "Interrupt", "PostModelSwitch"];
    let event = hook.event.as_str();
    of_turns.contains(&event)
        || matches!(event, "SessionStart" | "SessionEnd")
        || event.starts_with("Subagent")
}

pub fn ends_session(hook: &Hook) -> bool {
    hook.event == "SessionEnd"
}

pub fn signal(hook: &Hook) -> Signal {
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
        ("PreCompact", trigger, _) => Signal::CompactionStarted { is_automatic: trigger == "auto" },
        ("Stop", ..) => {
            Signal::TurnCompleted { message: hook.message.clone(), background: hook.background_tasks.clone() }
        }
        ("Interrupt", ..) => Signal::TurnInterrupted,
        ("StopFailure", ..) => Signal::TurnFailed(failure::by_codes(&hook.into())),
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
        background_tasks: left_going(payload).or(launched),
        event,
        ..keep::tool(payload.get("tool_input"), payload.get("tool_response").or(tool_error))
    })
}

/// The model chooses where a command runs, and neither CLI's dialog shows that.
fn request_of(tool: &str, payload: &Value) -> Option<ToolRequest> {
    let dir = keep::path(&payload["cwd"]).filter(|_| request::is_shell(tool));
    Some(request::of(tool, &payload["tool_input"])?.running_in(dir))
}

/// The tasks and the wake-ups that a turn has left, if the payload lists them.
fn left_going(payload: &Value) -> Option<Vec<BackgroundTask>> {
    let tasks = payload["background_tasks"].as_array()?.iter().map(task);
    let due = |cron: &Value| Timestamp::from_millisecond(cron["next_fire_at"].as_i64()?).ok();
    let wake_ups = payload["session_crons"].as_array().into_iter().flatten().map(|it| wake_up(it, due(it)));
    Some(wake_ups.chain(tasks).take(MOST_LEFT_GOING).collect())
}

pub fn wake_up(cron: &Value, due: Option<Timestamp>) -> BackgroundTask {
    BackgroundTask {
        r#type: "wake_up".into(),
        status: "running".into(),
        what: keep::subject(&json!({"description": cron["prompt"]})),
        due,
        ..task(cron)
    }
}

fn task(task: &Value) -> BackgroundTask {
    BackgroundTask {
        id: keep::name(&task["id"]).unwrap_or_default(),
        r#type: keep::name(&task["type"]).unwrap_or_default(),
        status: keep::name(&task["status"]).unwrap_or_default(),
        agent_type: keep::name(&task["agent_type"]),
        what: keep::subject(task),
        due: None,
    }
}

/// With the settings that it states, which other CLIs in this format do not.
pub fn reduce_with_settings(payload: &Value) -> Option<Hook> {
    let stated = [("mode", keep::name(&payload["permission_mode"])), ("model", switched_to(payload))];
    Some(Hook { settings: keep::settings(stated), ..reduce_payload(payload)? })
}

/// The model as it was asked for, since an alias such as `opusplan` says more than the model that it leads to.
fn switched_to(payload: &Value) -> Option<String> {
    let is_asked_for = matches!(payload["source"].as_str(), Some("command" | "picker" | "sdk"));
    (payload["hook_event_name"] == "PostModelSwitch" && is_asked_for)
        .then(|| keep::name(&payload["requested_model"]).unwrap_or_else(|| "default".into()))
}
