//! Keeping the record of a run's tree up to date, in case this keeper is killed.

use std::time::{Duration, Instant};

use super::Keeper;
use crate::model::RunId;
use crate::process::reason_to_spare;
use crate::process::tree::{Marker, Record};
use crate::state::home::AgentDir;
use crate::state::lock::Lock;
use crate::sys::cgroup::Cgroup;
use crate::sys::process::{self, Process};

/// A count waits this long after activity, for whatever that announced to be started,
const DELAY: Duration = Duration::from_millis(100);
/// and comes no sooner than this after the last, so that a spinner costs little.
const LEAST_GAP: Duration = Duration::from_secs(1);

/// Further descendants are left to the marker and the cgroup.
const MOST_RECORDED: usize = 2048;

pub struct Census {
    pub cgroup: Option<Cgroup>,
    pub due: Option<Instant>,
    pub unwritten_lock: Option<Lock>,
    record: Record,
    last: Option<Instant>,
    /// There has been activity since the last count, so one more follows the next.
    is_active: bool,
}

impl Census {
    /// Comes before the run starts, so that nothing is ever in a cgroup that is not on record.
    pub fn open(dir: &AgentDir, run: &RunId) -> Self {
        let cgroup = Cgroup::create(run);
        let record = Record::new(dir, run.clone(), cgroup.as_ref());
        let _ = record.write(dir);
        let due = Some(Instant::now() + DELAY);
        Self { cgroup, due, unwritten_lock: None, record, last: None, is_active: true }
    }

    pub fn close(self, dir: &AgentDir) {
        self.record.discard(dir);
    }
}

impl Keeper {
    /// Only activity leads to a count, so that an idle agent never wakes its keeper.
    pub(super) fn note_activity(&mut self) {
        if self.gauges.due.is_none() {
            self.plan_reading();
        }
        let Some(census) = &mut self.census else { return };
        census.is_active = true;
        census.due.get_or_insert_with(|| {
            let soon = Instant::now() + DELAY;
            census.last.map_or(soon, |last| soon.max(last + LEAST_GAP))
        });
    }

    pub(super) fn take_census(&mut self, now: Instant) {
        let Some(census) = self.census.as_mut().filter(|census| census.due.is_some_and(|due| due <= now))
        else {
            return;
        };
        census.last = Some(now);
        census.due = std::mem::take(&mut census.is_active).then_some(now + LEAST_GAP);
        let Some(run) = &self.run else { return };
        let marker = Marker::new(&self.home, &self.name, &run.launch.run);
        let is_errand = |found: &Process| self.errands.iter().any(|errand| errand.pid == found.pid());
        let mut found = Vec::new();
        process::descendants(std::process::id(), |below| {
            if found.len() == MOST_RECORDED || is_errand(below) || marker.is_another_agents(below) {
                return false;
            }
            found.push(below.identity.clone());
            // What runs below a spared server is that server's, and must not look like the run's own.
            below.is(&run.process) || reason_to_spare(below, &self.keeper_settings.keep).is_none()
        });
        found.sort();
        // A run is never empty, unless there was no descriptor to look with.
        let mut has_failed = found.is_empty();
        if found.iter().any(|found| census.record.descendants.binary_search(found).is_err()) {
            census.record.descendants = found;
            if census.record.write(&self.dir).is_err() {
                // So that the next count finds them new, and tries again.
                census.record.descendants.clear();
                has_failed = true;
            }
        }
        census.unwritten_lock.take_if(|lock| lock.write(&self.dir.running_lock()).is_ok());
        if has_failed || census.unwritten_lock.is_some() {
            census.due = Some(now + LEAST_GAP);
        }
    }
}
