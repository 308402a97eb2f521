//! Works out the likely cause from two samples of a tree, with no I/O. Where the samples allow two readings,
//! the cause is `unknown`.

mod deadlock;
#[cfg(test)]
mod tests;
mod waiting;
pub mod words;

use std::collections::HashMap;

use serde::Serialize;

pub use self::deadlock::is_taking_lock;
use super::sample::{SampledProcess, SampledThread};
use crate::model::Exit;
use crate::sys::inspect::State;

/// A process that uses this much of a core spins, even if it pauses now and then.
const BUSY: f64 = 0.7;

/// Ordered by how surely each means trouble, the surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Ended,
    Stopped,
    Deadlock,
    Uninterruptible,
    FileLock,
    BusyLoop,
    SilentConnection,
    FullPipe,
    Child,
    Stdin,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Cause {
    pub kind: Kind,
    pub line: String,
    /// The process whose stacks would say most.
    pub culprit: Option<u32>,
    /// For a wait on a child: the process at the end of the chain of such waits.
    last: Option<u32>,
}

impl Cause {
    fn new(kind: Kind, line: String) -> Self {
        Self { kind, line, culprit: None, last: None }
    }
}

pub fn of_end(exit: Option<Exit>) -> Cause {
    match exit {
        Some(exit) => Cause::new(Kind::Ended, format!("the process {exit}")),
        None => Cause::new(Kind::Unknown, "unknown: the process had already ended".into()),
    }
}

/// `mid_turn` says that the process is known to have work in hand, so that it cannot be merely idle.
pub fn of_tree(tree: &[SampledProcess], main: u32, mid_turn: bool) -> Cause {
    let mut causes = HashMap::new();
    let launcher = tree.iter().find(|process| process.pid == main);
    for process in tree.iter().rev() {
        let is_agent = process.pid == main || launcher.is_some_and(|launcher| is_launched(process, launcher));
        let diagnosis = Diagnosis { process, tree, causes: &causes, mid_turn: mid_turn && is_agent };
        let mut cause = diagnosis.judge();
        cause.culprit.get_or_insert(process.pid);
        causes.insert(process.pid, cause);
    }
    causes.remove(&main).unwrap_or_else(|| of_end(None))
}

/// A launcher hands its child its own output, and learns of the exit by a signal.
fn is_launched(child: &SampledProcess, launcher: &SampledProcess) -> bool {
    child.parent == launcher.pid && child.descriptor(1).is_some_and(|out| Some(out) == launcher.descriptor(1))
}

/// One process to diagnose, with the causes already found for the processes after it in the tree.
struct Diagnosis<'a> {
    process: &'a SampledProcess,
    tree: &'a [SampledProcess],
    causes: &'a HashMap<u32, Cause>,
    mid_turn: bool,
}

impl<'a> Diagnosis<'a> {
    fn judge(&self) -> Cause {
        self.stopped()
            .or_else(|| self.uninterruptible())
            .or_else(|| deadlock::proven(self.process))
            .or_else(|| self.busy())
            .or_else(|| self.waiting())
            .or_else(|| deadlock::likely(self.process))
            .unwrap_or_else(|| self.unknown())
    }

