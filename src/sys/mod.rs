//! Processes, terminals and sockets. The only `unsafe` and the only `cfg(target_os)` are in here.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;

#[cfg(not(target_os = "linux"))]
compile_error!("sheepdog runs only on Linux");
