//! Finding a run's processes from its keeper, which they all descend from.

use std::collections::HashSet;

use super::{Ending, can_see, members};
use crate::sys::cgroup::Cgroup;
use crate::sys::process::{self, Signal};

/// Children that still outrun this many rounds are left for the next step.
const MOST_ROUNDS: usize = 64;

/// Signals the cgroup's members, and everything below this process except the children in `except`.
/// Returns true if none was found, which proves nothing if a child has exited meanwhile.
pub fn step_below_self(ending: &mut Ending, except: &[u32], cgroup: Option<&Cgroup>) -> bool {
    if !can_see() {
        return false;
    }
    // Stop the children only after a first round of killing. By then the spared are known, and need not
    // be disturbed.
    let held = if ending.is_killing() { hold_children(ending, except) } else { HashSet::new() };
    let mut doomed = Vec::new();
    process::descendants(std::process::id(), |found| {
        !except.contains(&found.pid()) && ending.sort(found, &mut doomed)
    });
    for spared in ending.spared().filter(|spared| held.contains(&spared.pid)) {
        let _ = process::signal(spared, Signal::CONT);
    }
    members::signal(ending, cgroup, doomed) && can_see()
}

/// Sends STOP to each child before inspecting it: a child that forks and exits is gone sooner than it can
/// be inspected. A child keeps its pid until it is waited for, so the pid is proof enough.
fn hold_children(ending: &Ending, except: &[u32]) -> HashSet<u32> {
    let exempt: HashSet<_> = ending.spared().map(|spared| &spared.pid).chain(except).collect();
    let mut held = HashSet::new();
    for _ in 0..MOST_ROUNDS {
        let before = held.len();
        for child in process::children().into_iter().rev() {
            if !exempt.contains(&child) && held.insert(child) {
                process::stop_child(child);
            }
        }
        if held.len() == before {
            break;
        }
    }
    held
}
