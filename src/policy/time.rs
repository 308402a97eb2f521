//! The policy's idea of time.

use std::ops::{Add, Sub};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Milliseconds for which sheepdog has been awake. Time in which it was not counts against no agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub u64);

/// The present. Deadlines use `at`. `wall` is for what people read, and for the times that a CLI states.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub at: Moment,
    pub wall: Timestamp,
}

impl Now {
    /// The wall time of an earlier moment, if sheepdog has been awake since.
    pub fn wall_at(self, earlier: Moment) -> Timestamp {
        self.wall - (self.at - earlier)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, length: Duration) -> Self {
        Self(self.0.saturating_add(length.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// Zero if the other is later.
impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}
