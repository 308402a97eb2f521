//! Continuing a keeper or the guard that a stray signal has stopped.
//!
//! Only a process's parent is told when it stops, and that daemon may be long gone. So this daemon has to look.

use crate::daemon::supervisor::Supervisor;
use crate::model::Identity;
use crate::state::home::{HOME_VARIABLE, Home};
use crate::sys::process::{self, Process, Signal};

/// More keepers than this take turns, so that a round costs a large fleet no more than a small one.
const AT_ONCE: usize = 100;

/// A command continues its keeper, but an idle agent is sent none.
pub fn continue_keepers(supervisor: &Supervisor, round: usize) {
    let keepers: Vec<_> = supervisor.agents().entries().filter_map(|entry| entry.link().keeper()).collect();
    let share = round % keepers.len().div_ceil(AT_ONCE).max(1);
    for keeper in keepers.into_iter().skip(share * AT_ONCE).take(AT_ONCE) {
        continue_if_stopped(keeper);
    }
    if supervisor.agents().entries().any(|entry| entry.link().is_opening()) {
        let home = supervisor.home().clone();
        tokio::task::spawn_blocking(move || continue_unknown_keepers(&home));
    }
}

pub fn continue_if_stopped(process: &Identity) {
    if Process::find(process).is_some_and(|found| found.stopped) {
        let _ = process::signal(process, Signal::CONT);
    }
}

/// A keeper that was stopped before its hello is on no record.
fn continue_unknown_keepers(home: &Home) {
    let marker = [[HOME_VARIABLE.as_bytes(), b"=", home.root().as_os_str().as_encoded_bytes()].concat()];
    let is_keeper = |found: &Process| found.arguments().starts_with(&["sheepdog".into(), "keeper".into()]);
    for found in process::all() {
        if found.stopped && is_keeper(&found) && found.has_variables(&marker) {
            continue_if_stopped(&found.identity);
        }
    }
}
