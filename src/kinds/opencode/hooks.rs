//! OpenCode's events, which come from sheepdog's plugin (`plugin.js`).
//!
//! The plugin keeps the state that these events leave out: which session is whose child, and how a
//! turn ended. Without its additions they still mean something, and never more than is sure.

use serde_json::Value;

use crate::kinds::parse::{failure, keep, lines, request};
use crate::model::{ApiError, Hook, SubagentState};
use crate::policy::Signal;

pub const EVENTS: [&str; 13] = [
    "session.created",
    "session.status",
    "session.idle",
    "session.error",
    "session.compacting",
    "session.compacted",
    "tool.execute.before",
    "tool.execute.after",
    "permission.asked",
    "permission.replied",
    "question.asked",
    "question.replied",
    "question.rejected",
];

const ABORTED: &str = "MessageAbortedError";

pub fn is_vital(hook: &Hook) -> bool {
    match hook.event.as_str() {
        "session.status" => hook.reason.as_deref() == Some("busy"),
        event => matches!(event, "session.created" | "session.idle" | "session.error"),
    }
}

pub fn signal(hook: &Hook) -> Signal {
    let (r#type, is_child) = (hook.agent_type.clone().unwrap_or_default(), hook.agent_id.is_some());
    let is_aborted = hook.error.as_deref() == Some(ABORTED);
    match (hook.event.as_str(), hook.reason.as_deref().unwrap_or_default()) {
        ("session.created", _) | ("session.status", "busy") if is_child => Signal::SubagentStarted { r#type },
        ("session.idle" | "session.error", outcome) if is_child => {
            let state = match (is_aborted || outcome == "interrupted", &hook.error) {
                (true, _) => SubagentState::Cancelled,
                (false, Some(_)) => SubagentState::Failed,
                (false, None) => SubagentState::Completed,
            };
            Signal::SubagentEnded { r#type, state }
        }
        ("session.created", _) => Signal::SessionStarted {
            dir: hook.cwd.as_ref().map(Into::into),
            has_history: false,
            switched: true,
        },
        ("session.status", "busy") => Signal::TurnStarted { prompt: hook.prompt.clone() },
        ("session.status", "retry") => lines::retrying(hook.retry_in),
        ("session.idle", "completed") => {
            Signal::TurnCompleted { message: hook.message.clone(), background: None }
        }
        ("session.idle", "interrupted") => Signal::TurnInterrupted,
        // It follows an error too.
        ("session.idle", _) => Signal::StillIdle,
        ("session.error", _) if is_aborted => Signal::TurnInterrupted,
        ("session.error", _) => Signal::TurnFailed(failure::by_codes(&hook.into())),
        ("session.compacting", _) => Signal::CompactionStarted { is_automatic: false },
        ("session.compacted", _) => Signal::CompactionEnded,
        ("tool.execute.before", _) => keep::tool_started(hook),
        ("tool.execute.after", _) => keep::tool_ended(hook),
        ("permission.asked", _) => Signal::Asked { what: format!("approve {}", keep::what(hook)) },
        ("question.asked", _) => Signal::Asked { what: hook.message.clone().unwrap_or_default() },
        ("permission.replied" | "question.replied" | "question.rejected", _) => Signal::Answered,
        _ => Signal::Other,
    }
}

pub fn reduce_payload(payload: &Value) -> Option<Hook> {
    let (event, about) = (keep::name(&payload["type"])?, &payload["properties"]);
    let (status, error) = (&about["status"], api_error(&about["error"]));
    let tool = keep::tool(about.get("input"), about.get("output"));
    let (own, root) = (keep::name(&about["sessionID"]), payload.get("root"));
    let root = keep::name(root.unwrap_or(&about["info"]["parentID"]));
    let said = [&about["text"], &status["message"], &about["questions"][0]["question"]];
    let asked = about.get("metadata").filter(|it| it.as_object().is_some_and(|fields| !fields.is_empty()));
    let request = about["permission"].as_str().zip(asked).and_then(|(tool, input)| request::of(tool, input));
    Some(Hook {
        event,
        request: request.map(|request| request.running_in(keep::path(&about["workdir"]))),
        agent_id: own.clone().filter(|_| root.is_some()),
        agent_type: keep::name(&payload["agent"]).filter(|_| root.is_some()),
        session_id: root.or(own),
        cwd: keep::path(payload.get("directory").unwrap_or(&about["info"]["directory"])),
        sender: keep::number(&payload["pid"]),
        reason: [&status["type"], &about["outcome"], &about["reply"]].into_iter().find_map(keep::name),
        tool_name: keep::name(about.get("permission").unwrap_or(&about["tool"])),
        tool_use_id: keep::name(about.get("callID").unwrap_or(&about["tool"]["callID"])),
        tool_subject: tool.tool_subject.or_else(|| keep::subject(&about["metadata"])),
        prompt: keep::prompt(&about["prompt"]),
        retry_in: status["next"].as_f64().zip(payload["time"].as_f64()).map(|(at, now)| (at - now) / 1000.),
        message: error.message.or_else(|| said.into_iter().find_map(keep::message)),
        error: error.code,
        status: error.status,
        settings: keep::settings(["agent", "model"].map(|name| (name, keep::name(&about["chosen"][name])))),
        ..tool
    })
}

pub fn api_error(error: &Value) -> ApiError {
    let data = &error["data"];
    ApiError {
        code: if data["isRetryable"] == true { Some("retryable".into()) } else { keep::name(&error["name"]) },
        status: keep::number(&data["statusCode"]),
        message: data["message"].as_str().map(keep::error),
    }
}
