//! Holds each thread for just as long as it takes to copy its registers and its stack.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use super::Refusal;
use super::cpu::{self, Registers};
use super::layout::Layout;
use crate::sys::inspect::threads::{MOST_THREADS, state, tracer};
use crate::sys::inspect::waits::Call;
use crate::sys::inspect::{State, field, read, thread_ids};

/// Threads are asked to stop this many at a time: a stopped one waits while the others are copied.
const BATCH: usize = 8;
/// How long a thread gets to stop. No thread is held during that wait.
const STOP_TIMEOUT: Duration = Duration::from_millis(500);
/// Bytes of stack for one thread, and for all.
const STACK_LIMIT: u64 = 512 << 10;
const TOTAL_LIMIT: u64 = 32 << 20;

pub struct Copied {
    pub id: u32,
    pub name: String,
    /// Missing if the thread neither stopped nor slept.
    pub registers: Option<Registers>,
    /// Why the thread was not paused. Only its instruction and stack pointers are known then.
    pub unpaused: Option<&'static str>,
    pub stack_start: u64,
    pub stack: Vec<u8>,
    pub paused: Duration,
}

pub fn copy_threads(pid: u32, layout: &Layout, memory: &File) -> Result<Vec<Copied>, Refusal> {
    let mut ids = thread_ids(pid);
    ids.truncate(MOST_THREADS);
    let limit = STACK_LIMIT.min(TOTAL_LIMIT / ids.len().max(1) as u64) & !7;
    let copier = Copier { pid, layout, memory, limit };
    let mut copies = Vec::new();
    for batch in ids.chunks(BATCH) {
        // A thread that has not stopped cannot be detached, but is released when its tracer thread ends.
        let copied = thread::scope(|scope| scope.spawn(|| copier.copy_batch(batch)).join());
        copies.extend(copied.map_err(|_| Refusal::because("the dumper failed"))??);
    }
    copies.sort_by_key(|copy| (copy.id != pid, copy.id));
    Ok(copies)
}

struct Copier<'a> {
    pid: u32,
    layout: &'a Layout,
    memory: &'a File,
    limit: u64,
}

/// A thread that has been asked to stop.
struct StoppingThread {
    copy: Copied,
    at: Instant,
    was_stopped: bool,
}

