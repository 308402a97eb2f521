//! Finding a run's processes when its keeper is gone: by marker, by cgroup, and by the keeper's record.

use std::collections::{HashMap, HashSet};

use super::{Ending, Record, can_see, look_reliably, members};
use crate::state::home::AgentDir;
use crate::sys::cgroup::Cgroup;
use crate::sys::process::{self, Process};

/// One step follows no more new pids than this, and leaves the rest to the next.
const MOST_FOLLOWED: u32 = 4096;

/// Ends what is left of any run of an agent that has no keeper, and returns when that is done. On a full
/// disk, the last run may have left no record.
pub fn end_escaped(ending: &mut Ending, dir: &AgentDir) {
    let record = look_reliably(|| Record::read(dir));
    let cgroup = record.as_ref().and_then(Record::cgroup);
    ending.learn(record.iter().flat_map(|record| record.descendants.clone()));
    // Two scans in a row must find nothing, because a process shows no environment during an exec.
    let mut was_gone = false;
    loop {
        let is_gone = can_see() && step_escaped(ending, cgroup.as_ref()) && can_see();
        if is_gone && was_gone {
            break;
        }
        was_gone = is_gone;
        std::thread::sleep(ending.pause());
    }
    if let Some(record) = record {
        record.discard(dir);
    }
}

fn step_escaped(ending: &mut Ending, cgroup: Option<&Cgroup>) -> bool {
    let newest = process::newest_pid();
    let doomed = search_table(ending, cgroup);
    let is_gone = members::signal(ending, cgroup, doomed);
    let is_settled = (is_gone || ending.is_overdue()) && follow_new_pids(ending, newest);
    is_gone && (is_settled || ending.is_out_of_patience())
}

fn search_table(ending: &mut Ending, cgroup: Option<&Cgroup>) -> Vec<Process> {
    let in_cgroup: HashSet<_> =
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
            || ending.knows(found)
            || in_cgroup.contains(&found.identity)
            || ending.is_marked(found);
        if !is_ours || ending.sort(found, &mut doomed) {
            // A child older than its parent is a stranger's, read before that pid was reused.
            let below = children.remove(&found.pid()).into_iter().flatten();
            stack.extend(below.map(|child| (child, is_ours && child.identity.start >= found.identity.start)));
        }
    }
    doomed
}

/// Signals each process started after pid `seen` that has the marker. This catches a chain of processes
/// that each fork and exit. Returns true if the newest pid was reached and none was found.
fn follow_new_pids(ending: &mut Ending, mut seen: u32) -> bool {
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
            && ending.is_marked(&found)
            && !process::is_thread(seen)
            && !ending.is_shielded(&found)
            && ending.sort(&found, &mut doomed)
        {
            is_gone &= ending.signal(&doomed);
        }
    }
    false
}
