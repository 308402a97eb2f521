//! A prompt that an agent is to see through, and what came of it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Name, Usage, text, words};

/// The longest prompt. Linux takes no single argument of 128 KiB, and a fresh start adds to it.
pub const LONGEST_PROMPT: usize = 100_000;

/// The longest `done_when`.
pub const LONGEST_CHECK: usize = 10_000;

/// The most tasks that can wait for one agent.
pub const MOST_QUEUED: usize = 100;

/// How much of a prompt is kept in events, in an agent's status, and once its task has ended.
const BRIEF_PROMPT: usize = 1000;

// The comment on each field is its description in `sheepdog schema`.
/// A task as a person gives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    /// What to do.
    #[schemars(pattern(r"\S"))]
    pub prompt: String,
    /// A shell command that exits 0 once that is done. Unless set, the agent's done_when.
    #[schemars(pattern(r"\S"))]
    pub done_when: Option<String>,
}

impl NewTask {
    pub fn validate(&self) -> Result<(), String> {
        if self.prompt.trim().is_empty() || self.prompt.contains('\0') {
            return Err("a task's prompt must have some text, and no NUL character".into());
        }
        if self.prompt.len() > LONGEST_PROMPT {
            return Err("the prompt is over 100,000 bytes; put the task in a file and name that".into());
        }
        self.done_when.as_deref().map_or(Ok(()), validate_check)
    }
}

pub fn validate_check(line: &str) -> Result<(), String> {
    if line.trim().is_empty() || line.len() > LONGEST_CHECK || line.contains('\0') {
        return Err("`done_when`: it must be a shell command of at most 10,000 bytes".into());
    }
    Ok(())
}

/// An agent's name and a number, such as `api:3`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TaskId {
    pub agent: Name,
    pub number: u32,
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{}:{}", self.agent, self.number))
    }
}

impl FromStr for TaskId {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let parts =
            id.split_once(':').and_then(|(agent, number)| agent.parse().ok().zip(number.parse().ok()));
        parts.map(|(agent, number)| Self { agent, number }).ok_or_else(|| {
            format!(
                "{:?} is not the id of a task, such as api:3; `sheepdog task ls` lists them",
                text::cut(id, 80)
            )
        })
    }
}

impl TryFrom<String> for TaskId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        id.parse()
    }
}

impl From<TaskId> for String {
    fn from(id: TaskId) -> Self {
        id.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    #[schema(value_type = String)]
    pub id: TaskId,
    pub agent: Name,
    pub prompt: String,
    pub done_when: Option<String>,
    pub state: TaskState,
    /// The turns that it has had.
    pub rounds: u32,
    /// Why it failed or was cancelled.
    pub why: Option<String>,
    /// The latest run of its check.
    pub check: Option<CheckResult>,
    /// Null outside a git repository, and until its first turn has ended.
    pub changes: Option<Changes>,
    pub usage: Option<Usage>,
    /// Its conversation, once a turn has begun.
    pub session_id: Option<String>,
    /// The kind of the command that took it over at a usage limit.
    pub taken_over_by: Option<String>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

words! {
    TaskState {
        Queued = "queued",
        Running = "running",
        Passed = "passed",
        /// Its turn is over, and it has no check.
        Ended = "ended",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl TaskState {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl Task {
    /// The same task, with only the start of a long prompt.
    pub fn brief(&self) -> Self {
        Self { prompt: text::cut(&self.prompt, BRIEF_PROMPT), ..self.clone() }
    }

    /// All of its free text, which may hold a secret.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let output = self.check.as_mut().map(|check| &mut check.output);
        let commits = self.changes.iter_mut().flat_map(|changes| &mut changes.commits);
        let own = [Some(&mut self.prompt), self.done_when.as_mut(), self.why.as_mut(), output];
        own.into_iter().flatten().chain(commits.map(|commit| &mut commit.subject))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckResult {
    /// Its exit code as a shell would give it. Null if it was ended at `done_timeout`, or could not be started.
    pub code: Option<i32>,
    /// The end of its stdout and stderr.
    pub output: String,
}

/// What a task has done to its repository. Each list holds only its first entries, and has a count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Changes {
    /// The top of the worktree.
    #[schema(value_type = String)]
    pub dir: PathBuf,
    /// Null if no branch is checked out.
    pub branch: Option<String>,
    /// The newest first.
    pub commits: Vec<Commit>,
    pub commit_count: usize,
    /// The files that those commits change, or that are uncommitted.
    pub changed: Vec<String>,
    pub changed_count: usize,
    pub uncommitted: Vec<String>,
    pub uncommitted_count: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Commit {
    pub id: String,
    pub subject: String,
}

/// An agent's tasks since a person last started it, by their state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct TaskCounts {
    pub queued: usize,
    pub running: usize,
    pub passed: usize,
    pub ended: usize,
    pub failed: usize,
    pub cancelled: usize,
}

impl TaskCounts {
    pub fn of(states: impl IntoIterator<Item = TaskState>) -> Self {
        let mut counts = Self::default();
        for state in states {
            *match state {
                TaskState::Queued => &mut counts.queued,
                TaskState::Running => &mut counts.running,
                TaskState::Passed => &mut counts.passed,
                TaskState::Ended => &mut counts.ended,
                TaskState::Failed => &mut counts.failed,
                TaskState::Cancelled => &mut counts.cancelled,
            } += 1;
        }
        counts
    }

    pub fn by_state(&self) -> [(TaskState, usize); 6] {
        [
            (TaskState::Passed, self.passed),
            (TaskState::Failed, self.failed),
            (TaskState::Ended, self.ended),
            (TaskState::Cancelled, self.cancelled),
            (TaskState::Running, self.running),
            (TaskState::Queued, self.queued),
        ]
    }

    /// Without those that were cancelled.
    pub fn total(&self) -> usize {
        self.queued + self.running + self.passed + self.ended + self.failed
    }

    /// Such as `2 passed, 1 running`.
    pub fn describe(&self) -> String {
        let some = self.by_state().into_iter().filter(|(_, count)| *count > 0);
        some.map(|(state, count)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
    }
}
