//! The system's lock against sleeping for idleness.

use std::io;

use windows_sys::Win32::System::Power::{ES_CONTINUOUS, ES_SYSTEM_REQUIRED, SetThreadExecutionState};

/// It belongs to the thread that takes it, and ends with that thread at the latest.
pub struct Lock(());

impl Lock {
    pub fn take() -> io::Result<Self> {
        // SAFETY: the call takes only flags.
        match unsafe { SetThreadExecutionState(ES_CONTINUOUS | ES_SYSTEM_REQUIRED) } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(Self(())),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // SAFETY: the call takes only flags.
        unsafe { SetThreadExecutionState(ES_CONTINUOUS) };
    }
}
