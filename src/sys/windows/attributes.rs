//! What a process would inherit from the command that starts an agent. Windows has no umask or limits.

use std::path::PathBuf;

use crate::model::Attributes;

pub fn own() -> Attributes {
    Attributes::default()
}

pub fn lift_soft_limits() {}

/// No path here names one of this process's own handles.
pub fn shared_descriptor(_path: &str) -> Option<PathBuf> {
    None
}
