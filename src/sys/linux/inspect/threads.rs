//! The threads of a process, and what they have used.

use std::time::Duration;

use procfs::FromRead;
use procfs::process::Stat;

use super::waits::{Call, Waits};
use super::{State, Thread, Usage, Wait, field, live_thread, read, thread_ids};

/// Threads beyond this many are left out.
pub(super) const MOST_THREADS: usize = 1024;

fn cpu(stat: &Stat) -> f64 {
    (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64
}

pub fn usage(pid: u32) -> Usage {
    let status = read(format!("/proc/{}/status", live_thread(pid)));
    let kibibytes = field(&status, "VmRSS:").and_then(|size| size.trim_end_matches(" kB").parse().ok());
    Usage {
        memory: kibibytes.unwrap_or(0u64) * 1024,
        cpu: Stat::from_file(format!("/proc/{pid}/stat")).map_or(0.0, |stat| cpu(&stat)),
        debugger: tracer(&status),
    }
}

pub(super) fn tracer(status: &str) -> Option<u32> {
    field(status, "TracerPid:")?.parse().ok().filter(|pid| *pid != 0)
}

/// Nothing for a thread that has exited.
pub(super) fn state(status: &str) -> Option<State> {
    match field(status, "State:")?.chars().next()? {
        'R' => Some(State::Running),
        'D' => Some(State::Uninterruptible),
        'T' => Some(State::Stopped),
        't' => Some(State::Traced),
        'Z' | 'X' => None,
        _ => Some(State::Sleeping),
    }
}

/// The live threads, the main one first. With `waits` it reads the process's memory, which can block.
pub fn threads(pid: u32, waits: bool) -> Vec<Thread> {
    let seen: Vec<Seen> =
        thread_ids(pid).into_iter().take(MOST_THREADS).filter_map(|id| look(pid, id)).collect();
    if !waits {
        return seen.into_iter().map(|seen| seen.thread).collect();
    }
    let waits = Waits::new(pid, seen.iter().map(|seen| (seen.inner_id, seen.thread.id)).collect());
    let mut retries = 0..20;
    let explain = |mut seen: Seen| {
        // An event loop that draws a spinner is sometimes caught awake. Its wait says more, so look again.
        while seen.thread.state == State::Running && retries.next().is_some() {
            std::thread::sleep(Duration::from_millis(2));
            seen = look(pid, seen.thread.id)?;
        }
        let Seen { mut thread, call, .. } = seen;
        if thread.state != State::Running {
            thread.wait = waits.explain(call.as_ref(), thread.kernel.as_deref().unwrap_or_default());
        }
        Some(thread)
    };
    seen.into_iter().filter_map(explain).collect()
}

struct Seen {
    thread: Thread,
    /// The thread's id in its own pid namespace, which is what its locks record.
    inner_id: u32,
    call: Option<Call>,
}

fn look(pid: u32, id: u32) -> Option<Seen> {
    let dir = format!("/proc/{pid}/task/{id}");
    let call = read(format!("{dir}/syscall"));
    let kernel = Some(read(format!("{dir}/wchan"))).filter(|name| !matches!(name.as_str(), "" | "0"));
    let status = read(format!("{dir}/status"));
    let state = state(&status)?;
    let nanoseconds = read(format!("{dir}/schedstat")).split(' ').next().and_then(|ran| ran.parse().ok());
    let cpu = match nanoseconds.filter(|ran: &u64| *ran > 0) {
        Some(ran) => ran as f64 / 1e9,
        None => cpu(&Stat::from_file(format!("{dir}/stat")).ok()?),
    };
    let thread = Thread {
        id,
        name: field(&status, "Name:").unwrap_or_default().to_owned(),
        state: if state == State::Sleeping && call.starts_with("running") { State::Running } else { state },
        wait: Wait::Unknown,
        kernel,
        cpu,
        sleeps: field(&status, "voluntary_ctxt_switches:").and_then(|count| count.parse().ok()).unwrap_or(0),
    };
    let inner_id = field(&status, "NSpid:").and_then(|ids| ids.split_whitespace().last()?.parse().ok());
    Some(Seen { thread, inner_id: inner_id.unwrap_or(id), call: Call::parse(&call) })
}
