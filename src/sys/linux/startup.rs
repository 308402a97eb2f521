//! What spares a hook part of a program's usual start, with glibc. `docs/speed.md` has the trade.

use super::process::Signal;
use super::signals;

/// Does a job without Rust's runtime, and exits. It returns at once if the job would miss that runtime.
pub fn run_bare(job: fn()) {
    // The runtime reopens a standard stream that is closed, so that no file of the job's takes its place.
    // SAFETY: the call only reads a flag, of a descriptor that need not be open.
    if (0..3).any(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } == -1) {
        return;
    }
    signals::ignore(&[Signal::PIPE]);
    job();
    // SAFETY: it is always sound to end.
    unsafe { libc::_exit(0) }
}

/// Stands in for the only function of `libm` that SQLite and `bytesize` call, so that the linker leaves
/// that library out.
#[unsafe(no_mangle)]
extern "C" fn log(number: f64) -> f64 {
    libm::log(number)
}
