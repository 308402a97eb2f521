//! Continuing a keeper or the guard that a stray signal has stopped.
//!
//! Only its parent is told when a process stops, and that daemon may be long gone. So it takes a look.

use super::core::Core;
use super::record::Link;
use crate::model::Identity;
use crate::state::home::{HOME_VARIABLE, Home};
use crate::sys::process::{self, Process, Signal};

/// More keepers than this take turns, so that a look costs a large fleet no more than a small one.
const AT_ONCE: usize = 100;

impl Core {
    /// An idle agent is sent no command, which would have continued its keeper.
    pub fn rouse_keepers(&self, turn: usize) {
        let keepers: Vec<_> = self.agents.values().filter_map(|entry| entry.record.keeper.as_ref()).collect();
        let share = turn % keepers.len().div_ceil(AT_ONCE).max(1);
        keepers.into_iter().skip(share * AT_ONCE).take(AT_ONCE).for_each(rouse);
        if self.agents.values().any(|entry| matches!(entry.link, Link::Opening(_))) {
            let home = self.home.clone();
            tokio::task::spawn_blocking(move || rouse_unknown_keepers(&home));
        }
    }
}

pub fn rouse(process: &Identity) {
    if Process::find(process).is_some_and(|found| found.stopped) {
        let _ = process::signal(process, Signal::CONT);
    }
}

/// One that was stopped before its hello is on no record.
fn rouse_unknown_keepers(home: &Home) {
    let marker = [[HOME_VARIABLE.as_bytes(), b"=", home.root().as_os_str().as_encoded_bytes()].concat()];
    let is_keeper = |found: &Process| found.arguments().starts_with(&["sheepdog".into(), "keeper".into()]);
    let stopped = process::all().into_iter().filter(|found| found.stopped);
    stopped
        .filter(|found| is_keeper(found) && found.has_variables(&marker))
        .for_each(|it| rouse(&it.identity));
}
