//! What the daemon and the keepers hold at a calm moment.

use std::fs;

use super::arena::Arena;
use super::checks::Breach;
use super::flock::Agent;
use crate::support::Process;

/// What may be added without a leak: the store's cache fills, and allocators keep what they were given.
const DAEMON_SLACK_KIB: u64 = 6 << 10;
const KEEPER_SLACK_KIB: u64 = 512;

#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    descriptors: usize,
    /// Resident, and not from a file.
    kibibytes: u64,
}

#[derive(Debug)]
pub struct Weights {
    daemon: Weight,
    /// The most that any keeper has of each.
    keeper: Weight,
}

impl Weight {
    fn of(found: &Process) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{}/status", found.pid())).ok()?;
        let anonymous = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
        Some(Self {
            descriptors: fs::read_dir(format!("/proc/{}/fd", found.pid())).ok()?.count(),
            kibibytes: anonymous.split_whitespace().next()?.parse().ok()?,
        })
    }

    fn exceeds(self, before: Self, slack: u64) -> bool {
        self.descriptors > before.descriptors || self.kibibytes > before.kibibytes + slack
    }
}

impl Weights {
    pub fn take(arena: &Arena, agents: &[Agent]) -> Option<Self> {
        let daemon = arena.daemon()?;
        let keepers: Vec<_> = agents.iter().filter_map(|agent| agent.keeper(arena)).collect();
        let mut own = Weight::of(&daemon)?;
        // Each keeper accounts for a link, and one that it started itself for another to wait on.
        let accounted = keepers.len() + keepers.iter().filter(|keeper| keeper.parent == daemon.pid()).count();
        own.descriptors = own.descriptors.checked_sub(accounted)?;
        let keeper = keepers.iter().filter_map(Weight::of).reduce(|most, next| Weight {
            descriptors: most.descriptors.max(next.descriptors),
            kibibytes: most.kibibytes.max(next.kibibytes),
        })?;
        Some(Self { daemon: own, keeper })
    }

    pub fn growth_since(&self, before: &Self) -> Vec<Breach> {
        let has_grown = self.daemon.exceeds(before.daemon, DAEMON_SLACK_KIB)
            || self.keeper.exceeds(before.keeper, KEEPER_SLACK_KIB);
        Vec::from_iter(has_grown.then(|| ("sheepdog".into(), format!("it grew from {before:?} to {self:?}"))))
    }
}
