//! An agent that has lost the terminal that ran it, or the process that owns it.
//!
//! Such an agent is unreachable. After a while, and never in a turn, it is closed.

use super::Finding;
use crate::model::{Activity, Fact, LostTerminal, Phase, Trouble};
use crate::policy::Moment;
use crate::policy::record::stored_as;
use crate::policy::remedy::{Case, Change, Plan};
use crate::policy::step::Context;
use crate::policy::subject::Subject;
use crate::protocol::keeper::Vitals;

#[derive(Clone, Debug, Default)]
pub struct Ownership {
    /// How many terminals were attached at the latest snapshot.
    viewers: Option<usize>,
    /// A person has detached on purpose, so from then on the agent belongs to no terminal.
    is_released: bool,
    is_owner_gone: bool,
    /// Since when the agent has been unreachable and has had no order.
    lost_at: Option<Moment>,
    /// A person has asked for the agent to be closed without the wait.
    is_hurried: bool,
}

stored_as!(struct Ownership => Ownership { viewers, is_released, is_owner_gone, lost_at, is_hurried });

impl Ownership {
    pub fn is_released(&self) -> bool {
        self.is_released
    }

    /// Whether a `run` command is there to be given the exit code.
    pub fn has_caller(&self, context: &Context) -> bool {
        context.spec().foreground.is_some() && !self.is_released && self.viewers != Some(0)
    }

    pub fn lost_at(&self) -> Option<Moment> {
        self.lost_at
    }

    pub fn why_unreachable(&self, context: &Context) -> Option<&'static str> {
        let belongs_to_terminal = context.spec().foreground.is_some()
            && !self.is_released
            && context.settings().on_lost_terminal == LostTerminal::Close;
        match self.viewers {
            Some(1..) => None,
            _ if self.is_owner_gone => Some("its owner has exited"),
            Some(0) if belongs_to_terminal => Some("its terminal went away without a detach"),
            _ => None,
        }
    }

    pub fn close_due(&self, context: &Context) -> Option<Moment> {
        let (lost_at, shared) = (self.lost_at?, context.shared());
        Some(if self.is_hurried { lost_at } else { (lost_at + shared.orphan_age?).max(shared.first_sweep) })
    }

    pub fn take_vitals(&mut self, vitals: &Vitals) {
        self.viewers = Some(vitals.viewers);
        self.is_released |= vitals.released;
    }

    pub fn note_owner_gone(&mut self) {
        self.is_owner_gone = true;
    }

    /// Whoever still gives the agent orders can reach it, so the wait starts again.
    pub fn note_order(&mut self, now: Moment) {
        self.lost_at = self.lost_at.map(|_| now);
        self.is_hurried = false;
    }

    pub fn hurry(&mut self) {
        self.is_hurried = self.lost_at.is_some();
    }

    pub fn forget(&mut self) {
        *self = Self::default();
    }

    pub fn review(&mut self, run: &Subject) -> Vec<Finding> {
        let Some(why) = self.why_unreachable(run.context) else {
            self.lost_at = None;
            self.is_hurried = false;
            return vec![Finding::Changed(Change::CloseNotDue)];
        };
        let mut findings = Vec::new();
        if self.lost_at.is_none() {
            self.lost_at = Some(run.now);
            let (pid, command) = (run.lifecycle.pid(), run.context.command_line());
            findings.push(Finding::WorthLogging(Fact::OrphanFound { pid, command, spared: None }));
        }
        let has_waited = self.close_due(run.context).is_some_and(|due| due <= run.now);
        if !(has_waited && Self::is_between_turns(run) && run.typing.is_done()) {
            findings.push(Finding::Changed(Change::CloseNotDue));
        } else if run.remedies.is_free() {
            findings.push(Finding::Needs(Plan::Close, Case::new("unreachable", why)));
        }
        findings
    }

    /// Whether closing the run would cut no turn short. Waiting out a limit or an error is part of a turn.
    /// Waiting for a person who cannot come is not.
    pub fn is_between_turns(run: &Subject) -> bool {
        let vitals = run.display().vitals();
        match run.phase() {
            // The run is about to exit by itself, with its own result.
            _ if run.context.is_headless() && !vitals.takes_input => false,
            _ if run.activity.waits().until(run.settings()).is_some_and(|until| run.now < until) => false,
            _ if run.activity.looks_busy() == Some(true) => false,
            // A half-drawn screen may hide that a Stop hook has sent the turn on.
            _ if run.activity.looks_busy().is_none()
                && run.display().reported() == Some(Activity::Working) =>
            {
                false
            }
            Phase::NeedsYou if run.activity.turns().halted_for().is_some() => true,
            phase if phase.is_idle() || phase == Phase::NeedsYou => {
                matches!(run.trouble(), None | Some(Trouble::OverMemory))
            }
            // A generic agent that reports nothing has no turns to finish.
            Phase::Working => !run.context.converses() && vitals.status.is_none(),
            _ => false,
        }
    }
}
