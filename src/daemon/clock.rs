//! The policy's clock, which stands still while sheepdog is not running.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::policy::{Moment, Now};

/// With a deadline ahead no sleep is longer, which bounds a pause that could go unnoticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// Waking later than this after the alarm means that the daemon was stopped, starved or suspended.
const MOST_OVERSLEEP: Duration = Duration::from_millis(1000);

pub struct Clock {
    awake: Duration,
    read_at: Instant,
    /// How long it meant to sleep after the last reading.
    planned: Option<Duration>,
}

impl Clock {
    /// Carries on from a stored reading, so that the time without a daemon does not count either.
    pub fn resume(at: Moment) -> Self {
        Self { awake: Duration::from_millis(at.0), read_at: Instant::now(), planned: None }
    }

    pub fn moment(&self) -> Moment {
        Moment::default() + self.awake
    }

    /// When to wake for `deadline`.
    pub fn plan(&mut self, deadline: Option<Moment>) -> Option<Instant> {
        self.planned = deadline.map(|deadline| (deadline - self.moment()).min(LONGEST_SLEEP));
        self.planned.map(|planned| self.read_at + planned)
    }

    pub fn read(&mut self) -> Now {
        self.advance_to(Instant::now());
        Now { at: self.moment(), wall: Timestamp::now() }
    }

    /// After a late waking there is no telling when the pause began, so none of that sleep counts.
    fn advance_to(&mut self, instant: Instant) {
        let slept = instant - std::mem::replace(&mut self.read_at, instant);
        if self.planned.is_none_or(|planned| slept <= planned + MOST_OVERSLEEP) {
            self.awake += slept;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleep_counts_unless_it_overran() {
        let mut clock = Clock::resume(Moment(1000));
        let alarm = clock.plan(Some(Moment(3000))).unwrap();
        clock.advance_to(alarm);
        assert_eq!(clock.moment(), Moment(3000));

        let alarm = clock.plan(Some(Moment(360_000))).unwrap();
        clock.advance_to(alarm + Duration::from_secs(60));
        assert_eq!(clock.moment(), Moment(3000));
    }
}
