//! Walking a tree of processes where the kernel lets no process adopt the orphans below it.

use std::collections::{BTreeSet, HashSet};

use crate::sys::process::Process;

/// Beyond this many, the oldest of those that the latest walk did not meet are forgotten.
const MOST_REMEMBERED: usize = 4096;

/// What the kernel is asked.
pub trait Table {
    fn children(&self, parent: u32) -> Vec<Process>;
    /// The children of process 1, of which there are hundreds.
    fn orphans(&self) -> Vec<u32>;
    fn process(&self, pid: u32) -> Option<Process>;
    fn birth(&self, pid: u32) -> Option<Birth>;
    /// The pid of the process that began its session, which is not given out again while that lasts.
    fn session(&self, pid: u32) -> Option<u32>;
    fn has_variables(&self, process: &Process, entries: &[Vec<u8>]) -> bool;
}

/// Serial numbers count up from boot, and are never reused.
pub struct Birth {
    pub serial: u64,
    /// The parent's serial number when the process last forked or executed. The parent's death does not
    /// change it.
    pub parent: u64,
}

/// `tops` and everything below them, parents first. `enter` decides whether to look below a process.
pub fn walk(table: &impl Table, tops: Vec<Process>, mut enter: impl FnMut(&Process) -> bool) -> Vec<Process> {
    // One that loses its parent meanwhile can be listed twice.
    let (mut found, mut pids, mut sibling_groups) = (Vec::new(), HashSet::new(), vec![tops]);
    while let Some(siblings) = sibling_groups.pop() {
        for child in siblings.into_iter().filter(|child| pids.insert(child.pid())) {
            if enter(&child) {
                sibling_groups.push(table.children(child.pid()));
            }
            found.push(child);
        }
    }
    found
}

/// Decides which orphans belong to one process, the adopter. An orphan needs proof: an earlier walk met it or
/// its parent, it is still in the adopter's session, or it has the marker.
pub struct Adoption {
    adopter: u32,
    adopters_serial: u64,
    pub marker: Option<Vec<Vec<u8>>>,
    /// The serial numbers of the processes that walks have met, dead ones included.
    met: BTreeSet<u64>,
}

impl Adoption {
    pub fn new(table: &impl Table, adopter: u32) -> Self {
        let adopters_serial = table.birth(adopter).map_or(0, |birth| birth.serial);
        Self { adopter, adopters_serial, marker: None, met: BTreeSet::new() }
    }

    pub fn descendants(&mut self, table: &impl Table, enter: impl FnMut(&Process) -> bool) -> Vec<Process> {
        let mut tops = table.children(self.adopter);
        let orphans = table.orphans().into_iter().filter(|pid| *pid != self.adopter);
        tops.extend(orphans.filter_map(|pid| self.claim(table, pid)));
        let found = walk(table, tops, enter);
        self.remember(table, found.iter().map(Process::pid));
        found
    }

    /// The caller must have seen just now that they descend from the adopter.
    pub fn remember(&mut self, table: &impl Table, pids: impl IntoIterator<Item = u32>) {
        while self.met.len() > MOST_REMEMBERED {
            self.met.pop_first();
        }
        self.met.extend(pids.into_iter().filter_map(|pid| Some(table.birth(pid)?.serial)));
    }

