//! When the agent's transcript is next worth reading.
//!
//! The daemon reads it before every tick, so this only has to make sure that ticks come often enough. An agent
//! that is not at work has none.

use std::time::Duration;

use super::Moment;
use super::step::Context;

const USUAL_GAP: Duration = Duration::from_secs(10);

/// For a budget, for a run that has no hooks, and for the last records of a turn.
const SHORT_GAP: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub struct TranscriptSchedule {
    looked_at: Moment,
    /// The last time that the agent may have been writing to its transcript.
    active_at: Moment,
    /// The last look left some of the transcript unread.
    is_behind: bool,
}

impl TranscriptSchedule {
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    pub fn note_activity(&mut self, now: Moment) {
        self.active_at = now;
    }

    pub fn note_look(&mut self, is_behind: bool, now: Moment) {
        self.looked_at = now;
        self.is_behind = is_behind;
    }

    pub fn due(&self, context: &Context, has_hooks: bool) -> Option<Moment> {
        let settings = context.settings();
        let gap = match settings.thinking_timeout {
            _ if !context.traits().has_transcript => return None,
            _ if self.is_behind => Duration::from_millis(1),
            _ if !context.phase().is_busy() => {
                return Some(self.active_at + SHORT_GAP).filter(|due| self.looked_at < *due);
            }
            _ if !has_hooks || settings.has_budget() || context.traits().cap.is_fixed => SHORT_GAP,
            timeout => timeout.map_or(USUAL_GAP, |timeout| (timeout / 4).clamp(SHORT_GAP, USUAL_GAP)),
        };
        Some(self.looked_at + gap)
    }
}
