//! Processes as they are stored and reported.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::signal;

/// Names one process for ever, which a pid does not.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub pid: u32,
    /// The start time, in the kernel's own unit.
    pub start: u64,
    /// Tells apart two owners of a pid that started within one clock tick, where the kernel can.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<u64>,
    pub boot: String,
}

/// How a process ended. Both are missing when nobody was left to collect its status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

impl Exit {
    /// The status as a shell reports it.
    pub fn shell_code(self) -> Option<i32> {
        self.code.or(self.signal.map(|signal| 128 + signal))
    }

    pub fn is_success(self) -> bool {
        self.code == Some(0)
    }

    /// Whether the process ended in a way that no key press causes: KILL, a fault, or unknown.
    pub fn is_violent(self) -> bool {
        // A launcher reports its child's signal as 128 + N.
        self.shell_code().is_none_or(|code| signal::VIOLENT.contains(&(code - 128)))
    }

    /// Whether the process died of a fault such as SEGV, as a half-written program does.
    pub fn is_fault(self) -> bool {
        self.is_violent() && self.shell_code().is_some_and(|code| code != 128 + signal::KILL)
    }

    /// Whether the process chose its exit code, rather than dying of a signal or passing one on.
    pub fn is_own(self) -> bool {
        self.code.is_some_and(|code| code <= 128)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.code, self.signal) {
            (Some(code), _) => write!(f, "exited with code {code}"),
            (_, Some(signal)) => match signal::name(signal) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
            _ => write!(f, "ended with its keeper"),
        }
    }
}

/// A process that was still there when its run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leftover {
    pub pid: u32,
    pub command: String,
    /// Why the process was left running. `None` if it was reaped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spared: Option<String>,
}
