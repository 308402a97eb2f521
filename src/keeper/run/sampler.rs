//! What only looking at a run's processes can tell: their memory, the command that is running, and whether an
//! answer is arriving.

use std::time::{Duration, Instant};

use super::Tree;
use super::youngest_command::YoungestCommand;
use crate::keeper::take_if_due;
use crate::protocol::keeper::Vitals;
use crate::sys::inspect::{self, Object, Sockets, Tcp, TcpState};
use crate::sys::process;

/// The time between two samples that a decision may rest on.
const SHORT_INTERVAL: Duration = Duration::from_secs(2);
/// The time between two measurements of memory that are only shown.
const LONG_INTERVAL: Duration = Duration::from_secs(15);

pub struct Sampler {
    has_memory_limit: bool,
    /// A headless run prints nothing while an answer streams in, so its connections are looked at.
    is_headless: bool,
    /// Missing for a generic agent, whose commands mean nothing to sheepdog.
    youngest: Option<YoungestCommand>,
    due: Option<Instant>,
    memory_measured_at: Option<Instant>,
}

impl Sampler {
    pub fn new(has_memory_limit: bool, is_headless: bool, has_screen: bool) -> Self {
        let youngest = (is_headless || has_screen).then(YoungestCommand::default);
        let mut sampler =
            Self { has_memory_limit, is_headless, youngest, due: None, memory_measured_at: None };
        sampler.plan();
        sampler
    }

    pub fn configure(&mut self, has_memory_limit: bool) {
        self.has_memory_limit = has_memory_limit;
        self.plan();
    }

    pub fn note_activity(&mut self) {
        if self.due.is_none() {
            self.plan();
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.due
    }

    /// Whether samples are needed while the run shows nothing. Otherwise only activity leads to one.
    fn is_continuous(&self) -> bool {
        self.has_memory_limit || self.is_headless
    }

    fn plan(&mut self) {
        let soon = Instant::now() + SHORT_INTERVAL;
        let last = self.memory_measured_at.filter(|_| !self.is_continuous() && self.youngest.is_none());
        let due = last.map_or(soon, |last| soon.max(last + LONG_INTERVAL));
        self.due = Some(self.due.map_or(due, |planned| planned.min(due)));
    }

    /// True if it has updated `vitals`.
    pub(super) fn sample_if_due(&mut self, now: Instant, tree: &Tree, vitals: &mut Vitals) -> bool {
        if !take_if_due(&mut self.due, now) {
            return false;
        }
        let measures_memory = self.has_memory_limit
            || vitals.memory == 0
            || self.memory_measured_at.is_none_or(|last| now - last >= LONG_INTERVAL);
        let mut sockets = self.is_headless.then(Sockets::default);
        let (mut memory, mut is_receiving) = (0, false);
        let mut found = process::descendants(std::process::id(), |found| {
            // What would outlive a restart is left out, since a restart could not help.
            if tree.is_helper(found) || tree.is_spared(found) {
                return false;
            }
            if measures_memory {
                memory += found.share_of_memory();
            }
            is_receiving = is_receiving || sockets.as_mut().is_some_and(|it| receives(found.pid(), it));
            true
        });
        found.retain(|it| !tree.is_helper(it) && !tree.is_spared(it));
        let command = self.youngest.as_mut().and_then(|youngest| youngest.look(tree.main.pid, &found));
        let has_command_changed = command != vitals.command;
        vitals.command = command;
        vitals.received += u64::from(is_receiving);
        if measures_memory {
            vitals.memory = memory;
            self.memory_measured_at = Some(now);
        }
        if self.is_continuous() {
            self.plan();
        }
        measures_memory || is_receiving || has_command_changed
    }
}

fn receives(pid: u32, sockets: &mut Sockets) -> bool {
    inspect::descriptors(pid, sockets).iter().any(|descriptor| match &descriptor.object {
        Object::Tcp(tcp) => is_receiving(tcp, inspect::SEES_SILENCE),
        _ => false,
    })
}

/// Where silence cannot be seen, any open connection may be bringing an answer.
fn is_receiving(tcp: &Tcp, sees_silence: bool) -> bool {
    match tcp.silence {
        Some(silence) => !tcp.unanswered && silence < SHORT_INTERVAL.as_secs_f64(),
        None => !sees_silence && tcp.state == TcpState::Open,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_connection_counts_as_receiving_only_where_silence_cannot_be_seen() {
        let end = ([127, 0, 0, 1], 443).into();
        let tcp = |state, silence| Tcp {
            state,
            local: end,
            peer: end,
            unread: 0,
            unsent: 0,
            silence,
            unanswered: false,
        };
        assert!(is_receiving(&tcp(TcpState::Open, None), false));
        assert!(!is_receiving(&tcp(TcpState::Listening, None), false));
        assert!(!is_receiving(&tcp(TcpState::Open, None), true));
        assert!(!is_receiving(&tcp(TcpState::Open, Some(60.0)), true));
    }
}
