//! Waiting for processes, and signalling children.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub use rustix::process::Signal;

use crate::model::{Exit, Identity};
use crate::sys::process::{Change, Process, exit_watch};

/// Leaves a child to [`next_change`], and returns its pid.
pub fn track(child: std::process::Child) -> u32 {
    child.id()
}

/// Protects a process from signals that are meant for others. On Unix there is nothing to do: a signal
/// reaches only its target.
pub fn shelter(_: &Identity) {}

/// Collects one change of any child, without waiting.
pub fn next_change() -> Option<(u32, Change)> {
    let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
    let (pid, status) = rustix::process::wait(options).ok()??;
    let change = match status.stopping_signal() {
        Some(signal) => Change::Stopped { from_keyboard: signal == libc::SIGTSTP },
        None if status.continued() => Change::Continued,
        None => Change::Exited(Exit { code: status.exit_status(), signal: status.terminating_signal() }),
    };
    Some((pid.as_raw_nonzero().get() as u32, change))
}

/// Whether this process has any child, dead or alive. Unlike a walk of the tree, it cannot miss one.
pub fn has_children() -> bool {
    use rustix::process::{WaitId, WaitIdOptions as Options};
    rustix::process::waitid(WaitId::All, Options::EXITED | Options::NOHANG | Options::NOWAIT).is_ok()
}

/// Sends STOP to a child. The child must not have been waited for, so that its pid cannot have been reused.
pub fn stop_child(pid: u32) {
    if let Some(pid) = valid(pid) {
        let _ = rustix::process::kill_process(pid, Signal::STOP);
    }
}

/// Refuses 0 and anything negative, which `kill` takes to mean many processes.
pub(in crate::sys) fn valid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

/// Whether a signal found its process. One that has gone is no error.
pub(in crate::sys) fn was_there(sent: Result<(), Errno>) -> io::Result<bool> {
    match sent {
        Ok(()) => Ok(true),
        Err(Errno::SRCH) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Signals the process group that a child leads. The child must not have been waited for, so that its pid
/// cannot have been reused.
pub fn signal_group(leader: u32, signal: Signal) {
    if let Some(leader) = valid(leader) {
        let _ = rustix::process::kill_process_group(leader, signal);
    }
}

/// Returns when that very process is gone.
pub async fn exit_of(identity: &Identity) {
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is owned.
    let register = |watch: OwnedFd| unsafe { AsyncFd::register_with_interest(watch, Interest::READABLE) };
    if let Ok(Some(Ok(watch))) = exit_watch(identity).map(|watch| watch.map(register)) {
        let _ = watch.readable().await;
    }
    while Process::find(identity).is_some() {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
}

pub fn leads_session(pid: u32) -> bool {
    valid(pid).is_some_and(|pid| rustix::process::getsid(Some(pid)) == Ok(pid))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use crate::model::Identity;
    use crate::sys::process::*;

    #[test]
    fn a_process_that_only_shares_the_pid_is_not_signalled() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let identity = child_identity(child.id());
        let earlier = Identity { start: identity.start - 1, ..identity.clone() };
        let other_boot = Identity { boot: "another".into(), ..identity.clone() };
        assert!(!signal(&earlier, Signal::KILL).unwrap());
        assert!(!signal(&other_boot, Signal::KILL).unwrap());
        assert!(signal(&identity, Signal::KILL).unwrap());
        child.wait().unwrap();
        assert!(Process::find(&identity).is_none());
    }

    #[test]
    fn pids_that_mean_many_processes_name_none() {
        assert!(matches!(lookup(0), Lookup::Gone));
        assert!(matches!(lookup(u32::MAX), Lookup::Gone));
    }
}
