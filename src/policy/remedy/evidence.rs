//! The evidence that is being saved of a run, and whether it has shown a debugger.

use std::time::Duration;

use crate::policy::record::stored_as;
use crate::policy::step::Step;
use crate::policy::{Action, Moment};

/// A remedy waits no longer than this for its evidence.
const PATIENCE: Duration = Duration::from_secs(25);

/// How often a run that is being debugged is looked at again.
const DEBUGGER_PATIENCE: Duration = Duration::from_mins(5);

/// What evidence is saved for.
pub struct Case {
    /// The word in the name of the evidence's folder.
    reason: &'static str,
    pub(super) why: String,
    dump: bool,
}

impl Case {
    pub fn new(reason: &'static str, why: impl Into<String>) -> Self {
        Self { reason, why: why.into(), dump: false }
    }

    /// A dump pauses the process, so it is kept for when the process is about to be lost.
    pub fn with_dump(self, dump: bool) -> Self {
        Self { dump, ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Captures {
    /// The ticket of each capture under way, and when to stop waiting for it.
    awaited: Vec<(u64, Moment)>,
    /// When evidence last showed a debugger.
    traced_at: Option<Moment>,
}

stored_as!(struct Captures => Captures { awaited, traced_at });

impl Captures {
    pub fn is_busy(&self) -> bool {
        !self.awaited.is_empty()
    }

    pub fn due(&self) -> Option<Moment> {
        self.awaited.iter().map(|(_, due)| *due).min()
    }

    pub fn debugged_until(&self) -> Option<Moment> {
        self.traced_at.map(|at| at + DEBUGGER_PATIENCE)
    }

    /// When a debugger was seen, unless that is too long ago to count.
    pub(super) fn debugger_seen_at(&self, now: Moment) -> Option<Moment> {
        self.traced_at.filter(|at| now < *at + DEBUGGER_PATIENCE)
    }

    pub(super) fn begin(&mut self, Case { reason, why, dump }: Case, step: &mut Step) {
        let ticket = step.ticket();
        self.awaited.push((ticket, step.now + PATIENCE));
        step.act(Action::Capture { ticket, reason, why, dump });
    }

    pub(super) fn note_done(&mut self, ticket: u64, is_traced: bool, now: Moment) -> bool {
        let Some((_, due)) = self.awaited.iter_mut().find(|(awaited, _)| *awaited == ticket) else {
            return false;
        };
        // The remedy follows on a timer, so that news which is waiting behind this report is heard first.
        *due = now;
        self.traced_at = is_traced.then_some(now);
        true
    }

    pub(super) fn forget_due(&mut self, now: Moment) {
        self.awaited.retain(|(_, due)| *due > now);
    }
}
