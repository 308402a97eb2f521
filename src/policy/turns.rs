//! The beginning and the end of a turn, whichever signal tells of them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::life::Step;
use super::run::Run;
use super::{Failure, FailureKind, Moment};
use crate::model::{Activity, LastTurn, Outcome};

/// How long a screen gets to show the error that a turn has ended on, or that it has not ended at all.
const LAST_LOOK: Duration = Duration::from_secs(1);

/// A turn that ends this soon after a person's key, with no word on why, was interrupted by it.
const KEY_TO_END: Duration = Duration::from_secs(3);

/// A turn that seems to be over. Its screen has yet to say how it went.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Closing {
    pub due: Moment,
    /// How it ended, unless the screen shows an error.
    outcome: Outcome,
    message: Option<String>,
}

impl Run {
    pub fn open_turn(&mut self, step: &mut Step) {
        (self.work.turn, self.work.expects_prompt) = (true, false);
        self.note_turn(step);
    }

    pub fn note_turn(&mut self, step: &mut Step) {
        (self.work.failure, self.work.closing, self.result, self.owed_prompt) = (None, None, None, None);
        let is_unsaved = step.life.traits.forgets_prompt && self.work.hooked_at.is_some();
        let conversation = &mut step.life.conversation;
        conversation.has_history |= !is_unsaved;
        (conversation.ever_prompted, conversation.cut_short) = (true, true);
        conversation.untaken = None;
    }

    /// Without hooks, the display alone marks turns.
    pub fn follow_display(&mut self, is_busy: bool, step: &mut Step) {
        // A CLI may look busy while it starts up, and one that owes a prompt has been given none.
        if is_busy && self.owed_prompt.is_none() {
            (self.work.shown_turn, self.work.started, self.work.halted_for) = (true, true, None);
            self.note_turn(step);
        } else if self.work.shown_turn {
            let outcome =
                if self.typing.is_interrupting() { Outcome::Interrupted } else { Outcome::Completed };
            self.work.closing.get_or_insert(Closing { due: step.now + LAST_LOOK, outcome, message: None });
        }
    }

    /// A hook says how the turn has ended, which some CLIs also say after an error.
    pub fn claim_end(&mut self, outcome: Outcome, message: Option<String>, step: &mut Step) {
        let life = &*step.life;
        let may_have_failed = life.traits.fails_silently && life.has_keyboard() && !life.spec.watched;
        match outcome {
            _ if may_have_failed && !self.typing.has_interrupted() => {
                self.work.closing = Some(Closing { due: step.now + LAST_LOOK, outcome, message })
            }
            Outcome::Completed if !may_have_failed => self.complete_turn(message, step),
            _ => self.close_turn(Outcome::Interrupted, None, step),
        }
    }

    pub fn finish_closing(&mut self, step: &mut Step) {
        let Some(Closing { outcome, message, .. }) = self.work.closing.take() else { return };
        let was_only_shown = std::mem::take(&mut self.work.shown_turn);
        let by_person = self.keys_at.is_some_and(|at| step.now - at < KEY_TO_END + LAST_LOOK);
        let was_interrupted =
            outcome == Outcome::Interrupted || self.typing.is_interrupting() || (was_only_shown && by_person);
        match self.shown_failure() {
            Some(failure) => self.fail_turn(failure, step),
            None if was_interrupted => self.close_turn(Outcome::Interrupted, None, step),
            None => self.complete_turn(message, step),
        }
    }

    /// The display has contradicted the hooks for long enough: a hook was never sent.
    pub fn settle(&mut self, step: &mut Step) {
        if self.work.is_engaged() {
            self.work.contradicted = None;
            self.end_unannounced(step);
        } else if let Some((_, accepted)) = &mut self.work.contradicted {
            *accepted = true;
            if self.work.halted_for.is_some() && self.sign_of_typing(step.life, step.now).is_some() {
                self.forget_loops("a person has set it going", step);
            }
        }
    }

    pub fn end_unannounced(&mut self, step: &mut Step) {
        match self.shown_failure() {
            Some(failure) => self.fail_turn(failure, step),
            None => self.close_turn(Outcome::Interrupted, None, step),
        }
    }

    /// An error that no rule knows is left to a person.
    fn shown_failure(&self) -> Option<Failure> {
        let reported = self.vitals.status.as_ref().filter(|status| status.activity == Activity::Error);
        let message =
            reported.map(|status| status.message.as_deref().unwrap_or("its turn ended on an error"));
        self.reading
            .failure
            .clone()
            .or(message.map(|message| Failure::new(FailureKind::NeedsPerson, message)))
    }

    pub fn complete_turn(&mut self, message: Option<String>, step: &mut Step) {
        self.close_turn(Outcome::Completed, message, step);
        // A quick turn can be over before its screen is next read.
        (self.reading.failure, self.reading.goes_on_by_itself) = (None, false);
        self.typing.call_off();
        self.forget_loops("its turn was completed", step);
        self.forgive("its turn was completed", step);
        step.life.conversation.has_history = true;
        step.life.budget.bore_fruit();
        step.life.note_model_answered();
    }

    pub fn fail_turn(&mut self, failure: Failure, step: &mut Step) {
        self.close_turn(Outcome::Failed, Some(failure.message.clone()), step);
        (self.work.failure, step.life.conversation.cut_short) = (Some(failure), true);
    }

    pub fn close_turn(&mut self, outcome: Outcome, message: Option<String>, step: &mut Step) {
        let work = &mut self.work;
        (work.turn, work.compacting, work.asking, work.failure) = (false, false, None, None);
        (work.tools, work.excused_until, work.closing) = (Vec::new(), Moment::default(), None);
        work.has_unnamed_tool = false;
        self.requests.note_turn_ended();
        let conversation = &mut step.life.conversation;
        conversation.last_turn = Some(LastTurn { outcome, ended_at: step.wall, message });
        // A turn that a person interrupted is theirs to go on with; one that sheepdog did is not over.
        let by_us = self.typing.has_interrupted() || self.intent.is_some() || self.end.is_some();
        if outcome == Outcome::Completed || (outcome == Outcome::Interrupted && !by_us) {
            conversation.cut_short = false;
        }
    }
}
