//! The process tree as a source: whether the CLI is waiting for a command, such as a tool or a user's hook.
//!
//! The keeper reports the youngest command in the tree. It is the one that the CLI waits for only if it began
//! after the CLI's last step. An older one has been left in the background.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::Settings;
use crate::policy::Moment;
use crate::policy::record::stored_as;
use crate::protocol::keeper::{RunningCommand, Vitals};

/// A process's start time is rounded down to a tick of the kernel's clock.
pub(super) const TICK: Duration = Duration::from_millis(20);

/// A user's hook runs beside sheepdog's own, and may have started first. This also allows for the delay of a
/// snapshot.
pub(super) const HEAD_START: Duration = Duration::from_secs(2);

/// A shorter command may be a status line, which runs again and again during a hang.
const LONG: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Commands {
    /// A command that began before this is in the background.
    horizon: Option<Timestamp>,
    /// When the command was last seen to do work.
    worked_at: Option<Moment>,
    /// When the youngest command began.
    began_at: Option<Moment>,
    /// When the run began its first tool. An older command is the CLI's own, such as an MCP server.
    first_tool_at: Option<Timestamp>,
}

stored_as!(struct Commands => Commands { horizon, worked_at, first_tool_at } without { began_at });

impl Commands {
    pub fn awaited<'a>(&self, vitals: &'a Vitals) -> Option<&'a RunningCommand> {
        vitals.command.as_ref().filter(|command| self.horizon.is_some_and(|at| command.started_at >= at))
    }

    /// Whether a command is running that a tool may have started, in the background or not.
    pub fn has_one_of_a_tool(&self, vitals: &Vitals) -> bool {
        vitals.command.as_ref().zip(self.first_tool_at).is_some_and(|(it, at)| it.started_at >= at - TICK)
    }

    pub fn note_tool(&mut self, at: Timestamp) {
        self.first_tool_at.get_or_insert(at);
    }

    pub fn worked_at(&self) -> Option<Moment> {
        self.worked_at
    }

    pub fn began_at(&self) -> Option<Moment> {
        self.began_at
    }

    /// The CLI has taken a step with no tool running, give or take `slack`.
    pub fn note_step(&mut self, at: Timestamp, slack: Duration) {
        self.horizon = at.checked_sub(slack).ok();
        self.worked_at = None;
    }

    /// The transcript shows a request from that time, so the CLI waits for no command that began before it.
    pub fn note_request(&mut self, at: Timestamp) {
        self.horizon = self.horizon.map(|horizon| horizon.max(at - TICK));
    }

    /// A tool has been running since then, although news that came late has shown a step after that.
    pub fn note_tool_since(&mut self, at: Timestamp) {
        self.horizon = self.horizon.into_iter().chain(at.checked_sub(HEAD_START).ok()).min();
    }

    /// Whether a command has ended that took long enough to owe the model a full deadline afterwards.
    pub fn has_long_one_ended(
        &self,
        vitals: &Vitals,
        before: &Vitals,
        settings: &Settings,
        wall: Timestamp,
    ) -> bool {
        let long = settings.thinking_timeout.map_or(LONG, |timeout| LONG.min(timeout / 2));
        let is_long =
            |command: &RunningCommand| wall.duration_since(command.started_at).unsigned_abs() >= long;
        self.awaited(before).is_some_and(is_long) && self.awaited(vitals).is_none()
    }

    pub fn take_vitals(&mut self, vitals: &Vitals, before: &Vitals, now: Moment, wall: Timestamp) {
        // The clock has been set back, which must not make every new command seem an old one.
        if self.horizon > Some(wall) {
            self.horizon = wall.checked_sub(LONG).ok();
        }
        let start = |vitals: &Vitals| vitals.command.as_ref().map(|command| command.started_at);
        if self.began_at.is_none() || start(vitals) != start(before) {
            let age = |at| u64::try_from(wall.duration_since(at).as_millis()).unwrap_or(0);
            self.began_at = start(vitals).map(|at| Moment(now.0.saturating_sub(age(at))));
        }
        let work =
            |vitals: &Vitals| vitals.command.as_ref().map(|command| (command.started_at, command.work));
        if self.awaited(vitals).is_some_and(|command| command.work > 0) && work(vitals) != work(before) {
            self.worked_at = Some(now);
        }
    }
}
