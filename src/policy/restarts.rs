//! What follows a run: what is a quit, what is a crash, how long to wait, and when to give up.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::Stage;
use super::conversation::Wish;
use super::ends::End;
use super::ladder::error_wait;
use super::life::Step;
use super::run::Run;
use super::{Action, Failure, FailureKind, Moment};
use crate::model::units::show_length;
use crate::model::{Phase, Remedy, Restart, Topic, Trouble, text};
use crate::protocol::keeper::Command;

/// After this many restarts with no turn completed, the conversation itself is the suspect.
const FRUITLESS_RESTARTS: u32 = 2;

/// How long sheepdog goes on trying when the CLI cannot start, or when it lacks a terminal, a descriptor
/// or a process to launch with.
const LAUNCH_PATIENCE: Duration = Duration::from_hours(1);

/// A CLI's update is over within this long. After that, it may be the conversation that it cannot open.
const UPDATE_PATIENCE: Duration = Duration::from_mins(1);

/// So many failures of a CLI to start are not worth an alert. By default they take a few seconds.
const QUIET_FAILURES: u32 = 4;

/// No budget bounds those tries, so a `backoff` of nothing must not make them spin.
const LEAST_LAUNCH_GAP: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Budget {
    /// Since a person started it.
    pub total: u32,
    /// The restarts that are still within the window.
    recent: Vec<Moment>,
    /// Restarts since a turn was last completed,
    fruitless: u32,
    /// and whether one of those was a fresh start.
    salvaged: bool,
    /// Until a run has started, a person is waiting to hear that it has, and is not kept waiting.
    pub has_launched: bool,
    /// Since when launches have failed through no fault of the agent's, and how many times.
    held_up: Option<(Moment, u32)>,
}

impl Budget {
    pub fn bore_fruit(&mut self) {
        (self.fruitless, self.salvaged) = (0, false);
    }

    pub fn note_salvage(&mut self) {
        self.salvaged = true;
    }

    /// Whatever held its launch up has passed, and the next try is the agent's to pay for.
    pub fn end_hold_up(&mut self) {
        self.held_up = None;
    }

    pub fn note_launch(&mut self) {
        self.has_launched = true;
    }
}

/// Whose fault it is that a launch has failed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Blame {
    Sheepdog,
    Cli,
}

/// What an end calls for.
pub(super) enum Verdict {
    Final(Phase, String),
    Again {
        wish: Wish,
        why: String,
        trouble: Option<Trouble>,
    },
    /// Wait for the reset.
    Limited(Failure),
    /// A CLI that has worked before has exited at once.
    CannotStart {
        why: String,
        /// It may be only the conversation that it cannot open.
        may_be_refusal: bool,
    },
}

impl Stage {
    pub fn follow(&mut self, verdict: Verdict, step: &mut Step) {
        let Self::Live(run) = self else { return };
        let (wish, why, trouble) = match verdict {
            Verdict::Again { why, .. }
            | Verdict::CannotStart { why, .. }
            | Verdict::Limited(Failure { message: why, .. })
                if step.settings().restart == Restart::Never =>
            {
                return self.finish(Phase::Failed, why, None, step);
            }
            Verdict::Again { wish, why, trouble } => (wish, why, trouble),
            Verdict::Limited(failure) => return self.await_reset(&failure, step),
            Verdict::CannotStart { why, may_be_refusal } => return self.await_cli(why, may_be_refusal, step),
            Verdict::Final(phase, why) => return self.finish(phase, why, None, step),
        };
        trouble.into_iter().for_each(|trouble| step.find_trouble(trouble, &why));
        if trouble == Some(Trouble::Errored) && wish != Wish::Salvage {
            step.note_outage(Trouble::Errored, &why);
        }
        let write_up = (trouble.is_some() && step.life.linked).then(|| (run.id.clone(), why.clone()));
        match run.weigh(wish, why, step) {
            Ok((wish, why)) => self.restart(wish, why, step),
            Err(why) => self.give_up(why, step),
        }
        // The write-up goes after a launch, so as not to delay it, but before the keeper is closed.
        if let Some((run, why)) = write_up {
            let ticket = step.ticket();
            step.life.write_up = Some((ticket, run));
            let close =
                step.actions.iter().position(|action| matches!(action, Action::Keeper(Command::Close(_))));
            let capture = Action::Capture { ticket, reason: "crashed", why, dump: false };
            step.actions.insert(close.unwrap_or(step.actions.len()), capture);
        }
    }

    /// Waits for a CLI to be able to start again. If that takes long, a fresh start follows each failure
    /// at once, so that the CLI has next to no time to be mended between the two.
    fn await_cli(&mut self, why: String, may_be_refusal: bool, step: &mut Step) {
        let Self::Live(run) = self else { return };
        if let Some(objection) = run.objection(&step.life.wish_to_repeat(), step) {
            return self.give_up(format!("{why}, and {objection}"), step);
        }
        let budget = &step.life.budget;
        let is_overdue = budget.held_up.is_some_and(|(since, _)| step.now - since >= UPDATE_PATIENCE);
        let may_start_fresh = !budget.salvaged
            && step.life.restraint().is_none()
            && run.objection(&Wish::Salvage, step).is_none();
        match may_be_refusal && is_overdue && may_start_fresh {
            true => self.launch(Wish::Trial, false, step),
            false => self.retry_launch(why, Blame::Cli, step),
        }
    }

