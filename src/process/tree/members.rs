//! Emptying a run's cgroup.

use super::Ending;
use crate::sys::cgroup::Cgroup;
use crate::sys::process::Process;

/// Signals `doomed` and the cgroup's other members, and moves the spared out. Returns true if none is
/// left.
pub(super) fn signal(ending: &mut Ending, cgroup: Option<&Cgroup>, mut doomed: Vec<Process>) -> bool {
    let Some(cgroup) = cgroup else { return ending.signal(&doomed) };
    let mut members = cgroup.members();
    // Parents first, so that a server is spared before its children are judged.
    members.sort_by_key(|member| (member.identity.start, member.pid()));
    let mut has_spared = false;
    let mut is_shared = cgroup.holds_another_run();
    for member in &members {
        let is_sorted = doomed.iter().any(|found| found.is(&member.identity));
        if !is_sorted && (ending.is_shielded(member) || !ending.sort(member, &mut doomed)) {
            has_spared = true;
            is_shared |= cgroup.release(member).is_err();
        }
    }
    let is_gone = ending.signal(&doomed);
    // A process that was just moved out may have forked first. So the cgroup is killed only after a pass
    // that finds nothing to spare.
    if ending.is_overdue() && !has_spared && !is_shared {
        let _ = cgroup.kill();
    }
    is_gone && (is_shared || !cgroup.is_populated() || ending.is_out_of_patience())
}
