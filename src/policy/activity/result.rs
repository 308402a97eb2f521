//! Whether a headless run has given its result, after which it should exit.

use jiff::Timestamp;

use crate::policy::Moment;
use crate::policy::record::stored_as;

#[derive(Clone, Debug, Default)]
pub struct TaskResult {
    conclusion: Option<Conclusion>,
    /// When the run last printed a result. Late hooks are compared with this.
    printed_at: Option<Timestamp>,
}

/// The run's work seems to be over.
#[derive(Clone, Copy, Debug)]
pub struct Conclusion {
    pub at: Moment,
    /// A JSON line has said so. After a hook alone, more work may follow.
    pub is_printed: bool,
    /// The run may be waiting for a command that it left running, to go on when that ends.
    pub has_background: bool,
}

stored_as!(struct TaskResult => TaskResult { conclusion, printed_at });
stored_as!(struct Conclusion => Conclusion { at, is_printed, has_background });

impl TaskResult {
    pub fn conclusion(&self) -> Option<Conclusion> {
        self.conclusion
    }

    pub fn note_hook(&mut self, has_background: bool, now: Moment) {
        let is_printed = self.conclusion.is_some_and(|it| it.is_printed);
        self.conclusion = Some(Conclusion { at: now, is_printed, has_background });
    }

    pub fn note_printed(&mut self, now: Moment, wall: Timestamp) {
        let has_background = self.conclusion.is_some_and(|it| it.has_background);
        self.conclusion = Some(Conclusion { at: now, is_printed: true, has_background });
        self.printed_at = Some(wall);
    }

    /// Late hooks may open a turn again whose result has been printed. The turn's end brings that result back.
    pub fn recall(&mut self, completed_at: Timestamp) {
        if let Some(conclusion) = &mut self.conclusion {
            conclusion.is_printed |= Some(completed_at) <= self.printed_at;
        }
    }

    pub fn withdraw(&mut self) {
        self.conclusion = None;
    }
}
