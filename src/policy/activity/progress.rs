//! When a run last made progress, and the outputs that only look like progress.

use std::collections::VecDeque;
use std::time::Duration;

use super::{News, Update};
use crate::policy::Moment;
use crate::policy::record::stored_as;

/// The least time between two `progress` events.
const EVENT_GAP: Duration = Duration::from_secs(10);

/// Output that was seen this recently is a redraw.
const OUTPUTS_REMEMBERED: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Progress {
    at: Option<Moment>,
    /// The model has done something in this run, which has cost turns and money.
    has_spent: bool,
    /// That is only assumed, because no source could tell at the time.
    is_presumed: bool,
    /// When data last came in on a connection of a headless run.
    received_at: Option<Moment>,
    logged_at: Option<Moment>,
    outputs: VecDeque<u64>,
}

stored_as!(struct Progress => Progress { at, has_spent, is_presumed, received_at, logged_at, outputs });

impl Progress {
    pub fn at(&self) -> Option<Moment> {
        self.at
    }

    pub fn has_spent(&self) -> bool {
        self.has_spent
    }

    /// Whether a source has shown a step of the model in this run.
    pub(super) fn has_seen_step(&self) -> bool {
        self.has_spent && !self.is_presumed
    }

    pub fn received_at(&self) -> Option<Moment> {
        self.received_at
    }

    /// The model has taken a step, unless this is the CLI's reaction to sheepdog's own interrupt.
    pub(super) fn note_step(&mut self, update: &mut Update) {
        if !update.typing.has_just_interrupted(update.now) {
            self.note_sure_step(update);
        }
    }

    /// The same for a step that no interrupt can have caused.
    pub(super) fn note_sure_step(&mut self, update: &mut Update) {
        self.at = Some(update.now);
        self.has_spent = true;
        self.is_presumed = false;
        update.conversation.note_progress();
        update.news.extend([News::Progress, News::ModelAnswered]);
    }

    /// The same for the model's output, which no hook shows and the event log would otherwise lack.
    pub(super) fn note_output(&mut self, update: &mut Update) {
        if !update.typing.has_just_interrupted(update.now) {
            self.note_sure_step(update);
            self.log(update);
        }
    }

    /// Output that need not be a model's.
    pub(super) fn note_raw_output(&mut self, update: &mut Update) {
        self.at = Some(update.now);
        update.news.push(News::Progress);
        self.log(update);
    }

    pub(super) fn presume_spending(&mut self) {
        self.is_presumed = !self.has_seen_step();
        self.has_spent = true;
    }

    pub(super) fn note_data(&mut self, now: Moment) {
        self.received_at = Some(now);
    }

    /// True if the screen's output is new. The first output of a run is what it was started with.
    pub(super) fn take_output(&mut self, output: u64) -> bool {
        if self.outputs.contains(&output) {
            return false;
        }
        self.outputs.truncate(OUTPUTS_REMEMBERED - 1);
        self.outputs.push_front(output);
        self.outputs.len() > 1
    }

    fn log(&mut self, update: &mut Update) {
        if self.logged_at.is_none_or(|at| update.now - at >= EVENT_GAP) {
            self.logged_at = Some(update.now);
            update.news.push(News::ProgressToLog);
        }
    }
}
