//! Who a process is, what it has started, and signalling it without hitting another.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io};

use procfs::process::Stat;
use procfs::{FromRead, ProcError};
use rustix::io::Errno;
use rustix::process::PidfdFlags;

use crate::model::Identity;
pub use crate::sys::portable::process::*;
pub use crate::sys::unix::process::*;
use crate::sys::{file_id, user_id};

/// Identifies this boot. Where sheepdog is process 1, each start of the container counts as a boot, because
/// no process outlives the container.
pub fn boot_id() -> &'static str {
    static BOOT: LazyLock<String> = LazyLock::new(|| match Stat::from_file("/proc/1/stat") {
        Ok(first) if first.comm == "sheepdog" => format!("{}-{}", kernel_boot_id(), first.starttime),
        _ => kernel_boot_id().into(),
    });
    &BOOT
}

/// The boot that [`crate::sys::uptime`] counts from.
pub fn kernel_boot_id() -> &'static str {
    static BOOT: LazyLock<String> =
        LazyLock::new(|| procfs::sys::kernel::random::boot_id().unwrap_or_default());
    &BOOT
}

pub fn lookup(pid: u32) -> Lookup {
    lookup_with_pidfd(pid).0
}

/// Opens a pidfd and then looks the pid up, so that the pidfd cannot belong to a later process than the one
/// found.
fn lookup_with_pidfd(pid: u32) -> (Lookup, Option<OwnedFd>) {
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
    /// Its command line, or its name if it has none.
    pub fn arguments(&self) -> Vec<String> {
        let line = fs::read(format!("/proc/{}/cmdline", self.pid())).unwrap_or_default();
        match String::from_utf8_lossy(&line).trim_end_matches('\0') {
            "" => vec![self.name.clone()],
            line => line.split('\0').map(str::to_owned).collect(),
        }
    }

    /// Its resident bytes, with each shared page split among its users, so that a tree's can be added up.
    pub fn share_of_memory(&self) -> u64 {
        let totals = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.pid())).unwrap_or_default();
        let kibibytes = totals
            .lines()
            .find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next()?.parse::<u64>().ok());
        kibibytes.map_or(0, |kibibytes| kibibytes << 10)
    }

    /// Whether the process is this user's, and sees the same file at `path` as we do. A process in a
    /// container may not.
    pub fn shares_path(&self, path: &Path) -> bool {
        let status = procfs::process::Status::from_file(format!("/proc/{}/status", self.pid()));
        let as_it_sees =
            Path::new(&format!("/proc/{}/root", self.pid())).join(path.strip_prefix("/").unwrap_or(path));
        status.is_ok_and(|status| status.euid == user_id()) && file_id(&as_it_sees) == file_id(path)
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

/// Signals that very process. `Ok(false)` means that it is gone.
pub fn signal(identity: &Identity, signal: Signal) -> io::Result<bool> {
    was_there(match (lookup_with_pidfd(identity.pid), valid(identity.pid)) {
        ((Lookup::Alive(found), Some(pidfd)), _) if found.is(identity) => {
            rustix::process::pidfd_send_signal(pidfd, signal)
        }
        // Before Linux 5.3 there is no pidfd, and a moment remains in which the pid could be reused.
        ((Lookup::Alive(found), None), Some(pid)) if found.is(identity) => {
            rustix::process::kill_process(pid, signal)
        }
        ((Lookup::Hidden, _), _) => Err(Errno::PERM),
        _ => Err(Errno::SRCH),
    })
}

/// A descriptor that becomes readable when that very process exits.
/// `Ok(None)` means that it has; an error, that this kernel cannot tell and the caller must look.
pub fn exit_watch(identity: &Identity) -> io::Result<Option<OwnedFd>> {
    match lookup_with_pidfd(identity.pid) {
        (Lookup::Alive(found), _) if !found.is(identity) => Ok(None),
        (Lookup::Gone, _) => Ok(None),
        (_, pidfd) => pidfd.map(Some).ok_or_else(|| io::ErrorKind::Unsupported.into()),
    }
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
    let mut found = Vec::new();
    let mut parents = vec![root];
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
    // The pid may have been reused by another process since the list was read.
    children.filter(|child| child.parent == parent).collect()
}

/// The id that was last given to a process or thread, or 0. They count upwards until they wrap.
pub fn newest_pid() -> u32 {
    let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
    load.split_whitespace().nth(4).and_then(|pid| pid.parse().ok()).unwrap_or(0)
}

/// Whether an id belongs to a thread other than a process's main one. Such a thread otherwise looks like a
/// process.
pub fn is_thread(pid: u32) -> bool {
    procfs::process::Status::from_file(format!("/proc/{pid}/status")).is_ok_and(|it| it.tgid != it.pid)
}

/// Makes this process the parent of any descendant whose own parent dies.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// Says how to recognise the orphans of the child just started. Linux needs no help: the kernel hands over
/// every one.
pub fn adopt_marked(_entries: Vec<Vec<u8>>) {}

/// Has this process killed when its parent dies, or no longer.
pub fn die_with_parent(wanted: bool) -> io::Result<()> {
    Ok(rustix::process::set_parent_process_death_signal(wanted.then_some(Signal::KILL))?)
}

/// This thread's children, dead or alive, oldest first. Empty where the kernel does not list them.
pub fn children() -> Vec<u32> {
    let listed = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    listed.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}
