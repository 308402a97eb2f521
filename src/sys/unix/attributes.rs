//! Carrying what a process would inherit from the command that starts an agent over to its runs.

use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit};

use crate::model::Attributes;

/// Stored by position, so this list only grows at its end.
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

/// Call it before any thread creates files: reading the umask means setting it for a moment.
pub fn own() -> Attributes {
    let umask = rustix::process::umask(Mode::from_raw_mode(0o077));
    rustix::process::umask(umask);
    let file = |fd| rustix::fs::fstat(fd).ok().map(|file| (file.st_dev, file.st_ino));
    Attributes {
        umask: umask.as_raw_mode() as _,
        niceness: rustix::process::getpriority_process(None).unwrap_or(0),
        limits: LIMITED.map(|resource| getrlimit(resource).current.unwrap_or(u64::MAX)).into(),
        has_one_output: file(rustix::stdio::stdout()) == file(rustix::stdio::stderr()),
    }
}

/// Takes them on as far as this process may. It is safe to call between fork and exec.
pub(super) fn assume(attributes: &Attributes) {
    rustix::process::umask(Mode::from_raw_mode(attributes.umask as _));
    let _ = rustix::process::setpriority_process(None, attributes.niceness);
    for (&resource, &wanted) in LIMITED.iter().zip(&attributes.limits) {
        let maximum = getrlimit(resource).maximum;
        let current = Some(wanted.min(maximum.unwrap_or(u64::MAX))).filter(|limit| *limit != u64::MAX);
        let _ = rustix::process::setrlimit(resource, Rlimit { current, maximum });
    }
    if attributes.has_one_output {
        let _ = rustix::stdio::dup2_stderr(rustix::stdio::stdout());
    }
}
