//! What the number of a signal means in an exit.

pub use self::numbers::{VIOLENT, name};

/// KILL has this number on every system.
pub const KILL: i32 = 9;

#[cfg(unix)]
mod numbers {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSYS, SIGTRAP};
    pub use signal_hook::low_level::signal_name as name;

    /// The signals that no key press causes: KILL, and the faults.
    pub const VIOLENT: [i32; 8] = [SIGKILL, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS, SIGTRAP];
}

/// Windows has no signals, so a kill or a fault is given the number that Linux has for it.
#[cfg(not(unix))]
mod numbers {
    pub const VIOLENT: [i32; 5] = [4, 6, 8, 9, 11];

    pub fn name(signal: i32) -> Option<&'static str> {
        let names = "SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 \
                     SIGPIPE SIGALRM SIGTERM";
        names.split(' ').zip(1..).find_map(|(name, number)| (number == signal).then_some(name))
    }
}
