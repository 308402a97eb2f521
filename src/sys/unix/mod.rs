//! What Linux and macOS share. Each re-exports this beside its own code.

pub(super) mod attributes;
pub mod awake;
mod files;
pub(super) mod process;
pub mod shell;
pub mod signals;
pub(super) mod socket;
pub(super) mod spawn;
pub mod terminal;

use std::ffi::OsString;

pub use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

pub use files::*;
pub use rustix::event::PollFlags;

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn exit_of_status(status: std::process::ExitStatus) -> crate::model::Exit {
    crate::model::Exit { code: status.code(), signal: std::os::unix::process::ExitStatusExt::signal(&status) }
}

/// A mutex whose waiters can be recognised in a dump.
pub type DumpVisibleMutex<T> = std::sync::Mutex<T>;

/// This process's end of a pipe or a terminal. It never waits.
pub type Pipe = std::fs::File;

/// A pipe to read from, with the end for whoever writes.
pub fn pipe() -> std::io::Result<(Pipe, std::io::PipeWriter)> {
    let (reader, writer) = std::io::pipe()?;
    set_nonblocking(&reader)?;
    Ok((OwnedFd::from(reader).into(), writer))
}

/// This process's environment.
pub fn variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os()
}

/// The variables without which no program works, even in an otherwise empty environment.
pub fn essential_variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::iter::empty()
}

/// Where programs look for their user's home directory.
pub const USER_HOME_VARIABLE: &str = "HOME";
