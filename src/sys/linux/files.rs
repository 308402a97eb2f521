//! Files as /proc shows them.

use std::ffi::OsStr;
use std::path::Path;
use std::{fs, io};

use crate::sys::{Stamp, file_id};

/// Whether a process has the kernel's lock on `path`. Trying the lock instead would turn away
/// whoever wanted it at that moment.
pub fn holds_lock(pid: u32, path: &Path) -> bool {
    let Some(wanted) = file_id(path) else { return false };
    let is_locked = |number: &OsStr| {
        let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{}", number.display()));
        info.is_ok_and(|info| info.contains("FLOCK"))
    };
    let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.any(|open| is_locked(&open.file_name()) && file_id(&open.path()) == Some(wanted))
}

/// The file that a process is running, even if it has been replaced on disk.
pub fn executable_of(pid: u32) -> io::Result<Stamp> {
    Stamp::of(format!("/proc/{pid}/exe"))
}

/// A file with no name that needs no disk.
pub fn memory_file() -> io::Result<fs::File> {
    Ok(rustix::fs::memfd_create("sheepdog", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}
