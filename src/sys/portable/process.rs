//! A process as every platform describes it, and what follows from that alone.

use std::io;

use crate::model::{Exit, Identity};
use crate::sys::Pipe;
use crate::sys::process::{boot_id, lookup, pids, read_environment};

/// Whether a parent is signalled when a stopped child continues. If not, the parent has to poll.
pub const TELLS_OF_CONTINUING: bool = !cfg!(target_os = "macos");

/// Whether an orphan is found even if it has left no trace of where it comes from.
pub const FINDS_EVERY_ORPHAN: bool = !cfg!(target_os = "macos");

/// A process as it was at one moment.
#[derive(Clone, Debug)]
pub struct Process {
    pub identity: Identity,
    pub parent: u32,
    /// The kernel's short name for it.
    pub name: String,
    /// Stopped by a signal.
    pub stopped: bool,
    /// Resident bytes.
    pub memory: u64,
}

/// What is behind a pid.
#[derive(Debug)]
pub enum Lookup {
    Alive(Process),
    /// Nothing, or a zombie.
    Gone,
    /// Something that this user may not inspect.
    Hidden,
}

/// What happened to a child.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Exited(Exit),
    Stopped { from_keyboard: bool },
    Continued,
}

/// A run's process. Without a terminal it has a pipe for each of its standard streams.
pub struct Started {
    pub process: Identity,
    pub stdin: Option<Pipe>,
    pub stdout: Option<Pipe>,
    pub stderr: Option<Pipe>,
}

impl Process {
    pub fn of(pid: u32) -> Option<Self> {
        match lookup(pid) {
            Lookup::Alive(process) => Some(process),
            Lookup::Gone | Lookup::Hidden => None,
        }
    }

    /// That very process, if it is still alive.
    pub fn find(identity: &Identity) -> Option<Self> {
        Self::of(identity.pid).filter(|process| process.is(identity))
    }

    pub fn is(&self, other: &Identity) -> bool {
        let own = &self.identity;
        let serials_differ = own.serial.zip(other.serial).is_some_and(|(own, other)| own != other);
        (own.pid, own.start, &own.boot) == (other.pid, other.start, &other.boot) && !serials_differ
    }

    pub fn pid(&self) -> u32 {
        self.identity.pid
    }

    /// Whether it was started with all of these `KEY=VALUE` entries.
    pub fn has_variables(&self, entries: &[Vec<u8>]) -> bool {
        let held = self.variables();
        entries.iter().all(|entry| held.contains(entry))
    }

    /// The `KEY=VALUE` entries that it was started with; none if they cannot be read.
    pub fn variables(&self) -> Vec<Vec<u8>> {
        let mut environment = Vec::new();
        let _ = read_environment(self.pid(), &mut environment);
        environment.split(|byte| *byte == 0).map(Vec::from).collect()
    }
}

pub fn own_identity() -> io::Result<Identity> {
    let own = Process::of(std::process::id()).map(|process| process.identity);
    own.ok_or_else(|| io::Error::other("cannot read the table of processes"))
}

/// The identity of a child that has not been waited for, even if it has exited already.
pub fn child_identity(pid: u32) -> Identity {
    Process::of(pid).map_or_else(
        || Identity { pid, start: 0, serial: None, boot: boot_id().to_owned() },
        |process| process.identity,
    )
}

/// Every process that this user can see.
pub fn all() -> Vec<Process> {
    pids().unwrap_or_default().into_iter().filter_map(Process::of).collect()
}
