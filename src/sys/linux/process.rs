//! Who a process is, what it has started, and signalling it without hitting another.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::LazyLock;
use std::{fs, io};

use procfs::process::Stat;
use procfs::{FromRead, ProcError};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags};

pub use rustix::process::Signal;

pub use super::children::*;
use crate::model::Identity;

/// A process as it was at one moment.
#[derive(Clone, Debug)]
pub struct Process {
    pub identity: Identity,
    pub parent: u32,
    /// The kernel's short name for it.
    pub name: String,
    /// Stopped by a signal.
    pub stopped: bool,
    /// Resident bytes.
    pub memory: u64,
}

/// What is behind a pid.
#[derive(Debug)]
pub enum Lookup {
    Alive(Process),
    /// Nothing, or a zombie.
    Gone,
    /// Something that this user may not inspect.
    Hidden,
}

/// Where sheepdog is process 1, each start of the container is a boot: no process outlives the last.
pub fn boot_id() -> &'static str {
    static BOOT: LazyLock<String> = LazyLock::new(|| {
        let machine = procfs::sys::kernel::random::boot_id().unwrap_or_default();
        match Stat::from_file("/proc/1/stat") {
            Ok(first) if first.comm == "sheepdog" => format!("{machine}-{}", first.starttime),
            _ => machine,
        }
    });
    &BOOT
}

/// Refuses 0 and anything negative, which `kill` takes to mean many processes.
pub(super) fn valid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

pub fn lookup(pid: u32) -> Lookup {
    pin(pid).0
}

/// Looks a pid up while holding a pidfd, so that the pidfd is of no later process than the answer.
fn pin(pid: u32) -> (Lookup, Option<OwnedFd>) {
    let Some(raw) = valid(pid) else { return (Lookup::Gone, None) };
    let pidfd = rustix::process::pidfd_open(raw, PidfdFlags::empty()).ok();
    let found = match Stat::from_file(format!("/proc/{pid}/stat")) {
        // A process whose first thread has exited reads as a zombie while its others run on.
        Ok(stat) if matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1 => Lookup::Gone,
        Ok(stat) => Lookup::Alive(Process {
            identity: Identity {
                pid,
                start: stat.starttime,
                serial: pidfd.as_ref().and_then(serial),
                boot: boot_id().to_owned(),
            },
            parent: stat.ppid as u32,
            name: stat.comm,
            stopped: stat.state == 'T',
            memory: stat.rss * procfs::page_size(),
        }),
        Err(error) => match (rustix::process::test_kill_process(raw), error) {
            (Err(Errno::SRCH), _) | (Ok(()), ProcError::NotFound(_)) => Lookup::Gone,
            _ => Lookup::Hidden,
        },
    };
    (found, pidfd)
}

/// Since Linux 6.9 a pidfd's inode number is never reused; before, all pidfds share one.
fn serial(pidfd: &OwnedFd) -> Option<u64> {
    const PIDFS: rustix::fs::FsWord = 0x5049_4446;
    (rustix::fs::fstatfs(pidfd).ok()?.f_type == PIDFS).then_some(rustix::fs::fstat(pidfd).ok()?.st_ino)
}

impl Process {
    pub fn of(pid: u32) -> Option<Self> {
        match lookup(pid) {
            Lookup::Alive(process) => Some(process),
            Lookup::Gone | Lookup::Hidden => None,
        }
    }

    /// That very process, if it is still alive.
    pub fn find(identity: &Identity) -> Option<Self> {
        Self::of(identity.pid).filter(|process| process.is(identity))
    }

    pub fn is(&self, other: &Identity) -> bool {
        let own = &self.identity;
        let serials_differ = own.serial.zip(other.serial).is_some_and(|(own, other)| own != other);
        (own.pid, own.start, &own.boot) == (other.pid, other.start, &other.boot) && !serials_differ
    }

    pub fn pid(&self) -> u32 {
        self.identity.pid
    }

    /// Its command line, or its name if it has none.
    pub fn arguments(&self) -> Vec<String> {
        let line = fs::read(format!("/proc/{}/cmdline", self.pid())).unwrap_or_default();
        match String::from_utf8_lossy(&line).trim_end_matches('\0') {
            "" => vec![self.name.clone()],
            line => line.split('\0').map(str::to_owned).collect(),
        }
    }

    /// Whether it was started with all of these `KEY=VALUE` entries.
    pub fn has_variables(&self, entries: &[Vec<u8>]) -> bool {
        let held = self.variables();
        entries.iter().all(|entry| held.contains(entry))
    }

    /// The `KEY=VALUE` entries that it was started with; none if they cannot be read.
    pub fn variables(&self) -> Vec<Vec<u8>> {
        let mut environment = Vec::new();
        let _ = read_environment(self.pid(), &mut environment);
        environment.split(|byte| *byte == 0).map(Vec::from).collect()
    }

    /// Its resident bytes, with each shared page split among its users, so that a tree's can be added up.
    pub fn share_of_memory(&self) -> u64 {
        let totals = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid())).unwrap_or_default();
        let kibibytes = totals
            .lines()
            .find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next()?.parse::<u64>().ok());
        kibibytes.map_or(0, |kibibytes| kibibytes << 10)
    }

    /// Whether a debugger is attached.
    pub fn is_traced(&self) -> bool {
        procfs::process::Status::from_file(format!("/proc/{}/status", self.pid()))
            .is_ok_and(|status| status.tracerpid != 0)
    }

    /// When it started, by the wall clock as it is set now.
    pub fn started_at(&self) -> Option<jiff::Timestamp> {
        let since_boot = self.identity.start as f64 / procfs::ticks_per_second() as f64;
        let age = super::uptime().saturating_sub(std::time::Duration::from_secs_f64(since_boot));
        jiff::Timestamp::now().checked_sub(age).ok()
    }
}

