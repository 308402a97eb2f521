//! Which of a run's hooks and JSON lines to believe. They may be late, repeated, or another CLI's.

use std::time::Duration;

use jiff::Timestamp;

use super::turns::Turns;
use crate::policy::record::stored_as;
use crate::policy::{CliEvent, Moment, Signal};

/// A hook that seems to be later than this may only show that a clock has been set back.
const LONGEST_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Hooks {
    /// The process that the agent's own hooks come from.
    sender: Option<u32>,
    /// When the latest of the agent's own hooks or lines was heard.
    heard_at: Option<Moment>,
    /// When the CLI sent the latest hook that began something, or that reported an error.
    begun_at: Option<Timestamp>,
    /// When the latest hook arrived that completed a turn, until the next turn begins or a person types.
    completed_at: Option<Timestamp>,
    /// When the CLI sent the latest hook that completed a turn.
    ended_at: Option<Timestamp>,
    /// The number of the latest JSON line.
    lines: u64,
    /// When the latest hook or line about the work arrived, by the clock that the transcript's times are from.
    arrived_at: Option<Timestamp>,
    /// The transcript has shown that hooks which the CLI owes do not arrive.
    have_stopped: bool,
}

stored_as!(struct Hooks => Hooks { sender, heard_at, begun_at, completed_at, lines, arrived_at, have_stopped } without { ended_at });

pub(super) fn is_just_before(sent_at: Option<Timestamp>, other: Option<Timestamp>) -> bool {
    sent_at.zip(other).is_some_and(|(sent_at, other)| {
        sent_at < other && other.duration_since(sent_at).unsigned_abs() <= LONGEST_DELAY
    })
}

impl Hooks {
    pub fn have_come(&self) -> bool {
        self.heard_at.is_some() && !self.have_stopped
    }

    pub fn have_stopped(&self) -> bool {
        self.have_stopped
    }

    pub(super) fn note_stopped(&mut self) {
        self.have_stopped = true;
    }

    /// Whether hooks have come, and none since then.
    pub(super) fn are_silent_since(&self, time: Timestamp) -> bool {
        self.have_come() && self.arrived_at.is_some_and(|at| at < time)
    }

    pub fn heard_at(&self) -> Option<Moment> {
        self.heard_at
    }

    pub fn completed_at(&self) -> Option<Timestamp> {
        self.completed_at
    }

    /// When the hook for that was sent.
    pub fn completion_sent_at(&self) -> Option<Timestamp> {
        self.completed_at.and(self.ended_at)
    }

    pub(super) fn forget_completion(&mut self) {
        self.completed_at = None;
    }

    pub fn sender(&self) -> Option<u32> {
        self.sender
    }

    pub fn has_lines(&self) -> bool {
        self.lines > 0
    }

    /// A keeper repeats its latest lines to each new daemon, and their numbers tell which are new.
    pub(super) fn admit_line(&mut self, number: u64) -> bool {
        let is_new = number > self.lines;
        self.lines = self.lines.max(number);
        is_new
    }

    pub(super) fn note(&mut self, event: &CliEvent, now: Moment, wall: Timestamp) {
        self.heard_at = Some(now);
        if event.signal != Signal::Quit {
            self.arrived_at = event.arrived_at.or(Some(wall));
        }
        self.have_stopped = false;
        match event.signal {
            Signal::TurnCompleted { .. } => {
                self.completed_at = self.arrived_at;
                self.ended_at = event.sent_at;
            }
            Signal::TurnStarted { .. } | Signal::TurnInterrupted => self.completed_at = None,
            _ => {}
        }
        self.sender = event.sender.or(self.sender);
    }

    pub(super) fn predates_beginning(&self, event: &CliEvent) -> bool {
        event.sent_at.is_some() && event.sent_at < self.begun_at
    }

    /// A CLI that one of the agent's tools started carries the run's marker too.
    pub(super) fn is_from_nested_cli(&self, event: &CliEvent, session: Option<&str>) -> bool {
        if let Some((own, sender)) = self.sender.zip(event.sender) {
            return own != sender;
        }
        let is_foreign = session.zip(event.session.as_deref()).is_some_and(|(own, other)| own != other);
        self.have_come()
            && is_foreign
            && !matches!(event.signal, Signal::SessionStarted { switched: true, .. })
    }

    /// Whether the event was sent before the latest beginning, and would undo what has begun since.
    pub(super) fn is_overtaken(&mut self, event: &CliEvent, turns: &Turns, wall: Timestamp) -> bool {
        use Signal::*;
        // A beginning in the future, or long after this event arrived, shows only that a clock has been set back.
        self.begun_at.take_if(|at| *at > wall || event.arrived_at.is_some_and(|it| *at > it + LONGEST_DELAY));
        self.ended_at.take_if(|at| *at > wall);
        let is_own = event.subagent.is_none() || matches!(event.signal, SubagentStarted { .. });
        if !is_own || event.sent_at.is_none() {
            return false;
        }
        let is_just_late = is_just_before(event.sent_at, self.begun_at);
        let is_of_ended_turn = (!turns.is_open() || turns.closing_due().is_some())
            && is_just_before(event.sent_at, self.ended_at);
        match event.signal {
            CompactionStarted { .. } if turns.tools() > 0 && self.predates_beginning(event) => true,
            ToolStarted { .. }
                if is_just_late && (turns.is_compacting() || event.sent_at < self.completed_at) =>
            {
                true
            }
            TurnStarted { .. } | ToolStarted { .. } | Asked { .. } | CompactionStarted { .. }
                if is_of_ended_turn =>
            {
                true
            }
            TurnStarted { .. } if turns.halted_for().is_some() && is_just_late => true,
            TurnStarted { .. }
            | ToolStarted { .. }
            | Asked { .. }
            | SubagentStarted { .. }
            | CompactionStarted { .. } => {
                self.begun_at = self.begun_at.max(event.sent_at);
                false
            }
            TurnFailed(_) if !self.predates_beginning(event) => {
                self.begun_at = event.sent_at;
                false
            }
            ToolsEnded
            | CompactionEnded
            | StillIdle
            | TurnCompleted { .. }
            | TurnInterrupted
            | TurnFailed(_) => self.predates_beginning(event),
            _ => false,
        }
    }
}
