//! A run's attempt to open its conversation.
//!
//! A CLI that exits at once may be refusing the conversation, or may be in the middle of its own update.
//! So a conversation is given up only once another has begun in its place.

use std::time::Duration;

use super::{Conversation, InForce, NextRun, Verdict};
use crate::model::{Exit, Trouble};
use crate::policy::record::stored_as;
use crate::policy::subject::Subject;
use crate::policy::{LastOutput, Moment, Scene};

/// A CLI that cannot start finds that out within this long, even on a busy machine.
const AT_ONCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Attempt {
    next: NextRun,
    /// The conversation that a fresh one is to replace, with the settings that it had.
    replaced: Option<(Conversation, InForce)>,
    last_output: Option<LastOutput>,
}

stored_as!(struct Attempt => Attempt { next, replaced, last_output });

/// How far a run got that has ended with its attempt still open.
pub enum Outcome {
    Opened,
    /// A person worked in a first conversation, on a screen that no rule could read.
    MayHaveOpened,
    NotOpened,
}

impl Attempt {
    pub fn new(next: NextRun, replaced: Option<(Conversation, InForce)>) -> Self {
        Self { next, replaced, last_output: None }
    }

    pub fn note_last_output(&mut self, output: LastOutput) {
        self.last_output = Some(output);
    }

    pub fn take_replaced(&mut self) -> Option<(Conversation, InForce)> {
        self.replaced.take()
    }

    pub fn is_trial(&self) -> bool {
        self.next == NextRun::Trial
    }

    /// What the run after a failed attempt is to do.
    pub fn to_repeat(&self) -> NextRun {
        match &self.next {
            // The conversation keeps a person's prompt until a run has taken it.
            NextRun::Trial | NextRun::Resume(_) => NextRun::RESUME,
            next => next.clone(),
        }
    }

    /// Whether a live run has shown that it has opened its conversation.
    pub fn has_worked(&self, run: &Subject, conversation: &Conversation) -> bool {
        let is_unproven = self.proven_at(run, conversation).is_some_and(|due| run.now < due);
        (run.activity.startup().has_opened() && !is_unproven) || !run.context.converses()
    }

    /// When a relaunch that has shown only its input box counts as having worked. Some CLIs draw that box
    /// before they open the conversation.
    pub fn proven_at(&self, run: &Subject, conversation: &Conversation) -> Option<Moment> {
        let is_only_drawn = run.context.has_input_box()
            && run.activity.startup().has_opened()
            && !run.activity.hooks().have_come()
            && !run.activity.transcript().has_step()
            && !run.activity.turns().is_engaged();
        (conversation.is_command_sound() && is_only_drawn).then(|| run.lifecycle.launched() + AT_ONCE)
    }

    pub fn outcome(&self, run: &Subject, conversation: &Conversation) -> Outcome {
        let end = run.lifecycle.end().unwrap_or_default();
        let is_quit = end.exit.is_success() || end.after_keys;
        let has_given_up = run.lifecycle.intent().is_none() && !is_quit && has_failed_at_once(run, end.exit);
        let was_only_drawn = has_given_up && self.proven_at(run, conversation).is_some();
        if self.may_have_opened_unseen(run, conversation) {
            Outcome::MayHaveOpened
        } else if (run.activity.startup().has_opened() && !was_only_drawn)
            || !run.context.converses()
            || (run.context.is_headless() && self.seems_to_have_worked(run, end.exit))
        {
            Outcome::Opened
        } else {
            Outcome::NotOpened
        }
    }

    fn may_have_opened_unseen(&self, run: &Subject, conversation: &Conversation) -> bool {
        let is_first = self.replaced.is_none() && !conversation.has_history();
        let is_unread = run.context.has_input_box()
            && !run.activity.startup().has_opened()
            && run.display().reading().scene == Scene::Unknown;
        is_first && is_unread && run.display().keys_at().is_some() && has_stayed_up(run)
    }

    /// A headless run may have neither hooks nor JSON lines to say that it has begun.
    fn seems_to_have_worked(&self, run: &Subject, exit: Exit) -> bool {
        match self.last_output {
            Some(LastOutput::NoConversation) => false,
            _ if run.activity.progress().received_at().is_some() => true,
            // A shell runs an empty file without a word, and exits 0.
            Some(LastOutput::Nothing) if exit.is_success() => has_stayed_up(run),
            _ if exit.is_success() => true,
            _ => run.activity.startup().is_ready() && !has_failed_at_once(run, exit),
        }
    }

    /// Judges an exit that came before the conversation was open. Nothing if it is a crash like any other.
    pub fn verdict(&self, run: &Subject, exit: Exit, conversation: &Conversation) -> Option<Verdict> {
        let is_resumed = run.activity.startup().is_resumed();
        if is_resumed && self.last_output == Some(LastOutput::NoConversation) {
            let why = format!("it {exit} instead of resuming, and says that it has no such conversation");
            return Some(Verdict::Again {
                next: NextRun::WithHandover,
                why,
                trouble: Some(Trouble::Crashed),
            });
        }
        (conversation.is_command_sound() && has_failed_at_once(run, exit)).then(|| Verdict::CannotStart {
            why: format!("it {exit} before it had opened its conversation"),
            // 126 and 127 are a shell's codes for a program that did not run at all.
            may_be_refusal: is_resumed && exit.is_own() && !matches!(exit.code, Some(0 | 126 | 127)),
        })
    }
}

fn has_stayed_up(run: &Subject) -> bool {
    run.now - run.lifecycle.launched() >= AT_ONCE
}

fn has_failed_at_once(run: &Subject, exit: Exit) -> bool {
    !has_stayed_up(run) && (exit.is_own() || exit.is_fault())
}
