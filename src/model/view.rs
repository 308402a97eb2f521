//! What queries answer. Scripts read these fields: add to them, and rename nothing.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Kind, Name, Phase, Question, RunId, State, Trouble, text, units, words};

/// An agent, as `ls` and `status` show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AgentView {
    /// Null except in a view of the fleet.
    pub host: Option<Name>,
    pub name: Name,
    pub kind: Kind,
    pub state: State,
    pub phase: Phase,
    pub trouble: Option<Trouble>,
    pub detail: Option<String>,
    pub since: Timestamp,
    pub pid: Option<u32>,
    pub keeper_pid: Option<u32>,
    pub run: Option<RunId>,
    pub session_id: Option<String>,
    pub command: Vec<String>,
    /// Whether it runs on a terminal rather than on pipes.
    pub terminal: bool,
    #[schema(value_type = String)]
    pub dir: PathBuf,
    #[schema(value_type = Option<String>)]
    pub file: Option<PathBuf>,
    /// Its `sheepdog.toml` has a change that only a new run applies.
    pub outdated: bool,
    /// sheepdog did not start it, and applies no remedy to it.
    pub watched: bool,
    pub paused: bool,
    pub restarts: u32,
    pub exit_code: Option<i32>,
    /// Whether its probe has been answered in this run; until then it cannot kill. Null with no probe or run.
    pub probe_answered: Option<bool>,
    pub consecutive_failures: u32,
    pub force_kill_count: u32,
    pub last_probe: Option<Timestamp>,
    pub last_reply: Option<Timestamp>,
    pub last_force_kill: Option<Timestamp>,
    /// The bytes that its processes hold, as last measured.
    pub memory: Option<u64>,
    pub reset_at: Option<Timestamp>,
    pub question: Option<Question>,
    pub last_turn: Option<LastTurn>,
    /// What it has left going in the background, and expects to be woken by.
    #[serde(default)]
    pub waits_for: Vec<Awaited>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Awaited {
    pub kind: AwaitedKind,
    /// The command, the subagent's type, or the prompt that a wake-up will give.
    pub what: String,
    /// When a wake-up is due.
    pub due: Option<Timestamp>,
}

words! {
    /// What an agent can wait for between its turns.
    AwaitedKind {
        Command = "command",
        Subagent = "subagent",
        Monitor = "monitor",
        WakeUp = "wake_up",
    }
}

impl Awaited {
    /// A list in words, such as "the command `make`, the subagent `Explore`".
    pub fn describe(all: &[Self]) -> String {
        let describe = |it: &Self| format!("the {} `{}`", it.kind.word().replace('_', "-"), it.what);
        text::cut(&all.iter().map(describe).collect::<Vec<_>>().join(", "), 500)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LastTurn {
    pub outcome: Outcome,
    pub ended_at: Timestamp,
    pub message: Option<String>,
}

words! {
    /// How a turn ended.
    Outcome {
        Completed = "completed",
        Interrupted = "interrupted",
        Failed = "failed",
    }
}

/// Why an agent is in its phase, and what comes next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub name: Name,
    pub phase: Phase,
    pub trouble: Option<Trouble>,
    pub why: String,
    /// What each source says, most trusted first.
    pub signals: Vec<String>,
    pub can_type: bool,
    pub cannot_type_because: Option<String>,
    /// The nearest first.
    pub deadlines: Vec<Deadline>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deadline {
    pub name: String,
    #[serde(with = "units::length")]
    pub due_in: Duration,
    pub then: String,
}

/// The result of probing an agent on request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub agent_id: Name,
    pub responded: bool,
    #[serde(with = "units::optional")]
    pub response_time: Option<Duration>,
    pub consecutive_failures: u32,
    /// The misses have reached `kill_after`.
    pub at_limit: bool,
    /// The misses have reached `kill_after`, and the probe has been answered before in this run.
    pub should_force_kill: bool,
    pub in_cooldown: bool,
    #[serde(with = "units::length")]
    pub cooldown_remaining: Duration,
    /// Why there was no reply.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Subagent {
    pub agent: Name,
    pub id: String,
    pub r#type: String,
    pub state: SubagentState,
    /// Its end was concluded from something other than its own stop event.
    pub inferred: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SlotView {
    pub name: Name,
    #[schema(value_type = u32, minimum = 1)]
    pub capacity: std::num::NonZeroU32,
    pub holders: Vec<String>,
    /// In the order in which they will be served.
    pub waiting: Vec<String>,
}

words! {
    SubagentState {
        Running = "running",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
        Stale = "stale",
    }
}
