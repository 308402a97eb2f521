//! How long to wait before starting another daemon.

use std::time::Duration;
use std::{fmt, io};

use crate::model::Exit;
use crate::sys::process::Signal;

/// A daemon that ran this long had started successfully, whatever ended it.
const STABLE_AFTER: Duration = Duration::from_secs(10);

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(60);

/// A kill says nothing about the next daemon. The wait only keeps a tight loop from taking a whole core.
const LONGEST_AFTER_KILL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Exited(Exit),
    NotStarted(io::ErrorKind),
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(exit) => exit.fmt(f),
            Self::NotStarted(why) => write!(f, "could not be started ({why})"),
        }
    }
}

/// How the latest unbroken series of short-lived daemons ended, the latest last.
#[derive(Default)]
pub struct Backoff(Vec<End>);

impl Backoff {
    pub fn after(&mut self, end: End, lived: Duration) -> Duration {
        // Enough for the delay to reach its longest, even with two causes taking turns.
        const REMEMBERED: usize = 20;
        self.0.drain(
            ..if lived < STABLE_AFTER { self.0.len().saturating_sub(REMEMBERED) } else { self.0.len() },
        );
        let repeats = self.0.iter().filter(|earlier| **earlier == end).count();
        self.0.push(end);
        let was_killed = matches!(end, End::Exited(exit) if exit.signal == Some(Signal::KILL.as_raw()));
        let longest = if was_killed { LONGEST_AFTER_KILL } else { LONGEST_DELAY };
        repeats
            .checked_sub(1)
            .map_or(Duration::ZERO, |doublings| (FIRST_DELAY * (1 << doublings)).min(longest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILED: End = End::Exited(Exit { code: Some(1), signal: None });
    const KILLED: End = End::Exited(Exit { code: None, signal: Some(9) });

    fn delays(backoff: &mut Backoff, ends: &[End]) -> Vec<u128> {
        ends.iter().map(|end| backoff.after(*end, Duration::ZERO).as_millis()).collect()
    }

    #[test]
    fn the_same_early_end_doubles_the_delay_up_to_a_minute() {
        let delays = delays(&mut Backoff::default(), &[FAILED; 100]);
        assert_eq!((&delays[..5], delays[99]), (&[0, 250, 500, 1000, 2000][..], 60_000));
    }

    #[test]
    fn no_number_of_kills_delays_a_daemon_for_long() {
        let mut backoff = Backoff::default();
        delays(&mut backoff, &[FAILED; 100]);
        assert!(delays(&mut backoff, &[KILLED; 100]).iter().all(|delay| *delay <= 250));
    }

    #[test]
    fn a_daemon_that_lasts_resets_the_delay() {
        let mut backoff = Backoff::default();
        delays(&mut backoff, &[FAILED; 10]);
        assert_eq!(backoff.after(FAILED, STABLE_AFTER), Duration::ZERO);
    }
}
