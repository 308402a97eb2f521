//! What an agent has left going at the end of its turn, and expects to be woken by.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::{Awaited, AwaitedKind, BackgroundTask, Settings};
use crate::policy::Moment;
use crate::policy::record::stored_as;

/// A CLI may wake this long after the time that it has stated.
const LATENESS: Duration = Duration::from_mins(5);

/// With no `busy_tool_timeout`, a command is not taken to be awaited for longer than this.
const LONGEST: Duration = Duration::from_hours(24);

/// Subagents are not among these, since hooks tell of their ends.
#[derive(Clone, Debug, Default)]
pub struct Waits {
    awaited: Vec<Awaited>,
    /// When the CLI listed them.
    since: Moment,
    /// When the last of the wake-ups is due.
    wakes_by: Option<Moment>,
}

stored_as!(struct Waits => Waits { awaited, since, wakes_by });

impl Waits {
    pub fn list(&self) -> &[Awaited] {
        &self.awaited
    }

    /// Until when the agent counts as waiting. A server that it has left running must not count for ever.
    pub fn until(&self, settings: &Settings) -> Option<Moment> {
        let is_open_ended = self.awaited.iter().any(|it| it.due.is_none());
        let limit = is_open_ended.then(|| self.since + settings.busy_tool_timeout.unwrap_or(LONGEST));
        limit.max(self.woken_by())
    }

    /// By when the agent should have had its last wake-up.
    pub fn woken_by(&self) -> Option<Moment> {
        self.wakes_by.map(|at| at + LATENESS)
    }

    /// The answer as the alert that the agent has finished should give it. Nothing if a wake-up will follow.
    pub fn qualify(&self, answer: &str) -> Option<String> {
        self.wakes_by.is_none().then(|| match self.awaited.as_slice() {
            [] => answer.into(),
            awaited => format!("{answer} (still running: {})", Awaited::describe(awaited)),
        })
    }

    pub(super) fn take_list(&mut self, tasks: &[BackgroundTask], now: Moment, wall: Timestamp) {
        self.awaited = tasks.iter().filter_map(BackgroundTask::awaited).collect();
        self.since = now;
        let last = self.awaited.iter().filter_map(|it| it.due).max();
        self.wakes_by =
            last.map(|due| now + Duration::try_from(due.duration_since(wall)).unwrap_or_default());
    }

    /// Takes the footer's word on background work that no hook lists. True if that work has just ended.
    pub(super) fn follow_footer(&mut self, words: Option<&str>, now: Moment) -> bool {
        let was_shown = self.awaited.extract_if(.., |it| it.kind == AwaitedKind::Background).count() > 0;
        if let Some(words) = words {
            self.awaited.push(Awaited { kind: AwaitedKind::Background, what: words.into(), due: None });
            self.since = if was_shown { self.since } else { now };
        }
        was_shown && words.is_none()
    }

    /// A turn has begun, which is what a wake-up that is due leads to.
    pub(super) fn drop_due(&mut self, wall: Timestamp) {
        self.awaited.retain(|it| it.due.is_none_or(|due| due > wall));
        self.wakes_by.take_if(|_| self.awaited.iter().all(|it| it.due.is_none()));
    }
}
