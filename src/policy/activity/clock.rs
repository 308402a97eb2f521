//! The stall clock: for how long a run has waited in its phase with no sign of progress.

use std::time::Duration;

use crate::policy::Moment;
use crate::policy::record::stored_as;

#[derive(Clone, Debug, Default)]
pub struct StallClock {
    since: Moment,
    /// When the CLI has said that it will try again, or be done.
    excused_until: Moment,
    /// The previous step gave a thinking run the longer deadline of a tool.
    had_tool_time: bool,
}

stored_as!(struct StallClock => StallClock { since, excused_until, had_tool_time });

impl StallClock {
    /// What the deadline of the phase is counted from.
    pub fn since(&self) -> Moment {
        self.since
    }

    pub fn excused_until(&self) -> Moment {
        self.excused_until
    }

    pub(super) fn restart(&mut self, now: Moment) {
        self.since = now;
    }

    /// The CLI took a step that long ago, of which the clock may not know.
    pub(super) fn note_step(&mut self, ago: Duration, now: Moment) {
        self.since = self.since + (now - self.since).saturating_sub(ago);
    }

    pub(super) fn excuse(&mut self, now: Moment, length: Duration) {
        self.excused_until = now + length;
    }

    pub(super) fn end_excuse(&mut self) {
        self.excused_until = Moment::default();
    }

    /// Time that may have been a tool's does not count against the shorter deadline of thinking.
    pub(super) fn follow_tool_time(&mut self, has_tool_time: bool, now: Moment) {
        if self.had_tool_time && !has_tool_time {
            self.restart(now);
        }
        self.had_tool_time = has_tool_time;
    }
}
