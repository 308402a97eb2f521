//! Keeping the machine from sleeping for idleness while any agent needs that.

use crate::sys::awake::Lock;

#[derive(Default)]
pub enum Awake {
    #[default]
    NotWanted,
    /// With no lock where the system has none. That is not tried again until it has not been wanted for a time.
    Wanted { _lock: Option<Lock> },
}

impl Awake {
    pub fn follow(&mut self, is_wanted: bool) {
        match self {
            Self::NotWanted if is_wanted => {
                let lock = Lock::take().inspect_err(|error| tracing::debug!("cannot keep awake: {error}"));
                *self = Self::Wanted { _lock: lock.ok() };
            }
            Self::Wanted { .. } if !is_wanted => *self = Self::NotWanted,
            Self::NotWanted | Self::Wanted { .. } => {}
        }
    }
}
