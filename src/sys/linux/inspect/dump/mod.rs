//! A minidump and named stacks, taken with ptrace alone.
//!
//! No signal is sent, so neither the process nor its parent can see a stop, and the kernel lets go of
//! every thread by itself if the dumper dies.

mod cpu;
mod layout;
mod minidump;
mod pause;
mod symbols;
mod unwind;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use self::layout::Layout;
use self::pause::Copied;
use super::{Refusal, Stack, descriptors, live_thread, read};
use crate::model::Identity;
use crate::sys::process::{Process, Signal};

impl Refusal {
    fn debugged(debugger: u32) -> Self {
        Self {
            reason: format!("a debugger (pid {debugger}) is attached, and a process can have only one"),
            allow: Some("detach the debugger, or ask it for the stacks".into()),
        }
    }

    pub(super) fn forbidden(pid: u32) -> Self {
        // The kernel gives these files to root when a process is not dumpable.
        let owner = fs::metadata(format!("/proc/{pid}/mem")).map(|file| file.uid()).ok();
        let is_ours = owner == Some(rustix::process::geteuid().as_raw());
        let (why, allow) = explain_ban(is_ours, read("/proc/sys/kernel/yama/ptrace_scope").trim());
        Self { reason: format!("tracing is forbidden: {why}"), allow: Some(allow.into()) }
    }
}

fn explain_ban(is_ours: bool, yama: &str) -> (&'static str, &'static str) {
    match (yama, is_ours) {
        ("3", _) => ("kernel.yama.ptrace_scope is 3", "set it to 0 or 1 in /etc/sysctl.d, and reboot"),
        (_, false) => (
            "the process is another user's, or has made itself undumpable",
            "run `sheepdog dump` as root, with CAP_SYS_PTRACE",
        ),
        ("1" | "2", true) => (
            "kernel.yama.ptrace_scope restricts it",
            "run `sudo sysctl kernel.yama.ptrace_scope=0`, or run `sheepdog dump` as root",
        ),
        (_, true) => (
            "a sandbox or a security policy refuses ptrace",
            "allow ptrace in the policy; in a container, add `--cap-add SYS_PTRACE`",
        ),
    }
}

/// Has the kernel end this process after `limit`, or with its parent, whatever it is blocked in.
pub fn limit_own_life(limit: Duration) {
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    crate::sys::signals::die_after(limit);
}

/// The registers and stacks of a process that has been let go again.
pub struct Snapshot {
    pid: u32,
    layout: Layout,
    threads: Vec<Copied>,
    descriptors: Vec<(i32, String)>,
}

impl Snapshot {
    pub fn take(identity: &Identity) -> Result<Self, Refusal> {
        let ended = || Refusal::because("the process ended before it could be dumped");
        let pid = identity.pid;
        let live = live_thread(pid);
        let memory = fs::File::open(format!("/proc/{live}/mem"));
        // Checked after opening: the file stays with the process that had the pid then.
        Process::find(identity).ok_or_else(ended)?;
        let memory = memory.map_err(|error| match error.kind() {
            std::io::ErrorKind::PermissionDenied => Refusal::forbidden(pid),
            _ => Refusal::because(format!("its memory cannot be read: {error}")),
        })?;
        let layout = Layout::read(live, &memory)?;
        let threads = pause::copy_threads(pid, &layout, &memory)?;
        Process::find(identity).ok_or_else(ended)?;
        Ok(Self { pid, layout, threads, descriptors: descriptors::names(live).collect() })
    }

    /// The longest that any thread was kept from running.
    pub fn pause(&self) -> Duration {
        self.threads.iter().map(|thread| thread.paused).max().unwrap_or_default()
    }

    /// `clean` is given every name that goes into it.
    pub fn minidump(&self, clean: &dyn Fn(&str) -> String) -> Vec<u8> {
        minidump::write(self, clean)
    }

    pub fn stacks(&self) -> Vec<Stack> {
        let mut stacks = unwind::stacks(&self.layout, &self.threads);
        symbols::name(&self.layout, &mut stacks);
        stacks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_fits_what_forbids_tracing() {
        assert!(explain_ban(true, "1").1.contains("ptrace_scope=0"));
        assert!(explain_ban(false, "1").1.contains("as root"));
        assert!(explain_ban(false, "3").1.contains("reboot"));
        assert!(explain_ban(true, "").1.contains("SYS_PTRACE"));
    }
}
