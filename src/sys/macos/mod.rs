//! macOS. What needs no Mac to be tested is in `logic`.

pub mod attributes;
pub mod cgroup;
mod files;
pub mod inspect;
mod kernel;
mod layout;
mod logic;
pub mod process;
pub mod socket;
pub mod spawn;

use std::time::Duration;

pub use self::files::{executable_of, holds_lock, is_remote, memory_file};
pub use self::logic::select::{PollFd, poll};
pub use super::unix::*;

pub const HAS_LAUNCHD: bool = true;

/// What is not available here, for `doctor`.
pub const LIMITS: &[&str] = &[
    "evidence has stacks, but no minidump and nothing on what each thread waits for",
    "a leftover can be missed if it leaves its session, its parent is short-lived and its variables are hidden",
    "a headless agent with an open connection is taken to be receiving an answer",
    "a command cannot be given a shell's `<(...)`",
];

/// Random bytes that differ even between processes that start in the same instant.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // SAFETY: the buffer is `N` bytes long.
    unsafe { libc::arc4random_buf(bytes.as_mut_ptr().cast(), N) };
    bytes
}

/// Time since boot, sleep included: the same for every process, and never stepped.
pub fn uptime() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable. Unlike `CLOCK_MONOTONIC`, this clock is finer than a microsecond.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// A process has no say in who may sample it.
pub fn admit_tracer(_pid: u32) {}
