//! The stall clock: for how long a run has waited in its phase with no sign of progress.

use std::time::Duration;

use crate::policy::Moment;
use crate::policy::record::stored_as;

/// A request that fails sooner than this was refused, and has not hung.
const HANG: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct StallClock {
    since: Moment,
    /// When the CLI has said that it will try again, or be done.
    excused_until: Moment,
    /// For how long the requests have hung, in all, that the CLI has given up since the last progress.
    spent_on_retries: Duration,
    /// The previous step gave a thinking run the longer deadline of a tool.
    had_tool_time: bool,
}

stored_as!(struct StallClock => StallClock { since, excused_until, spent_on_retries, had_tool_time });

impl StallClock {
    /// What the deadline of the phase is counted from.
    pub fn since(&self) -> Moment {
        self.since
    }

    pub fn excused_until(&self) -> Moment {
        self.excused_until
    }

    /// Whether the CLI has given up a hung request since the last progress, in order to try again.
    pub fn has_retried_hang(&self) -> bool {
        !self.spent_on_retries.is_zero()
    }

    pub(super) fn restart(&mut self, now: Moment) {
        self.since = now;
        self.spent_on_retries = Duration::ZERO;
    }

    /// The CLI took a step that long ago, of which the clock may not know.
    pub(super) fn note_step(&mut self, ago: Duration, now: Moment) {
        if let Some(later) = (now - self.since).checked_sub(ago) {
            self.restart(self.since + later);
        }
    }

    pub(super) fn excuse(&mut self, now: Moment, length: Duration) {
        self.excused_until = now + length;
    }

    /// The CLI will try again after `wait`. The new request gets a deadline of its own, unless the earlier ones have
    /// hung for `patience` between them: a CLI may go on so for an hour.
    pub(super) fn excuse_retry(
        &mut self,
        now: Moment,
        wait: Duration,
        received_at: Option<Moment>,
        patience: Option<Duration>,
    ) {
        let silence = now - self.since.max(self.excused_until).max(received_at.unwrap_or_default());
        if silence >= HANG {
            self.spent_on_retries += silence;
        }
        if patience.is_some_and(|most| self.spent_on_retries >= most && wait < most) {
            self.end_excuse();
        } else {
            self.excuse(now, wait);
        }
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
