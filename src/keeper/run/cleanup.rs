//! Ending a run's tree, one sweep at a time, until it is sure that nothing is left.

use std::time::Instant;

use crate::keeper::helpers::Helpers;
use crate::process::tree::{self, Ending};
use crate::sys::cgroup::Cgroup;
use crate::sys::process;

pub struct Cleanup {
    ending: Ending,
    due: Instant,
    /// The previous sweep found the tree gone.
    was_gone: bool,
    /// At the latest sweep, the time for waiting on the tree had run out.
    is_last_try: bool,
}

impl Cleanup {
    pub fn starting_now(ending: Ending) -> Self {
        Self { ending, due: Instant::now(), was_gone: false, is_last_try: false }
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    /// Signals every descendant of the keeper but its helpers. True if it found none.
    pub fn sweep(&mut self, helpers: &Helpers, cgroup: Option<&Cgroup>) -> bool {
        let found_none = tree::step_below_self(&mut self.ending, &Vec::from_iter(helpers.pids()), cgroup);
        self.is_last_try = self.ending.is_out_of_patience();
        found_none
    }

    /// True if the tree is surely gone. Otherwise it plans another sweep.
    pub fn conclude(&mut self, found_none: bool, has_child_exited: bool) -> bool {
        // A child that exited during the sweep may have left one of its own, which the sweep missed.
        let is_gone = found_none && (!has_child_exited || self.is_last_try);
        // A sweep can also miss a process that is changing parents, so with any child left it takes two.
        let is_sure = is_gone && (self.was_gone || !process::has_children());
        self.was_gone = is_gone;
        self.due = Instant::now() + self.ending.pause();
        is_sure
    }

    pub fn into_ending(self) -> Ending {
        self.ending
    }
}
