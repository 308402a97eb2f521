//! A conversation, as people read it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::words;

/// One page of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Conversation {
    pub session_id: Option<String>,
    /// Oldest first.
    pub entries: Vec<Said>,
    /// Asks for the page before this one. Null if this is the first.
    pub before: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Said {
    /// The same on every page that has this entry.
    pub id: String,
    pub r#type: Speaker,
    pub time: Option<Timestamp>,
    /// For a call: the command, path or description that says what it does.
    pub text: String,
    pub call: Option<ToolUse>,
}

words! {
    Speaker {
        Prompt = "prompt",
        Answer = "answer",
        Call = "call",
        /// An interrupt or an error has ended the turn.
        CutShort = "cut_short",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolUse {
    pub tool: String,
    /// The command, diff or plan, or else the arguments as JSON.
    pub input: String,
    /// Null while it has none.
    pub result: Option<String>,
    pub failed: bool,
}
