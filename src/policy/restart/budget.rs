//! What an agent has used up since a person last started it: time, restarts, a fresh start and piped input.

use std::time::Duration;

use crate::model::units::show_length;
use crate::model::{Settings, text};
use crate::policy::Moment;
use crate::policy::dice::Dice;
use crate::policy::record::stored_as;

/// After this many restarts with no turn completed, the conversation itself is the suspect.
const FRUITLESS_RESTARTS: u32 = 2;

/// Past this many restarts the delay no longer grows, so without a limit no more need be remembered.
const RESTARTS_REMEMBERED: u32 = 32;

/// How long sheepdog goes on trying when the CLI cannot start, or when sheepdog lacks a terminal, a
/// descriptor or a process to launch it with.
const LAUNCH_PATIENCE: Duration = Duration::from_hours(1);

/// A CLI's update is over within this long. After that, the CLI may be failing to open the conversation.
const UPDATE_PATIENCE: Duration = Duration::from_mins(1);

/// So many failures of a CLI to start are not worth an alert. By default they take a few seconds.
const QUIET_FAILURES: u32 = 4;

/// No limit bounds the retries of a launch, so a `backoff` of zero must not make them spin.
const LEAST_LAUNCH_GAP: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, Default)]
pub struct Budget {
    started: Moment,
    restarts: u32,
    /// The restarts that are still within `restart_window`.
    recent: Vec<Moment>,
    /// Restarts since a turn was last completed.
    fruitless: u32,
    /// One of those restarts was a fresh start.
    has_started_fresh: bool,
    /// Until a first run has been executed, a person is waiting for the outcome, so no launch is retried.
    has_launched: bool,
    /// Since when launches have failed through no fault of the agent's, and how many times.
    held_up: Option<(Moment, u32)>,
    /// A run has taken piped input.
    was_fed: bool,
    /// The agent has been restarted for a refused login, and no tool has begun and no turn been completed since.
    has_retried_login: bool,
}

stored_as!(struct Budget => Budget {
    started, restarts, recent, fruitless, has_started_fresh, has_launched, held_up, was_fed, has_retried_login,
});

/// Whose fault it is that a launch has failed.
#[derive(Clone, Copy, PartialEq)]
pub enum Blame {
    Sheepdog,
    Cli,
}

/// Another try at a launch.
pub struct Retry {
    pub delay: Duration,
    pub is_first: bool,
    pub is_worth_an_alert: bool,
}

impl Budget {
    pub fn new(now: Moment) -> Self {
        Self { started: now, ..Self::default() }
    }

    /// When a person last started the agent.
    pub fn started(&self) -> Moment {
        self.started
    }

    pub fn restarts(&self) -> u32 {
        self.restarts
    }

    pub fn has_launched(&self) -> bool {
        self.has_launched
    }

    pub fn was_fed(&self) -> bool {
        self.was_fed
    }

    pub fn has_started_fresh(&self) -> bool {
        self.has_started_fresh
    }

    /// Whether resuming has failed so often that the conversation should be given up.
    pub fn is_resuming_futile(&self) -> bool {
        self.fruitless >= FRUITLESS_RESTARTS || self.has_started_fresh
    }

    pub fn is_held_up(&self) -> bool {
        self.held_up.is_some()
    }

    pub fn has_outlasted_an_update(&self, now: Moment) -> bool {
        self.held_up.is_some_and(|(since, _)| now - since >= UPDATE_PATIENCE)
    }

    pub fn note_launch(&mut self) {
        self.has_launched = true;
    }

    pub fn note_fed(&mut self) {
        self.was_fed = true;
    }

    /// The agent has got somewhere, so the restarts so far say nothing against its conversation.
    pub fn note_success(&mut self) {
        self.has_retried_login = false;
        self.fruitless = 0;
        self.has_started_fresh = false;
    }

    /// Whatever the last task has used up is not held against the next, except for the time.
    pub fn begin_task(&mut self) {
        *self = Self { restarts: self.restarts, has_launched: self.has_launched, ..Self::new(self.started) };
    }

    pub fn has_retried_login(&self) -> bool {
        self.has_retried_login
    }

    pub fn set_retried_login(&mut self, has_retried: bool) {
        self.has_retried_login = has_retried;
    }

    pub fn note_fruitless(&mut self) {
        self.fruitless += 1;
    }

    pub fn spend_fresh_start(&mut self) {
        self.has_started_fresh = true;
    }

    pub fn spend_restart(&mut self, now: Moment) {
        self.restarts += 1;
        self.recent.push(now);
    }

    /// Adds to the number that people are shown, without counting against `restart_limit`.
    pub fn count_free_restarts(&mut self, count: u32) {
        self.restarts += count;
    }

    /// Whatever held the launch up has passed, so the next failure counts against the agent.
    pub fn end_hold_up(&mut self) {
        self.held_up = None;
    }

    /// The number of restarts within the window, or the end of a sentence that says why there is no other.
    pub fn allow_restart(&mut self, settings: &Settings, now: Moment) -> Result<u32, String> {
        self.end_hold_up();
        self.recent.retain(|at| now - *at < settings.restart_window);
        let kept = settings.restart_limit.unwrap_or(RESTARTS_REMEMBERED);
        self.recent.drain(..self.recent.len().saturating_sub(kept as usize));
        let earlier = self.recent.len() as u32;
        if !settings.recover {
            return Err("and `recover` is off".into());
        }
        if settings.restart_limit.is_some_and(|limit| earlier >= limit) {
            let restarts = text::count(earlier as usize, "restart");
            return Err(format!("after {restarts} in {}", show_length(settings.restart_window)));
        }
        Ok(earlier)
    }

    /// The same for a launch that failed through no fault of the agent's, which spends no restart.
    pub fn allow_retry(
        &mut self,
        blame: Blame,
        settings: &Settings,
        dice: &mut Dice,
        now: Moment,
    ) -> Result<Retry, String> {
        let (since, failures) = self.held_up.unwrap_or((now, 0));
        if blame == Blame::Cli && !settings.recover {
            return Err("and `recover` is off".into());
        }
        if now - since >= LAUNCH_PATIENCE {
            return Err(format!("after trying for {}", show_length(LAUNCH_PATIENCE)));
        }
        self.held_up = Some((since, failures + 1));
        Ok(Retry {
            delay: Self::backoff(failures + 1, settings, dice).max(LEAST_LAUNCH_GAP),
            is_first: failures == 0,
            is_worth_an_alert: failures == if blame == Blame::Cli { QUIET_FAILURES } else { 0 },
        })
    }

    /// The wait after that many failures.
    pub fn backoff(failures: u32, settings: &Settings, dice: &mut Dice) -> Duration {
        let Some(doublings) = failures.checked_sub(1) else { return Duration::ZERO };
        dice.jitter(settings.backoff.saturating_mul(1 << doublings.min(24))).min(settings.backoff_max)
    }
}
