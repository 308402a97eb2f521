//! What the tracker is lent while it takes a signal, and the news that it gives back.

use std::time::Duration;

use jiff::Timestamp;

use super::Subagents;
use crate::policy::keyboard::Typing;
use crate::policy::restart::Conversation;
use crate::policy::step::Context;
use crate::policy::{Moment, Now};

pub struct Update<'a> {
    pub now: Moment,
    pub wall: Timestamp,
    pub context: &'a Context,
    pub conversation: &'a mut Conversation,
    pub subagents: &'a Subagents,
    /// What sheepdog is typing. A signal that sheepdog has caused means something else.
    pub typing: &'a Typing,
    /// Sheepdog has nudged the run since its last progress.
    pub was_nudged: bool,
    pub is_ending: bool,
    pub news: Vec<News>,
}

impl Update<'_> {
    pub fn clocks(&self) -> Now {
        Now { at: self.now, wall: self.wall }
    }
}

/// What the other parts have to learn from a signal.
pub enum News {
    /// The run has made progress, so it is not stalled.
    Progress,
    /// That progress shows in no hook, and is worth an event.
    ProgressToLog,
    ModelAnswered,
    /// The CLI will try its request again, and has been given time for that.
    Retrying,
    /// That retry is so far off that a person would want to know.
    RetryIsDistant(Duration),
    /// A person has given the run something new to do.
    Redirected(&'static str),
    /// The CLI has acted on an interrupt.
    Interrupted,
    /// The run has opened its conversation.
    CameUp,
    /// A hook has begun a turn.
    TurnBegun,
    /// A turn has ended, in any way.
    TurnEnded,
    TurnCompleted,
    DialogClosed,
    LimitResets(Timestamp),
}
