//! What is on disk about a run: its lock, and the record of its processes.
//!
//! If the keeper is killed, the daemon finds the run's processes by that record.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Tree;
use crate::keeper::take_if_due;
use crate::model::{Identity, RunId};
use crate::process::tree::{Marker, Record};
use crate::state::home::AgentDir;
use crate::state::lock::Lock;
use crate::sys::cgroup::Cgroup;
use crate::sys::process;

/// A look waits this long after activity, so that a process which the output announced has started.
const DELAY: Duration = Duration::from_millis(100);
/// The least time between two looks, so that a spinner costs little.
const LEAST_GAP: Duration = Duration::from_secs(1);

/// Further descendants are left to the marker and the cgroup.
const MOST_RECORDED: usize = 2048;

pub struct TreeRecorder {
    dir: AgentDir,
    cgroup: Option<Cgroup>,
    record: Record,
    /// A lock that could not be written, which each look tries again.
    unwritten_lock: Option<Lock>,
    due: Option<Instant>,
    last_look: Option<Instant>,
    /// There has been activity since the last look, so one more follows the next.
    is_active: bool,
}

impl TreeRecorder {
    /// Comes before the run starts, so that nothing is ever in a cgroup that is not on record.
    pub fn open(dir: AgentDir, run: &RunId) -> Self {
        let cgroup = Cgroup::create(run);
        let record = Record::new(&dir, run.clone(), cgroup.as_ref());
        let _ = record.write(&dir);
        let due = Some(Instant::now() + DELAY);
        Self { dir, cgroup, record, unwritten_lock: None, due, last_look: None, is_active: true }
    }

    pub fn cgroup(&self) -> Option<&Cgroup> {
        self.cgroup.as_ref()
    }

    /// On a full disk the agent reads as stopped for a while, which is better than its not running.
    pub fn write_lock(&mut self, run: &RunId, process: &Identity) {
        let lock = Lock { process: process.clone(), run: run.clone(), started_at: Timestamp::now() };
        if let Err(error) = lock.write(&self.dir.running_lock()) {
            tracing::warn!("cannot write the run's lock: {error}");
            self.unwritten_lock = Some(lock);
        }
    }

    /// For a run that never started, and so has no lock.
    pub fn discard(self) {
        self.record.discard(&self.dir);
    }

    pub fn close(self) {
        let lock = self.dir.running_lock();
        self.discard();
        let _ = std::fs::remove_file(lock);
    }

    pub fn note_activity(&mut self) {
        self.is_active = true;
        self.due.get_or_insert_with(|| {
            let soon = Instant::now() + DELAY;
            self.last_look.map_or(soon, |last| soon.max(last + LEAST_GAP))
        });
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.due
    }

    pub(super) fn record_if_due(&mut self, now: Instant, tree: &Tree, marker: &Marker) {
        if !take_if_due(&mut self.due, now) {
            return;
        }
        self.last_look = Some(now);
        let is_recorded = self.record(descendants(tree, marker));
        self.unwritten_lock.take_if(|lock| lock.write(&self.dir.running_lock()).is_ok());
        if std::mem::take(&mut self.is_active) || !is_recorded || self.unwritten_lock.is_some() {
            self.due = Some(now + LEAST_GAP);
        }
    }

    /// Writes the record if any of these processes is new. False if it has to be tried again.
    fn record(&mut self, found: Vec<Identity>) -> bool {
        if found.iter().all(|process| self.record.descendants.binary_search(process).is_ok()) {
            // A run is never empty, unless there was no descriptor to look with.
            return !found.is_empty();
        }
        self.record.descendants = found;
        let is_written = self.record.write(&self.dir).is_ok();
        if !is_written {
            // The next look then takes the descendants for new.
            self.record.descendants.clear();
        }
        is_written
    }
}

/// The run's processes, sorted.
fn descendants(tree: &Tree, marker: &Marker) -> Vec<Identity> {
    let mut found = Vec::new();
    process::descendants(std::process::id(), |below| {
        if found.len() == MOST_RECORDED || tree.is_helper(below) || marker.is_another_agents(below) {
            return false;
        }
        found.push(below.identity.clone());
        // What runs below a spared server is that server's, and must not look like the run's own.
        !tree.is_spared(below)
    });
    found.sort();
    found
}
