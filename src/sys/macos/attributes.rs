//! What a run inherits from the command that starts its agent.

use std::path::PathBuf;

use rustix::process::Resource;

pub(in crate::sys) use crate::sys::unix::attributes::assume;
pub use crate::sys::unix::attributes::{lift_soft_limits, own};

pub(in crate::sys) const PLATFORM_LIMITS: [Resource; 0] = [];

/// No path leads to another process's descriptor, so one such as `/dev/fd/63` stays what it is.
/// The caller then refuses it, as it does any path that only this process can open.
pub fn shared_descriptor(path: &str) -> Option<PathBuf> {
    let number: u32 = path.strip_prefix("/dev/fd/")?.parse().ok()?;
    (number > 2).then(|| path.into())
}
