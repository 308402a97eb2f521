//! The daemon's side of the protocol: one [`Request`] per frame, each answered by one `Result<T, Refusal>`.
//! The comment on a request says what its `T` is.

use std::fmt;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{
    Answerer, Environment, Identity, Name, NewTask, Phase, Spec, SweepCounters, TaskId, units, words,
};

/// The pause between two attempts to `send`.
const SEND_RETRY: Duration = Duration::from_millis(150);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Answered with a [`DaemonInfo`].
    Ping,
    /// There is something in the spool. Not answered.
    Wake,
    Shutdown,
    /// Answered with the daemon's own `Attributes`, which the keepers that it starts inherit.
    Attributes,

    /// Answered with the `HOST:PORT` at which `web` listens unless it is told otherwise.
    UsualAddress,
    /// Serves HTTP from now on, and answers with the address. The client resolves `given` to `found`, because
    /// that may be slow.
    Listen {
        given: String,
        found: Vec<SocketAddr>,
    },
    StopListening,

    /// Defines an agent and starts it; `anew` leaves its old conversation behind. Answered with the
    /// agent once its command has been executed, or, for `run`, once its keeper can be attached to.
    Start {
        spec: Box<Spec>,
        environment: Environment,
        anew: bool,
    },
    /// Starts a known agent again, perhaps with changed settings or a prompt.
    Resume {
        name: Name,
        spec: Option<Box<Spec>>,
        prompt: Option<String>,
        /// Used if the agent has no saved environment.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        environment: Option<Environment>,
    },
    /// Changes the definition without starting anything. The environment is for the next run.
    Redefine {
        spec: Box<Spec>,
        environment: Option<Environment>,
    },
    /// Answered once the whole tree is gone.
    Stop {
        name: Name,
        by: Stopper,
    },
    Restart {
        name: Name,
        fresh: bool,
        when_idle: bool,
        environment: Option<Environment>,
    },
    Remove {
        name: Name,
    },
    Pause {
        name: Name,
        #[serde(with = "units::optional")]
        length: Option<Duration>,
    },
    Unpause {
        name: Name,
    },
    Send {
        name: Name,
        text: String,
        /// Refuse while a turn is under way, rather than join it.
        #[serde(default)]
        when_idle: bool,
    },
    /// Starts an agent in the conversation of a watched one, whose process has been ended.
    Adopt {
        watched: Name,
        spec: Box<Spec>,
        environment: Environment,
        /// The settings on its last screen, if that was seen.
        shown: Option<Vec<(String, String)>>,
    },
    /// Ends the turn, and then types the text, if there is any.
    Interrupt {
        name: Name,
        text: Option<String>,
    },
    /// Answered with an `Option<TranscriptPlace>`: that of the agent's conversation, or of one task's.
    Transcript {
        name: Name,
        task: Option<u32>,
    },
    Answer {
        name: Name,
        #[serde(flatten)]
        answer: Answer,
    },
    /// Answered with a `Check`.
    Check {
        name: Name,
    },
    Recover {
        name: Name,
        force: bool,
    },

    /// Queues a task, and starts the agent if it has ended as `done` or `failed`. Answered with the `Task`.
    AddTask {
        name: Name,
        task: NewTask,
    },
    /// Answered with the `Task`.
    CancelTask {
        id: TaskId,
    },
    /// Answered with `Task`s.
    Tasks {
        name: Option<Name>,
    },
    /// Answered once none of these agents has a task queued or running. Refused if a task has failed.
    AwaitTasks {
        names: Vec<Name>,
    },

    /// Answered with `AgentView`s.
    List {
        all: bool,
    },
    Status {
        name: Name,
    },
    /// Answered with each agent's [`Definition`].
    Definitions,
    /// Answered with an `Explanation`.
    Explain {
        name: Name,
    },
    /// Answered with `Subagent`s.
    Subagents {
        name: Option<Name>,
    },
    /// Answered with a page of `Event`s. With `wait`, the answer comes only once there is an event.
    Events {
        agent: Option<Name>,
        after: u64,
        wait: bool,
    },
    /// Answered once each agent has been in one of these phases.
    Wait {
        names: Vec<Name>,
        until: Vec<Phase>,
    },
    /// Answered with the agent once it has a keeper to attach to, or is in a final phase.
    AwaitKeeper {
        name: Name,
    },

    /// Answered with `Orphan`s from a new scan. With `reap`, the answer comes once those that are not spared
    /// have been ended.
    Orphans {
        reap: bool,
    },

    /// Answered once the process holds the slot, which it then does until it exits.
    TakeSlot {
        slot: Name,
        capacity: Option<NonZeroU32>,
        process: Identity,
        command: String,
    },
    /// Answered with `None` if the subagent may start, or else the reason to give the model.
    Gate {
        agent: Name,
        tool: String,
        subagent_type: String,
    },
    /// Answered with `SlotView`s.
    Slots,
}

