//! The end of the night, which `stop_at` sets. It goes by the wall clock.

use std::time::Duration;

use jiff::Timestamp;

use crate::policy::record::stored_as;
use crate::policy::{Moment, Now};

/// How long a turn or a check that is under way may take to finish.
const GRACE: Duration = Duration::from_mins(5);

/// The wall clock is read this often, because it runs on while the machine is suspended.
const CLOCK_CHECK: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Default)]
pub struct Night {
    ends: Option<Timestamp>,
    /// The two clocks, as they were last read together.
    clocks: (Moment, Timestamp),
}

stored_as!(struct Night => Night { ends, clocks });

impl Night {
    pub fn set_end(&mut self, ends: Option<Timestamp>) {
        self.ends = ends;
    }

    pub fn read_clocks(&mut self, now: Now) {
        if self.ends.is_some() {
            self.clocks = (now.at, now.wall);
        }
    }

    pub fn is_over(&self) -> bool {
        self.ends.is_some_and(|ends| ends <= self.clocks.1)
    }

    pub fn is_grace_over(&self) -> bool {
        self.ends.is_some_and(|ends| ends + GRACE <= self.clocks.1)
    }

    pub fn ends_at(&self) -> Option<Moment> {
        let (moment, wall) = self.clocks;
        Some(moment + self.ends?.duration_since(wall).try_into().unwrap_or_default())
    }

    pub fn due(&self) -> Option<Moment> {
        let (moment, wall) = self.clocks;
        let next = [self.ends?, self.ends? + GRACE].into_iter().find(|time| *time > wall);
        // A moment is a whole millisecond, and must not fall just short of the time.
        let left = next.map(|time| time.duration_since(wall).unsigned_abs() + Duration::from_millis(1));
        Some(moment + left.map_or(CLOCK_CHECK, |left| left.min(CLOCK_CHECK)))
    }
}
