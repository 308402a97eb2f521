//! This process as a parent.

use std::{fs, io};

use rustix::process::{Signal, WaitOptions};

use super::process::valid;
use crate::model::Exit;

/// Makes this process the parent of any descendant whose own parent dies.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// Has this process killed when its parent dies, or no longer.
pub fn die_with_parent(wanted: bool) -> io::Result<()> {
    Ok(rustix::process::set_parent_process_death_signal(wanted.then_some(Signal::KILL))?)
}

/// What happened to a child.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Exited(Exit),
    Stopped { from_keyboard: bool },
    Continued,
}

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

/// This thread's children, dead or alive, oldest first. Empty where the kernel does not list them.
pub fn children() -> Vec<u32> {
    let listed = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    listed.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

/// Stops a child that has not been waited for, which pins the id.
pub fn stop_child(pid: u32) {
    if let Some(pid) = valid(pid) {
        let _ = rustix::process::kill_process(pid, Signal::STOP);
    }
}