    /// Waits for a usage limit with no run, which spends no restart.
    fn await_reset(&mut self, failure: &Failure, step: &mut Step) {
        let Self::Live(run) = self else { return };
        let why = failure.message.clone();
        let objection = match run.objection(&Wish::Resume(None), step) {
            None if !step.settings().recover => Some("`recover` is off"),
            None if !step.meet_limit(failure, run.limit_resets_at, false) => {
                Some("that is beyond limit_wait")
            }
            objection => objection,
        };
        if let Some(objection) = objection {
            return self.give_up(format!("{}; {objection}", failure.clause()), step);
        }
        step.clear_trouble("it is limited now");
        step.enter(Phase::Limited, Some(why.clone()));
        let wait = show_length(step.life.reset_due().unwrap_or_default() - step.now);
        step.command(Command::Notice(format!("{}: {why}; resuming in {wait}", step.life.spec.name)));
        *self = Self::Limited { why };
    }

    pub fn end_limit(&mut self, step: &mut Step) {
        let why = step.try_limit();
        step.remedy(Remedy::Restart, why);
        self.launch(Wish::Resume(None), false, step);
    }

    /// Starts the next run now or after a backoff, if the budget allows one.
    pub fn restart(&mut self, wish: Wish, why: String, step: &mut Step) {
        let (now, settings) = (step.now, step.settings().clone());
        step.life.budget.end_hold_up();
        let recent = &mut step.life.budget.recent;
        recent.retain(|at| now - *at < settings.restart_window);
        // Past this many the delay no longer grows, so without a limit they need not be remembered.
        recent.drain(..recent.len().saturating_sub(settings.restart_limit.unwrap_or(32) as usize));
        let earlier = recent.len() as u32;
        if !settings.recover {
            return self.give_up(format!("{why}, and `recover` is off"), step);
        }
        if settings.restart_limit.is_some_and(|limit| earlier >= limit) {
            let (restarts, window) =
                (text::count(earlier as usize, "restart"), show_length(settings.restart_window));
            return self.give_up(format!("{why}, after {restarts} in {window}"), step);
        }
        let is_api_down = step.life.traits.headless && step.life.trouble == Some(Trouble::Errored);
        let delay = match earlier {
            _ if is_api_down && wish != Wish::Salvage => step.jitter(error_wait(earlier as usize)),
            0 => Duration::ZERO,
            _ => step.backoff(earlier),
        };
        let when = match (step.life.paused, delay.is_zero()) {
            (Some(_), _) => " once it is unpaused".into(),
            (None, true) => String::new(),
            (None, false) => format!(" in {}", show_length(delay)),
        };
        if step.life.paused.is_some() {
            step.alert(Topic::Trouble, format!("{why}; it is restarted{when}"));
        }
        step.command(Command::Notice(format!("{}: {why}; restarting{when}", step.life.spec.name)));
        *self = Self::Backoff { until: now + delay, wish, why };
        if when.is_empty() {
            self.end_backoff(step);
        }
    }

    /// Tries a launch again that failed through no fault of the agent's, and so spends no restart.
    pub fn retry_launch(&mut self, why: String, blame: Blame, step: &mut Step) {
        let (since, failures) = step.life.budget.held_up.unwrap_or((step.now, 0));
        if blame == Blame::Cli && !step.settings().recover {
            return self.give_up(format!("{why}, and `recover` is off"), step);
        }
        if step.now - since >= LAUNCH_PATIENCE {
            return self.give_up(format!("{why}, after trying for {}", show_length(LAUNCH_PATIENCE)), step);
        }
        if failures == 0 {
            step.command(Command::Notice(format!("{}: {why}; trying again", step.life.spec.name)));
        }
        if failures == if blame == Blame::Cli { QUIET_FAILURES } else { 0 } {
            step.alert(Topic::Trouble, format!("{why}; trying again"));
        }
        step.life.budget.held_up = Some((since, failures + 1));
        let delay = step.backoff(failures + 1).max(LEAST_LAUNCH_GAP);
        *self = Self::Backoff { until: step.now + delay, wish: step.life.wish_to_repeat(), why };
    }

    pub fn end_backoff(&mut self, step: &mut Step) {
        let Self::Backoff { wish, why, .. } = self.clone() else { return };
        let is_unsaved = step.life.traits.saves_nothing && step.life.conversation.has_history;
        let budget = &mut step.life.budget;
        if budget.held_up.is_none() {
            budget.total += 1;
            budget.recent.push(step.now);
            match wish {
                Wish::Salvage => step.remedy(Remedy::FreshStart, format!("{why}; its history is lost")),
                Wish::Resume(_) | Wish::Advise(_) if is_unsaved => {
                    step.remedy(Remedy::FreshStart, format!("{why}; its flags keep it from saving a history"))
                }
                _ => step.remedy(Remedy::Restart, why),
            }
        }
        self.launch(wish, false, step);
    }
}

