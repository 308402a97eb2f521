//! The CLI's transcript as a source: what the conversation was waiting for when it was last read.

use std::time::Duration;

use jiff::Timestamp;

use crate::policy::record::stored_as;
use crate::policy::{Moment, Trace};

/// A hook that the transcript shows to be owed may still be on its way for this long.
const HOOK_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Transcript {
    /// Nothing until the run has recorded a step.
    trace: Option<Trace>,
    stepped_at: Option<Timestamp>,
    /// Since when the transcript has shown a whole command or turn for which no hook has come.
    unhooked_since: Option<Moment>,
    /// The model has produced something in this run.
    has_output: bool,
}

stored_as!(struct Transcript => Transcript { trace, stepped_at, unhooked_since, has_output });
stored_as!(enum Trace => Trace { Model, Tool(what), Over(answer), CutShort });

impl Transcript {
    pub fn tool(&self) -> Option<&str> {
        if let Some(Trace::Tool(what)) = &self.trace { Some(what) } else { None }
    }

    pub(super) fn tool_began_at(&self) -> Option<Timestamp> {
        self.tool().and(self.stepped_at)
    }

    pub fn awaits_model(&self) -> bool {
        self.trace == Some(Trace::Model)
    }

    /// Since when the conversation has waited for the model, if it does.
    pub(super) fn model_asked_at(&self) -> Option<Timestamp> {
        self.stepped_at.filter(|_| self.awaits_model())
    }

    pub fn has_output(&self) -> bool {
        self.has_output
    }

    /// Whether the model has completed its turn.
    pub fn is_over(&self) -> bool {
        matches!(self.trace, Some(Trace::Over(_)))
    }

    /// Whether an interrupt or an error has ended the turn.
    pub(super) fn is_cut_short(&self) -> bool {
        self.trace == Some(Trace::CutShort)
    }

    pub(super) fn cut_short_at(&self) -> Option<Timestamp> {
        self.stepped_at.filter(|_| self.is_cut_short())
    }

    pub(super) fn over_at(&self) -> Option<Timestamp> {
        self.stepped_at.filter(|_| self.is_over())
    }

    /// Whether the run has recorded a step, and so has opened its conversation.
    pub fn has_step(&self) -> bool {
        self.stepped_at.is_some()
    }

    /// Whether the latest step is from that time or later, and leaves a turn unfinished.
    pub(super) fn goes_on_since(&self, time: Timestamp) -> bool {
        matches!(self.trace, Some(Trace::Model | Trace::Tool(_))) && self.stepped_at >= Some(time)
    }

    pub fn describe(&self) -> String {
        match &self.trace {
            None => "nothing read in this run".into(),
            Some(Trace::Model) => "it waits for the model".into(),
            Some(Trace::Tool(what)) => format!("it waits for `{what}`"),
            Some(Trace::Over(_)) => "its turn is complete".into(),
            Some(Trace::CutShort) => "its turn was cut short".into(),
        }
    }

    /// When the hooks count as having stopped.
    pub fn hooks_due(&self) -> Option<Moment> {
        self.unhooked_since.map(|since| since + HOOK_PATIENCE)
    }

    pub(super) fn follow(&mut self, trace: Trace, at: Timestamp) {
        self.stepped_at = Some(at);
        self.trace = Some(trace);
    }

    pub(super) fn note_output(&mut self) {
        self.has_output = true;
    }

    /// A prompt has come, of which nothing has been read yet. It may only be queued behind a tool that is running.
    pub(super) fn forget(&mut self) {
        self.trace.take_if(|trace| !matches!(trace, Trace::Tool(_)));
    }

    /// The same, if the turn may have begun before the last look. An answer that nobody has taken is its own.
    pub(super) fn forget_end(&mut self) {
        self.trace.take_if(|trace| matches!(trace, Trace::Over(None) | Trace::CutShort));
    }

    /// The answer that has completed the turn. It is given once, so that it cannot pass for the next turn's.
    pub(super) fn take_answer(&mut self) -> Option<String> {
        if let Some(Trace::Over(answer)) = &mut self.trace { answer.take() } else { None }
    }

    pub(super) fn miss_hook(&mut self, now: Moment) {
        self.unhooked_since.get_or_insert(now);
    }

    pub(super) fn stop_missing_hooks(&mut self) {
        self.unhooked_since = None;
    }
}
