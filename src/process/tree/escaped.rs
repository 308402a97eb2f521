//! Finding a run's processes when its keeper is gone: by marker, by cgroup, and by the keeper's record.

use std::collections::{HashMap, HashSet};

use super::{Ending, Record, can_see, surely};
use crate::state::home::AgentDir;
use crate::sys::cgroup::Cgroup;
use crate::sys::process::{self, Process};

/// One step follows no more new pids than this, and leaves the rest to the next.
const MOST_FOLLOWED: u32 = 4096;

impl Ending {
    /// Ends what is left of any run of an agent that has no keeper, and returns when that is done. On a full
    /// disk, the last run may have left no record.
    pub fn end_escaped(&mut self, dir: &AgentDir) {
        let record = surely(|| Record::read(dir));
        let cgroup = record.as_ref().and_then(Record::cgroup);
        self.known.extend(record.iter().flat_map(|record| record.descendants.clone()));
        // Two scans in a row must find nothing, because a process shows no environment during an exec.
        let mut was_gone = false;
        loop {
            let is_gone = can_see() && self.step_escaped(cgroup.as_ref()) && can_see();
            if is_gone && was_gone {
                break;
            }
            was_gone = is_gone;
            std::thread::sleep(self.pause());
        }
        if let Some(record) = record {
            record.discard(dir);
        }
    }

    fn step_escaped(&mut self, cgroup: Option<&Cgroup>) -> bool {
        let newest = process::newest_pid();
        let doomed = self.search_table(cgroup);
        let is_gone = self.signal_with(cgroup, doomed);
        let is_settled = (is_gone || self.is_overdue()) && self.follow_new_pids(newest);
        is_gone && (is_settled || self.is_out_of_patience())
    }

    fn is_marked(&self, found: &Process) -> bool {
        self.marker.as_ref().is_some_and(|marker| marker.is_on(found))
    }

    fn search_table(&mut self, cgroup: Option<&Cgroup>) -> Vec<Process> {
        let members: HashSet<_> =
            cgroup.into_iter().flat_map(Cgroup::members).map(|member| member.identity).collect();
        let all = process::all();
        let mut children = HashMap::<u32, Vec<&Process>>::new();
        all.iter().for_each(|found| children.entry(found.parent).or_default().push(found));

        // From the top of the whole table, so that a spared server shields everything below it.
        let pids: HashSet<u32> = all.iter().map(Process::pid).collect();
        let mut stack: Vec<_> =
            all.iter().filter(|top| !pids.contains(&top.parent)).map(|top| (top, false)).collect();
        let mut doomed = Vec::new();
        while let Some((found, below_ours)) = stack.pop() {
            let is_ours = below_ours
                || self.is_main(found)
                || self.known.contains(&found.identity)
                || members.contains(&found.identity)
                || self.is_marked(found);
            if !is_ours || self.sort(found, &mut doomed) {
                // A child older than its parent is a stranger's, read before that pid was reused.
                let below = children.remove(&found.pid()).into_iter().flatten();
                stack.extend(
                    below.map(|child| (child, is_ours && child.identity.start >= found.identity.start)),
                );
            }
        }
        doomed
    }

    /// Signals each process started after pid `seen` that has the marker. This catches a chain of processes
    /// that each fork and exit. Returns true if the newest pid was reached and none was found.
    fn follow_new_pids(&mut self, mut seen: u32) -> bool {
        let mut is_gone = true;
        for _ in 0..MOST_FOLLOWED {
            let newest = process::newest_pid();
            if newest == seen {
                return is_gone;
            }
            if newest < seen || newest - seen > MOST_FOLLOWED {
                return false;
            }
            seen += 1;
            let mut doomed = Vec::new();
            if let Some(found) = Process::of(seen)
                && self.is_marked(&found)
                && !process::is_thread(seen)
                && !self.is_shielded(&found)
                && self.sort(&found, &mut doomed)
            {
                is_gone &= self.signal(&doomed);
            }
        }
        false
    }
}
