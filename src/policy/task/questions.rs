//! What the agent has asked and nobody has answered: a dialog, or a question at the end of a turn.

use crate::model::{Decision, Fact, Outcome, Question, QuestionKind, Settings, Topic};
use crate::policy::Moment;
use crate::policy::record::stored_as;
use crate::policy::restart::Conversation;
use crate::policy::step::Step;

const AFTER_QUESTION: &str =
    "Nobody is here to answer. Decide for yourself, say what you have assumed, and go on.";

const AFTER_PERMISSION: &str = "Nobody was here to approve your request, so it was declined. Do not ask for it \
                                again. Find another way, or say what is in the way.";

/// What an agent is taken to ask when a person has interrupted its task, or refused a request, and said no more.
const WHAT_NOW: &str = "What should I do instead? My turn was stopped, and my task is not done.";

const AFTER_INTERRUPT: &str = "A person stopped your last step, and is not here now. Do not repeat that step. Find \
                               another way, or say what is in the way.";

#[derive(Clone, Debug, Default)]
pub struct Questions {
    /// The question that the last turn ended on, and since when a person could have answered it.
    closing: Option<(String, Moment)>,
    /// The id of the dialog that is open, and since when.
    dialog: Option<(String, Moment)>,
    /// The kind of dialog that sheepdog has declined, until the agent has been told why.
    declined: Option<QuestionKind>,
    /// No turn up to this one is owed an answer.
    settled_turns: u64,
    /// How often running the agent has been told to go on without an answer.
    decisions: u32,
    /// A person has acted since the agent was last set going, so an interrupt may be theirs.
    has_person: bool,
}

stored_as!(struct Questions => Questions { closing, dialog, declined, settled_turns, decisions, has_person });

/// What the agent is owed, now that its turn is over.
pub enum Reply {
    Nothing,
    /// A person's answer.
    Awaited,
    /// Words in place of an answer.
    Words(&'static str),
}

impl Questions {
    pub fn open(&self) -> Option<&str> {
        self.closing.as_ref().map(|(question, _)| question.as_str())
    }

    pub fn has_declined(&self) -> bool {
        self.declined.is_some()
    }

    pub fn has_person(&self) -> bool {
        self.has_person
    }

    /// When a question that is still open is decided without a person.
    pub fn due(&self, settings: &Settings) -> Option<Moment> {
        let (_, since) = self.dialog.as_ref().or(self.closing.as_ref())?;
        Some(*since + settings.answer_timeout.filter(|_| self.decisions < settings.done_rounds.get())?)
    }

    /// A person has typed, answered or sent a prompt. The wait for an answer starts again.
    pub fn note_person(&mut self, now: Moment) {
        self.has_person = true;
        self.declined = None;
        self.decisions = 0;
        if let Some((_, since)) = &mut self.closing {
            *since = now;
        }
    }

    /// Nothing that has been asked so far needs an answer any more.
    pub fn settle(&mut self, turns: u64) {
        *self = Self { settled_turns: turns, ..Self::default() };
    }

    /// The agent is at work again, so somebody has answered.
    pub fn note_work(&mut self) {
        self.closing = None;
    }

    /// Follows the open dialog. True if it is to be declined now. Trust and logins are only a person's to give.
    pub fn review_dialog(&mut self, question: Option<&Question>, settings: &Settings, now: Moment) -> bool {
        let question =
            question.filter(|it| matches!(it.kind, QuestionKind::Permission | QuestionKind::Question));
        let known = self.dialog.take().filter(|(id, _)| question.is_some_and(|it| it.id == *id));
        self.dialog = known.or_else(|| Some((question?.id.clone(), now)));
        self.dialog.is_some() && self.due(settings).is_some_and(|due| due <= now)
    }

    pub fn note_declined(&mut self, kind: QuestionKind) {
        self.dialog = None;
        self.declined = Some(kind);
        self.has_person = false;
    }

    /// Raises the alert for a question at the end of the last turn, once. With `may_decide`, returns the words
    /// for the agent when they are due.
    pub fn review_turn(
        &mut self,
        conversation: &Conversation,
        has_task: bool,
        may_decide: bool,
        step: &mut Step,
    ) -> Reply {
        let (turns, settings) = (conversation.turns_ended(), step.settings());
        if self.declined.is_some() {
            let may_tell = may_decide && self.decisions < settings.done_rounds.get();
            let words =
                if self.declined == Some(QuestionKind::Question) { AFTER_QUESTION } else { AFTER_PERMISSION };
            return if may_tell { Reply::Words(words) } else { Reply::Nothing };
        }
        // Whoever runs an agent in the foreground reads its last words.
        let is_unattended = step.spec().foreground.is_none() || settings.answer_timeout.is_some();
        let was_stopped =
            self.has_person && conversation.last_turn().is_some_and(|it| it.outcome == Outcome::Interrupted);
        let asked = match was_stopped {
            true => has_task.then(|| WHAT_NOW.into()),
            false => conversation.last_turn().and_then(|turn| turn.question()),
        };
        let Some(question) = asked.filter(|_| is_unattended && turns > self.settled_turns) else {
            self.closing = None;
            return Reply::Nothing;
        };
        if self.open() != Some(&question) {
            self.closing = Some((question.clone(), step.now));
            step.alert(Topic::NeedsYou, format!("it asks: {question}"));
        }
        match self.due(step.settings()) {
            Some(due) if due <= step.now && may_decide => {
                Reply::Words(if was_stopped { AFTER_INTERRUPT } else { AFTER_QUESTION })
            }
            _ => Reply::Awaited,
        }
    }

    /// The agent is being told to go on, with whatever words [`Self::review_turn`] has given.
    pub fn note_follow_up(&mut self, turns: u64, step: &mut Step) {
        let is_decision = self.closing.is_some() || self.declined.is_some();
        if let Some((question, _)) = self.closing.take() {
            step.record(Fact::Decision { decision: Decision::LeftToAgent, question });
        }
        *self = Self {
            settled_turns: turns,
            decisions: self.decisions + u32::from(is_decision),
            ..Self::default()
        };
    }
}
