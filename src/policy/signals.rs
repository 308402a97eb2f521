//! What goes into the policy, and what comes out.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{BackgroundTask, Check, Fact, Identity, RunId, SubagentState};
pub use crate::protocol::api::Outlook;
use crate::protocol::keeper::{Command, Judged, Report, Vitals};

#[derive(Clone, Debug)]
pub enum Observation {
    Report(Report),
    /// How a run stands, with its screen as its kind reads it if that has changed.
    Glimpse {
        run: RunId,
        vitals: Box<Vitals>,
        reading: Option<Reading>,
    },
    Hook {
        run: RunId,
        heard: Heard,
    },
    /// The daemon has reached the keeper and caught up with it. This is the run that it holds.
    Linked {
        run: Option<(RunId, Identity)>,
    },
    KeeperLost,
    /// The process given as its owner has exited.
    OwnerGone,
    /// The machine has booted since the last observation.
    Rebooted,
}

/// A hook's event, in terms that hold for every CLI.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Heard {
    pub session: Option<String>,
    pub sender: Option<u32>,
    pub subagent: Option<String>,
    pub signal: Signal,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Signal {
    /// `switched`: the CLI left another conversation for this one, rather than starting up.
    SessionStarted {
        dir: Option<PathBuf>,
        has_history: bool,
        switched: bool,
    },
    /// A person asked the CLI to exit.
    Quit,
    /// The prompt is missing if the CLI wrote it itself.
    TurnStarted {
        prompt: Option<String>,
    },
    ToolStarted {
        id: String,
        what: String,
    },
    ToolEnded {
        id: String,
        backgrounded: Option<String>,
    },
    /// Every tool of the last request has ended, whether or not it said so.
    ToolsEnded,
    Asked {
        what: String,
    },
    /// Reminders, which make up for a lost event.
    StillAsking,
    StillIdle,
    CompactionStarted,
    CompactionEnded,
    TurnCompleted {
        message: Option<String>,
        background: Option<Vec<BackgroundTask>>,
    },
    TurnInterrupted,
    TurnFailed(Failure),
    SubagentStarted {
        r#type: String,
    },
    SubagentEnded {
        r#type: String,
        state: SubagentState,
    },
    #[default]
    Other,
}

/// An API error that ended a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// Asking again may work.
    Transient,
    /// A usage limit, which passes by itself.
    Limit,
    /// A login, a payment, or anything not known to pass.
    NeedsPerson,
}

/// A screen, as a kind's rules read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub scene: Scene,
    /// The name of the rule that matched.
    pub rule: Option<String>,
    /// What a dialog asks.
    pub question: Option<String>,
    pub input: Option<InputBox>,
    pub failure: Option<Failure>,
    /// A countdown to the CLI's own retry.
    pub retry_in: Option<Duration>,
    /// A digest of the model's latest output, with spinners, timers and tips masked.
    pub output: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scene {
    Busy,
    Idle,
    Dialog,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputBox {
    /// Its rows by their place on the screen, borders included.
    pub rows: Vec<(usize, String)>,
    /// A digest of the text in it, if there is any.
    pub draft: Option<u64>,
}

/// What an agent's kind makes of its command line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    /// It has turns and conversations: it is not `generic`.
    pub converses: bool,
    /// It does one task and exits with the result.
    pub headless: bool,
    pub has_prompt: bool,
    /// The user's flags pick the conversation, so its id has to be learnt.
    pub picks_conversation: bool,
}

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
        stroke: Stroke,
        judged: Judged,
    },
    Keeper(Command),
    /// End what is left of a run whose keeper is gone, then observe `Cleared`.
    Sweep {
        run: RunId,
        process: Option<Identity>,
    },
    /// The outcome of the `send` that was accepted last.
    Sent(Result<(), Unsafe>),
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
pub enum Stroke {
    Interrupt,
    Paste(String),
    Submit,
}

/// Why nothing may be typed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unsafe {
    pub why: String,
    pub outlook: Outlook,
}
