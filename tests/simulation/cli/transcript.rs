//! The file in which a CLI records its conversation, as the daemon's reader would report it.

use jiff::Timestamp;
use sheepdog::model::{Activity, Tally};
use sheepdog::policy::{Trace, Transcribed};

use super::Doing;

#[derive(Default)]
pub struct Transcript {
    unread: Transcribed,
    waits_for: Option<Trace>,
    turn_began_at: Option<Timestamp>,
    tool_began_at: Option<Timestamp>,
}

impl Transcript {
    /// Records what the CLI has begun to do. `outcome` is how its latest turn ended.
    pub fn record(&mut self, doing: &Doing, outcome: Option<Activity>, at: Timestamp) {
        let trace = match (doing, outcome) {
            (Doing::Thinking, _) => Trace::Model,
            (Doing::Tool | Doing::Asking, _) => Trace::Tool("Bash".into()),
            (Doing::Delegating { in_background: false, .. }, _) => Trace::Tool("Agent".into()),
            (Doing::Delegating { .. } | Doing::Sleeping, _)
            | (Doing::Idle | Doing::Exiting(_), Some(Activity::Done)) => Trace::Over(None),
            (
                Doing::Idle | Doing::Exiting(_) | Doing::Failed(_) | Doing::Limited { in_menu: false, .. },
                Some(_),
            ) => Trace::CutShort,
            _ => return,
        };
        let is_same = self.waits_for.replace(trace.clone()).as_ref() == Some(&trace);
        if is_same && trace != Trace::Model {
            return;
        }
        let hooked_from = match &trace {
            Trace::Model => {
                self.turn_began_at.get_or_insert(at);
                self.tool_began_at.take()
            }
            Trace::Tool(what) => {
                self.tool_began_at = (what == "Bash").then_some(at);
                None
            }
            Trace::Over(_) | Trace::CutShort => {
                self.tool_began_at = None;
                self.turn_began_at.take().filter(|_| trace != Trace::CutShort)
            }
        };
        self.unread.hooked_from = self.unread.hooked_from.max(hooked_from);
        self.unread.trace = Some((trace, at));
    }

    pub fn record_output(&mut self, at: Timestamp) {
        self.unread.output_at = Some(at);
    }

    /// What is new since the last look.
    pub fn read(&mut self) -> Transcribed {
        Transcribed { spent: Some(Tally::default()), ..std::mem::take(&mut self.unread) }
    }
}
