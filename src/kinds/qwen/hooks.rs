//! Qwen Code's hooks, which are in Claude Code's format. None tells of an interrupt or a denial.

use serde_json::Value;

use crate::kinds::claude::hooks as claude_format;
use crate::kinds::parse::{failure, keep};
use crate::model::Hook;
use crate::policy::Signal;

pub const EVENTS: [&str; 15] = [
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
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
];

pub const SUBAGENT_TOOL: &str = "agent";

pub fn signal(hook: &Hook) -> Signal {
    match hook.event.as_str() {
        // It is sent again, with no prompt, each time that tools' results go to the model.
        "UserPromptSubmit" if hook.prompt.is_none() => Signal::Other,
        // `StopFailure` is not waited for, so this reminder may overtake it.
        "Notification" if hook.reason.as_deref() == Some("idle_prompt") => Signal::Other,
        // Its reason is the same after a signal as after `/quit`, so it must not pass for a person's doing.
        "SessionEnd" => Signal::Other,
        _ => claude_format::signal(hook),
    }
}

pub fn reduce_payload(payload: &Value) -> Option<Hook> {
    let mut hook = claude_format::reduce_payload(payload)?;
    hook.prompt.take_if(|prompt| prompt.is_empty());
    if let Some(tasks) = &mut hook.background_tasks {
        for task in tasks.iter_mut() {
            task.r#type = "subagent".into();
        }
        // Only a wake-up states a time. The other jobs may be the project's, which no conversation waits for.
        let due = |cron: &Value| cron["next_run"].as_str()?.parse().ok();
        let crons = payload["crons"].as_array().into_iter().flatten().take(claude_format::MOST_LEFT_GOING);
        tasks.extend(crons.filter_map(|cron| Some(claude_format::wake_up(cron, Some(due(cron)?)))));
    }
    if let Some(details) = payload["error_details"].as_str() {
        // Its code is a guess from these words, and takes any "invalid" for a bad request.
        let error = failure::from_words(details);
        hook.error = None;
        hook.status = error.status;
        hook.message = error.message;
    }
    // A subagent may have a mode of its own. A notification may arrive after a key that has changed the mode.
    let is_own_and_current = hook.agent_id.is_none() && hook.event != "Notification";
    let mode = keep::name(&payload["permission_mode"]).filter(|_| is_own_and_current);
    // Its flag spells the mode with a hyphen.
    hook.settings = keep::settings([("mode", mode.map(|mode| mode.replace('_', "-")))]);
    Some(hook)
}