pub fn own_identity() -> io::Result<Identity> {
    let process = Process::of(std::process::id()).ok_or_else(|| io::Error::other("cannot read /proc"))?;
    Ok(process.identity)
}

/// The identity of a child that has not been waited for, even if it has exited already.
pub fn child_identity(pid: u32) -> Identity {
    Process::of(pid).map_or_else(
        || Identity { pid, start: 0, serial: None, boot: boot_id().to_owned() },
        |process| process.identity,
    )
}

/// Signals that very process. `Ok(false)` means that it is gone.
pub fn signal(identity: &Identity, signal: Signal) -> io::Result<bool> {
    let sent = match (pin(identity.pid), valid(identity.pid)) {
        ((Lookup::Alive(found), Some(pidfd)), _) if found.is(identity) => {
            rustix::process::pidfd_send_signal(pidfd, signal)
        }
        // Before Linux 5.3 there is no pidfd, and a moment remains in which the pid could be reused.
        ((Lookup::Alive(found), None), Some(pid)) if found.is(identity) => {
            rustix::process::kill_process(pid, signal)
        }
        ((Lookup::Hidden, _), _) => Err(Errno::PERM),
        _ => Err(Errno::SRCH),
    };
    match sent {
        Ok(()) => Ok(true),
        Err(Errno::SRCH) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Signals the process group led by a child that has not been waited for, which pins the id.
pub fn signal_group(leader: u32, signal: Signal) {
    if let Some(leader) = valid(leader) {
        let _ = rustix::process::kill_process_group(leader, signal);
    }
}

/// A descriptor that becomes readable when that very process exits.
/// `Ok(None)` means that it has; an error, that this kernel cannot tell and the caller must look.
pub fn exit_watch(identity: &Identity) -> io::Result<Option<OwnedFd>> {
    match pin(identity.pid) {
        (Lookup::Alive(found), _) if !found.is(identity) => Ok(None),
        (Lookup::Gone, _) => Ok(None),
        (_, pidfd) => pidfd.map(Some).ok_or_else(|| io::ErrorKind::Unsupported.into()),
    }
}

/// Returns when that very process is gone.
pub async fn exit_of(identity: &Identity) {
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is owned.
    let register = |watch: OwnedFd| unsafe { tokio::io::unix::AsyncFd::register(watch) };
    if let Ok(Some(Ok(watch))) = exit_watch(identity).map(|watch| watch.map(register)) {
        let _ = watch.readable().await;
    }
    while Process::find(identity).is_some() {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
}

/// Every process that this user can see.
pub fn all() -> Vec<Process> {
    pids().unwrap_or_default().into_iter().filter_map(Process::of).collect()
}

pub fn pids() -> io::Result<Vec<u32>> {
    let names = fs::read_dir("/proc")?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    Ok(names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect())
}

/// Fills `buffer` with the `KEY=VALUE` entries that a process was started with, each ending in a NUL.
pub fn read_environment(pid: u32, buffer: &mut Vec<u8>) -> io::Result<()> {
    let file = fs::File::open(format!("/proc/{pid}/environ"))?;
    buffer.clear();
    // A read that leaves room has reached the end, which saves a call for each of thousands of processes.
    loop {
        buffer.reserve(32 * 1024);
        rustix::io::read(&file, rustix::buffer::spare_capacity(buffer))?;
        if buffer.len() < buffer.capacity() {
            return Ok(());
        }
    }
}

/// Everything below `root`, parents first. `enter` decides whether to look below a process.
pub fn descendants(root: u32, mut enter: impl FnMut(&Process) -> bool) -> Vec<Process> {
    static KERNEL_LISTS_CHILDREN: LazyLock<bool> =
        LazyLock::new(|| fs::exists("/proc/thread-self/children").unwrap_or(false));
    let mut by_parent = HashMap::<u32, Vec<Process>>::new();
    if !*KERNEL_LISTS_CHILDREN {
        all().into_iter().for_each(|process| by_parent.entry(process.parent).or_default().push(process));
    }
    let (mut found, mut parents) = (Vec::new(), vec![root]);
    while let Some(parent) = parents.pop() {
        for child in by_parent.remove(&parent).unwrap_or_else(|| listed_children(parent)) {
            if enter(&child) {
                parents.push(child.pid());
            }
            found.push(child);
        }
    }
    found
}

fn listed_children(parent: u32) -> Vec<Process> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = lists.split_whitespace().filter_map(|pid| Process::of(pid.parse().ok()?));
    // The pid may have passed to a stranger since the list was read.
    children.filter(|child| child.parent == parent).collect()
}

/// The id that was last given to a process or thread, or 0. They count upwards until they wrap.
pub fn newest_pid() -> u32 {
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    load.split_whitespace().nth(4).and_then(|pid| pid.parse().ok()).unwrap_or(0)
}

/// Whether an id is that of a process's further thread, which otherwise reads as a process.
pub fn is_thread(pid: u32) -> bool {
    procfs::process::Status::from_file(format!("/proc/{pid}/status")).is_ok_and(|it| it.tgid != it.pid)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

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
