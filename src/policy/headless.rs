//! A run that does one task and exits: its JSON lines, its result, and a failure to exit after that.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ladder::Plan;
use super::life::{Life, Step};
use super::run::Run;
use super::{CliEvent, Failure, Moment};
use crate::model::{Phase, Trouble};

/// How long it may take to exit after its result, unless `thinking_timeout` is shorter.
const EXIT_PATIENCE: Duration = Duration::from_mins(1);

/// An answer that is still arriving has brought data within this long.
const STREAM_GAP: std::ops::RangeInclusive<Duration> = Duration::from_secs(5)..=Duration::from_secs(30);

/// Its work seems to be over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Conclusion {
    at: Moment,
    /// It has said so in a JSON line. A hook may also be followed by more work.
    is_printed: bool,
    /// It may be waiting for a command that it left running, to go on when that ends.
    has_background: bool,
}

impl Run {
    /// A keeper repeats its latest lines to each new daemon, and their numbers tell which are new.
    pub fn hear_line(&mut self, number: u64, heard: CliEvent, step: &mut Step) {
        if number > self.lines_heard {
            self.lines_heard = number;
            step.life.conversation.session = heard.session.clone().or(step.life.conversation.session.take());
            self.hear(heard, step);
        }
    }

    pub fn await_exit(&mut self, has_background: bool, step: &Step) {
        let is_printed = self.result.as_ref().is_some_and(|result| result.is_printed);
        self.result =
            step.life.traits.headless.then_some(Conclusion { at: step.now, is_printed, has_background });
    }

    pub fn take_result(&mut self, message: Option<String>, failure: Option<Failure>, step: &mut Step) {
        // A hook's word on the error has a code behind it, and so comes first.
        match self.work.failure.clone().or(failure) {
            Some(failure) => self.fail_turn(failure, step),
            None if self.work.turn || self.work.turns == 0 => self.complete_turn(message, step),
            None => {}
        }
        let has_background = self.result.as_ref().is_some_and(|result| result.has_background);
        self.result = Some(Conclusion { at: step.now, is_printed: true, has_background });
        self.work.printed_at = Some(step.wall);
    }

    /// Late hooks may open a turn again whose result has been printed. Its end brings that result back.
    pub fn recall_result(&mut self, completed_at: Timestamp) {
        if let Some(result) = &mut self.result {
            result.is_printed |= Some(completed_at) <= self.work.printed_at;
        }
    }

    /// The API error that its output ended on, for a CLI that has no other way to say so.
    pub fn take_last_words(&mut self, failure: Failure, step: &mut Step) {
        if self.work.failure.is_none() {
            self.work.began = true;
            self.note_turn(step);
            self.fail_turn(failure, step);
        }
    }

    /// With neither hooks nor JSON lines, it is taken to have begun its task.
    pub fn presume_turn(&mut self, step: &mut Step) {
        if step.life.traits.headless && self.work.hooked_at.is_none() {
            self.note_turn(step);
            self.progress.has_spent = true;
        }
    }

    pub fn exit_due(&self, life: &Life) -> Option<Moment> {
        let (result, settings) = (self.result.as_ref()?, life.settings());
        let has_answered = result.is_printed || (self.lines_heard == 0 && self.vitals.has_printed);
        let may_go_on = self.vitals.takes_input || life.subagents.running() > 0 || life.phase.is_busy();
        if !has_answered || may_go_on || self.ladder.pending.is_some() {
            return None;
        }
        let patience = match result.has_background {
            true => settings.tool_timeout?,
            false => settings.thinking_timeout?.min(EXIT_PATIENCE),
        };
        Some(result.at.max(self.output_at) + patience)
    }

    pub fn dismiss(&mut self, step: &mut Step) {
        let why = "it has given its result, and has not exited";
        step.find_trouble(Trouble::Stalled, why);
        self.propose(Plan::Dismiss, "lingering", why.into(), true, step);
    }

    /// Until when a long answer is excused that shows nowhere but on its connection. Keep-alives look the
    /// same from outside, so `tool_timeout` bounds it.
    pub fn receiving_until(&self, life: &Life) -> Option<Moment> {
        let settings = life.settings();
        let at = self.progress.received_at.filter(|_| life.phase == Phase::Thinking)?;
        let until = at + settings.thinking_timeout?.clamp(*STREAM_GAP.start(), *STREAM_GAP.end());
        Some(settings.tool_timeout.map_or(until, |most| until.min(self.work.waiting_since + most)))
    }
}
