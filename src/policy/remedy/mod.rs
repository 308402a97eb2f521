//! The remedy in hand. Evidence is saved first, and the remedy is applied once nothing holds it back.
//!
//! `plan` has the table of what holds back and what cancels each remedy, and `holds` says when a hold applies.

mod evidence;
pub mod holds;
mod plan;

use std::time::Duration;

use evidence::Captures;
pub use evidence::Case;
use holds::Obstacle;
pub use plan::{Change, Plan};

use super::Moment;
use super::record::stored_as;
use super::step::Step;
use crate::model::Trouble;

/// A remedy that has been held for longer takes its evidence anew, which also finds a debugger.
const FRESH_EVIDENCE: Duration = Duration::from_secs(90);

/// Only the methods here change the remedy in hand.
#[derive(Clone, Debug, Default)]
pub struct Remedies {
    in_hand: Option<InHand>,
    /// The remedies that have been typed for a stall or an API error since the last progress.
    nudges: usize,
    captures: Captures,
}

/// A remedy that has been decided on, and waits for its evidence or for a safe moment.
#[derive(Clone, Debug)]
struct InHand {
    plan: Plan,
    why: String,
    /// The obstacle that a person has been told of.
    held_by: Option<String>,
    /// When the evidence was asked for.
    captured_at: Moment,
}

stored_as!(struct Remedies => Remedies { in_hand, nudges, captures });
stored_as!(struct InHand => RemedyInHand { plan, why, held_by, captured_at });

impl Remedies {
    pub fn plan(&self) -> Option<Plan> {
        self.in_hand.as_ref().map(|remedy| remedy.plan)
    }

    pub fn is_free(&self) -> bool {
        self.in_hand.is_none()
    }

    /// Whether there is a remedy in hand that the change would cancel.
    pub fn would_cancel(&self, change: Change) -> bool {
        self.plan().is_some_and(|plan| plan.is_cancelled_by(change))
    }

    pub fn nudges(&self) -> usize {
        self.nudges
    }

    pub fn captures(&self) -> &Captures {
        &self.captures
    }

    /// What is wrong and why nothing is done about it, once a person has been told so.
    pub fn hindrance(&self) -> Option<String> {
        let InHand { why, held_by, .. } = self.in_hand.as_ref()?;
        Some(format!("{why}; no remedy is applied, because {}", held_by.as_ref()?))
    }

    /// Takes a remedy in hand, in place of any other, and asks for its evidence.
    pub fn propose(&mut self, plan: Plan, case: Case, step: &mut Step) {
        // Evidence is not taken again and again of a run that a person is looking into.
        let traced_at = self.captures.debugger_seen_at(step.now).filter(|_| !plan.is_ordered());
        let why = case.why.clone();
        // Evidence that is being saved is as fresh as new evidence.
        if !self.captures.is_busy() && traced_at.is_none() {
            self.captures.begin(case, step);
        }
        self.in_hand = Some(InHand { plan, why, held_by: None, captured_at: traced_at.unwrap_or(step.now) });
    }

    /// Saves evidence, with no remedy to follow.
    pub fn capture(&mut self, case: Case, step: &mut Step) {
        self.captures.begin(case, step);
    }

    /// False if the capture is not one of this run's.
    pub fn note_captured(&mut self, ticket: u64, is_traced: bool, now: Moment) -> bool {
        self.captures.note_done(ticket, is_traced, now)
    }

    pub fn stop_waiting_for_evidence(&mut self, now: Moment) {
        self.captures.forget_due(now);
    }

    /// Drops the remedy in hand if the table says that the change cancels it, and returns its plan.
    pub fn cancel(&mut self, change: Change) -> Option<Plan> {
        self.in_hand.take_if(|remedy| remedy.plan.is_cancelled_by(change)).map(|remedy| remedy.plan)
    }

    pub fn note_progress(&mut self) {
        self.nudges = 0;
        self.cancel(Change::Progress);
    }

    /// A remedy that is typed stays in hand until the keeper has accepted its first keystroke.
    pub fn note_first_key(&mut self) {
        if self.cancel(Change::FirstKeyTyped).is_some_and(Plan::counts_as_try) {
            self.nudges += 1;
        }
    }

    /// Progress that was only a reaction to the interrupt must not undo the nudge that then came to nothing.
    pub fn note_unheard(&mut self) {
        self.nudges = self.nudges.max(1);
    }

    /// What a person was told of has passed, so any other obstacle is news.
    pub fn forget_hindrance(&mut self) {
        if let Some(remedy) = &mut self.in_hand {
            remedy.held_by = None;
        }
    }

    pub fn note_applied(&mut self) {
        self.in_hand = None;
    }

    /// Returns the remedy and its reason if it is to be applied now. An alert that is put off lapses with the
    /// phase, so `may_alert` says that an alert would be raised at once.
    pub fn advance(
        &mut self,
        obstacle: Option<Obstacle>,
        may_alert: bool,
        step: &mut Step,
    ) -> Option<(Plan, String)> {
        let remedy = self.in_hand.as_mut().filter(|_| !self.captures.is_busy())?;
        match obstacle {
            Some(Obstacle::WorthTelling(obstacle)) if remedy.held_by.is_none() && may_alert => {
                remedy.held_by = Some(obstacle);
                let topic = remedy.plan.topic_when_held(step);
                step.alert(topic, self.hindrance()?);
            }
            Some(_) => {}
            None if step.now - remedy.captured_at > FRESH_EVIDENCE => {
                remedy.captured_at = step.now;
                let reason = step.trouble().map_or("held", Trouble::word);
                self.captures.begin(Case::new(reason, &remedy.why), step);
            }
            None => return Some((remedy.plan, remedy.why.clone())),
        }
        None
    }
}
