//! The detectors. Each owns its state, reads a run through a [`Subject`], and returns [`Finding`]s.

mod api_error;
mod goal;
pub mod limit;
mod loops;
pub mod memory;
mod mismatch;
mod ownership;
mod probe;
mod repaint;
pub mod stall;

pub use api_error::error_wait;

use self::api_error::ApiErrors;
use self::goal::Pursuit;
use self::limit::UsageLimit;
use self::loops::Loops;
use self::mismatch::Mismatches;
pub use self::ownership::Ownership;
use self::probe::Prober;
use self::repaint::Repaint;
use self::stall::Stalls;
use super::record::stored_as;
use super::remedy::{Case, Change, Plan};
use super::subject::Subject;
use crate::model::{Check, Fact, Topic, Trouble};

#[derive(Clone, Debug, Default)]
pub struct Detectors {
    pub stall: Stalls,
    pub probe: Prober,
    pub api_error: ApiErrors,
    pub loops: Loops,
    pub limit: UsageLimit,
    pub ownership: Ownership,
    pub mismatch: Mismatches,
    pub goal: Pursuit,
    pub repaint: Repaint,
}

stored_as!(struct Detectors => Detectors {
    stall, probe, api_error, loops, limit, ownership, mismatch, goal,
} without { repaint });

/// What a detector has found. `Run::accept` passes each finding to the part that it concerns.
pub enum Finding {
    Trouble(Trouble, String),
    /// That trouble is over, if it is the agent's.
    TroubleOver(Trouble, &'static str),
    /// The API is behind the trouble, so other agents may share it.
    ApiFault(Trouble, String),
    /// The run needs a remedy.
    Needs(Plan, Case),
    /// Something has changed that may cancel the remedy in hand.
    Changed(Change),
    /// The run has got over its stall or its error by itself.
    Recovered(String),
    /// The time so far is not to count against the run's phase.
    Excused,
    /// What sheepdog was about to type is no longer wanted.
    TypingMoot,
    /// The last turn was not seen through after all.
    TurnCutShort,
    /// The subagents that hooks have shown running can no longer be.
    SubagentsGone,
    /// The run is out of its loop, so it need no longer wait for a person.
    LoopOver(&'static str),
    /// The agent has begun to wait for a usage limit.
    Limited(String),
    WorthSaving(Case),
    WorthTelling(String),
    /// The same, on another topic than `trouble`.
    WorthTellingAs(Topic, String),
    WorthLogging(Fact),
    /// The answer to a person's `check`.
    Checked(Check),
    /// An alert waits for the CLI's version, which only the daemon can find out.
    VersionWanted,
}

impl Detectors {
    /// Forgets what held only for the previous run.
    pub fn begin_run(&mut self) {
        self.restart_waits();
        self.probe.begin_run();
        self.limit.begin_run();
        self.goal.begin_run();
        self.repaint = Repaint::default();
    }

    /// Forgets what has been done about the present wait.
    pub fn restart_waits(&mut self) {
        self.stall.allow_warning();
        self.api_error.forget();
    }

    /// Whether a missed deadline would mean anything. It does not while the run may be frozen, while its
    /// signals disagree, or while a remedy is in hand.
    pub fn may_judge_waits(&self, run: &Subject) -> bool {
        run.remedies.is_free()
            && !self.probe.is_in_doubt(run.settings())
            && !run.activity.turns().is_unsettled()
    }
}

fn escalate(run: &Subject, trouble: Option<Trouble>, case: Case) -> Finding {
    let plan = Plan::next(run, trouble);
    Finding::Needs(plan, case.with_dump(!plan.is_typed()))
}
