//! Finding sheepdog's daemon, guard and keepers in the table of processes, for when no socket leads to them.

use std::path::Path;
use std::time::Duration;

use crate::model::{Identity, Name, RunId};
use crate::process::reason_to_spare;
use crate::state::home::{AGENT_VARIABLE, HOME_VARIABLE, Home, RUN_VARIABLE};
use crate::sys;
use crate::sys::process::{self, Process, Signal};

/// Has a daemon or a keeper put back its socket and whatever other file of its own has been removed.
/// A process that does not catch this signal ignores it, so the keepers of earlier releases are safe.
pub const MEND: Signal = Signal::URG;

/// A keeper that has no socket this long after it was asked is taken to be unable to make one.
pub const MENDING: Duration = Duration::from_secs(3);

pub fn ask_to_mend(process: &Identity) {
    let _ = process::signal(process, MEND);
}

pub fn daemon_of(home: &Home) -> Option<Process> {
    holder(&home.daemon_lock(), &["daemon", "run"])
}

pub fn guard_of(home: &Home) -> Option<Process> {
    holder(&home.guard_lock(), &["guard"])
}

/// Holding the lock is the proof of which process is which; a command line only narrows the search.
fn holder(lock: &Path, verbs: &[&str]) -> Option<Process> {
    let holds = |found: &Process| {
        let arguments = found.arguments();
        let words = arguments.iter().skip(1).filter(|word| !word.starts_with('-'));
        words.eq(verbs) && sys::holds_lock(found.pid(), lock)
    };
    // A child that has yet to execute its program looks the same, and shares the lock.
    process::all().into_iter().filter(holds).min_by_key(birth_order)
}

fn birth_order(process: &Process) -> (u64, u32) {
    (process.identity.start, process.pid())
}

/// A keeper of this user's, known by how it was started. That outlasts every file in its home.
#[derive(Clone, Debug)]
pub struct RunningKeeper {
    pub identity: Identity,
    pub name: Name,
    /// Where the keeper looks for its files and where its agent's hooks report, even after the home has moved.
    pub home: Home,
}

/// A keeper's run, as far as the table of processes shows it.
pub struct ApparentRun {
    /// Missing if the process has cleared its environment.
    pub id: Option<RunId>,
    pub process: Process,
}

impl RunningKeeper {
    /// The keepers of every home, oldest first.
    pub fn all() -> Vec<Self> {
        let mut processes = process::all();
        processes.sort_by_key(birth_order);
        processes.iter().filter_map(Self::of).collect()
    }

    pub fn find(identity: &Identity) -> Option<Self> {
        Self::of(&Process::find(identity)?)
    }

    pub fn of(process: &Process) -> Option<Self> {
        let arguments = process.arguments();
        let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
        let ["sheepdog", "keeper", "--", name] = words[..] else { return None };
        let (name, home) = (name.parse().ok()?, Home::at(variable(process, HOME_VARIABLE)?).ok()?);
        let identity = process.identity.clone();
        process.shares_path(home.root()).then_some(Self { identity, name, home })
    }

    /// Whether the keeper was started in that home, under whichever path.
    pub fn serves(&self, home: &Home) -> bool {
        sys::file_id(home.root()).is_some_and(|id| Some(id) == sys::file_id(self.home.root()))
    }

    /// Oldest first.
    pub fn children(&self) -> Vec<Process> {
        let mut children = process::descendants(self.identity.pid, |_| false);
        children.sort_by_key(birth_order);
        children
    }

    /// The keeper's run, going by its children alone. What the rules in `keep` spare may be of an earlier run.
    pub fn apparent_run(&self, keep: &[String]) -> Option<ApparentRun> {
        let is_its_own = |child: &Process| {
            reason_to_spare(child, keep).is_none()
                && variable(child, AGENT_VARIABLE).is_none_or(|agent| agent == self.name.as_str())
        };
        let process = self.children().into_iter().find(is_its_own)?;
        Some(ApparentRun { id: variable(&process, RUN_VARIABLE).map(RunId), process })
    }
}

pub fn variable(process: &Process, key: &str) -> Option<String> {
    let prefix = format!("{key}=");
    let value = |entry: Vec<u8>| Some(String::from_utf8(entry).ok()?.strip_prefix(&prefix)?.to_owned());
    process.variables().into_iter().find_map(value)
}
