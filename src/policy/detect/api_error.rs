//! A turn that has ended on an API error which asking again may get past.

use std::time::Duration;

use super::{Finding, escalate, stall};
use crate::model::{Phase, Trouble};
use crate::policy::dice::Dice;
use crate::policy::record::stored_as;
use crate::policy::remedy::{Case, Change};
use crate::policy::subject::Subject;
use crate::policy::{Failure, FailureKind, Moment};

/// The wait before each remedy, in seconds. The last one repeats.
const WAITS: [u64; 5] = [5, 15, 30, 60, 120];

/// How long to leave the API alone after that many tries.
pub fn error_wait(tries: usize) -> Duration {
    Duration::from_secs(WAITS[tries.min(WAITS.len() - 1)])
}

#[derive(Clone, Debug, Default)]
pub struct ApiErrors {
    /// How long the present error is left alone.
    wait: Option<Duration>,
}

stored_as!(struct ApiErrors => ApiErrors { wait });

impl ApiErrors {
    pub fn retry_due(&self, run: &Subject) -> Option<Moment> {
        Some(run.activity.clock().since() + self.wait.filter(|_| !run.typing.is_remedy())?)
    }

    pub fn retry(&mut self, run: &Subject) -> Vec<Finding> {
        self.wait = None;
        let why = run.failure().map(Failure::clause).unwrap_or_default();
        vec![escalate(run, run.trouble(), Case::new("errored", why))]
    }

    pub fn forget(&mut self) {
        self.wait = None;
    }

    /// Notices a new error, and an error or a stall that has gone by itself.
    pub fn review(&mut self, run: &Subject, dice: &mut Dice) -> Vec<Finding> {
        let may_pass = |kind| {
            matches!(kind, FailureKind::Transient | FailureKind::ContextFull)
                || (kind == FailureKind::Login && run.may_retry_login)
        };
        let error = run.failure().filter(|failure| may_pass(failure.kind) && run.phase().is_idle());
        let is_in_hand = self.wait.is_some() || !run.remedies.is_free() || run.typing.is_remedy();
        let is_headless = run.context.is_headless();
        match (error, run.trouble()) {
            // The error is found anew once the run answers again.
            (_, Some(Trouble::Frozen)) => {
                self.wait = None;
                Vec::new()
            }
            // A headless CLI exits on such an error, and its end is judged instead.
            _ if run.activity.is_exiting_on_error(run.context) => vec![Finding::Changed(Change::Exiting)],
            _ if is_headless && run.activity.conclusion().is_some() => Vec::new(),
            (Some(error), _) if !is_in_hand && !is_headless => {
                // No wait renews a login, and no other agent shares a stale one.
                let is_login = error.kind == FailureKind::Login;
                let wait = dice.jitter(error_wait(run.remedies.nudges()));
                self.wait = Some(if is_login { Duration::ZERO } else { wait });
                found(error)
            }
            (None, Some(trouble @ (Trouble::Stalled | Trouble::Errored))) => {
                self.wait = None;
                gone(run, trouble)
            }
            _ => Vec::new(),
        }
    }
}

fn found(error: &Failure) -> Vec<Finding> {
    // A screen may show the error only after the turn has been taken for complete.
    let mut findings = vec![Finding::Trouble(Trouble::Errored, error.message.clone()), Finding::TurnCutShort];
    if error.kind == FailureKind::Transient {
        findings.push(Finding::ApiFault(Trouble::Errored, error.message.clone()));
    }
    findings
}

/// The run shows no error, although it has the trouble of a stall or an error.
fn gone(run: &Subject, trouble: Trouble) -> Vec<Finding> {
    let (phase, had_error) = (run.phase(), trouble == Trouble::Errored);
    let mut findings = Vec::new();
    if had_error && phase.is_busy() {
        findings.push(Finding::Changed(Change::SetGoing));
    }
    let has_moved_on = had_error || !phase.is_busy();
    let is_unaided = run.remedies.nudges() == 0 && !run.typing.is_remedy();
    // The hook that ends the nudged turn may have been lost.
    let has_answered = phase.is_idle() && !run.typing.is_remedy() && run.activity.transcript().is_over();
    let has_recovered = matches!(phase, Phase::NeedsYou | Phase::Limited)
        || (has_moved_on && is_unaided)
        || (had_error && has_answered);
    if has_recovered && !stall::is_at_input(run) {
        findings.extend([Finding::TypingMoot, Finding::Recovered(format!("it is {phase} now"))]);
    }
    findings
}