    fn claim(&self, table: &impl Table, pid: u32) -> Option<Process> {
        let birth = table.birth(pid);
        // Most orphans are older than the adopter, which saves the more expensive checks.
        if birth.as_ref().is_some_and(|birth| birth.serial < self.adopters_serial) {
            return None;
        }
        let orphan = table.process(pid)?;
        let is_ours = birth.is_some_and(|it| self.met.contains(&it.serial) || self.met.contains(&it.parent))
            || table.session(pid) == Some(self.adopter)
            || self.marker.as_ref().is_some_and(|marker| table.has_variables(&orphan, marker));
        is_ours.then_some(orphan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Identity;

    const KEEPER: u32 = 100;

    #[derive(Clone, Copy)]
    struct Row {
        pid: u32,
        parent: u32,
        serial: u64,
        born_of: u64,
        session: u32,
        marker: &'static str,
    }

    /// In a session of its own and with no marker, so that nothing but its parent ties it to the keeper.
    fn row(pid: u32, parent: u32) -> Row {
        Row { pid, parent, serial: pid.into(), born_of: parent.into(), session: pid, marker: "" }
    }

    fn find(rows: &[Row], pid: u32) -> Option<&Row> {
        rows.iter().find(|row| row.pid == pid)
    }

    impl Table for &[Row] {
        fn children(&self, parent: u32) -> Vec<Process> {
            self.iter().filter(|row| row.parent == parent).filter_map(|row| self.process(row.pid)).collect()
        }

        fn orphans(&self) -> Vec<u32> {
            self.children(1).iter().map(Process::pid).collect()
        }

        fn process(&self, pid: u32) -> Option<Process> {
            let Row { parent, serial, .. } = *find(self, pid)?;
            let identity = Identity { pid, start: serial, serial: None, boot: String::new() };
            Some(Process { identity, parent, name: "p".into(), stopped: false, memory: 0 })
        }

        fn birth(&self, pid: u32) -> Option<Birth> {
            find(self, pid).map(|row| Birth { serial: row.serial, parent: row.born_of })
        }

        fn session(&self, pid: u32) -> Option<u32> {
            find(self, pid).map(|row| row.session)
        }

        fn has_variables(&self, process: &Process, entries: &[Vec<u8>]) -> bool {
            find(self, process.pid()).is_some_and(|row| entries == [row.marker.as_bytes()])
        }
    }

    fn keeper() -> Adoption {
        let adoption = Adoption::new(&&[row(KEEPER, 1)][..], KEEPER);
        Adoption { marker: Some(vec![b"RUN=ours".into()]), ..adoption }
    }

    fn pids(adoption: &mut Adoption, rows: &[Row]) -> Vec<u32> {
        adoption.descendants(&rows, |_| true).iter().map(Process::pid).collect()
    }

    #[test]
    fn orphans_are_claimed_by_session_or_marker_with_all_below_them() {
        let rows = [
            row(KEEPER, 1),
            row(101, KEEPER),
            Row { session: KEEPER, ..row(102, 1) },
            Row { marker: "RUN=ours", ..row(103, 1) },
            row(104, 103),
        ];
        assert_eq!(pids(&mut keeper(), &rows), [101, 102, 103, 104]);
    }

    #[test]
    fn strangers_are_never_claimed() {
        let rows = [
            row(101, 1),
            Row { marker: "RUN=another", ..row(102, 1) },
            Row { marker: "RUN=ours", ..row(99, 1) },
            // Started for the run by a server that is not the run's.
            Row { marker: "RUN=ours", ..row(103, 101) },
        ];
        assert_eq!(pids(&mut keeper(), &rows), [0; 0]);
    }

    #[test]
    fn an_orphan_that_was_once_met_is_claimed_but_not_the_next_holder_of_its_pid() {
        let mut keeper = keeper();
        assert_eq!(pids(&mut keeper, &[row(101, KEEPER), row(102, 101)]), [101, 102]);
        // Between two parents.
        assert_eq!(pids(&mut keeper, &[row(102, 101)]), [0; 0]);
        assert_eq!(pids(&mut keeper, &[row(102, 1)]), [102]);
        assert_eq!(pids(&mut keeper, &[Row { serial: 900, ..row(102, 1) }]), [0; 0]);
    }

    #[test]
    fn an_orphan_that_was_never_met_is_claimed_if_its_dead_parent_was() {
        let mut keeper = keeper();
        keeper.remember(&&[row(101, KEEPER)][..], [101]);
        let rows = [Row { born_of: 101, ..row(103, 1) }, Row { born_of: 102, ..row(104, 1) }];
        assert_eq!(pids(&mut keeper, &rows), [103]);
    }

    #[test]
    fn what_is_below_a_process_that_is_not_entered_stays_unknown() {
        let (mut keeper, rows) = (keeper(), [row(101, KEEPER), row(102, 101)]);
        assert_eq!(keeper.descendants(&&rows[..], |found| found.pid() != 101).len(), 1);
        assert_eq!(pids(&mut keeper, &[row(102, 1)]), [0; 0]);
    }

    #[test]
    fn a_night_of_short_lives_is_forgotten_but_not_an_old_orphan() {
        let mut keeper = keeper();
        pids(&mut keeper, &[row(101, KEEPER)]);
        for pid in 200..200 + 2 * MOST_REMEMBERED as u32 {
            assert_eq!(pids(&mut keeper, &[row(pid, KEEPER), row(101, 1)]), [pid, 101]);
        }
        assert!(keeper.met.len() <= MOST_REMEMBERED + 2);
    }

    #[test]
    fn a_walk_ends_even_if_reused_pids_make_a_circle() {
        let rows: &[Row] = &[row(101, 102), row(102, 101)];
        assert_eq!(walk(&rows, rows.children(102), |_| true).len(), 2);
    }
}
