//! The read-only view of a run that detectors, holds and `explain` are given.

use super::activity::{Display, Tracker};
use super::keyboard::{Choosing, Dialogs, Typing};
use super::lifecycle::Lifecycle;
use super::remedy::Remedies;
use super::step::Context;
use super::{Failure, FailureKind, Moment};
use crate::model::{Phase, Question, Settings, Trouble};

pub struct Subject<'a> {
    pub now: Moment,
    pub context: &'a Context,
    pub lifecycle: &'a Lifecycle,
    pub activity: &'a Tracker,
    pub remedies: &'a Remedies,
    pub typing: &'a Typing,
    pub choosing: &'a Choosing,
    pub dialogs: &'a Dialogs,
    /// How many subagents are running.
    pub subagents: usize,
    /// What to tell a person, if the conversation has moved out of the run.
    pub news_of_move: Option<String>,
    /// Sheepdog has a prompt to type once the run is idle.
    pub is_owed_prompt: bool,
    /// A refused login would be met with a restart, rather than be left to a person.
    pub may_retry_login: bool,
}

impl<'a> Subject<'a> {
    pub fn settings(&self) -> &'a Settings {
        self.context.settings()
    }

    pub fn phase(&self) -> Phase {
        self.context.phase()
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.context.trouble()
    }

    pub fn display(&self) -> &'a Display {
        self.activity.display()
    }

    /// The error that the last turn ended on.
    pub fn failure(&self) -> Option<&'a Failure> {
        self.activity.failure(self.context)
    }

    /// Whether only a person can get the run past the error that its last turn ended on.
    pub fn has_error_for_person(&self) -> bool {
        self.failure().is_some_and(|failure| match failure.kind {
            FailureKind::Login => !self.may_retry_login,
            kind => kind == FailureKind::NeedsPerson,
        })
    }

    /// The dialog on the screen, as a person is shown it.
    pub fn question(&self) -> Option<Question> {
        self.dialogs.question(self.lifecycle, self.display())
    }

    pub fn has_persons_draft(&self) -> bool {
        self.display().draft().is_some() && !self.typing.owns_draft(self.display().vitals().keys)
    }

    /// Whether only a draft in the input box keeps sheepdog from typing the prompt that it owes.
    pub fn is_prompt_blocked(&self) -> bool {
        self.is_owed_prompt && self.has_persons_draft() && self.typing.is_done()
    }

    pub fn is_person_typing(&self) -> bool {
        self.display().is_person_typing(self.settings(), self.now)
    }

    /// Whether sheepdog is typing a prompt or choosing an option.
    pub fn is_sheepdog_typing(&self) -> bool {
        !self.typing.is_done() || !self.choosing.is_done()
    }
}
