//! Phrases that causes and the summary share.

use crate::model::text::{count, cut};
use crate::process::evidence::sample::{SampledProcess, SampledThread};
use crate::sys::inspect::{Object, State, Wait};

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.1} s"),
        ..120.0 => format!("{seconds:.0} s"),
        _ => format!("{:.0} min", seconds / 60.0),
    }
}

pub fn command(command: &str, pid: u32) -> String {
    format!("`{}` (pid {pid})", cut(command, 120))
}

/// What a descriptor leads to.
pub fn target(process: &SampledProcess, number: Option<i32>) -> String {
    let Some(number) = number else { return "a descriptor".into() };
    match (number, process.descriptor(number)) {
        (_, Some(found)) if let Object::Tcp(tcp) = &found.object => tcp.peer.to_string(),
        (0, _) => "stdin".into(),
        (1, _) => "stdout".into(),
        (2, _) => "stderr".into(),
        (_, Some(found)) if found.name.starts_with('/') => cut(&found.name, 200),
        _ => format!("descriptor {number}"),
    }
}

/// What a thread does, to follow its name in a sentence.
pub fn activity(process: &SampledProcess, thread: &SampledThread) -> String {
    let place = thread.now.kernel.as_deref().unwrap_or("the kernel");
    match thread.now.state {
        State::Running => return format!("is running, at {} CPU", percent(thread.cpu_share)),
        State::Stopped => return "is stopped".into(),
        State::Traced => return "is held by a debugger".into(),
        State::Uninterruptible => return format!("is in an uninterruptible wait in {place}"),
        State::Sleeping => {}
    }
    match &thread.now.wait {
        Wait::Lock { holder, .. } => format!("waits for a lock that thread {holder} holds"),
        Wait::Join { thread } => format!("waits for thread {thread} to end"),
        Wait::Wakeup { .. } if thread.taking_lock => "waits for a lock".into(),
        Wait::Wakeup { endless: true, .. } => "waits on a lock or condition, with no timeout".into(),
        Wait::Wakeup { .. } => "waits on a lock or condition".into(),
        Wait::Child { pid: Some(pid) } => format!("waits for child {pid}"),
        Wait::Child { pid: None } => "waits for a child".into(),
        Wait::Signal => "waits for a signal".into(),
        Wait::Timer => "sleeps on a timer".into(),
        Wait::Read { descriptor } => format!("waits to read from {}", target(process, *descriptor)),
        Wait::Write { descriptor } => format!("waits to write to {}", target(process, *descriptor)),
        Wait::Connect { descriptor } => format!("is connecting to {}", target(process, Some(*descriptor))),
        Wait::Accept => "waits for a client to connect".into(),
        Wait::FileLock { descriptor, .. } => format!("waits to lock {}", target(process, *descriptor)),
        Wait::Events { read, write } => match read.len() + write.len() {
            0 => "waits for events".into(),
            watched => format!("waits for events on {}", count(watched, "descriptor")),
        },
        Wait::Unknown => format!("sleeps in {place}"),
    }
}