impl Step<'_> {
    /// The wait after that many failures, which is at least one.
    fn backoff(&mut self, failures: u32) -> Duration {
        let (first, longest) = (self.settings().backoff, self.settings().backoff_max);
        self.jitter(first.saturating_mul(1 << (failures - 1).min(24))).min(longest)
    }
}

impl Run {
    /// Judges an end that sheepdog did not bring about.
    pub fn verdict(&self, step: &Step) -> Verdict {
        let Some(End { exit, after_keys, .. }) = self.end else { unreachable!("a cleared run has ended") };
        let (traits, why) = (&step.life.traits, format!("it {exit}"));
        let again = |wish, why, crashed: bool| Verdict::Again {
            wish,
            why,
            trouble: crashed.then_some(Trouble::Crashed),
        };
        if self.quit {
            return Verdict::Final(Phase::Stopped, "a person quit it".into());
        }
        if after_keys && !exit.is_violent() {
            let phase = if exit.is_success() { Phase::Done } else { Phase::Stopped };
            return Verdict::Final(phase, format!("{why} at a person's keys"));
        }
        if let Some(failure) = self.work.failure.as_ref().filter(|_| traits.headless && exit.is_own()) {
            return after_error(failure);
        }
        if let Some(verdict) = self.verdict_on_attempt(exit, step) {
            return verdict;
        }
        if exit.is_success() {
            return match step.settings().restart {
                Restart::Always if traits.headless => again(Wish::Over, why, false),
                Restart::Always => again(Wish::Resume(None), why, false),
                _ => Verdict::Final(Phase::Done, why),
            };
        }
        let began = step.life.attempt.is_none();
        match (traits.converses && exit.is_own(), began) {
            (true, false) if !step.life.conversation.ever_began => {
                let advice = format!("`sheepdog logs {}` shows what it said", step.life.spec.name);
                Verdict::Final(Phase::Failed, format!("{why} before its conversation began; {advice}"))
            }
            // Its own result stands: a restart would renew a spending cap that it has just hit.
            (true, _) if traits.headless => Verdict::Final(Phase::Failed, why),
            _ => again(step.life.wish_to_repeat(), why, true),
        }
    }

    /// Why no other run may carry this one on, if so.
    fn objection(&self, wish: &Wish, step: &Step) -> Option<&'static str> {
        let traits = &step.life.traits;
        // Of a stream of prompts, there is no telling which were taken from the pipe and which answered.
        let holds_its_input = *wish != Wish::Salvage && step.life.can_resume() && !traits.streams_input;
        if (step.life.was_fed || self.end.as_ref().is_some_and(|end| end.fed)) && !holds_its_input {
            Some("the input that was piped to it cannot be given again")
        } else if traits.capped && self.progress.has_spent && *wish != Wish::Over {
            Some("a restart would renew its cap on turns or spending")
        } else {
            None
        }
    }

    /// Decides whether a restart resumes or starts fresh, or says why there can be none.
    fn weigh(&self, wish: Wish, why: String, step: &mut Step) -> Result<(Wish, String), String> {
        let window = step.settings().restart_window;
        let life = &mut *step.life;
        // A long turn that was getting somewhere is not failing, however often it is cut short.
        if self.progress.at.is_some_and(|at| at - self.launched >= window) {
            life.budget.bore_fruit();
        }
        let has_hung = self.intent.is_some() && life.trouble != Some(Trouble::OverMemory);
        // An API that is known to be down says nothing against the conversation.
        let is_excused =
            life.is_in_incident() || (life.traits.headless && life.trouble == Some(Trouble::Errored));
        let is_suspect = life.traits.converses && (life.conversation.cut_short || has_hung) && !is_excused;
        let (wish, why) = match wish {
            Wish::Resume(_)
                if is_suspect && (life.budget.fruitless >= FRUITLESS_RESTARTS || life.budget.salvaged) =>
            {
                (Wish::Salvage, format!("{why}, with no turn completed since its last restart"))
            }
            wish => (wish, why),
        };
        if let Some(objection) = self.objection(&wish, step) {
            return Err(format!("{why}, and {objection}"));
        }
        let life = &mut *step.life;
        if wish == Wish::Salvage && std::mem::replace(&mut life.budget.salvaged, true) {
            return Err(format!("{why}; a fresh start did not help"));
        }
        life.budget.fruitless += u32::from(is_suspect);
        Ok((wish, why))
    }
}

/// What a headless run's own exit calls for, when an API error was behind it.
fn after_error(failure: &Failure) -> Verdict {
    let again = |wish| Verdict::Again { wish, why: failure.clause(), trouble: Some(Trouble::Errored) };
    match failure.kind {
        FailureKind::Transient => again(Wish::Resume(None)),
        FailureKind::ContextFull => again(Wish::Salvage),
        FailureKind::Limit => Verdict::Limited(failure.clone()),
        FailureKind::NeedsPerson => Verdict::Final(Phase::Failed, failure.message.clone()),
    }
}
