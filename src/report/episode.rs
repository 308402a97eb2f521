//! One trouble, from being found to what came of its remedies.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{Remedy, RunId, Trouble, words};

/// Not every agent shows progress. One that goes this long without more trouble has recovered too.
const PROBATION: Duration = Duration::from_mins(15);

/// A frozen agent is dumped some probes before it is found frozen, and not again.
const DUMP_LEAD: Duration = Duration::from_mins(5);

#[derive(Debug, Serialize)]
pub struct Episode {
    pub trouble: Trouble,
    pub why: String,
    pub found_at: Timestamp,
    pub cleared_at: Option<Timestamp>,
    pub cause: Option<String>,
    pub evidence: Option<PathBuf>,
    pub remedies: Vec<Remedy>,
    pub outcome: Verdict,
    /// Missing if no remedy was tried, or there is no telling.
    pub worked: Option<bool>,
    #[serde(skip)]
    run: Option<RunId>,
    /// Since its last remedy.
    #[serde(skip)]
    has_progressed: bool,
}

words! {
    Verdict {
        Ongoing = "ongoing",
        Recovered = "recovered",
        /// More trouble came before any progress did.
        Relapsed = "relapsed",
        Failed = "failed",
        /// A person stopped the agent, restarted it or typed at it.
        TakenOver = "taken_over",
    }
}

#[derive(Clone)]
pub struct Evidence {
    pub time: Timestamp,
    pub run: Option<RunId>,
    pub cause: String,
    pub path: PathBuf,
}

impl Episode {
    pub(super) fn new(trouble: Trouble, why: String, found_at: Timestamp, run: Option<RunId>) -> Self {
        Self {
            trouble,
            why,
            found_at,
            cleared_at: None,
            cause: None,
            evidence: None,
            remedies: Vec::new(),
            outcome: Verdict::Ongoing,
            worked: None,
            run,
            has_progressed: false,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.outcome == Verdict::Ongoing
    }

    /// If the evidence is about this episode, takes the cause and the path from it and returns true.
    pub(super) fn attach_evidence(&mut self, evidence: &Evidence) -> bool {
        let is_relevant = match self.trouble {
            // A crash's evidence is saved after the restart, and so perhaps after the trouble has cleared.
            Trouble::Crashed => self.cause.is_none() && evidence.time >= self.found_at,
            Trouble::Frozen => self.cause.is_none() && evidence.time + DUMP_LEAD >= self.found_at,
            _ => self.is_open() && evidence.time >= self.found_at,
        } && evidence.run == self.run;
        if is_relevant {
            // What the process was waiting for explains a hang or a crash, but not an error or a loop.
            let is_explained = matches!(self.trouble, Trouble::Frozen | Trouble::Stalled | Trouble::Crashed);
            let cause = if is_explained { &evidence.cause } else { &self.why };
            self.cause = Some(cause.clone());
            self.evidence = Some(evidence.path.clone());
        }
        is_relevant
    }

    pub(super) fn note_remedy(&mut self, remedy: Remedy) {
        if self.is_open() {
            super::keep(&mut self.remedies, remedy);
            self.has_progressed = false;
        }
    }

    pub(super) fn note_progress(&mut self) {
        self.has_progressed = true;
    }

    pub(super) fn clear(&mut self, time: Timestamp, why: &str) {
        if self.is_open() {
            self.end(if why.starts_with("a person") { Verdict::TakenOver } else { Verdict::Recovered }, time);
        }
    }

    /// The agent has been stopped, which clears any trouble in the same instant.
    pub(super) fn note_stop(&mut self, time: Timestamp) {
        if self.is_open() || self.cleared_at == Some(time) {
            self.end(Verdict::TakenOver, time);
        }
    }

    pub(super) fn note_failure(&mut self, time: Timestamp) {
        if self.is_open() {
            self.end(Verdict::Failed, time);
        }
        self.note_more_trouble(time);
    }

    /// A restart clears a trouble as soon as the new run is up, which does not show that it helped.
    pub(super) fn note_more_trouble(&mut self, time: Timestamp) {
        let cleared_at = self.cleared_at.unwrap_or(time);
        let is_on_probation = !self.has_progressed && time < cleared_at + PROBATION;
        if self.is_open() || (self.outcome == Verdict::Recovered && is_on_probation) {
            self.end(Verdict::Relapsed, cleared_at);
        }
    }

    fn end(&mut self, outcome: Verdict, time: Timestamp) {
        let was_treated = self.remedies.iter().any(|remedy| *remedy != Remedy::GiveUp);
        self.worked = (was_treated && outcome != Verdict::TakenOver).then_some(outcome == Verdict::Recovered);
        self.outcome = outcome;
        self.cleared_at = Some(time);
    }
}