impl Copier<'_> {
    fn file(&self, id: u32, name: &str) -> String {
        read(format!("/proc/{}/task/{id}/{name}", self.pid))
    }

    fn copy_batch(&self, ids: &[u32]) -> Result<Vec<Copied>, Refusal> {
        let mut done = Vec::new();
        let mut seized = Vec::new();
        for &id in ids {
            let status = self.file(id, "status");
            let Some(state) = state(&status) else { continue };
            let name = field(&status, "Name:").unwrap_or_default().to_owned();
            let stack = Vec::new();
            let paused = Duration::ZERO;
            let copy = Copied { id, name, registers: None, unpaused: None, stack_start: 0, stack, paused };
            let call = Call::parse(&self.file(id, "syscall"));
            match state {
                State::Uninterruptible => done.push(self.unpaused(copy, "it is in an uninterruptible wait")),
                State::Sleeping if call.is_some_and(|call| call.may_end_short()) => {
                    done.push(self.unpaused(copy, "a pause would cut its transfer short"));
                }
                _ if self.seize(id)? => seized.push((copy, state == State::Stopped)),
                _ => {}
            }
        }
        let interrupt = |(copy, was_stopped): (Copied, bool)| {
            let at = Instant::now();
            let _ = request(libc::PTRACE_INTERRUPT as _, copy.id, 0);
            StoppingThread { copy, at, was_stopped }
        };
        let mut waiting: Vec<StoppingThread> = seized.into_iter().map(interrupt).collect();
        while !waiting.is_empty() {
            for stopping in mem::take(&mut waiting) {
                match stop_of(stopping.copy.id) {
                    Ok(Some(signal)) => done.push(self.copy_and_release(stopping, signal)),
                    Ok(None) if stopping.at.elapsed() < STOP_TIMEOUT => waiting.push(stopping),
                    Ok(None) => done.push(self.unpaused(stopping.copy, "it did not stop in time")),
                    Err(_) => {}
                }
            }
            thread::sleep(Duration::from_micros(100));
        }
        Ok(done)
    }

    /// Becomes the thread's tracer, which does not stop it. Returns false if the thread has exited.
    fn seize(&self, id: u32) -> Result<bool, Refusal> {
        let began = Instant::now();
        while request(libc::PTRACE_SEIZE as _, id, 0).is_err() {
            let status = self.file(id, "status");
            if state(&status).is_none() {
                return Ok(false);
            }
            // The tracer may be another dump, which is gone in a moment.
            if began.elapsed() > STOP_TIMEOUT {
                return Err(tracer(&status).map_or_else(|| Refusal::forbidden(self.pid), Refusal::debugged));
            }
            thread::sleep(Duration::from_millis(2));
        }
        Ok(true)
    }

    fn copy_and_release(
        &self,
        StoppingThread { mut copy, at, was_stopped }: StoppingThread,
        signal: usize,
    ) -> Copied {
        let mut registers = cpu::from_pointers(0, 0, 0);
        if transfer(libc::PTRACE_GETREGSET as _, copy.id, &mut registers).is_ok() {
            if let Some(mut resuming) = cpu::resuming(&registers).filter(|_| !was_stopped) {
                let _ = transfer(libc::PTRACE_SETREGSET as _, copy.id, &mut resuming);
            }
            self.copy_stack(&mut copy, registers);
        }
        copy.paused = at.elapsed();
        let _ = request(libc::PTRACE_DETACH as _, copy.id, signal);
        copy
    }

    fn unpaused(&self, mut copy: Copied, why: &'static str) -> Copied {
        if let Some(call) = Call::parse(&self.file(copy.id, "syscall")) {
            self.copy_stack(&mut copy, cpu::from_pointers(call.instruction, call.stack, 0));
        }
        Copied { unpaused: Some(why), ..copy }
    }

    fn copy_stack(&self, copy: &mut Copied, registers: Registers) {
        let range = self.layout.stack(cpu::pointers(&registers).1, self.limit);
        copy.stack = vec![0; range.end.saturating_sub(range.start) as usize];
        let length = self.memory.read_at(&mut copy.stack, range.start).unwrap_or(0);
        copy.stack.truncate(length & !7);
        copy.stack_start = range.start;
        copy.registers = Some(registers);
    }
}

fn checked(result: libc::c_long) -> io::Result<()> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// For requests whose data is a number.
fn request(request: libc::c_long, id: u32, data: usize) -> io::Result<()> {
    // SAFETY: no argument is a pointer.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request, id as libc::c_long, 0usize, data) })
}

fn transfer(request: libc::c_long, id: u32, registers: &mut Registers) -> io::Result<()> {
    let mut buffer = libc::iovec { iov_base: (&raw mut *registers).cast(), iov_len: size_of::<Registers>() };
    let id = id as libc::c_long;
    let general = libc::NT_PRSTATUS as usize;
    // SAFETY: the kernel stays within the buffer, in which any bytes are valid.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request, id, general, &raw mut buffer) })
}

/// Once the thread has stopped: the signal that it was about to receive, or 0. An error if it has exited.
fn stop_of(id: u32) -> io::Result<Option<usize>> {
    // The stop is left uncollected, so that the kernel still delivers that signal if we die.
    let options = libc::WSTOPPED | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: the structure is all integers, and `waitid` fills in the fields that are read.
    let (pid, code, status) = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        checked(libc::waitid(libc::P_PID, id, &mut info, options).into())?;
        (info.si_pid(), info.si_code, info.si_status())
    };
    match (pid, code) {
        (0, _) => Ok(None),
        (_, libc::CLD_TRAPPED) if status >> 8 == libc::PTRACE_EVENT_STOP => Ok(Some(0)),
        (_, libc::CLD_TRAPPED) => Ok(Some(status as usize & 0xff)),
        _ => Err(io::ErrorKind::NotFound.into()),
    }
}
