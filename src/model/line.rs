//! What one JSON line of a headless run says, whichever CLI printed it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Hook;

/// The kept part of a line. The run's hooks may tell the same story, sooner or later, so each of these is
/// harmless to apply twice and out of order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LineEvent {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(flatten)]
    pub says: LineSays,
}

/// Keepers send these, so the names in the JSON are fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event")]
pub enum LineSays {
    #[serde(rename = "line:session")]
    SessionOpened,
    #[serde(rename = "line:prompt")]
    PromptTaken,
    /// The model has produced something.
    #[serde(rename = "line:output")]
    Output,
    #[serde(rename = "line:tool_start")]
    ToolStarted { tool_use_id: Option<String>, tool_name: Option<String>, tool_subject: Option<String> },
    #[serde(rename = "line:tool_end")]
    ToolEnded { tool_use_id: Option<String> },
    /// The CLI will try its request again, after this many seconds.
    #[serde(rename = "line:retry")]
    Retrying { retry_in: Option<f64> },
    #[serde(rename = "line:limit")]
    LimitMet { reset_at: Option<Timestamp> },
    #[serde(rename = "line:result")]
    Finished { message: Option<String> },
    #[serde(rename = "line:failure")]
    Failed(ApiError),
    /// From a keeper of a later release.
    #[serde(other)]
    Unknown,
}

/// An API error as a CLI states it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ApiError {
    /// The CLI's own name for it.
    #[serde(rename = "error")]
    pub code: Option<String>,
    /// The HTTP status.
    pub status: Option<u16>,
    pub message: Option<String>,
}

impl From<&Hook> for ApiError {
    fn from(hook: &Hook) -> Self {
        Self { code: hook.error.clone(), status: hook.status, message: hook.message.clone() }
    }
}