    fn stayed(&self, state: State) -> impl Iterator<Item = &'a SampledThread> {
        let threads = self.process.threads.iter();
        threads.filter(move |thread| thread.now.state == state && thread.earlier_state == Some(state))
    }

    fn stopped(&self) -> Option<Cause> {
        let is_held = self.stayed(State::Traced).any(|thread| thread.new_sleeps == 0);
        let line = match self.process.usage.debugger {
            Some(debugger) if is_held => format!("stopped by a debugger (pid {debugger})"),
            _ if self.process.threads.iter().any(|thread| thread.now.state == State::Stopped) => {
                format!("stopped by a signal: `kill -CONT {}` continues it", self.process.pid)
            }
            _ => return None,
        };
        Some(Cause::new(Kind::Stopped, line))
    }

    fn uninterruptible(&self) -> Option<Cause> {
        let thread = &self.stayed(State::Uninterruptible).find(|thread| thread.new_sleeps == 0)?.now;
        let place = thread.kernel.as_ref().map_or(String::new(), |function| format!(", in {function}"));
        let line = format!("uninterruptible I/O: thread {} is stuck in the kernel{place}", thread.id);
        Some(Cause::new(Kind::Uninterruptible, line))
    }

    /// On a crowded machine a spinning thread gets little CPU, but it still never sleeps.
    fn busy(&self) -> Option<Cause> {
        let restless =
            self.stayed(State::Running).find(|thread| thread.new_sleeps == 0 && thread.cpu_share > 0.0);
        let busiest = self.process.threads.iter().max_by(|a, b| a.cpu_share.total_cmp(&b.cpu_share));
        let thread = busiest.filter(|_| self.process.cpu_share >= BUSY).or(restless)?;
        let id = thread.now.id;
        let share = words::percent(thread.cpu_share.min(1.0));
        Some(Cause::new(
            Kind::BusyLoop,
            format!("busy loop: thread {id} keeps running, at {share} of a core"),
        ))
    }

    fn children(&self) -> impl Iterator<Item = &'a SampledProcess> + use<'a> {
        let pid = self.process.pid;
        self.tree.iter().filter(move |other| other.parent == pid)
    }

    /// The process at the end of a child's chain of waits, and that process's cause.
    fn end_of(&self, child: &'a SampledProcess) -> Option<(&'a SampledProcess, &'a Cause)> {
        let pid = self.causes.get(&child.pid)?.last.unwrap_or(child.pid);
        Some((self.tree.iter().find(|other| other.pid == pid)?, self.causes.get(&pid)?))
    }

    /// The child in the worst trouble, and among equals the newest.
    fn worst(&self, children: impl Iterator<Item = &'a SampledProcess>) -> Option<&'a SampledProcess> {
        let ranked = children.filter_map(|child| Some((self.end_of(child)?.1.kind, child)));
        ranked.max_by_key(|(kind, _)| std::cmp::Reverse(*kind)).map(|(_, child)| child)
    }

    fn waiting_for(&self, children: impl Iterator<Item = &'a SampledProcess>) -> Option<Cause> {
        let child = self.worst(children)?;
        let (last, cause) = self.end_of(child)?;
        let mut line = format!("waiting for a child: {}", words::command(&last.command, last.pid));
        if last.pid != child.pid {
            line += &format!(", by way of pid {}", child.pid);
        }
        let is_known = cause.kind != Kind::Unknown;
        if is_known {
            line += &format!("; that child: {}", cause.line);
        }
        // A launcher's stack says nothing, so its child is dumped. An agent's own stack may help when its
        // tool shows no trouble.
        let is_launcher = self.process.threads.len() == 1;
        let culprit = self.causes.get(&child.pid)?.culprit.filter(|_| is_known || is_launcher);
        Some(Cause { kind: Kind::Child, line, culprit, last: Some(last.pid) })
    }

    fn unknown(&self) -> Cause {
        let mut line = match self.process.threads.first() {
            Some(main) => format!("unknown: its main thread {}", words::activity(self.process, main)),
            None => "unknown: its threads could not be read".into(),
        };
        if let Some(tcp) = self.quiet_connection() {
            line += &format!("; its connection to {} is quiet", tcp.peer);
        }
        // The process may be polling for a child, which no sample can show.
        let troubled = self.worst(self.children()).and_then(|child| self.end_of(child));
        let troubled = troubled.filter(|(_, cause)| cause.kind < Kind::Child);
        if let Some((child, cause)) = troubled {
            line += &format!("; its child {}: {}", words::command(&child.command, child.pid), cause.line);
        }
        Cause { culprit: troubled.map(|(child, _)| child.pid), ..Cause::new(Kind::Unknown, line) }
    }
}
