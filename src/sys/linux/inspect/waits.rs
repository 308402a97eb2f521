//! Turns the system call that a thread sleeps in into what it waits for.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use super::descriptors::MOST_DESCRIPTORS;
use super::{Wait, live_thread, locks, read};

/// A line of `/proc/PID/task/TID/syscall`.
pub(super) struct Call {
    /// Negative for a thread that sleeps outside any call, as in a page fault.
    pub number: libc::c_long,
    pub arguments: [u64; 6],
    pub stack: u64,
    pub instruction: u64,
}

impl Call {
    pub fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let number = words.next()?.parse().ok()?;
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let values: Vec<u64> = words.map(hex).collect::<Option<_>>()?;
        let (arguments, &[stack, instruction]) = values.split_last_chunk()?;
        Some(Self { number, arguments: arguments.try_into().unwrap_or_default(), stack, instruction })
    }

    pub fn is_write(&self) -> bool {
        use libc::{SYS_sendmmsg, SYS_sendmsg, SYS_sendto, SYS_write, SYS_writev};
        [SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_sendmmsg].contains(&self.number)
    }

    /// Whether waking the thread could make the call return with only a part of its bytes transferred.
    pub fn may_end_short(&self) -> bool {
        let wants_all = |flags: u64| flags & libc::MSG_WAITALL as u64 != 0;
        match self.number {
            libc::SYS_recvfrom => wants_all(self.arguments[3]),
            libc::SYS_recvmsg => wants_all(self.arguments[2]),
            _ => self.is_write(),
        }
    }
}

/// Maps an old system call to its modern equivalent, which begins with the same arguments. Newer
/// architectures have only the modern ones.
pub(super) fn modern_equivalent(number: libc::c_long) -> libc::c_long {
    match number {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => libc::SYS_ppoll,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => libc::SYS_pselect6,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => libc::SYS_epoll_pwait,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_pause => libc::SYS_rt_sigsuspend,
        libc::SYS_accept => libc::SYS_accept4,
        other => other,
    }
}

/// Explains the waits of one process.
pub(super) struct Waits {
    pid: u32,
    live_thread: u32,
    memory: Option<File>,
    /// Maps thread ids in the process's pid namespace to those in ours.
    ids: HashMap<u32, u32>,
}

impl Waits {
    pub fn new(pid: u32, ids: HashMap<u32, u32>) -> Self {
        let live_thread = live_thread(pid);
        Self { pid, live_thread, memory: File::open(format!("/proc/{live_thread}/mem")).ok(), ids }
    }

    pub fn explain(&self, call: Option<&Call>, kernel: &str) -> Wait {
        let Some(call) = call else { return self.by_kernel_function(kernel) };
        let [first, second, third, ..] = call.arguments;
        let descriptor = Some(first as i32);
        let child =
            |pid: u64| Wait::Child { pid: Some(pid as i32).filter(|pid| *pid > 0).map(|pid| pid as u32) };
        match modern_equivalent(call.number) {
            libc::SYS_futex => self.futex(call.arguments),
            libc::SYS_wait4 => child(first),
            libc::SYS_waitid => child(if first == u64::from(libc::P_PID) { second } else { 0 }),
            libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => Wait::Signal,
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Wait::Timer,
            libc::SYS_read | libc::SYS_readv | libc::SYS_recvfrom | libc::SYS_recvmsg => {
                Wait::Read { descriptor }
            }
            _ if call.is_write() => Wait::Write { descriptor },
            libc::SYS_connect => Wait::Connect { descriptor: first as i32 },
            libc::SYS_accept4 => Wait::Accept,
            libc::SYS_flock => self.file_lock(descriptor),
            libc::SYS_fcntl if matches!(second as i32, libc::F_SETLKW | libc::F_OFD_SETLKW) => {
                self.file_lock(descriptor)
            }
            libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => self.epoll(first as i32),
            libc::SYS_ppoll => self.poll(first, second as u32),
            libc::SYS_pselect6 => self.select(first as u32, second, third),
            // A call that was interrupted and went on has lost its number, but not its arguments.
            libc::SYS_restart_syscall if kernel.contains("poll") => self.poll(first, second as u32),
            _ => self.by_kernel_function(kernel),
        }
    }

