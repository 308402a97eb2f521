//! What can be said of a file or a disk.

use std::time::SystemTime;
use std::{fs, io};

/// Who may use a file, going by its owner and mode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Privacy {
    Private,
    OpenToOthers,
    AnotherUsers,
}

/// What is left on a file system for a user without privileges.
pub struct Space {
    pub bytes: u64,
    /// Missing where the number of files has no limit.
    pub files: Option<u64>,
}

/// Tells one build of a program from another. The later one is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub modified: SystemTime,
    pub size: u64,
}

impl Stamp {
    pub fn of(path: impl AsRef<std::path::Path>) -> io::Result<Self> {
        let file = fs::metadata(path)?;
        Ok(Self { modified: file.modified()?, size: file.len() })
    }
}
