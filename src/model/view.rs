//! What queries answer. Scripts read these fields: add to them, and rename nothing.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Kind, Name, Phase, Question, RunId, State, Task, TaskCounts, Trouble, Usage, text, units, words,
};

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
    /// Its work stands still until a person acts: at a dialog, after a question, or with a remedy held back.
    #[serde(default)]
    pub needs_you: bool,
    /// Whether `start` would set it to work, as on a turn that was cut short, and not leave it at its prompt.
    #[serde(default)]
    pub has_work_left: bool,
    /// `run` made its name up, so `ls` leaves it out once it has ended.
    #[serde(default)]
    pub unnamed: bool,
    /// Its hooks have stopped coming, so it is judged by its screen, its transcript and its processes.
    #[serde(default)]
    pub hooks_stopped: bool,
    /// Across its restarts and tasks. Null until its transcript has been read.
    pub usage: Option<Usage>,
    /// The task that it is on, or else the last that it had.
    pub task: Option<Task>,
    #[serde(default)]
    pub tasks: TaskCounts,
}

impl AgentView {
    /// A view from another release has no `needs_you`, so the phase counts too.
    pub fn waits_for_person(&self) -> bool {
        self.needs_you || self.phase == Phase::NeedsYou
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Awaited {
    pub kind: AwaitedKind,
    /// The command, the subagent's type, the prompt that a wake-up will give, or the footer's words.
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
        /// Shells or monitors of which only the CLI's footer tells.
        Background = "background_work",
    }
}

impl Awaited {
    /// A list in words, such as "the command `make`, the subagent `Explore`".
    pub fn describe(all: &[Self]) -> String {
        let describe = |it: &Self| match it.kind {
            AwaitedKind::Background => format!("its background work ({})", it.what),
            kind => format!("the {} `{}`", kind.word().replace('_', "-"), it.what),
        };
        text::cut(&all.iter().map(describe).collect::<Vec<_>>().join(", "), 500)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LastTurn {
    pub outcome: Outcome,
    pub ended_at: Timestamp,
    pub message: Option<String>,
    /// The turn was completed, and its message ends on a question.
    #[serde(default)]
    pub asks: bool,
}

impl LastTurn {
    pub fn new(outcome: Outcome, ended_at: Timestamp, message: Option<String>) -> Self {
        let asks = outcome == Outcome::Completed && message.as_deref().and_then(closing_question).is_some();
        Self { outcome, ended_at, message, asks }
    }

    /// What a person is told of the turn, if it was completed.
    pub fn answer(&self) -> Option<&str> {
        (self.outcome == Outcome::Completed)
            .then(|| self.message.as_deref().unwrap_or("its turn is complete"))
    }

    pub fn question(&self) -> Option<String> {
        self.message.as_deref().filter(|_| self.asks).and_then(closing_question)
    }
}

/// The end of a message from its last question on, if only options or one short sentence follow that.
fn closing_question(message: &str) -> Option<String> {
    const LONGEST_AFTERWORD: usize = 120;
    let is_option = |line: &&str| {
        let rest = line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
        rest.is_empty() || ["- ", "* ", "• ", ". ", ") "].iter().any(|mark| rest.starts_with(mark))
    };
    let lines: Vec<_> = message.trim_end().lines().collect();
    let options = lines.iter().rev().take_while(|line| is_option(line)).count();
    let first = lines.len().saturating_sub(options + 1);
    let asks = |line: &&str| {
        let Some((_, after)) = line.rsplit_once(['?', '？']) else { return false };
        // Within a word, as in a web address or in code, the mark asks nothing.
        let after = after.trim_start_matches(['*', '_', ')']);
        after.is_empty()
            || (after.starts_with(' ') && after.len() <= LONGEST_AFTERWORD && !after.contains('`'))
    };
    let is_asked = lines.get(first).is_some_and(asks) || lines.last().is_some_and(asks);
    is_asked.then(|| text::one_line(&lines[first..].join(" ")))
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

impl Explanation {
    /// What comes next in this phase when there are no deadlines.
    pub fn next_without_deadline(&self) -> &'static str {
        match self.phase {
            Phase::NeedsYou => "nothing happens until you answer or step in",
            Phase::Limited => "sheepdog waits for the usage limit to end",
            Phase::Starting => "sheepdog waits for the agent to be ready",
            Phase::Stopping => "sheepdog waits for the run to end",
            phase if phase.is_final() => "nothing happens until you start the agent again",
            phase if phase.is_idle() => "sheepdog waits for the agent's next turn",
            phase if phase.is_busy() => "the agent works on, with no time limit for now",
            _ => "sheepdog waits for a sign of what the agent is doing",
        }
    }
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
    /// The start of its prompt, if its transcript can be read.
    pub task: Option<String>,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_asks_only_if_it_ends_on_its_question() {
        let asked = [
            "I changed nothing.\n\nShould I migrate the rows, or drop them?",
            "**Which do you prefer?**",
            "Which do you prefer?\n\n1. Migrate\n2. Drop\n",
            "Shall I go on? Let me know.",
            "続けますか？",
        ];
        let told = [
            "Why did it fail? A race.\n\nIt is fixed now.",
            "See https://example.org/a?b=1",
            "Use `value?` there.",
            "It is now `a ? b : c`.",
            "Done:\n- tests\n- docs",
            "",
        ];
        assert_eq!(asked.map(|it| closing_question(it).is_some()), [true; 5]);
        assert_eq!(told.map(closing_question), [const { None }; 6]);
        assert_eq!(closing_question(asked[2]).unwrap(), "Which do you prefer? 1. Migrate 2. Drop");
    }
}
