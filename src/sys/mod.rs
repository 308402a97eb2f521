//! Processes, terminals and sockets. The only `unsafe` and the only `cfg(target_os)` are in here.
//!
//! Each platform's folder offers the same names, and passes on those that it shares with others.
#![allow(unsafe_code)]

mod portable;
#[cfg(unix)]
mod unix;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;

pub use portable::features::Feature;
pub use portable::files::{Privacy, Space, Stamp};

#[cfg(not(target_os = "linux"))]
compile_error!("sheepdog runs only on Linux");
