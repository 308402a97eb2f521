//! Threads that wait for each other.

use std::collections::{HashMap, HashSet};

use super::{Cause, Kind};
use crate::model::text::count;
use crate::process::evidence::sample::{SampledProcess, SampledThread};
use crate::sys::inspect::{SEES_WHICH_LOCK, Stack, State, Wait};

/// Parts of the names of functions that block on a lock, in Rust's standard library, in C's and in Windows's.
const LOCKING: &[&str] = &[
    "::lock_contended",
    "::read_contended",
    "::write_contended",
    "pthread_mutex_lock",
    "pthread_rwlock_rdlock",
    "pthread_rwlock_wrlock",
    "__psynch_mutexwait",
    "__psynch_rw_",
    "_os_unfair_lock_lock",
    "RtlAcquireSRWLock",
    "RtlEnterCriticalSection",
];

pub fn is_taking_lock(stack: &Stack) -> bool {
    let mut innermost = stack.frames.iter().take(5).filter_map(|frame| frame.function.as_ref());
    innermost.any(|function| LOCKING.iter().any(|name| function.contains(name)))
}

/// A signal or another dump may wake a stuck thread once or twice; a working one wakes far more.
fn stayed_asleep(thread: &SampledThread) -> bool {
    thread.now.state == State::Sleeping && thread.earlier_state.is_some() && thread.new_sleeps <= 2
}

fn deadlock(detail: String) -> Cause {
    Cause::new(Kind::Deadlock, format!("threads deadlocked on locks: {detail}"))
}

pub fn proven(process: &SampledProcess) -> Option<Cause> {
    cycle(process).or_else(|| all_threads_wait(process)).map(deadlock)
}

fn cycle(process: &SampledProcess) -> Option<String> {
    let edge = |thread: &SampledThread| match thread.now.wait {
        Wait::Lock { holder: next, .. } | Wait::Join { thread: next } if stayed_asleep(thread) => {
            Some((thread.now.id, next))
        }
        _ => None,
    };
    let waits_for: HashMap<u32, u32> = process.threads.iter().filter_map(edge).collect();
    process.threads.iter().find_map(|thread| {
        let start = thread.now.id;
        let onward =
            std::iter::successors(waits_for.get(&start), |id| waits_for.get(id)).take(waits_for.len());
        let others = onward.clone().position(|id| *id == start)?;
        let named: String = onward.take(others.min(6)).map(|id| format!("{id}, which waits for ")).collect();
        Some(match others {
            0 => format!("thread {start} waits for a lock that it holds itself"),
            1..=6 => format!("thread {start} waits for {named}{start}"),
            _ => {
                format!("{} wait for each other in a ring, from thread {start}", count(others + 1, "thread"))
            }
        })
    })
}

/// Every thread waits for what only another of them could do.
fn all_threads_wait(process: &SampledProcess) -> Option<String> {
    let is_endless = |thread: &SampledThread| {
        matches!(thread.now.wait, Wait::Lock { .. } | Wait::Join { .. } | Wait::Wakeup { endless: true, .. })
    };
    match &process.threads[..] {
        threads if !threads.iter().all(|thread| stayed_asleep(thread) && is_endless(thread)) => None,
        [] => None,
        // A lone thread on a condition or semaphore is how some programs wait for a signal.
        [only] => only.taking_lock.then(|| "its only thread waits for a lock, with no timeout".into()),
        threads => Some(format!("all {} threads wait for each other, with no timeout", threads.len())),
    }
}

/// Some locks do not record their holder. Several waiters on one such lock may only mean a slow holder.
/// Waiters on different locks, while no thread is running, are taken to hold each other's locks.
pub fn likely(process: &SampledProcess) -> Option<Cause> {
    let lock = |thread: &SampledThread| match thread.now.wait {
        Wait::Wakeup { address, endless: true } if thread.taking_lock && stayed_asleep(thread) => address,
        _ => None,
    };
    let awaited: Vec<u64> = process.threads.iter().filter_map(lock).collect();
    let locks = awaited.iter().collect::<HashSet<_>>().len();
    let is_quiet = process.threads.iter().all(|thread| thread.now.state == State::Sleeping);
    // Where the system does not say which lock, a slow holder cannot be ruled out.
    let is_blocked =
        |it: &&SampledThread| it.now.wait == Wait::Unknown && it.taking_lock && stayed_asleep(it);
    let blocked = process.threads.iter().filter(is_blocked).count();
    if !SEES_WHICH_LOCK && blocked >= 2 && is_quiet {
        return Some(deadlock(format!("{blocked} threads wait for locks, unless those have a slow holder")));
    }
    (locks >= 2 && is_quiet).then(|| {
        deadlock(format!("{} threads wait for {locks} different locks, with no timeout", awaited.len()))
    })
}
