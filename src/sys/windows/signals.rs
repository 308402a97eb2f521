//! Signals, which Windows does not have.
//!
//! A process that catches a signal holds an event named for that process and that signal. Its console's
//! Ctrl-C, Ctrl-Break and closing set those events too.

use std::io;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    STATUS_ACCESS_VIOLATION, STATUS_CONTROL_C_EXIT, STATUS_ILLEGAL_INSTRUCTION,
    STATUS_INTEGER_DIVIDE_BY_ZERO, STATUS_STACK_BUFFER_OVERRUN, STATUS_STACK_OVERFLOW,
};
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT, SetConsoleCtrlHandler,
};

use super::handle::Event;
use super::pipe::locked;
use super::poll::{PollFlags, Source, Wakers};
use super::process;
use crate::model::{Exit, Identity};

/// Windows ends a process when its handler returns from a closing console, or else after this long.
const CLOSING_GRACE: Duration = Duration::from_secs(5);

/// A process that is killed exits with this plus the signal. No program chooses such a code.
const KILLED: u32 = 0xE5D0_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(i32);

macro_rules! signals {
    ($($name:ident = $number:literal),*) => {
        impl Signal {
            $(pub const $name: Self = Self($number);)*
        }
    };
}

// With the numbers that they have on Linux, so that exit codes are the same.
signals! {
    HUP = 1, INT = 2, QUIT = 3, ILL = 4, ABORT = 6, FPE = 8, KILL = 9, USR1 = 10, SEGV = 11, USR2 = 12,
    PIPE = 13, TERM = 15, CHILD = 17, CONT = 18, STOP = 19, TSTP = 20, TTOU = 22, URG = 23, XFSZ = 25,
    WINCH = 28
}

impl Signal {
    pub fn as_raw(self) -> i32 {
        self.0
    }

    pub(super) fn exit_code(self) -> u32 {
        KILLED + self.0 as u32
    }
}

/// Reads an exception's code as the signal that the same fault raises elsewhere.
pub(super) fn exit_of_code(code: u32) -> Exit {
    let signal = match code as i32 {
        STATUS_CONTROL_C_EXIT => Signal::INT,
        STATUS_ACCESS_VIOLATION | STATUS_STACK_OVERFLOW => Signal::SEGV,
        STATUS_ILLEGAL_INSTRUCTION => Signal::ILL,
        STATUS_INTEGER_DIVIDE_BY_ZERO => Signal::FPE,
        // Which is how `abort` ends a process.
        STATUS_STACK_BUFFER_OVERRUN => Signal::ABORT,
        _ if code & !0xff == KILLED => Signal((code - KILLED) as i32),
        code => return Exit { code: Some(code), signal: None },
    };
    Exit { code: None, signal: Some(signal.0) }
}

static OWN: LazyLock<Identity> = LazyLock::new(|| process::child_identity(std::process::id()));

fn event_name(catcher: &Identity, signal: Signal) -> String {
    format!("{}-signal-{}", process::tag(catcher), signal.0)
}

/// False if that process does not catch it.
pub(super) fn send(catcher: &Identity, signal: Signal) -> bool {
    Event::open(&event_name(catcher, signal)).inspect(Event::set).is_ok()
}

pub(super) fn raise(signal: Signal) -> bool {
    send(&OWN, signal)
}

/// Turns the console's control events into signals. Changing consoles undoes this.
pub(super) fn hear_console() {
    unsafe extern "system" fn handle(event: u32) -> i32 {
        let is_caught = match event {
            CTRL_C_EVENT => raise(Signal::INT),
            CTRL_BREAK_EVENT => raise(Signal::QUIT),
            CTRL_CLOSE_EVENT if raise(Signal::HUP) => {
                std::thread::sleep(CLOSING_GRACE);
                true
            }
            _ => false,
        };
        is_caught.into()
    }
    // SAFETY: the handler runs on a thread of its own, where anything may be done.
    unsafe { (SetConsoleCtrlHandler(Some(handle), 0), SetConsoleCtrlHandler(Some(handle), 1)) };
}

/// Turns signals into something that a loop can poll.
pub struct Signals(Vec<(Signal, Event)>);

impl Signals {
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        hear_console();
        let caught = signals.iter().map(|signal| Ok((*signal, Event::named(&event_name(&OWN, *signal))?)));
        caught.collect::<io::Result<_>>().map(Self)
    }

    /// The signals that have arrived since the last call.
    pub fn take(&mut self) -> Vec<Signal> {
        let raised = self.0.iter().filter(|(_, event)| event.0.is_signalled());
        raised.inspect(|(_, event)| event.reset()).map(|(signal, _)| *signal).collect()
    }
}

impl Source for Signals {
    fn is_ready(&self, direction: PollFlags, wakers: &mut Wakers) -> bool {
        self.0.iter().any(|(_, event)| event.0.is_ready(direction, wakers))
    }
}

/// Catches TERM and INT from now on, and is ready once either has come.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let Signals(caught) = Signals::catch(&[Signal::TERM, Signal::INT])?;
    Ok(async move {
        tokio::select! {
            Ok(()) = caught[0].1.0.signalled() => {}
            Ok(()) = caught[1].1.0.signalled() => {}
            else => {}
        }
        // A second signal must not cut the shutdown short.
        locked(&IGNORED).push(Signals(caught));
    })
}

/// One signal, for a task to wait for again and again.
pub struct Arrivals(Event);

impl Arrivals {
    pub fn of(signal: Signal) -> io::Result<Self> {
        Event::named(&event_name(&OWN, signal)).map(Self)
    }

    /// False if no more can come.
    pub async fn next(&mut self) -> bool {
        let has_come = self.0.0.signalled().await.is_ok();
        self.0.reset();
        has_come
    }
}

static IGNORED: Mutex<Vec<Signals>> = Mutex::new(Vec::new());

pub fn ignore(signals: &[Signal]) {
    locked(&IGNORED).extend(Signals::catch(signals));
}

/// Does nothing: no shell on Windows could continue the job. Without such a shell, Unix discards the signal
/// too.
pub fn suspend_job() {}
