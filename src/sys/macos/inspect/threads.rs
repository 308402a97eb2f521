//! The threads of a process, and what they have used.

use super::{State, Thread, Usage};
use crate::sys::macos::kernel;
use crate::sys::process::Process;

/// Threads beyond this many are left out.
const MOST_THREADS: usize = 1024;

pub fn usage(pid: u32) -> Usage {
    let Ok(task) = kernel::about::<libc::proc_taskinfo>(pid, 0) else { return Usage::default() };
    Usage {
        memory: task.pti_resident_size,
        cpu: kernel::length_of(task.pti_total_user + task.pti_total_system).as_secs_f64(),
        debugger: kernel::entry(pid).ok().flatten().and_then(|entry| entry.debugger()),
    }
}

/// The live threads, the main one first. Their waits cannot be read.
pub fn threads(pid: u32, _waits: bool) -> Vec<Thread> {
    let (Some(process), Ok(task)) = (Process::of(pid), kernel::about::<libc::proc_taskinfo>(pid, 0)) else {
        return Vec::new();
    };
    let held = process.stopped.then(|| if process.is_traced() { State::Traced } else { State::Stopped });
    let look = |id: &u64| {
        let thread: libc::proc_threadinfo = kernel::about(pid, *id).ok()?;
        let state = match thread.pth_run_state {
            libc::TH_STATE_RUNNING => State::Running,
            libc::TH_STATE_UNINTERRUPTIBLE => State::Uninterruptible,
            _ => State::Sleeping,
        };
        Some(Thread {
            id: *id as u32,
            name: kernel::text(&thread.pth_name),
            state: held.unwrap_or(state),
            cpu: (thread.pth_user_time + thread.pth_system_time) as f64 / 1e9,
            // Only the whole process's switches are counted, which errs towards a thread seeming lively.
            sleeps: u64::from(task.pti_csw as u32),
            ..Thread::default()
        })
    };
    kernel::list(pid, &mut vec![0u64; MOST_THREADS]).iter().filter_map(look).collect()
}