/// An answer to the dialog that has this id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub id: String,
    /// Each by its label or number.
    pub options: Vec<String>,
    /// A person's own words.
    pub text: Option<String>,
    /// Close the dialog with no answer.
    pub dismiss: bool,
    /// Approve even what cannot be shown whole.
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub by: Answerer,
}

/// Where a CLI keeps a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TranscriptPlace {
    pub kind: crate::model::Kind,
    pub path: std::path::PathBuf,
    pub session: String,
}

/// Who wants an agent stopped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stopper {
    Person,
    /// After `Down` or `Prune`, `up` may start the agent again.
    Down,
    Prune,
    /// The `run` command, which has been signalled or has lost its stdout.
    Run,
}

impl Request {
    /// The spec that this request gives an agent, if any.
    pub fn spec(&self) -> Option<&Spec> {
        match self {
            Self::Start { spec, .. } | Self::Redefine { spec, .. } | Self::Adopt { spec, .. } => Some(spec),
            Self::Resume { spec, .. } => spec.as_deref(),
            _ => None,
        }
    }

    /// The agent whose process or terminal this request would touch.
    pub fn acts_on(&self) -> Option<&Name> {
        match self {
            Self::Start { spec, .. } | Self::Redefine { spec, .. } => Some(&spec.name),
            Self::Resume { name, .. }
            | Self::Stop { name, .. }
            | Self::Restart { name, .. }
            | Self::Send { name, .. }
            | Self::Interrupt { name, .. }
            | Self::Answer { name, .. }
            | Self::AddTask { name, .. }
            | Self::Check { name }
            | Self::Recover { name, .. }
            | Self::AwaitKeeper { name } => Some(name),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DaemonInfo {
    pub pid: u32,
    pub version: String,
    /// Where the HTTP API is being served.
    pub listen: Option<String>,
    pub sweep: SweepCounters,
    /// No receiver would hear that an agent needs a person.
    #[serde(default)]
    pub tells_nobody: bool,
}

/// What `up` compares with its file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// What the agent's next run will be started from.
    pub spec: Spec,
    /// What the agent's latest run was started from.
    pub running: Spec,
    pub phase: Phase,
    /// The agent was stopped by `down`.
    pub downed: bool,
    /// Some of its tasks are queued or unfinished.
    #[serde(default)]
    pub has_tasks_left: bool,
}

/// Why a request was not carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub code: Code,
    pub message: String,
    /// Whether asking again may help.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outlook: Option<Outlook>,
}

words! {
    Code {
        Error = "error",
        Usage = "usage",
        NotFound = "not_found",
        Running = "running",
        NotRunning = "not_running",
        UnsafeToType = "unsafe_to_type",
        Responsive = "responsive",
        Cooldown = "cooldown",
        Ended = "ended",
        Watched = "watched",
        Forbidden = "forbidden",
        TimedOut = "timed_out",
        ProgramNotFound = "program_not_found",
        NotExecutable = "not_executable",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outlook {
    /// The obstacle should pass within moments, as when a screen is half drawn.
    Fleeting,
    /// The obstacle may pass eventually.
    Lasting,
    /// Asking again cannot help, or would do something twice.
    Final,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: message.into(), outlook: None }
    }
}

impl Refusal {
    /// The pause before a refused `send` or `interrupt` is asked for again, if it is to be. The sender has `waited`
    /// so far, and is willing to `wait`. The sender retries, and the daemon keeps no queue, so that nothing is typed
    /// after the sender has gone.
    pub fn retry_in(&self, waited: Duration, wait: Duration) -> Option<Duration> {
        let patience = match self.outlook? {
            Outlook::Fleeting => wait.max(Duration::from_secs(3)),
            Outlook::Lasting => wait,
            Outlook::Final => Duration::ZERO,
        };
        (waited < patience).then_some(SEND_RETRY)
    }

    pub fn no_such_agent(name: &Name) -> Self {
        Code::NotFound.because(format!("there is no agent named `{name}`; `sheepdog ls --all` lists them"))
    }

    pub fn only_watched(name: &Name) -> Self {
        let why = "sheepdog did not start it, so it has no terminal for it, and never types at, signals or restarts it";
        Code::Watched
            .because(format!("`{name}` is only watched: {why}; `sheepdog adopt {name}` supervises it"))
    }

    pub fn not_running(name: &Name) -> Self {
        Code::NotRunning.because(format!("`{name}` is not running; `sheepdog status {name}` says why"))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}
