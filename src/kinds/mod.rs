//! What sheepdog knows about each CLI. A kind turns the CLI's signals into the policy's terms, and
//! the policy's wishes into the CLI's flags and keys.
//!
//! A CLI's flags, keys and screen are data, in its folder. Only how it takes hooks is code.

mod catalog;
mod claude;
mod cli;
mod codex;
mod description;
mod flags;
mod gemini;
pub mod hearing;
mod kept;
mod launch;
pub mod opencode;
pub mod reset;
pub mod screen;

pub use catalog::{check, guess, known, of};
pub use claude::background::Background;
pub use cli::Cli;
pub use description::UserSettings;
pub use kept::Restored;
pub use launch::Invocation;

use crate::model::{Environment, Kind, Screen, ToolRequest};
use crate::policy::{FailureKind, Reading};

/// The timeout, in seconds, that hooks are registered with.
pub const HOOK_TIMEOUT: u64 = 5;

/// The shell commands that a CLI is to run at its events.
pub struct HookCommands {
    pub event: String,
    /// Run before a subagent starts, if any slot may refuse one.
    pub gate: Option<String>,
    /// sheepdog's hooks in the user's settings, at which the CLI would stop to ask for trust.
    pub installed: Vec<Registered>,
}

/// One hook in a CLI's settings.
#[derive(Clone)]
pub struct Registered {
    pub file: String,
    pub event: String,
    /// Which of the event's groups it is in, and where in that group.
    pub place: (usize, usize),
    pub command: String,
    pub timeout: u64,
}

pub fn read(kind: Kind, screen: &Screen) -> Reading {
    let cli = of(kind);
    let reading = cli.screen().map(|rules| rules.read(screen)).unwrap_or_default();
    Reading { settings: cli.shown_settings(screen), ..reading }
}

/// The tool calls that a conversation's transcript shows to be waiting, for a CLI that may have no hooks.
pub fn waiting_calls(
    kind: Kind,
    environment: impl FnOnce() -> Environment,
    session: &str,
) -> Vec<ToolRequest> {
    match of(kind).dialect() {
        Kind::Gemini => gemini::transcript::waiting_calls(&environment().variables(), session),
        _ => Vec::new(),
    }
}

/// What an error's text means, wherever it was found.
pub fn classify(kind: Kind, message: &str) -> Option<FailureKind> {
    of(kind).screen()?.classify(message)
}
