//! Threads that wait for each other.

use std::collections::{HashMap, HashSet};

use super::{Cause, Kind};
use crate::model::text::count;
use crate::process::evidence::sample::{Sampled, Watched};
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
fn is_still(thread: &Watched) -> bool {
    thread.now.state == State::Sleeping && thread.earlier_state.is_some() && thread.new_sleeps <= 2
}

fn deadlock(detail: String) -> Cause {
    Cause::new(Kind::Deadlock, format!("threads deadlocked on locks: {detail}"))
}

pub fn proven(process: &Sampled) -> Option<Cause> {
    cycle(process).or_else(|| nobody_left(process)).map(deadlock)
}

fn cycle(process: &Sampled) -> Option<String> {
    let edge = |thread: &Watched| match thread.now.wait {
        Wait::Lock { holder: next, .. } | Wait::Join { thread: next } if is_still(thread) => {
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
fn nobody_left(process: &Sampled) -> Option<String> {
    let is_endless = |thread: &Watched| {
        matches!(thread.now.wait, Wait::Lock { .. } | Wait::Join { .. } | Wait::Wakeup { endless: true, .. })
    };
    match &process.threads[..] {
        threads if !threads.iter().all(|thread| is_still(thread) && is_endless(thread)) => None,
        [] => None,
        // A lone thread on a condition or semaphore is how some programs wait for a signal.
        [only] => only.taking_lock.then(|| "its only thread waits for a lock, with no timeout".into()),
        threads => Some(format!("all {} threads wait for each other, with no timeout", threads.len())),
    }
}

/// Some locks do not record their holder. Several waiters on one may only have a slow holder; waiters on
/// different ones, while no thread is at work, are taken to hold each other's.
pub fn likely(process: &Sampled) -> Option<Cause> {
    let lock = |thread: &Watched| match thread.now.wait {
        Wait::Wakeup { address, endless: true } if thread.taking_lock && is_still(thread) => address,
        _ => None,
    };
    let awaited: Vec<u64> = process.threads.iter().filter_map(lock).collect();
    let locks = awaited.iter().collect::<HashSet<_>>().len();
    let is_quiet = process.threads.iter().all(|thread| thread.now.state == State::Sleeping);
    // Where the system does not say which lock, a slow holder cannot be ruled out.
    let is_blocked = |it: &&Watched| it.now.wait == Wait::Unknown && it.taking_lock && is_still(it);
    let blocked = process.threads.iter().filter(is_blocked).count();
    if !SEES_WHICH_LOCK && blocked >= 2 && is_quiet {
        return Some(deadlock(format!("{blocked} threads wait for locks, unless those have a slow holder")));
    }
    (locks >= 2 && is_quiet).then(|| {
        deadlock(format!("{} threads wait for {locks} different locks, with no timeout", awaited.len()))
    })
}
