//! What counts as progress, and what only looks like it.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::life::Step;
use super::run::Run;
use super::{Moment, Reading, Scene};
use crate::model::{Activity, Fact};
use crate::protocol::keeper::Vitals;

const EVENT_GAP: Duration = Duration::from_secs(10);

/// Output that was seen this recently is a redraw, not progress.
const OUTPUTS_REMEMBERED: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Progress {
    pub at: Option<Moment>,
    /// The model has done something in this run, which has cost turns and money.
    pub has_spent: bool,
    /// When data last came in on a connection of a headless run.
    pub received_at: Option<Moment>,
    logged_at: Option<Moment>,
    outputs: VecDeque<u64>,
}

impl Run {
    pub fn look_for_progress(&mut self, before: &Vitals, reading: Option<Reading>, step: &mut Step) {
        if self.vitals.received != before.received {
            self.progress.received_at = Some(step.now);
        }
        // A tool's own output is no progress.
        let is_new = reading.is_some_and(|reading| self.take_reading(reading, step));
        if is_new && self.work.tools.is_empty() {
            self.note_output(step);
        }
        // Where there is no screen or JSON to read, output is all that there is.
        let goes_by_output = match step.life.traits.converses {
            true => step.life.traits.headless && self.lines_heard == 0,
            false => step.settings().silence_timeout.is_some(),
        };
        let has_printed = self.vitals.output != before.output && self.work.tools.is_empty();
        if goes_by_output && has_printed && step.life.phase.is_busy() {
            self.progress.at = Some(step.now);
            self.forgive("it made progress", step);
            self.log_progress(step);
        }
    }

    /// True if the screen has new output of a turn's.
    fn take_reading(&mut self, reading: Reading, step: &mut Step) -> bool {
        let earlier = std::mem::replace(&mut self.reading, reading);
        // A half-drawn screen may come between a dialog and the input box.
        self.work.showed_dialog |= self.reading.scene == Scene::Dialog;
        if self.reading.input.is_some() && std::mem::take(&mut self.work.showed_dialog) {
            (self.work.asking, self.work.answered_at) = (None, Some(step.wall));
            self.note_dialog_closed(step);
        }
        self.note_dialog();
        if let Some(wait) = self.reading.retry_in.filter(|wait| Some(*wait) != earlier.retry_in) {
            self.work.excused_until = step.now + wait;
        }
        let outputs = &mut self.progress.outputs;
        let Some(output) = self.reading.output.filter(|output| !outputs.contains(output)) else {
            return false;
        };
        outputs.truncate(OUTPUTS_REMEMBERED - 1);
        outputs.push_front(output);
        if outputs.len() == 1 || self.reading.failure.is_some() {
            return false;
        }
        // A resumed conversation is drawn before the spinner is. A narrow screen may hide the spinner.
        let is_under_way = self.progress.at.is_some() || !self.resumed;
        let is_reported = self.work.turn && self.activity() == Some(Activity::Working) && is_under_way;
        // With no hooks, the turn that answers a nudge may come and go between two snapshots.
        let answers_nudge =
            self.work.hooked_at.is_none() && self.ladder.rung > 0 && !self.typing.has_unsent();
        if answers_nudge && self.reading.scene == Scene::Idle && self.typing.is_nudging() {
            (self.work.shown_turn, self.work.closing) = (true, None);
        }
        answers_nudge || (step.life.phase.is_busy() && (earlier.scene != Scene::Idle || is_reported))
    }

    /// Notes progress that no hook shows.
    pub fn note_output(&mut self, step: &mut Step) {
        if self.note_progress(step) {
            self.log_progress(step);
        }
    }

    /// Notes progress, unless it may be the stir of sheepdog's own interrupt.
    pub fn note_progress(&mut self, step: &mut Step) -> bool {
        let counts = !self.typing.is_stirring(step.now);
        if counts {
            (self.progress.at, self.progress.has_spent) = (Some(step.now), true);
            step.life.conversation.has_history |= step.life.conversation.cut_short;
            self.forgive("it made progress", step);
            step.life.note_model_answered();
        }
        counts
    }

    fn log_progress(&mut self, step: &mut Step) {
        if self.progress.logged_at.is_none_or(|at| step.now - at >= EVENT_GAP) {
            self.progress.logged_at = Some(step.now);
            step.record(Fact::Progress {});
        }
    }
}
