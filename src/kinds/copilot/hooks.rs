//! Copilot CLI's hooks, most of which are in Claude Code's format. None tells of an interrupt, a denial or a
//! turn that has failed, and none has a call's id.

use serde_json::Value;

use crate::kinds::claude::hooks as claude_format;
use crate::kinds::parse::{keep, lines};
use crate::model::Hook;
use crate::policy::Signal;

/// Without `PermissionRequest`, which comes even for a call that nobody is asked about, and without `PreCompact`,
/// since no event says that a compaction is over.
pub const EVENTS: [&str; 11] = [
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "Notification",
    "Stop",
    "ErrorOccurred",
    "SubagentStart",
    "SubagentStop",
];

pub fn signal(hook: &Hook) -> Signal {
    match (hook.event.as_str(), hook.reason.as_deref()) {
        ("Notification", Some("permission_prompt")) => {
            Signal::Asked { what: format!("approve {}", hook.tool_subject.as_deref().unwrap_or("a tool")) }
        }
        // It comes after each attempt at a request, and does not say whether another will follow.
        ("ErrorOccurred", _) => lines::retrying(None),
        // It wakes itself so when a background shell has ended.
        ("UserPromptSubmit", _)
            if hook.prompt.as_ref().is_some_and(|it| it.starts_with("<system_notification>")) =>
        {
            Signal::TurnStarted { prompt: None }
        }
        _ => claude_format::signal(hook),
    }
}

pub fn reduce_payload(payload: &Value) -> Option<Hook> {
    let mut payload = payload.as_object()?.clone();
    // The start of a subagent is the one event that has no name.
    if payload.contains_key("agentName") {
        payload.entry("hook_event_name").or_insert("SubagentStart".into());
    }
    for (own, usual) in [("sessionId", "session_id"), ("tool_result", "tool_response")] {
        if let Some(value) = payload.remove(own) {
            payload.insert(usual.into(), value);
        }
    }
    let payload = Value::from(payload);
    let mut hook = claude_format::reduce_payload(&payload)?;
    hook.tool_use_id = keep::id_by_input(&hook);
    hook.tool_subagent = keep::name(&payload["tool_input"]["agent_type"]);
    // A subagent gives its own id as the conversation's.
    if hook.session_id == hook.agent_id {
        hook.session_id = keep::name(&payload["parent_agent_id"]);
    }
    if hook.reason.as_deref() == Some("permission_prompt") {
        // The message is a caption and then the whole command, of which only the start is to be logged.
        let subject = payload["message"].as_str().and_then(|said| said.split_once(": "));
        hook.tool_subject = subject.and_then(|(_, it)| keep::subject(&serde_json::json!({"command": it})));
        hook.message = None;
    }
    Some(hook)
}
