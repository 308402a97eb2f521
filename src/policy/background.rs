//! A conversation that a person has moved out of its run, to the background of the CLI's own daemon.
//!
//! It goes on there, out of sheepdog's reach. What is left of the run is a viewer, in which a nudge would begin
//! another conversation, and a restart would open a twin of the one that has left.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::agent::{Agent, Stage};
use super::conversation::Conversation;
use super::{Action, Now};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    /// The id of the copy that goes on in the background.
    pub session: String,
    /// What the CLI's own commands call that copy.
    pub job: String,
    /// What a person is told that it has moved to.
    pub place: String,
    /// The command with which a person opens it there.
    pub open_with: String,
    pub at: Timestamp,
}

/// Where a conversation is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Whereabouts {
    InRun {
        since: Timestamp,
    },
    /// The copy is saved only once something has been said in it. Until then, the original is all there is.
    InBackground {
        moved: Move,
        is_saved: bool,
    },
}

impl Default for Whereabouts {
    fn default() -> Self {
        Self::InRun { since: Timestamp::UNIX_EPOCH }
    }
}

impl Conversation {
    fn moved(&self) -> Option<&Move> {
        if let Whereabouts::InBackground { moved, .. } = &self.whereabouts { Some(moved) } else { None }
    }

    /// What a person is told, if it has moved.
    pub fn news_of_move(&self) -> Option<String> {
        let Move { place, open_with, .. } = self.moved()?;
        Some(format!(
            "its conversation has moved to {place}, where sheepdog does not supervise it; `{open_with}` opens it"
        ))
    }

    /// For a new run, which takes the conversation up where the background has left it.
    pub fn bring_into_run(&mut self, now: Timestamp) {
        let earlier = std::mem::replace(&mut self.whereabouts, Whereabouts::InRun { since: now });
        if let Whereabouts::InBackground { moved, is_saved: true } = earlier {
            self.session = Some(moved.session);
            self.has_history = true;
            self.cut_short = false;
        }
    }
}

impl Agent {
    pub fn moved(&self) -> Option<&Move> {
        self.life.conversation.moved()
    }

    /// The process of its live run that hooks come from, which under a wrapper is not the first.
    pub fn cli_pid(&self) -> Option<u32> {
        let Stage::Live(run) = &self.stage else { return None };
        run.work.sender.or(run.process.as_ref().map(|process| process.pid))
    }

    /// A move from before the run is ignored: a person has chosen to open the conversation that it left behind.
    pub fn note_move(&mut self, moved: Move, now: Now) -> Vec<Action> {
        self.step(now, |_, step| {
            let whereabouts = &mut step.life.conversation.whereabouts;
            if matches!(whereabouts, Whereabouts::InRun { since } if *since <= moved.at) {
                *whereabouts = Whereabouts::InBackground { moved, is_saved: false };
            }
        })
    }

    /// The CLI has saved the background's copy, so that is the one to resume.
    pub fn note_saved_move(&mut self, now: Now) -> Vec<Action> {
        self.step(now, |_, step| {
            if let Whereabouts::InBackground { is_saved, .. } = &mut step.life.conversation.whereabouts {
                *is_saved = true;
            }
        })
    }
}
