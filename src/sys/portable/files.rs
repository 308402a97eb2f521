//! What can be said of a file or a disk.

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
