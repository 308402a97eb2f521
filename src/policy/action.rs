//! What comes out of the policy.

use std::path::PathBuf;

use crate::model::{Check, Fact, Identity, Paste, RunId};
use crate::protocol::api::Outlook;
use crate::protocol::keeper::{Command, WritePrecondition};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Record {
        run: Option<RunId>,
        fact: Fact,
    },
    Launch {
        run: RunId,
        opening: Opening,
    },
    Capture {
        ticket: u64,
        reason: &'static str,
        why: String,
        dump: bool,
    },
    Type {
        ticket: u64,
        stroke: Keystroke,
        precondition: WritePrecondition,
    },
    Keeper(Command),
    /// Kill a keeper that does not do as it is told.
    KillKeeper,
    /// End what is left of a run whose keeper is gone, then observe `Cleared`.
    Sweep {
        run: RunId,
        process: Option<Identity>,
    },
    /// The outcome of the `send` that was accepted last.
    Sent(Result<(), CannotType>),
    /// The outcome of every `check` so far.
    Checked(Check),
}

/// Which conversation a run opens, and with which prompt.
#[derive(Clone, Debug, PartialEq)]
pub enum Opening {
    /// The user's own command line.
    AsAsked {
        session: String,
    },
    Resume {
        session: String,
        dir: Option<PathBuf>,
        prompt: Option<String>,
    },
    Fresh {
        session: String,
        dir: Option<PathBuf>,
        task: Task,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    None,
    /// The prompt that the agent was started with.
    Original,
    Given(String),
    /// Say that the history was lost, and repeat this prompt, or else the original.
    Handover(Option<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Keystroke {
    Interrupt,
    Paste(Paste),
    /// Enter: it sends a prompt, or chooses a dialog's selected option.
    Submit,
    /// Move a dialog's selection.
    Next,
    Previous,
}

/// Why nothing may be typed.
#[derive(Clone, Debug, PartialEq)]
pub struct CannotType {
    pub why: String,
    pub outlook: Outlook,
}

impl CannotType {
    pub(super) fn new(why: impl Into<String>, outlook: Outlook) -> Self {
        Self { why: why.into(), outlook }
    }
}
