//! Looks at a process from outside. Only [`dump`] pauses it; nothing here signals it or writes to its memory.

mod descriptors;
mod dump;
mod locks;
mod sockets;
mod threads;
mod waits;

pub use descriptors::descriptors;
pub use dump::{Snapshot, limit_own_life};
pub use sockets::Sockets;
pub use threads::{threads, usage};

use std::fs;

pub use crate::sys::portable::inspect::*;

/// Why evidence never has a minidump, where that is so.
pub const NO_MINIDUMP: Option<&str> = None;

/// Whether a connection's `silence` can be known.
pub const SEES_SILENCE: bool = true;

/// A thread through which the process can be read. Once the main thread has exited, `/proc` shows nothing
/// through that one.
fn live_thread(pid: u32) -> u32 {
    let has_memory = |id: &u32| fs::read_link(format!("/proc/{pid}/task/{id}/exe")).is_ok();
    Some(pid).filter(has_memory).or_else(|| thread_ids(pid).into_iter().find(has_memory)).unwrap_or(pid)
}

/// The main thread first.
fn thread_ids(pid: u32) -> Vec<u32> {
    numbers_in(&format!("/proc/{pid}/task")).collect()
}

fn numbers_in<T: std::str::FromStr>(dir: &str) -> impl Iterator<Item = T> + use<T> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// A file's text, or none. Names in `/proc` are whatever bytes a program chose.
fn read(path: impl AsRef<std::path::Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The value on the line of `text` that starts with `key`.
fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim)
}

/// The variables that a process was started with, so that their values can be kept out of evidence.
pub fn environment(pid: u32) -> Vec<(String, String)> {
    let block = read(format!("/proc/{}/environ", live_thread(pid)));
    let pairs = block.split('\0').filter_map(|entry| entry.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// The descriptor on which the process's main thread is blocked in a read. This reads none of its memory.
pub fn blocked_read(pid: u32) -> Option<i32> {
    let call = waits::Call::parse(&read(format!("/proc/{pid}/syscall")))?;
    matches!(call.number, libc::SYS_read | libc::SYS_readv).then_some(call.arguments[0] as i32)
}

/// Why the kernel keeps this process's memory and system calls from us, if it does.
pub fn refusal(pid: u32) -> Option<Refusal> {
    let error = fs::File::open(format!("/proc/{}/mem", live_thread(pid))).err()?;
    (error.kind() == std::io::ErrorKind::PermissionDenied).then(|| Refusal::forbidden(pid))
}

/// Called after a dumper has been killed. The kernel has released its target already.
pub fn release(_: &crate::model::Identity) {}
