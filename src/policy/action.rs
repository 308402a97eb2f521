//! What comes out of the policy.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::model::{Check, Fact, Identity, Paste, RunId};
use crate::protocol::api::Outlook;
use crate::protocol::keeper::{Command, Workplace, WritePrecondition};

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
    /// Find out which version the CLI is, then observe `Version`.
    AskVersion,
    /// Look at the files of a task, then observe `Surveyed`.
    Survey {
        ticket: u64,
        survey: Survey,
    },
    /// The outcome of the `send` that was accepted last.
    Sent(Result<(), CannotType>),
    /// The outcome of every `check` so far.
    Checked(Check),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Survey {
    pub place: Workplace,
    /// The task's commits are those after this one that were made since that time.
    pub base: Option<String>,
    pub since: Timestamp,
    /// Only then is a digest of the files of any use.
    pub has_check: bool,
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
        task: OpeningPrompt,
    },
}

impl Opening {
    /// The run's first prompt, given the one that the agent was started with.
    pub fn prompt(&self, original: Option<&str>) -> Option<String> {
        match self {
            Self::AsAsked { .. } | Self::Fresh { task: OpeningPrompt::Original, .. } => {
                original.map(Into::into)
            }
            Self::Resume { prompt, .. } => prompt.clone(),
            Self::Fresh { task: OpeningPrompt::None, .. } => None,
            Self::Fresh { task: OpeningPrompt::Given(prompt), .. } => Some(prompt.clone()),
            Self::Fresh { task: OpeningPrompt::Handover(last), .. } => {
                last.as_deref().or(original).map(Self::handover)
            }
        }
    }

    /// The prompt that gives a task to a new conversation, in place of one that was lost.
    pub fn handover(task: &str) -> String {
        format!(
            "{task}\n\nAn earlier conversation was working on this task, and its history was lost. \
             Check what is already done before you go on."
        )
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum OpeningPrompt {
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
    /// Go from vim's normal mode to its insert mode.
    Insert,
    /// Enter: it sends a prompt, or chooses a dialog's selected option.
    Submit,
    /// Close a dialog without choosing, which approves nothing.
    Dismiss,
    /// Move a dialog's selection.
    Next,
    Previous,
    /// The same, among options that stand side by side.
    Right,
    Left,
    /// Go on to a dialog's next question.
    NextPage,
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
