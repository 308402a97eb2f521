//! Windows, on x86-64.
//!
//! The rest of sheepdog speaks of signals, sockets and cgroups. Here those are named events, named pipes
//! and job objects.

pub mod attributes;
pub mod awake;
pub mod cgroup;
mod children;
mod console;
mod files;
mod handle;
pub mod inspect;
mod job;
mod library;
mod mutex;
mod parameters;
mod pipe;
mod poll;
pub mod process;
mod programs;
mod pty;
mod security;
pub mod shell;
pub mod signals;
pub mod socket;
pub mod spawn;
mod table;
pub mod terminal;

use std::ffi::OsString;
use std::process::ExitStatus;
use std::time::Duration;

use windows_sys::Win32::Security::Cryptography::ProcessPrng;
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};

pub use self::files::*;
pub use self::handle::Handle as OwnedFd;
pub use self::mutex::DumpVisibleMutex;
pub use self::pipe::{Pipe, pipe};
pub use self::poll::{AsFd, BorrowedFd, PollFd, PollFlags, poll};
pub use self::programs::{find_program, program_name};
pub use self::security::user_id;
use crate::model::Exit;

pub const HAS_LAUNCHD: bool = false;

/// Where programs look for their user's home directory.
pub const USER_HOME_VARIABLE: &str = "USERPROFILE";

/// What is not available here.
pub const LIMITS: &[&str] = &[
    "no `probe = watchdog`, `sheepdog service` or `sheepdog hooks install`",
    "no CLI is probed unless `probe` is set",
    "a headless agent's hung request is found only after `tool_timeout`",
    "evidence does not say which pipe, connection or file lock a thread waits for",
];

/// Without these, sockets, the shell, temporary files or the user's folders are not found.
const ESSENTIAL: [&str; 12] = [
    "APPDATA",
    "ComSpec",
    "LOCALAPPDATA",
    "PATHEXT",
    "ProgramData",
    "ProgramFiles",
    "SystemDrive",
    "SystemRoot",
    "TEMP",
    "TMP",
    "USERPROFILE",
    "windir",
];

/// This process's environment. Windows ignores case in names, and usually spells one of them `Path`.
pub fn variables() -> impl Iterator<Item = (OsString, OsString)> {
    let spelled = |key: OsString| if key.eq_ignore_ascii_case("PATH") { "PATH".into() } else { key };
    std::env::vars_os().map(move |(key, value)| (spelled(key), value))
}

/// The variables without which no program works, even in an otherwise empty environment.
pub fn essential_variables() -> impl Iterator<Item = (OsString, OsString)> {
    ESSENTIAL.into_iter().filter_map(|key| Some((key.into(), std::env::var_os(key)?)))
}

/// Random bytes from the system, which differ even between processes that start in the same instant.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // SAFETY: it fills the `N` bytes that it is given, and cannot fail.
    unsafe { ProcessPrng(bytes.as_mut_ptr(), N) };
    bytes
}

/// Time since boot: the same for every process, and never stepped.
pub fn uptime() -> Duration {
    let (mut ticks, mut per_second) = (0, 1);
    // SAFETY: each writes one number.
    unsafe { (QueryPerformanceCounter(&mut ticks), QueryPerformanceFrequency(&mut per_second)) };
    Duration::from_nanos((ticks as u128 * 1_000_000_000 / per_second as u128) as u64)
}

/// Any process of this user's may read another.
pub fn admit_tracer(_pid: u32) {}

pub fn exit_of_status(status: ExitStatus) -> Exit {
    status.code().map_or_else(Exit::default, |code| signals::exit_of_code(code as u32))
}
