//! Signals sent to this process.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::process::Signal;

/// Turns signals into a descriptor that a loop can poll.
pub struct Signals {
    wake: UnixStream,
    flags: Vec<(Signal, Arc<AtomicBool>)>,
}

impl Signals {
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let (wake, waker) = UnixStream::pair()?;
        wake.set_nonblocking(true)?;
        // A handler asks not to wait for room, which macOS heeds only if the socket is set so.
        waker.set_nonblocking(true)?;
        let mut flags = Vec::new();
        for &signal in signals {
            let flag = Arc::new(AtomicBool::new(false));
            signal_hook::flag::register(signal.as_raw(), flag.clone())?;
            signal_hook::low_level::pipe::register(signal.as_raw(), waker.try_clone()?)?;
            flags.push((signal, flag));
        }
        Ok(Self { wake, flags })
    }

    /// The signals that have arrived since the last call.
    pub fn take(&mut self) -> Vec<Signal> {
        while self.wake.read(&mut [0; 64]).is_ok_and(|count| count > 0) {}
        let raised = self.flags.iter().filter(|(_, flag)| flag.swap(false, Ordering::SeqCst));
        raised.map(|(signal, _)| *signal).collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wake.as_fd()
    }
}

/// Catches TERM and INT from now on, and is ready once either has come.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

/// One signal, for a task to wait for again and again.
pub struct Arrivals(tokio::signal::unix::Signal);

impl Arrivals {
    pub fn of(signal: Signal) -> io::Result<Self> {
        tokio::signal::unix::signal(signal.as_raw().into()).map(Self)
    }

    /// False if no more can come.
    pub async fn next(&mut self) -> bool {
        self.0.recv().await.is_some()
    }
}

pub fn ignore(signals: &[Signal]) {
    for signal in signals {
        // SAFETY: no handler is installed, so no code runs in a signal's context.
        unsafe { libc::signal(signal.as_raw(), libc::SIG_IGN) };
    }
}

/// Has the kernel end this process after `limit`, whatever it is blocked in.
pub(in crate::sys) fn die_after(limit: std::time::Duration) {
    // SAFETY: neither call touches memory, and the default action needs no handler.
    unsafe {
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(limit.as_secs() as u32);
    }
}

/// Stops this job as Ctrl-Z would, and returns when it is continued.
/// Without a shell that could continue it, the kernel discards the signal.
pub fn suspend_job() {
    let _ = rustix::process::kill_current_process_group(Signal::TSTP);
}

/// Undoes what was ignored or blocked, which a new program would otherwise inherit.
/// It is safe to call between fork and exec.
pub(super) fn reset_all() {
    // SAFETY: these calls are async-signal-safe, and the set is initialised before it is used.
    unsafe {
        for signal in 1..32 {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
}
