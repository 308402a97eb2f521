//! Who holds the file lock that a process waits for. It reads the kernel's tables and takes no lock.

use super::descriptors::names;
use super::{Holder, field, numbers_in, read};
use crate::sys::process::Process;

/// A line of `/proc/locks`, or of a descriptor's `lock:` field.
#[derive(Debug, PartialEq)]
struct Lock<'a> {
    /// A waiter has the same position as the lock in its way.
    position: &'a str,
    waiting: bool,
    kind: &'a str,
    /// Who took it. Missing for locks that belong to a descriptor rather than a process.
    pid: Option<u32>,
    /// `MAJOR:MINOR:INODE`.
    file: &'a str,
    start: &'a str,
}

impl<'a> Lock<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [position, ref arrow @ .., kind, _, _, pid, file, start, _] = words[..] else { return None };
        Some(Self { position, waiting: !arrow.is_empty(), kind, pid: pid.parse().ok(), file, start })
    }

    fn inode(&self) -> Option<&str> {
        self.file.rsplit(':').next()
    }
}

fn info(pid: u32, descriptor: i32) -> String {
    read(format!("/proc/{pid}/fdinfo/{descriptor}"))
}

/// The descriptor that `pid` waits to lock, and who is in its way.
pub(super) fn awaited(pid: u32, descriptor: Option<i32>) -> (Option<i32>, Option<Holder>) {
    let table = read("/proc/locks");
    let locks: Vec<Lock> = table.lines().filter_map(Lock::parse).collect();
    let is_on =
        |lock: &Lock, number: i32| field(&info(pid, number), "ino:").map(|ino| lock.inode() == Some(ino));
    let is_ours = |lock: &&Lock| match (lock.pid, descriptor.and_then(|number| is_on(lock, number))) {
        (Some(waiter), same_file) => waiter == pid && same_file != Some(false),
        (None, same_file) => same_file == Some(true),
    };
    let wanted = locks.iter().filter(|lock| lock.waiting).find(is_ours);
    let descriptor = descriptor.or_else(|| {
        let wanted = wanted?;
        names(pid).map(|(number, _)| number).find(|number| is_on(wanted, *number) == Some(true))
    });
    let held =
        wanted.and_then(|wanted| locks.iter().find(|lock| !lock.waiting && lock.position == wanted.position));
    let holder = match (held, descriptor) {
        (Some(held), _) => {
            let is_wanted_lock = |lock: &Lock, _: &str| {
                (lock.kind, lock.file, lock.start) == (held.kind, held.file, held.start)
            };
            // Another user's descriptors cannot be read, so fall back on the pid in the table.
            holder(held.pid, pid, is_wanted_lock).or(held.pid)
        }
        // Inside a container the table leaves out a lock whose taker has exited, and its waiters.
        (None, Some(number)) => {
            let ours = info(pid, number);
            let is_same =
                |theirs: &str, key| field(&ours, key).is_some_and(|id| field(theirs, key) == Some(id));
            holder(None, pid, |_, theirs| is_same(theirs, "ino:") && is_same(theirs, "mnt_id:"))
        }
        (None, None) => None,
    };
    let holder = holder.and_then(Process::of);
    (descriptor, holder.map(|found| Holder { pid: found.pid(), command: found.arguments().join(" ") }))
}

/// A lock can outlive the process that took it, in any other that has the same descriptor.
/// `is_wanted_lock` is given each lock, with the rest of what is known of its descriptor.
fn holder(taker: Option<u32>, waiter: u32, is_wanted_lock: impl Fn(&Lock, &str) -> bool) -> Option<u32> {
    let holds = |pid: &u32| {
        numbers_in(&format!("/proc/{pid}/fdinfo")).any(|number| {
            let info = info(*pid, number);
            let mut locks = info.lines().filter_map(|line| Lock::parse(line.strip_prefix("lock:")?));
            locks.any(|lock| is_wanted_lock(&lock, &info))
        })
    };
    let others = numbers_in("/proc").filter(|pid| *pid != waiter);
    taker.into_iter().chain(others).chain([waiter]).find(holds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiters_and_locks_without_a_process_are_read() {
        let waiter = Lock::parse("2:  -> FLOCK  ADVISORY  WRITE 41 fe:00:77 0 EOF").unwrap();
        assert_eq!((waiter.waiting, waiter.pid, waiter.inode()), (true, Some(41), Some("77")));
        let held = Lock::parse("2: OFDLCK ADVISORY  READ -1 fe:00:77 0 9").unwrap();
        assert_eq!((held.waiting, held.pid), (false, None));
        assert_eq!(Lock::parse("2: FLOCK"), None);
    }
}
