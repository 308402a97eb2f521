//! Linux.

pub mod attributes;
pub mod cgroup;
mod files;
pub mod inspect;
pub mod process;
pub mod socket;
pub mod spawn;

use std::io;
use std::time::Duration;

pub use rustix::event::PollFd;

pub use self::files::{executable_of, holds_lock, is_remote, memory_file};
pub use super::unix::*;

/// Whether a user's services are launchd's to start, and not systemd's.
pub const HAS_LAUNCHD: bool = false;

/// What is not available here, for `doctor`.
pub const LIMITS: &[&str] = &[];

/// Waits until one of `fds` is ready, `timeout` passes or a signal arrives.
pub fn poll(fds: &mut [PollFd], timeout: Option<Duration>) -> io::Result<()> {
    let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
    match rustix::event::poll(fds, timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Random bytes from the kernel, which differ even between processes that start in the same instant.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    if rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()) != Ok(N) {
        let mut source = std::fs::File::open("/dev/urandom").expect("the kernel has a random source");
        io::Read::read_exact(&mut source, &mut bytes).expect("the kernel has a random source");
    }
    bytes
}

/// Time since boot: the same for every process, and never stepped.
pub fn uptime() -> Duration {
    let mut now = libc::timespec::default();
    // SAFETY: `now` outlives the call. rustix has this too, but each hook would wait for it to search the vDSO.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Where Yama lets only ancestors trace, admits that process and its children, in place of any other.
pub fn admit_tracer(pid: u32) {
    if let Some(pid) = pid.try_into().ok().and_then(rustix::process::Pid::from_raw) {
        let _ = rustix::process::set_ptracer(rustix::process::PTracer::ProcessID(pid));
    }
}
