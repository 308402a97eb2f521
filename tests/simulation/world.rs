//! What every part shares: the time, the dice, the model's API, and the record of what happened.

use std::collections::BTreeMap;
use std::fmt::{Arguments, Write};

use jiff::Timestamp;
use sheepdog::model::Fact;
use sheepdog::policy::{Moment, Now};

use crate::fault::Fault;
use crate::judge::Promise;

/// Milliseconds for which the machine has been running, or a length of time.
pub type Ms = u64;

pub const SECOND: Ms = 1000;
pub const MINUTE: Ms = 60 * SECOND;
pub const HOUR: Ms = 60 * MINUTE;
pub const NEVER: Ms = Ms::MAX;

const EPOCH: i64 = 1_800_000_000_000;

/// How often each thing happened.
pub type Tally = BTreeMap<(&'static str, &'static str), u64>;

pub struct World {
    pub now: Ms,
    /// How long the machine has been suspended, and how wrong its wall clock is.
    pub suspended: Ms,
    pub skew: i64,
    /// How much of `now` the daemon's clock has left out, and its reading at the last commit.
    pub uncounted: Ms,
    pub stored_clock: Ms,
    /// Faults have stopped, and people only finish what they have to.
    pub is_calm: bool,
    /// The daemon is to be killed before it does anything more.
    pub is_daemon_doomed: bool,
    pub api: Api,
    /// The agent whose turn it is.
    pub subject: Option<usize>,
    pub tally: Tally,
    pub breach: Option<(Promise, Option<usize>, String)>,
    pub trace: Option<Vec<(Option<usize>, String)>>,
    dice: fastrand::Rng,
    allowed: Vec<bool>,
}

/// When each of its troubles ends, in [`World::true_time`].
#[derive(Default)]
pub struct Api {
    pub down_until: Ms,
    pub hung_until: Ms,
    pub limited_until: Ms,
    pub stated_reset: Option<Ms>,
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        Self {
            now: 0,
            suspended: 0,
            skew: 0,
            uncounted: 0,
            stored_clock: 0,
            is_calm: false,
            is_daemon_doomed: false,
            api: Api::default(),
            subject: None,
            tally: Tally::new(),
            breach: None,
            trace: is_traced.then(Vec::new),
            allowed: Fault::ALL.iter().map(|_| dice.bool()).collect(),
            dice,
        }
    }

    pub fn true_time(&self) -> Ms {
        self.now + self.suspended
    }

    pub fn policy_time(&self) -> Now {
        Now { at: Moment(self.now - self.uncounted), wall: timestamp(self.true_time() as i64 + self.skew) }
    }

    pub fn allows(&self, fault: Fault) -> bool {
        !self.is_calm && self.allowed[fault as usize]
    }

    pub fn number(&mut self) -> u64 {
        self.dice.u64(..)
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.dice.u64(..bound)
    }

    pub fn one_in(&mut self, odds: u64) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// A moment that far ahead. Each doubling of the wait is as likely as any other.
    pub fn after(&mut self, least: Ms, most: Ms) -> Ms {
        let low = least << self.dice.u32(0..=(most / least).ilog2());
        self.now + self.dice.u64(low..=most.min(2 * low))
    }

    pub fn befalls(&mut self, fault: Fault, odds: u64) -> bool {
        let befalls = self.allows(fault) && self.one_in(odds);
        if befalls {
            self.count("fault", fault.name());
            self.note("FAULT", format_args!("{fault:?}"));
        }
        befalls
    }

    pub fn count(&mut self, sort: &'static str, what: &'static str) {
        *self.tally.entry((sort, what)).or_default() += 1;
    }

    /// Takes an event of the policy's.
    pub fn log(&mut self, fact: &Fact) {
        match fact {
            Fact::TroubleFound { trouble, .. } => self.count("trouble", trouble.word()),
            Fact::Remedy { remedy, .. } => self.count("remedy", remedy.word()),
            Fact::Alert { on, .. } => self.count("alert", on.word()),
            Fact::Phase { phase, .. } => self.count("phase", phase.word()),
            _ => {}
        }
        self.note("policy", format_args!("{fact:?}"));
    }

    pub fn note(&mut self, source: &str, what: Arguments) {
        let (Some(trace), None) = (&mut self.trace, &self.breach) else { return };
        let (hours, minutes, seconds) = (self.now / HOUR, self.now / MINUTE % 60, self.now / SECOND % 60);
        let mut line = format!("{hours:3}:{minutes:02}:{seconds:02}.{:03}", self.now % SECOND);
        let subject = self.subject.map(|index| format!("a{index}")).unwrap_or_default();
        write!(line, " {subject:2} {source:6} {what}").unwrap();
        trace.push((self.subject, line));
    }

    /// The first promise that does not hold ends the simulation.
    pub fn require(&mut self, holds: bool, promise: Promise, otherwise: Arguments) {
        if !holds && self.breach.is_none() {
            self.note("BROKEN", format_args!("{promise:?}: {otherwise}"));
            self.breach = Some((promise, self.subject, otherwise.to_string()));
        }
    }
}

pub fn timestamp(true_time: i64) -> Timestamp {
    Timestamp::from_millisecond(EPOCH + true_time).unwrap()
}
