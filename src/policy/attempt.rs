//! A run's attempt to open its conversation, and what is put back if it fails.
//!
//! A CLI that exits at once may be refusing the conversation, or may be in the middle of its own update.
//! So a conversation is given up only once another has begun in its place.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::conversation::{Conversation, Wish};
use super::life::{Life, Step};
use super::restarts::Verdict;
use super::run::Run;
use super::{InForce, LastOutput, Moment, Scene};
use crate::model::{Exit, Remedy, Trouble};

/// A CLI that cannot start finds that out within this long, even on a busy machine.
const AT_ONCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Attempt {
    wish: Wish,
    /// The conversation that a fresh one is to replace, with the settings that it had.
    replaced: Option<(Conversation, InForce)>,
    last_output: Option<LastOutput>,
}

impl Attempt {
    pub fn new(wish: Wish, replaced: Option<(Conversation, InForce)>) -> Self {
        Self { wish, replaced, last_output: None }
    }

    pub fn note_last_output(&mut self, output: LastOutput) {
        self.last_output = Some(output);
    }
}

impl Life {
    /// What the next run is to do: what the latest has failed to, or else carry on.
    pub fn wish_to_repeat(&self) -> Wish {
        match self.attempt.as_ref().map(|attempt| &attempt.wish) {
            // A person's prompt is kept by the conversation until it is taken.
            None | Some(Wish::Trial | Wish::Resume(_)) => Wish::Resume(None),
            Some(wish) => wish.clone(),
        }
    }
}

impl Step<'_> {
    /// The run has opened its conversation.
    pub fn confirm_attempt(&mut self) {
        self.life.budget.end_hold_up();
        let Some(attempt) = self.life.attempt.take() else { return };
        self.life.conversation.ever_began = true;
        if attempt.wish == Wish::Trial {
            self.life.budget.note_salvage();
            self.remedy(Remedy::FreshStart, "it starts, but not in its conversation; its history is lost");
        }
    }

    /// The run has ended without opening a conversation, so the earlier one stands.
    pub fn undo_attempt(&mut self) {
        if let Some((conversation, in_force)) =
            self.life.attempt.as_mut().and_then(|attempt| attempt.replaced.take())
        {
            self.life.conversation = conversation;
            self.life.in_force = in_force;
        }
    }
}

impl Run {
    /// Confirms the attempt as soon as the run shows that it has worked.
    pub fn follow_attempt(&self, step: &mut Step) {
        let is_unproven = self.opened_due(step.life).is_some_and(|due| step.now < due);
        if (self.work.began && !is_unproven) || !step.life.traits.converses {
            step.confirm_attempt();
        }
    }

    /// When a relaunch that has shown nothing but its input box counts as having worked. Codex draws that box
    /// before it opens its conversation.
    pub fn opened_due(&self, life: &Life) -> Option<Moment> {
        let is_only_drawn = life.has_keyboard()
            && self.work.began
            && self.work.hooked_at.is_none()
            && !self.work.is_engaged();
        (life.attempt.is_some() && life.conversation.ever_began && is_only_drawn)
            .then(|| self.launched + AT_ONCE)
    }

    /// Confirms or undoes the attempt of a run that has ended with it still open.
    pub fn close_attempt(&self, exit: Exit, step: &mut Step) {
        let last_output = step.life.attempt.as_ref().and_then(|attempt| attempt.last_output);
        // A headless run may have neither hooks nor JSON lines to say that it has begun.
        let seems_to_have_worked = match last_output {
            Some(LastOutput::NoConversation) => false,
            _ if self.progress.received_at.is_some() => true,
            // A shell runs an empty file without a word, and exits 0.
            Some(LastOutput::Nothing) if exit.is_success() => step.now - self.launched >= AT_ONCE,
            _ if exit.is_success() => true,
            _ => self.work.started && !self.has_failed_at_once(exit, step),
        };
        let traits = step.life.traits;
        let is_quit = exit.is_success() || self.end.as_ref().is_some_and(|end| end.after_keys);
        let has_given_up = self.intent.is_none() && !is_quit && self.has_failed_at_once(exit, step);
        let has_begun = self.work.began && !(has_given_up && self.opened_due(step.life).is_some());
        if self.may_have_begun_unseen(step) {
            let conversation = &mut step.life.conversation;
            conversation.cut_short |= traits.has_prompt && !conversation.ever_prompted;
            conversation.has_history = true;
            conversation.ever_prompted = true;
            return step.confirm_attempt();
        }
        match has_begun || !traits.converses || (traits.headless && seems_to_have_worked) {
            true => step.confirm_attempt(),
            false => step.undo_attempt(),
        }
    }

    /// Whether a person has worked in a first conversation on a screen that no rule could read.
    fn may_have_begun_unseen(&self, step: &Step) -> bool {
        let is_first = step.life.attempt.as_ref().is_some_and(|attempt| attempt.replaced.is_none())
            && !step.life.conversation.has_history;
        let is_unread = step.life.has_keyboard() && !self.work.began && self.reading.scene == Scene::Unknown;
        is_first && is_unread && self.keys_at.is_some() && step.now - self.launched >= AT_ONCE
    }

    /// Judges an exit that came before the conversation was open, unless it is a crash like any other.
    pub fn verdict_on_attempt(&self, exit: Exit, step: &Step) -> Option<Verdict> {
        let attempt = step.life.attempt.as_ref()?;
        if self.resumed && attempt.last_output == Some(LastOutput::NoConversation) {
            let why = format!("it {exit} instead of resuming, and says that it has no such conversation");
            return Some(Verdict::Again { wish: Wish::Salvage, why, trouble: Some(Trouble::Crashed) });
        }
        let is_sound = step.life.conversation.ever_began;
        (is_sound && self.has_failed_at_once(exit, step)).then(|| Verdict::CannotStart {
            why: format!("it {exit} before it had opened its conversation"),
            // A shell's own codes say that the program did not run at all.
            may_be_refusal: self.resumed && exit.is_own() && !matches!(exit.code, Some(0 | 126 | 127)),
        })
    }

    fn has_failed_at_once(&self, exit: Exit, step: &Step) -> bool {
        step.now - self.launched < AT_ONCE && (exit.is_own() || exit.is_fault())
    }
}
