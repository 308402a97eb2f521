//! This process as a parent, and what is below a process.

use std::collections::{HashMap, HashSet};
use std::io;
use std::process::Child;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use windows_sys::Win32::System::Threading::{GetCurrentProcess, INFINITE};

use super::handle::Handle;
use super::job::Job;
use super::pipe::locked;
use super::process::{self, Change, Opened, Process, Signal};
use super::table::Table;
use super::{console, signals};

/// The children that have been handed over and not yet collected. Each keeps its pid until then.
static TRACKED: Mutex<Vec<Tracked>> = Mutex::new(Vec::new());

struct Tracked {
    pid: u32,
    process: Arc<Opened>,
    has_exited: bool,
}

/// Has [`descendants`] find whatever this process starts, even once its parent has died.
pub fn adopt_orphans() -> io::Result<()> {
    static ADOPTED: OnceLock<Job> = OnceLock::new();
    let job = Job::named(&Job::name_below(&process::own_identity()?))?;
    // SAFETY: it only returns a constant.
    job.add(unsafe { GetCurrentProcess() })?;
    let _ = ADOPTED.set(job);
    console::claim_if_alone();
    Ok(())
}

/// Nothing to do: the job object knows its members without a marker.
pub fn adopt_marked(_entries: Vec<Vec<u8>>) {}

/// Has this process killed when its parent dies, or no longer.
pub fn die_with_parent(wanted: bool) -> io::Result<()> {
    static WANTED: Mutex<bool> = Mutex::new(false);
    if std::mem::replace(&mut *locked(&WANTED), wanted) || !wanted {
        return Ok(());
    }
    let parent = Opened::to_look(Process::of(std::process::id()).map_or(0, |own| own.parent))?;
    let watch = move || {
        if parent.0.wait(INFINITE) && *locked(&WANTED) {
            std::process::exit(Signal::KILL.exit_code() as i32);
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

/// Leaves a child to [`next_change`], and returns its pid.
pub fn track(child: Child) -> u32 {
    track_with_delay(child, Duration::ZERO)
}

pub(super) fn track_with_delay(child: Child, delay: Duration) -> u32 {
    let (pid, process) = (child.id(), Arc::new(Opened(Handle(child.into()))));
    locked(&TRACKED).push(Tracked { pid, process: process.clone(), has_exited: false });
    std::thread::spawn(move || {
        process.0.wait(INFINITE);
        std::thread::sleep(delay);
        locked(&TRACKED)
            .iter_mut()
            .filter(|child| child.pid == pid)
            .for_each(|child| child.has_exited = true);
        signals::raise(Signal::CHILD);
    });
    pid
}

/// Collects one change of any tracked child, without waiting.
pub fn next_change() -> Option<(u32, Change)> {
    let child = locked(&TRACKED).extract_if(.., |child| child.has_exited).next()?;
    Some((child.pid, Change::Exited(child.process.exit())))
}

/// Whether this process has any tracked child, dead or alive.
pub fn has_children() -> bool {
    !locked(&TRACKED).is_empty()
}

/// Always empty: no child has to be stopped before it is killed, since nothing escapes the end of a job.
pub fn children() -> Vec<u32> {
    Vec::new()
}

/// Sends STOP to a child. The child must not have been waited for, so that its pid cannot have been reused.
pub fn stop_child(pid: u32) {
    let _ = process::signal(&process::child_identity(pid), Signal::STOP);
}

/// Signals a child that has not been waited for, and everything below it except a dumper. A killed dumper
/// would leave its target suspended, and a dumper ends by itself.
pub fn signal_group(leader: u32, signal: Signal) {
    for member in descendants(leader, |_| true).into_iter().chain(Process::of(leader)).rev() {
        if member.name != "sheepdog" || member.arguments() != ["sheepdog", "dumper"] {
            let _ = process::signal(&member.identity, signal);
        }
    }
}

/// Everything below `root`, parents first. `enter` decides whether to look below a process.
pub fn descendants(root: u32, mut enter: impl FnMut(&Process) -> bool) -> Vec<Process> {
    let mut by_parent = HashMap::<u32, Vec<u32>>::new();
    for row in Table::read().iter().flat_map(Table::rows) {
        by_parent.entry(row.parent).or_default().push(row.pid);
    }
    let (mut found, mut parents, mut orphans) = (Vec::new(), vec![root], orphans_of(root));
    while let Some(parent) = parents.pop() {
        let listed = by_parent.remove(&parent).into_iter().flatten().filter_map(Process::of);
        let children = listed.filter(|child| child.parent == parent && !console::is_host(child));
        for child in children.chain(std::mem::take(&mut orphans)) {
            if enter(&child) {
                parents.push(child.pid());
            }
            found.push(child);
        }
    }
    found
}

/// The orphans that a process has adopted, if it is a keeper.
fn orphans_of(pid: u32) -> Vec<Process> {
    let job = Process::of(pid).and_then(|adopter| Job::below(&adopter));
    let mut members = job.map(|job| job.members(pid)).unwrap_or_default();
    let alive: HashSet<u32> = members.iter().map(Process::pid).chain([pid]).collect();
    members.retain(|member| !alive.contains(&member.parent));
    members
}
