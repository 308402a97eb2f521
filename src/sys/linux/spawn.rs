//! Finding this program again, and what only Linux does for a new process.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use crate::sys::unix::spawn::*;

const OWN_IMAGE: &str = "/proc/self/exe";

/// Where sheepdog is installed. After an upgrade, the file there is the newer one.
pub fn installed_path() -> PathBuf {
    let path = std::env::current_exe().unwrap_or_else(|_| OWN_IMAGE.into());
    path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(path.clone(), PathBuf::from)
}

/// Tells this binary from the one that it replaced.
pub fn build_id() -> String {
    fs::metadata(OWN_IMAGE).map_or_else(|_| String::new(), |file| format!("{}-{}", file.size(), file.mtime()))
}

/// Runs this very binary again, even if it has been replaced on disk.
pub fn this_program() -> Command {
    let inode = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let installed = installed_path();
    // By its path where possible, because the kernel names a process after the file that it ran.
    let mut command = match inode(&installed) == inode(OWN_IMAGE.as_ref()) {
        true => Command::new(installed),
        false => Command::new(OWN_IMAGE),
    };
    command.arg0("sheepdog");
    command
}

/// A pipe that leaked in here would keep its reader waiting for as long as the daemon lives.
pub(in crate::sys) fn close_inherited_on_exec() {
    // SAFETY: both calls only set a flag on descriptors, whether or not those are open.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) != 0 {
            for fd in 3..1024 {
                libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
    }
}
