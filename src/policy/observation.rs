//! What goes into the policy.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Reading, Stated};
use crate::model::{BackgroundTask, Changes, Identity, RunId, SubagentState, Tally, ToolRequest};
use crate::protocol::keeper::{Report, Vitals};

#[derive(Clone, Debug)]
pub enum Observation {
    Report(Report),
    /// How a run stands now. The reading is missing if the screen has not changed.
    Snapshot {
        run: RunId,
        vitals: Box<Vitals>,
        reading: Option<Reading>,
    },
    Hook {
        run: RunId,
        heard: CliEvent,
    },
    /// One of a headless run's JSON lines, numbered from 1.
    Line {
        run: RunId,
        number: u64,
        heard: CliEvent,
    },
    /// The API error that a headless run printed before it exited.
    LastWords {
        run: RunId,
        failure: Failure,
    },
    /// What a run's output says of its attempt to start. This comes just before the exit.
    LastOutput {
        run: RunId,
        output: LastOutput,
    },
    /// A lock that git has left in the run's repository. This comes just before the run is cleared.
    GitLock {
        run: RunId,
        path: PathBuf,
        age: Duration,
    },
    /// What the transcript has gained since it was last read.
    Transcript(Box<Transcribed>),
    /// The CLI and its version, in words for an alert.
    Version(String),
    Surveyed {
        ticket: u64,
        files: Box<Files>,
    },
    /// The daemon has reached the keeper and read all of its reports. `run` is the run that the keeper holds.
    Linked {
        run: Option<(RunId, Identity)>,
    },
    KeeperLost,
    /// The process given as the agent's owner has exited.
    OwnerGone,
    /// The machine has booted since the last observation.
    Rebooted,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcribed {
    /// Nothing if the transcript cannot be found or read.
    pub spent: Option<Tally>,
    /// A model whose price is unknown has been used.
    pub unpriced_model: Option<String>,
    /// What the conversation waits for now, and since when, if it has taken a step.
    pub trace: Option<(Trace, Timestamp)>,
    /// When the model last produced something, for the conversation or for a subagent.
    pub output_at: Option<Timestamp>,
    /// When the latest command or turn began that has now ended. A CLI sends a hook during either.
    pub hooked_from: Option<Timestamp>,
    /// Where the CLI worked at the first and at the last of these records that say so.
    pub dirs: Option<(PathBuf, PathBuf)>,
    /// There is more to read.
    pub is_behind: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Trace {
    Model,
    Tool(String),
    /// The turn is complete, with this answer.
    Over(Option<String>),
    /// An interrupt or an error has ended the turn.
    CutShort,
}

/// The files of a task. Whatever could not be found out is missing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Files {
    /// The commit that is checked out.
    pub head: Option<String>,
    /// It changes with any file that git does not ignore.
    pub digest: Option<u64>,
    pub changes: Option<Changes>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LastOutput {
    /// The run printed nothing at all.
    Nothing,
    /// The CLI said that the conversation to be resumed does not exist.
    NoConversation,
}

/// A hook's event, in terms that hold for every CLI.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CliEvent {
    /// When the CLI sent the event. After a time with no daemon, that is long before the policy hears it.
    pub sent_at: Option<Timestamp>,
    /// When the event reached the spool, by this machine's clock. The sender's may be another, and wrong.
    pub arrived_at: Option<Timestamp>,
    pub session: Option<String>,
    pub sender: Option<u32>,
    pub subagent: Option<String>,
    pub signal: Signal,
    /// What the announced dialog asks to approve.
    pub request: Option<ToolRequest>,
    /// Ties the hook that asks about a tool call to the hook that ends that call.
    pub call: Option<String>,
    pub settings: Stated,
    pub transcript: Option<PathBuf>,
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
        call: Option<Call>,
    },
    /// Every tool of the last request has ended, whether or not it said so.
    ToolsEnded,
    Asked {
        what: String,
    },
    /// Reminders, which make up for a lost event.
    StillAsking,
    StillIdle,
    /// The dialog has been answered, either way.
    Answered,
    /// The model has produced output.
    Wrote,
    /// The CLI will try its request again by itself.
    Retrying {
        wait: Duration,
    },
    /// A headless run has printed its result, and has nothing left to do but exit.
    Finished {
        message: Option<String>,
        failure: Option<Failure>,
    },
    /// When the usage limit that the CLI has just met resets.
    LimitResets(Timestamp),
    CompactionStarted {
        /// The CLI says that nobody asked for it, so it makes room for a request.
        is_automatic: bool,
    },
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

impl Observation {
    /// The usage limit in this observation, if the time of its reset has yet to be filled in.
    pub fn undated_limit(&mut self) -> Option<&mut Failure> {
        self.failure_mut().filter(|it| it.kind == FailureKind::Limit && it.reset_at.is_none())
    }

    fn failure_mut(&mut self) -> Option<&mut Failure> {
        match self {
            Self::Snapshot { reading, .. } => reading.as_mut()?.failure.as_mut(),
            Self::Hook { heard, .. } | Self::Line { heard, .. } => match &mut heard.signal {
                Signal::TurnFailed(failure) => Some(failure),
                Signal::Finished { failure, .. } => failure.as_mut(),
                _ => None,
            },
            Self::LastWords { failure, .. } => Some(failure),
            _ => None,
        }
    }
}

/// A tool call that has ended, as far as it takes to tell a repeat.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub what: String,
    /// Covers the tool's name, input and result, less what differs every time, such as a duration.
    pub digest: u64,
}

/// An API error that ended a turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// When a usage limit resets, if the message says.
    pub reset_at: Option<Timestamp>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), reset_at: None }
    }

    /// The message without its full stop, to begin a longer sentence.
    pub(super) fn clause(&self) -> String {
        self.message.trim_end_matches('.').into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// Asking again may work.
    Transient,
    /// A usage limit, which passes by itself.
    Limit,
    /// The conversation no longer fits the model.
    ContextFull,
    /// The CLI's credentials were refused. A new process may read fresh ones.
    Login,
    /// A payment, or anything not known to pass.
    NeedsPerson,
}