    /// Infers the wait from the name of the kernel function, which is all that is available where tracing is
    /// forbidden.
    fn by_kernel_function(&self, name: &str) -> Wait {
        let is = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        match name {
            "do_wait" => Wait::Child { pid: None },
            "inet_csk_accept" => Wait::Accept,
            _ if is(&["futex"]) => Wait::Wakeup { address: None, endless: false },
            _ if is(&["pipe_write"]) => Wait::Write { descriptor: None },
            _ if is(&["pipe_read"]) => Wait::Read { descriptor: None },
            _ if is(&["nanosleep"]) => Wait::Timer,
            _ if is(&["sigsuspend", "sigtimedwait", "sys_pause"]) => Wait::Signal,
            _ if is(&["lock_inode_wait", "fcntl_setlk", "do_lock_file_wait"]) => self.file_lock(None),
            _ if is(&["ep_poll", "epoll_wait"]) => {
                let sets = super::descriptors::names(self.live_thread);
                let mut sets = sets.filter(|(_, name)| name == "anon_inode:[eventpoll]");
                match (sets.next(), sets.next()) {
                    (Some((only, _)), None) => self.epoll(only),
                    _ => Wait::Events { read: Vec::new(), write: Vec::new() },
                }
            }
            _ => Wait::Unknown,
        }
    }

    fn file_lock(&self, descriptor: Option<i32>) -> Wait {
        let (descriptor, holder) = locks::awaited(self.pid, descriptor);
        Wait::FileLock { descriptor, holder }
    }

    fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory.as_ref()?.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }

    fn word(&self, address: u64) -> Option<u32> {
        Some(u32::from_ne_bytes(self.bytes(address, 4)?.try_into().ok()?))
    }

    fn futex(&self, [address, operation, expected, timeout, ..]: [u64; 6]) -> Wait {
        const THREAD_ID: u32 = 0x3fff_ffff;
        let operation = operation as i32;
        let expected = expected as u32;
        let private = operation & libc::FUTEX_PRIVATE_FLAG != 0;
        let command = operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
        let thread = |id: u32| self.ids.get(&id).copied();
        let holder = match command {
            _ if timeout != 0 => return Wait::Wakeup { address: Some(address), endless: false },
            libc::FUTEX_LOCK_PI => self.word(address).and_then(|word| thread(word & THREAD_ID)),
            // A contended glibc mutex holds 2, then its depth, its holder and its number of users.
            libc::FUTEX_WAIT
                if expected == 2 && self.word(address.wrapping_add(12)).is_some_and(|n| n > 0) =>
            {
                self.word(address.wrapping_add(8)).and_then(thread)
            }
            _ => None,
        };
        match (holder, thread(expected)) {
            (Some(holder), _) => Wait::Lock { address, holder },
            // The kernel clears a thread's id when it exits, and wakes this word as if it were shared.
            (None, Some(thread)) if !private => Wait::Join { thread },
            _ => Wait::Wakeup { address: Some(address), endless: private },
        }
    }

    fn epoll(&self, set: i32) -> Wait {
        let mut readers = Vec::new();
        let mut writers = Vec::new();
        let info = read(format!("/proc/{}/fdinfo/{set}", self.live_thread));
        for line in info.lines().take(MOST_DESCRIPTORS) {
            let words: Vec<&str> = line.split_whitespace().collect();
            let ["tfd:", number, "events:", events, ..] = words[..] else { continue };
            let (Ok(number), Ok(events)) = (number.parse::<i32>(), u32::from_str_radix(events, 16)) else {
                continue;
            };
            let has = |flag: i32| events & flag as u32 != 0;
            readers.extend(has(libc::EPOLLIN).then_some(number));
            // Edge-triggered loops ask for both directions once and for all, with nothing to write.
            writers.extend((has(libc::EPOLLOUT) && !has(libc::EPOLLET)).then_some(number));
        }
        events(readers, writers)
    }

    fn poll(&self, address: u64, count: u32) -> Wait {
        let Some(bytes) = self.bytes(address, (count as usize).min(MOST_DESCRIPTORS) * 8) else {
            return Wait::Unknown;
        };
        let asking = |flag: i16| {
            let entries = bytes.as_chunks::<8>().0.iter();
            let entries = entries.filter(|entry| i16::from_ne_bytes([entry[4], entry[5]]) & flag != 0);
            let numbers = entries.map(|&[a, b, c, d, ..]| i32::from_ne_bytes([a, b, c, d]));
            numbers.filter(|number| *number >= 0).collect()
        };
        events(asking(libc::POLLIN), asking(libc::POLLOUT))
    }

    fn select(&self, count: u32, readers: u64, writers: u64) -> Wait {
        let count = (count as usize).min(MOST_DESCRIPTORS);
        let members = |address: u64| {
            let bits = self.bytes(address, count.div_ceil(8)).unwrap_or_default();
            let is_set =
                |number: &usize| bits.get(number / 8).is_some_and(|byte| byte >> (number % 8) & 1 != 0);
            (0..count).filter(is_set).map(|number| number as i32).collect()
        };
        events(members(readers), members(writers))
    }
}

fn events(mut read: Vec<i32>, mut write: Vec<i32>) -> Wait {
    read.sort_unstable();
    write.sort_unstable();
    match (&read[..], &write[..]) {
        ([], []) => Wait::Timer,
        _ => Wait::Events { read, write },
    }
}
