//! What goes into the policy, and what comes out.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Stated;
use crate::model::{
    BackgroundTask, Check, Fact, Identity, Paste, QuestionKind, RunId, SubagentState, ToolRequest,
};
pub use crate::protocol::api::{Answer, Outlook};
use crate::protocol::keeper::{Command, Report, Vitals, WritePrecondition};

#[derive(Clone, Debug)]
pub enum Observation {
    Report(Report),
    /// How a run stands, with its screen as its kind reads it if that has changed.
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
    /// What a run's output says of its attempt to start. It comes just before the exit.
    LastOutput {
        run: RunId,
        output: LastOutput,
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LastOutput {
    /// It printed nothing at all.
    Nothing,
    /// It said that the conversation to be resumed does not exist.
    NoConversation,
}

/// A hook's event, in terms that hold for every CLI.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CliEvent {
    /// When the CLI sent it, which after a time with no daemon is long before it is heard.
    pub sent_at: Option<Timestamp>,
    pub session: Option<String>,
    pub sender: Option<u32>,
    pub subagent: Option<String>,
    pub signal: Signal,
    /// What the dialog that it announces is about.
    pub request: Option<ToolRequest>,
    /// The same in the hooks that ask about a tool call and that end it.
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
    /// When the usage limit that it has just met resets.
    LimitResets(Timestamp),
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

impl Observation {
    /// The usage limit in it, if its reader has yet to add the time of the reset.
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
    /// Of the tool's name, its input and its result, less what differs every time, such as a duration.
    pub digest: u64,
}

/// An API error that ended a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// When a usage limit resets, if it says.
    #[serde(default)]
    pub reset_at: Option<Timestamp>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), reset_at: None }
    }

    /// Its message, to begin a longer sentence.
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
    pub dialog: Option<Dialog>,
    /// With a dialog: the calls that the CLI's transcript shows to be waiting.
    pub transcribed: Vec<ToolRequest>,
    pub input: Option<InputBox>,
    pub failure: Option<Failure>,
    /// The CLI says that it will go on by itself once its usage limit resets. Any key cancels that.
    pub goes_on_by_itself: bool,
    /// A countdown to the CLI's own retry.
    pub retry_in: Option<Duration>,
    /// A digest of the model's latest output, with spinners, timers and tips masked.
    pub output: Option<u64>,
    /// Those of the settings that a restart keeps which it shows.
    pub settings: Stated,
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
pub struct Dialog {
    pub kind: QuestionKind,
    /// What it asks, with the command or file that it asks about.
    pub text: String,
    pub sight: Sight,
    /// The labels of what can be chosen, without numbers or key hints. Empty if they cannot be read.
    pub options: Vec<String>,
    pub selected: Option<usize>,
    /// At a usage limit: the option that neither costs money nor changes the model, for after the reset.
    pub way_on: Option<usize>,
    /// Its rows by their place on the screen, less any that change by themselves.
    pub rows: Vec<(usize, String)>,
}

/// How much of what a dialog is about can be learnt from the screen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sight {
    Whole,
    /// Rows are hidden, or it is about a tool call, which no screen shows exactly.
    Partial,
    /// Another dialog is open above it, and a key may reach both.
    Stacked,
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
    /// Its turns cannot be followed, but its kind says how to resume its conversation.
    pub resumes_unseen: bool,
    /// It does one task and exits with the result.
    pub headless: bool,
    pub has_prompt: bool,
    /// The CLI or the user's flags pick the conversation, so its id has to be learnt.
    pub picks_conversation: bool,
    /// The user's flags cap its turns or its spending, and a resume would grant the allowance again.
    pub capped: bool,
    /// The user's flags keep it from saving its conversation.
    pub saves_nothing: bool,
    /// It takes prompt after prompt from stdin, and none from its command line.
    pub streams_input: bool,
    /// It drops a prompt that had no complete reply, so a nudge has to repeat the task.
    pub forgets_prompt: bool,
    /// It loses its history if resumed with a prompt, so that prompt has to be typed.
    pub resumes_unprompted: bool,
    /// It shows its input box this long before it reads keys properly.
    pub warm_up: Duration,
    /// No hook says that a turn has failed, so its screen has to.
    pub fails_silently: bool,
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CannotType {
    pub why: String,
    pub outlook: Outlook,
}
