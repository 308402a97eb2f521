//! Looks at a process from outside. Only [`Snapshot`] pauses it; nothing here signals it or writes to it.

mod descriptors;
mod snapshot;
mod threads;

pub use descriptors::{Sockets, descriptors};
pub use snapshot::{Snapshot, limit_own_life};
pub use threads::{threads, usage};

use super::kernel;
use super::logic::startup::Startup;
pub use crate::sys::portable::inspect::*;

/// Why evidence never has a minidump.
pub const NO_MINIDUMP: Option<&str> = Some("macOS lets only a debugger read another program's memory");

/// Whether a connection's `silence` can be known.
pub const SEES_SILENCE: bool = false;

/// The variables that a process was started with, so that their values can be kept out of evidence.
pub fn environment(pid: u32) -> Vec<(String, String)> {
    let block = kernel::startup_block(pid).unwrap_or_default();
    let entries = String::from_utf8_lossy(Startup::parse(&block).environment);
    let pairs = entries.split('\0').filter_map(|entry| entry.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// This system does not say which descriptor a process is reading.
pub fn blocked_read(_pid: u32) -> Option<i32> {
    None
}

/// Why this process's system calls are kept from us, as every process's are.
pub fn refusal(_pid: u32) -> Option<Refusal> {
    Some(Refusal::because("macOS does not say what a thread waits for; its stack shows it"))
}

/// Called after a dumper has been killed. Its `sample` process is not killed, and finishes by itself.
pub fn release(_: &crate::model::Identity) {}
