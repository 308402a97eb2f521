//! Processes, terminals and sockets. The only `unsafe` and the only `cfg(target_os)` are in here.
//!
//! Each platform's folder offers the same names, and re-exports those that it shares with other platforms.
#![allow(unsafe_code)]

mod portable;
#[cfg(unix)]
mod unix;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;

#[cfg(target_os = "macos")]
mod macos;
#[cfg(target_os = "macos")]
pub use macos::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

#[cfg(all(test, target_os = "linux"))]
#[path = "macos/logic/mod.rs"]
mod macos_logic;

pub use portable::features::{Feature, HAS_TOASTS, RESIZES_ARE_HEARD};
pub use portable::files::{Privacy, Space, Stamp};

/// Whether a socket with a full queue of callers gives the next the same error as one that nobody listens on.
pub const REFUSES_WHEN_FULL: bool = cfg!(target_os = "macos");

/// Whether the error of a local connection proves that the other end closed it before reading all that was sent.
pub fn proves_unread(error: &std::io::Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset};
    cfg!(target_os = "linux") && matches!(error.kind(), BrokenPipe | ConnectionReset)
}

/// Whether a file could not be opened because this process, or the system, has too many open.
pub fn is_out_of_descriptors(error: &std::io::Error) -> bool {
    #[cfg(unix)]
    let codes = [libc::EMFILE, libc::ENFILE];
    #[cfg(windows)]
    let codes = [windows_sys::Win32::Foundation::ERROR_TOO_MANY_OPEN_FILES as i32];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

#[cfg(not(any(target_os = "linux", target_os = "macos", all(windows, target_arch = "x86_64"))))]
compile_error!("sheepdog does not run on this system; see docs/reference/platforms.md");
