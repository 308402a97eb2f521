//! Who a process is, what it has started, and signalling it without hitting another.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{io, ptr, thread};

use rustix::io::Errno;

use super::kernel;
use super::layout::P_WEXIT;
use super::logic::family::{self, Adoption, Birth, Table};
use super::logic::startup::Startup;
use super::{PollFd, PollFlags};
use crate::model::Identity;
pub use crate::sys::portable::process::*;
pub use crate::sys::unix::process::*;

const LAUNCHD: u32 = 1;

pub fn boot_id() -> &'static str {
    static BOOT: LazyLock<String> = LazyLock::new(|| kernel::boot_session().unwrap_or_default());
    &BOOT
}

pub use boot_id as kernel_boot_id;

/// A start is in microseconds of the wall clock, and is not moved when that is set.
pub fn lookup(pid: u32) -> Lookup {
    let entry = match valid(pid).map(|_| kernel::entry(pid)) {
        Some(Ok(Some(entry))) => entry,
        Some(Err(_)) => return Lookup::Hidden,
        Some(Ok(None)) | None => return Lookup::Gone,
    };
    // An exit is announced before the process reads as a zombie.
    if u32::from(entry.state) == libc::SZOMB || entry.flags & P_WEXIT != 0 {
        return Lookup::Gone;
    }
    let start = entry.started.tv_sec as u64 * 1_000_000 + entry.started.tv_usec as u64;
    let (name, parent) = (kernel::text(&entry.name), entry.true_parent());
    Lookup::Alive(Process {
        identity: Identity { pid, start, serial: None, boot: boot_id().to_owned() },
        parent,
        // On macOS the tmux server cannot rename itself as it does elsewhere, and that name is how it gets
        // spared.
        name: if name == "tmux" && session_of(pid) == Some(pid) { "tmux: server".into() } else { name },
        stopped: u32::from(entry.state) == libc::SSTOP,
        memory: kernel::about(pid, 0).map_or(0, |task: libc::proc_taskinfo| task.pti_resident_size),
    })
}

fn session_of(pid: u32) -> Option<u32> {
    // SAFETY: it touches no memory. rustix cannot represent the session 0 of the kernel's own processes.
    unsafe { libc::getsid(pid as libc::pid_t) }.try_into().ok()
}

impl Process {
    /// Whether it is this user's, and so finds at a path what this process does.
    pub fn shares_path(&self, _: &Path) -> bool {
        kernel::about(self.pid(), 0).is_ok_and(|it: libc::proc_bsdinfo| it.pbi_uid == crate::sys::user_id())
    }

    /// Its command line, or its name if it has none.
    pub fn arguments(&self) -> Vec<String> {
        let block = kernel::startup_block(self.pid()).unwrap_or_default();
        let arguments = Startup::parse(&block).arguments();
        if arguments.is_empty() { vec![self.name.clone()] } else { arguments }
    }

    /// The bytes that are its own, without what it shares, so that a tree's can be added up.
    pub fn share_of_memory(&self) -> u64 {
        kernel::footprint(self.pid()).unwrap_or(0)
    }

    /// Whether a debugger is attached.
    pub fn is_traced(&self) -> bool {
        kernel::entry(self.pid()).is_ok_and(|entry| entry.and_then(|entry| entry.debugger()).is_some())
    }

    /// When it started, by the wall clock as it was set then.
    pub fn started_at(&self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_microsecond(self.identity.start.try_into().ok()?).ok()
    }
}

/// Signals that very process. `Ok(false)` means that it is gone.
///
/// A moment remains between the look and the signal, but pids are given out in turn: it would take
/// a hundred thousand new processes for this one's to come round.
pub fn signal(identity: &Identity, signal: Signal) -> io::Result<bool> {
    was_there(match (lookup(identity.pid), valid(identity.pid)) {
        (Lookup::Alive(found), Some(pid)) if found.is(identity) => rustix::process::kill_process(pid, signal),
        (Lookup::Hidden, _) => Err(Errno::PERM),
        _ => Err(Errno::SRCH),
    })
}

/// A descriptor that becomes readable when that very process exits.
/// `Ok(None)` means that it has; an error, that the kernel will not tell and the caller must look.
pub fn exit_watch(identity: &Identity) -> io::Result<Option<OwnedFd>> {
    let queue = queue_for_exit(identity.pid);
    // Look the pid up after making the queue, so that the queue cannot belong to a later process than the one
    // found.
    match lookup(identity.pid) {
        Lookup::Alive(found) if !found.is(identity) => Ok(None),
        Lookup::Gone => Ok(None),
        Lookup::Alive(_) | Lookup::Hidden => queue.map(Some),
    }
}

