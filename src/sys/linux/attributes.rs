//! What a run inherits from the command that starts its agent.

use std::ffi::CStr;
use std::io::Write;
use std::path::PathBuf;
use std::{fs, mem, thread};

use rustix::fs::{Mode, OFlags};
use rustix::process::Resource;

use crate::model::{Attributes, LinuxAttributes};
use crate::sys::unix::attributes as unix;
pub use crate::sys::unix::attributes::lift_soft_limits;

/// Stored by position, so this list only grows at its end.
pub(in crate::sys) const PLATFORM_LIMITS: [Resource; 7] = [
    Resource::Rss,
    Resource::Locks,
    Resource::Sigpending,
    Resource::Msgqueue,
    Resource::Nice,
    Resource::Rtprio,
    Resource::Rttime,
];

const OOM_SCORE_ADJ: &CStr = c"/proc/self/oom_score_adj";

/// Makes `ioprio_get` and `ioprio_set` act on one thread, which is the caller if the id is 0.
const IOPRIO_WHO_PROCESS: libc::c_int = 1;

const MOST_CPUS: usize = 8 * size_of::<libc::cpu_set_t>();

pub fn own() -> Attributes {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field =
        |name: &str| status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok());
    let oom_score_adj = fs::read_to_string(&*OOM_SCORE_ADJ.to_string_lossy()).unwrap_or_default();
    let groups = rustix::process::getgroups().unwrap_or_default().into_iter();
    let linux = LinuxAttributes {
        no_new_privileges: field("NoNewPrivs:") == Some(1),
        oom_score_adj: oom_score_adj.trim().parse().unwrap_or(0),
        cpus: Some(allowed_cpus()).filter(|cpus| !cpus.is_empty() && Some(cpus) != available_cpus().as_ref()),
        // SAFETY: neither call takes a pointer. musl's `sched_getscheduler` always fails.
        io_priority: unsafe { libc::syscall(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0) }.max(0) as i32,
        // SAFETY: as above.
        scheduling_policy: unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) }.max(0) as i32,
        groups: groups.chain([rustix::process::getegid()]).map(|group| group.as_raw()).collect(),
        // Before Linux 5.9 filters are not counted.
        seccomp_filters: field("Seccomp_filters:").or(field("Seccomp:").map(|mode| mode.min(1))).unwrap_or(0),
    };
    Attributes { linux: Some(linux), ..unix::own() }
}

/// Applies the attributes to this process, as far as it has permission to. It is safe to call between fork
/// and exec.
pub(in crate::sys) fn assume(attributes: &Attributes) {
    if let Some(linux) = &attributes.linux {
        let _ = set_oom_score_adj(linux.oom_score_adj);
        match &linux.cpus {
            Some(cpus) => allow_cpus(cpus.iter().copied()),
            None => allow_cpus(0..MOST_CPUS),
        }
        // The kernel refuses a real-time policy with this priority, so no agent is given one.
        let priority: libc::c_int = 0;
        // SAFETY: the one pointer is to an integer, which is all of the kernel's `sched_param`.
        unsafe {
            libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, linux.io_priority);
            libc::syscall(libc::SYS_sched_setscheduler, 0, linux.scheduling_policy, &raw const priority);
            if linux.no_new_privileges {
                libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize);
            }
        }
    }
    // Last, because a limit on files might keep the rest from being done.
    unix::assume(attributes);
}

/// Allocates nothing, so it is safe between fork and exec.
fn set_oom_score_adj(score: i32) -> std::io::Result<()> {
    let mut digits = std::io::Cursor::new([0; 12]);
    write!(digits, "{score}")?;
    let file = rustix::fs::open(OOM_SCORE_ADJ, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, &digits.get_ref()[..digits.position() as usize])?;
    Ok(())
}

/// The CPUs that the calling thread may run on. Empty if they cannot be read.
fn allowed_cpus() -> Vec<usize> {
    // SAFETY: an empty set is all zeros, its size is given, and every index is within it.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        (0..MOST_CPUS).filter(|cpu| libc::CPU_ISSET(*cpu, &set)).collect()
    }
}

/// Sets the CPUs that the calling thread may run on. The kernel leaves out those that are offline or outside
/// its cpuset.
fn allow_cpus(cpus: impl Iterator<Item = usize>) {
    // SAFETY: as in `allowed_cpus`.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        cpus.filter(|cpu| *cpu < MOST_CPUS).for_each(|cpu| libc::CPU_SET(cpu, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
}

/// The CPUs that a thread is given when it asks for all of them.
fn available_cpus() -> Option<Vec<usize>> {
    let asking = thread::Builder::new().spawn(|| {
        allow_cpus(0..MOST_CPUS);
        allowed_cpus()
    });
    asking.ok()?.join().ok()
}

/// Converts a path such as the `/dev/fd/63` of a shell's `<(...)`, which means nothing in another process, to
/// one that works there for as long as this process lives.
pub fn shared_descriptor(path: &str) -> Option<PathBuf> {
    let number = path.strip_prefix("/dev/fd/").or(path.strip_prefix("/proc/self/fd/"))?;
    let number: u32 = number.parse().ok().filter(|number| *number > 2)?;
    Some(format!("/proc/{}/fd/{number}", std::process::id()).into())
}
