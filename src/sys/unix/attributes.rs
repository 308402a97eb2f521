//! Carrying what a process would inherit from the command that starts an agent over to its runs.

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::model::Attributes;
use crate::sys::attributes::PLATFORM_LIMITS;

/// Limits are stored by position, these first and then each system's own. So this list must not change.
const LIMITED: [Resource; 9] = [
    Resource::Cpu,
    Resource::Fsize,
    Resource::Data,
    Resource::Stack,
    Resource::Core,
    Resource::Nproc,
    Resource::Nofile,
    Resource::Memlock,
    Resource::As,
];

const UNLIMITED: u64 = u64::MAX;

fn limited() -> impl Iterator<Item = Resource> {
    LIMITED.into_iter().chain(PLATFORM_LIMITS)
}

/// Reading the umask means setting it for a moment, in which a file that another thread creates is private.
pub fn own() -> Attributes {
    let umask = rustix::process::umask(Mode::from_raw_mode(0o077));
    rustix::process::umask(umask);
    let file = |fd| rustix::fs::fstat(fd).ok().map(|file| (file.st_dev, file.st_ino));
    Attributes {
        umask: umask.as_raw_mode() as _,
        niceness: rustix::process::getpriority_process(None).unwrap_or(0),
        limits: limited().map(|it| getrlimit(it).current.unwrap_or(UNLIMITED)).collect(),
        hard_limits: limited().map(|it| getrlimit(it).maximum.unwrap_or(UNLIMITED)).collect(),
        has_one_output: file(rustix::stdio::stdout()) == file(rustix::stdio::stderr()),
        linux: None,
    }
}

/// Applies the attributes to this process, as far as it has permission to. It is safe to call between fork
/// and exec.
pub(in crate::sys) fn assume(attributes: &Attributes) {
    rustix::process::umask(Mode::from_raw_mode(attributes.umask as _));
    let _ = rustix::process::setpriority_process(None, attributes.niceness);
    for (index, (resource, &soft)) in limited().zip(&attributes.limits).enumerate() {
        let present = getrlimit(resource).maximum.unwrap_or(UNLIMITED);
        let hard = attributes.hard_limits.get(index).copied().unwrap_or(present);
        let finite = |limit| Some(limit).filter(|limit| *limit != UNLIMITED);
        let set =
            |hard| setrlimit(resource, Rlimit { current: finite(soft.min(hard)), maximum: finite(hard) });
        // Raising a hard limit takes a privilege.
        let _ = set(hard).or_else(|_| set(present));
    }
    if attributes.has_one_output {
        let _ = rustix::stdio::dup2_stderr(rustix::stdio::stdout());
    }
}

/// Drops the soft limits that were meant for one short command, and would in time kill a daemon or a keeper.
pub fn lift_soft_limits() {
    for resource in [Resource::Cpu, Resource::Fsize, Resource::Data, Resource::Nproc, Resource::As] {
        let maximum = getrlimit(resource).maximum;
        let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    }
}