/// The event is never collected, so the queue stays readable. No child inherits a queue.
fn queue_for_exit(pid: u32) -> io::Result<OwnedFd> {
    let wanted = libc::kevent {
        ident: pid as usize,
        filter: libc::EVFILT_PROC,
        flags: libc::EV_ADD,
        fflags: libc::NOTE_EXIT,
        data: 0,
        udata: ptr::null_mut(),
    };
    // SAFETY: the descriptor is new, and one change is passed with no room for events.
    unsafe {
        let queue = match libc::kqueue() {
            -1 => return Err(io::Error::last_os_error()),
            queue => OwnedFd::from_raw_fd(queue),
        };
        match libc::kevent(queue.as_raw_fd(), &wanted, 1, ptr::null_mut(), 0, ptr::null()) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(queue),
        }
    }
}

pub fn pids() -> io::Result<Vec<u32>> {
    Some(kernel::pids(None)).filter(|pids| !pids.is_empty()).ok_or_else(io::Error::last_os_error)
}

/// Fills `buffer` with the `KEY=VALUE` entries that a process was started with, each ending in a NUL.
/// The kernel keeps back those of the system's own programs, such as `sh` and `sleep`.
pub fn read_environment(pid: u32, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.clear();
    if !is_of_another_job(pid) {
        buffer.extend(Startup::parse(&kernel::startup_block(pid)?).environment);
    }
    Ok(())
}

/// `open` has launchd start an application with the caller's variables, and a browser that an agent has
/// opened must not be taken for its leftover. Such a job is in launchd's own session, as no run ever is.
fn is_of_another_job(pid: u32) -> bool {
    // SAFETY: neither call touches memory.
    let is_of_our_group = || unsafe { libc::getpgid(pid as libc::pid_t) == libc::getpgrp() };
    session_of(pid) == session_of(LAUNCHD) && !is_of_our_group()
}

struct Kernel;

impl Table for Kernel {
    fn children(&self, parent: u32) -> Vec<Process> {
        let children = kernel::pids(Some(parent)).into_iter().filter_map(Process::of);
        // The pid may have been reused by another process since the list was read.
        children.filter(|child| child.parent == parent).collect()
    }

    fn orphans(&self) -> Vec<u32> {
        kernel::pids(Some(LAUNCHD))
    }

    fn process(&self, pid: u32) -> Option<Process> {
        Process::of(pid)
    }

    fn birth(&self, pid: u32) -> Option<Birth> {
        kernel::serials(pid).ok().map(|serials| Birth { serial: serials.own, parent: serials.parent })
    }

    fn session(&self, pid: u32) -> Option<u32> {
        session_of(pid)
    }

    fn has_variables(&self, process: &Process, entries: &[Vec<u8>]) -> bool {
        process.has_variables(entries)
    }
}

/// The adoption state belongs to the whole process, as being a subreaper does on Linux.
fn adoption() -> MutexGuard<'static, Option<Adoption>> {
    static ADOPTION: Mutex<Option<Adoption>> = Mutex::new(None);
    ADOPTION.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Orphans go to launchd whatever a process asks. From now on, [`descendants`] of this process
/// includes those that can be shown to come from it.
pub fn adopt_orphans() -> io::Result<()> {
    *adoption() = Some(Adoption::new(&Kernel, std::process::id()));
    Ok(())
}

/// Says how to know the orphans of the child just started: they have all of these `KEY=VALUE` entries.
pub fn adopt_marked(entries: Vec<Vec<u8>>) {
    if let Some(adoption) = adoption().as_mut() {
        adoption.marker = Some(entries);
        // It may be a zombie by the first walk.
        adoption.remember(&Kernel, children());
    }
}

/// Everything below `root`, parents first. `enter` decides whether to look below a process.
pub fn descendants(root: u32, enter: impl FnMut(&Process) -> bool) -> Vec<Process> {
    if root == std::process::id()
        && let Some(adoption) = adoption().as_mut()
    {
        return adoption.descendants(&Kernel, enter);
    }
    family::walk(&Kernel, Kernel.children(root), enter)
}

/// Whether this process may have any child. Those that it has adopted are found only by a walk.
pub fn has_children() -> bool {
    adoption().is_some() || crate::sys::unix::process::has_children()
}

/// This process's children, dead or alive, oldest first.
pub fn children() -> Vec<u32> {
    kernel::pids(Some(std::process::id())).into_iter().rev().collect()
}

/// Has this process killed when its parent dies, or no longer. It does not outlast an exec.
pub fn die_with_parent(wanted: bool) -> io::Result<()> {
    static WANTED: AtomicBool = AtomicBool::new(false);
    if WANTED.swap(wanted, Ordering::SeqCst) || !wanted {
        return Ok(());
    }
    let queue = queue_for_exit(std::os::unix::process::parent_id())?;
    let watch = move || {
        let mut exit = [PollFd::new(&queue, PollFlags::IN)];
        while super::poll(&mut exit, None).is_ok() && exit[0].revents().is_empty() {}
        if WANTED.load(Ordering::SeqCst) && !exit[0].revents().is_empty() {
            let _ = rustix::process::kill_process(rustix::process::getpid(), Signal::KILL);
        }
    };
    thread::Builder::new().spawn(watch).map(drop)
}

/// The kernel does not say which id it gave out last.
pub fn newest_pid() -> u32 {
    0
}

/// Threads have ids of their own kind.
pub fn is_thread(_pid: u32) -> bool {
    false
}
