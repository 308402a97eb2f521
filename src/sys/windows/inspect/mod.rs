//! Looks at a process from outside. Only [`Snapshot::take`] pauses it.

mod dump;
mod minidump;
mod sockets;
mod stacks;

use std::ptr::null_mut;

use windows_sys::Win32::System::Threading::{
    GetThreadDescription, OpenThread, PROCESS_QUERY_INFORMATION, PROCESS_VM_READ,
    THREAD_QUERY_LIMITED_INFORMATION,
};
use windows_sys::Win32::System::WindowsProgramming::SYSTEM_THREAD_INFORMATION;

pub use self::dump::{Snapshot, limit_own_life, release};
pub use self::sockets::{Sockets, descriptors};
use super::handle::{Handle, Local};
use super::parameters::Parameters;
use super::process::{Opened, Process};
use super::table::Table;
pub use crate::sys::portable::inspect::*;

pub const NO_MINIDUMP: Option<&str> = None;

/// Only an administrator may ask when a connection last received anything.
pub const SEES_SILENCE: bool = false;

/// The system's unit of time is 100 ns.
const TICKS_PER_SECOND: f64 = 1e7;

/// The scheduler's states: ready, running, about to run, and ready once it has a processor.
const RUNNING: [u32; 4] = [1, 2, 3, 7];

/// Reasons for a wait that say what it is for.
const DELAY: u32 = 4;
const SUSPENDED: u32 = 5;

pub fn usage(pid: u32) -> Usage {
    let ticks = Opened::to_look(pid).and_then(|found| found.times()).map_or(0, |times| times.cpu);
    let memory = Process::of(pid).map_or(0, |found| found.memory);
    Usage { memory, cpu: ticks as f64 / TICKS_PER_SECOND, debugger: None }
}

/// The main thread first. Windows does not say which object a thread waits for.
pub fn threads(pid: u32, _waits: bool) -> Vec<Thread> {
    let program = Process::of(pid).map(|found| found.name).unwrap_or_default();
    let describe = |thread: SYSTEM_THREAD_INFORMATION| {
        let ([kernel, user, _created], is_running) =
            (thread.Reserved1, RUNNING.contains(&thread.ThreadState));
        let reason = Some(thread.WaitReason).filter(|_| !is_running);
        let id = thread.ClientId.UniqueThread as usize as u32;
        Thread {
            id,
            name: name_of_thread(id).unwrap_or_else(|| program.clone()),
            state: if is_running { State::Running } else { State::Sleeping },
            wait: if reason == Some(DELAY) { Wait::Timer } else { Wait::Unknown },
            kernel: (reason == Some(SUSPENDED)).then(|| "a suspension".into()),
            cpu: (kernel + user) as f64 / TICKS_PER_SECOND,
            sleeps: thread.Reserved3.into(),
        }
    };
    let table = Table::read();
    let row = table.iter().flat_map(Table::rows).find(|row| row.pid == pid);
    row.map(|row| row.threads().map(describe).collect()).unwrap_or_default()
}

fn name_of_thread(id: u32) -> Option<String> {
    let mut name = Local(null_mut());
    // SAFETY: the name is the caller's to free, and ends in a NUL.
    unsafe {
        let thread = Handle::new(OpenThread(THREAD_QUERY_LIMITED_INFORMATION, 0, id)).ok()?;
        let is_known = GetThreadDescription(thread.raw(), (&raw mut name.0).cast()) >= 0;
        is_known.then(|| name.text()).filter(|name| !name.is_empty())
    }
}

/// A process's variables, so that their values can be kept out of evidence.
pub fn environment(pid: u32) -> Vec<(String, String)> {
    let block = Parameters::of(pid).and_then(|it| it.environment()).unwrap_or_default();
    let pairs = block.split('\0').filter_map(|entry| entry.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// This system does not say which descriptor a process is reading.
pub fn blocked_read(_pid: u32) -> Option<i32> {
    None
}

/// Why the system keeps this process's memory from us, if it does.
pub fn refusal(pid: u32) -> Option<Refusal> {
    let error = Opened::new(pid, PROCESS_QUERY_INFORMATION | PROCESS_VM_READ).err()?;
    (error.kind() == std::io::ErrorKind::PermissionDenied).then(forbidden)
}

fn forbidden() -> Refusal {
    Refusal {
        reason: "the process is another user's, elevated or protected".into(),
        allow: Some("run `sheepdog dump` as an administrator".into()),
    }
}
