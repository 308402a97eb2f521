//! What a run inherits from the command that starts its agent.

use std::path::PathBuf;

pub use crate::sys::unix::attributes::own;

/// For a path such as the `/dev/fd/63` of a shell's `<(...)`, which means nothing in another process:
/// one that does, for as long as this process lives.
pub fn shared_descriptor(path: &str) -> Option<PathBuf> {
    let number = path.strip_prefix("/dev/fd/").or(path.strip_prefix("/proc/self/fd/"))?;
    let number: u32 = number.parse().ok().filter(|number| *number > 2)?;
    Some(format!("/proc/{}/fd/{number}", std::process::id()).into())
}
