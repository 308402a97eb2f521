//! Finding this program again, and what macOS needs done for a new process.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use super::{executable_of, kernel};
pub use crate::sys::unix::spawn::*;

/// Where sheepdog is installed. After an upgrade, the file there is the newer one.
///
/// Links are not followed: Homebrew's stays, while the folder that it leads to goes with the next upgrade.
pub fn installed_path() -> PathBuf {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        std::env::current_exe().and_then(std::path::absolute).unwrap_or_else(|_| "sheepdog".into())
    });
    PATH.clone()
}

/// Tells this binary from the one that it replaced.
pub fn build_id() -> String {
    let Ok(image) = executable_of(std::process::id()) else { return String::new() };
    format!("{}-{}", image.size, image.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs())
}

/// Runs the installed binary: one that has been replaced on disk cannot be run again.
pub fn this_program() -> Command {
    let mut command = Command::new(installed_path());
    command.arg0("sheepdog");
    command
}

/// Unlike on Linux, this forks. Another thread may hold a descriptor that it has yet to mark close-on-exec,
/// and the agent would inherit that.
pub fn as_keeper(command: &mut Command, file_limit: FileLimit) -> &mut Command {
    detach(crate::sys::unix::spawn::as_keeper(command, file_limit))
}

/// A pipe that leaked in here would keep its reader waiting for as long as the daemon lives. That goes for
/// our own too, since another thread may have forked before one was marked.
pub(in crate::sys) fn close_inherited_on_exec() {
    let mut room = [kernel::NO_DESCRIPTOR; 4096];
    for open in kernel::list(std::process::id(), &mut room).iter().filter(|open| open.proc_fd > 2) {
        // SAFETY: it only sets a flag on a descriptor.
        unsafe { libc::fcntl(open.proc_fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}
