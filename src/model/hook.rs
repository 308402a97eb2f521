//! A lifecycle event from a CLI, reduced to what sheepdog keeps of it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Awaited, AwaitedKind, Identity, Kind, Name, RunId, ToolRequest};

/// One event on its way to the daemon.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookEvent {
    /// Made by the hook, so that the event is applied once however often it is delivered.
    pub id: String,
    pub time: Timestamp,
    /// Both are missing when the CLI was not started by sheepdog.
    pub agent: Option<Name>,
    pub run: Option<RunId>,
    pub kind: Kind,
    /// Without a run: the CLI's own process, if it is on this machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<Identity>,
    pub hook: Hook,
}

/// The kept part of a payload: ids, names and capped text, never file contents or tool output.
/// The exception is `request`, which is never logged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    pub event: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transcript_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// The process that sent it, where that is known. It tells a nested CLI from the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<u32>,
    /// What set it off: a session's source, an end's reason, a notification's type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_use_id: Option<String>,
    /// The command, path or description that says what the tool is doing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_subject: Option<String>,
    /// What a permission dialog asks about, whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<ToolRequest>,
    /// The type of subagent that the tool asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_subagent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_digest: Option<String>,
    /// The subagent that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The HTTP status of an API error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Seconds until the CLI tries its request again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_in: Option<f64>,
    /// Missing, not empty, when the payload has no such list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub background_tasks: Option<Vec<BackgroundTask>>,
    /// What it states of the settings that a restart keeps, such as the permission mode.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
}

/// A subagent, a shell or a wake-up that the CLI lists as going on behind the conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BackgroundTask {
    pub id: String,
    pub r#type: String,
    pub status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_type: Option<String>,
    /// The first line of its command or prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub what: Option<String>,
    /// When a wake-up is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<Timestamp>,
}

impl BackgroundTask {
    /// Nothing for a task that has ended, or for a subagent, which is followed by its own hooks.
    pub fn awaited(&self) -> Option<Awaited> {
        let kind = match self.r#type.as_str() {
            _ if self.status != "running" => return None,
            "subagent" => return None,
            "wake_up" => AwaitedKind::WakeUp,
            other if other.starts_with("monitor") => AwaitedKind::Monitor,
            _ => AwaitedKind::Command,
        };
        Some(Awaited { kind, what: self.what.clone().unwrap_or_else(|| self.id.clone()), due: self.due })
    }
}
