//! A dialog's question, and choosing one of its options.
//!
//! The selection is moved one step at a time and looked at after each. Enter is sent once, when the
//! screen shows the wanted label selected in the very dialog that was asked about. The choice has
//! succeeded only once that dialog has gone.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::life::Step;
use super::run::Run;
use super::{Action, Answer, CannotType, Dialog, Keystroke, Moment, Outlook, Scene, Sight};
use crate::model::{Answerer, Fact, Match, Question, QuestionKind, ToolRequest, text};

/// CLIs drop or merge keys that follow each other more closely.
const KEY_GAP: Duration = Duration::from_millis(250);

/// How long a key may take to move the selection,
const PATIENCE: Duration = Duration::from_secs(5);
/// and how long Enter may take to close the dialog.
const CLOSING: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Choosing {
    choice: Option<Choice>,
    /// Counts the dialogs that have been answered, so that the same question asked again has another id.
    made: u64,
    /// The latest dialog that sheepdog has not answered, and the count of a person's keys when it opened.
    open: Option<(QuestionKind, u64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Choice {
    question: String,
    option: usize,
    /// Logged once Enter has been sent.
    #[serde(default)]
    event: Option<Fact>,
    /// The dialog as it looked, which unlike its id no key of a person's changes.
    #[serde(default)]
    looks: u64,
    /// A person is waiting to hear how it went.
    is_awaited: bool,
    /// What was selected when the last key was accepted, and when that was.
    last_key: Option<(usize, Moment)>,
    /// The key that the keeper has not yet reported on, and what was selected then.
    writing: Option<(u64, usize)>,
    since: Moment,
    looked_at: Moment,
}

impl Choice {
    fn is_entered(&self) -> bool {
        self.last_key.is_some_and(|(was_selected, _)| was_selected == self.option)
    }

    fn last_acted(&self) -> Moment {
        self.last_key.map_or(self.since, |(_, at)| at)
    }
}

impl Choosing {
    pub fn is_done(&self) -> bool {
        self.choice.is_none()
    }

    pub fn due(&self) -> Option<Moment> {
        let choice = self.choice.as_ref().filter(|choice| choice.writing.is_none())?;
        let waits: &[Duration] = if choice.is_entered() { &[CLOSING] } else { &[KEY_GAP, PATIENCE] };
        waits.iter().map(|wait| choice.last_acted() + *wait).find(|at| *at > choice.looked_at)
    }
}

impl Run {
    /// The dialog on its screen. The id changes whenever anybody may have answered it.
    pub fn open_question(&self) -> Option<Question> {
        let dialog = self.reading.dialog.as_ref().filter(|_| self.is_up())?;
        let request = self.request_of(dialog);
        let complete = match (dialog.sight, request) {
            (Sight::Stacked, _) => false,
            (_, Some(request)) => request.is_whole(),
            (Sight::Partial, None) => false,
            // It may be a permission dialog in words that no rule knows.
            (Sight::Whole, None) => dialog.kind != QuestionKind::Other || self.requests.is_empty(),
        };
        let digest = text::digest(format!("{} {} {}", self.id, self.vitals.keys, self.looks(dialog)));
        Some(Question {
            id: format!("{:08x}", digest >> 32),
            kind: dialog.kind,
            text: dialog.text.clone(),
            request: request.map(ToolRequest::text),
            complete,
            options: dialog.options.clone(),
        })
    }

    /// What a hook has said that the dialog is about, or else the transcript.
    fn request_of<'a>(&'a self, dialog: &Dialog) -> Option<&'a ToolRequest> {
        if !matches!(dialog.kind, QuestionKind::Permission | QuestionKind::Other) {
            return None;
        }
        let transcribed = ToolRequest::shown_in(&dialog.text, &self.reading.transcribed);
        match (self.requests.shown_in(&dialog.text), transcribed) {
            // Gemini CLI's hook leaves out a command's directory.
            (Match::One(hooked), Match::One(transcribed)) if transcribed.adds_to(hooked) => Some(transcribed),
            (Match::One(request), _) | (Match::None, Match::One(request)) => Some(request),
            (Match::None | Match::Several, _) => None,
        }
    }

    /// Whether a hook may be about to say what the dialog on its screen is about.
    pub fn awaits_request(&self) -> bool {
        let lacks_request = |it: &Dialog| it.sight == Sight::Partial && self.request_of(it).is_none();
        self.work.hooked_at.is_some() && self.reading.dialog.as_ref().is_some_and(lacks_request)
    }

    /// A digest of one showing of a dialog. It leaves out white space, so that it is the same at any width.
    fn looks(&self, dialog: &Dialog) -> u64 {
        let words: String =
            dialog.options.iter().chain([&dialog.text]).flat_map(|it| it.split_whitespace()).collect();
        let request = self.request_of(dialog).map(ToolRequest::text).unwrap_or_default();
        text::digest(format!("{} {words} {request}", self.choosing.made))
    }

    /// Follows the screen or a hook to the dialog that is open now.
    pub fn note_dialog(&mut self) {
        let Some(dialog) = &self.reading.dialog else { return };
        self.requests.note_dialog(&dialog.text);
        if self.choosing.is_done() {
            self.choosing.open.get_or_insert((dialog.kind, self.vitals.keys)).0 = dialog.kind;
        }
    }

    /// The input box is back after a dialog.
    pub fn note_dialog_closed(&mut self, step: &mut Step) {
        self.choosing.made += 1;
        self.requests.note_closed();
        // A menu that a person opens and closes is of the kind `other`, and asks nothing.
        if let Some((kind, keys)) = self.choosing.open.take()
            && kind != QuestionKind::Other
            && keys != self.vitals.keys
        {
            step.record(Fact::Answer { kind, option: None, by: Answerer::Terminal, forced: false });
        }
    }

    /// The place of the option that the answer names, if it is safe to choose.
    pub fn may_choose(&self, answer: &Answer) -> Result<usize, CannotType> {
        let no = |why: &str| CannotType::new(why, Outlook::Final);
        let (question, dialog) = self
            .open_question()
            .zip(self.reading.dialog.as_ref())
            .ok_or_else(|| no("it is showing no dialog"))?;
        if question.id != answer.id {
            return Err(no("its dialog has changed since that id was given out"));
        }
        if dialog.sight == Sight::Stacked {
            return Err(no("it shows two dialogs, and a key may reach both, so it needs `sheepdog attach`"));
        }
        if dialog.selected.is_none() {
            return Err(no("the options of this dialog cannot be read, so it needs `sheepdog attach`"));
        }
        if self.vitals.halt.is_some() {
            return Err(no("its process is stopped"));
        }
        if !self.choosing.is_done() || self.typing.is_sending() {
            return Err(no("sheepdog is typing something else"));
        }
        let place = question.place_of(&answer.option).ok_or_else(|| {
            no(&format!("{:?} is not exactly one of its options, {:?}", answer.option, question.options))
        })?;
        match question.needs_force(&question.options[place]) && !answer.force {
            true => Err(no("not all that this would approve can be shown; read it with `sheepdog attach`, \
                            or approve it unseen with --force")),
            false => Ok(place),
        }
    }

    pub fn begin_choice(&mut self, option: usize, by: Answerer, step: &Step) {
        let Some((question, dialog)) = self.open_question().zip(self.reading.dialog.as_ref()) else { return };
        let label = question.options.get(option).cloned();
        let forced = label.as_ref().is_some_and(|label| question.needs_force(label));
        self.choosing.choice = Some(Choice {
            question: question.id,
            option,
            looks: self.looks(dialog),
            is_awaited: by != Answerer::Sheepdog,
            event: Some(Fact::Answer { kind: question.kind, option: label, by, forced }),
            last_key: None,
            writing: None,
            since: step.now,
            looked_at: step.now,
        });
    }

    /// Sends the choice's next key if its moment has come.
    pub fn choose_on(&mut self, step: &mut Step) {
        let Some(mut choice) = self.choosing.choice.clone().filter(|it| it.writing.is_none()) else { return };
        let waited = step.now - choice.last_acted();
        if choice.is_entered() {
            if let Some(result) = self.outcome_of_enter(&choice, waited) {
                // Even a dialog that stays gets another id: a busy CLI may yet read that Enter.
                self.choosing.made += 1;
                if result.is_ok() {
                    self.requests.note_answered();
                }
                return self.finish_choice(result, step);
            }
        } else {
            let stands = self.open_question().is_some_and(|question| question.id == choice.question);
            let dialog = self.reading.dialog.as_ref().filter(|_| stands);
            let Some((selected, rows)) = dialog.and_then(|it| Some((it.selected?, it.rows.clone()))) else {
                return self.abandon_choice("its dialog has changed, so nothing was chosen", step);
            };
            if waited >= PATIENCE {
                return self.abandon_choice("the selection did not move, so nothing was chosen", step);
            }
            let has_moved = choice.last_key.is_none_or(|(was_selected, _)| was_selected != selected);
            if self.typing.is_informed && has_moved && waited >= KEY_GAP {
                let stroke = match selected.cmp(&choice.option) {
                    std::cmp::Ordering::Less => Keystroke::Next,
                    std::cmp::Ordering::Equal => Keystroke::Submit,
                    std::cmp::Ordering::Greater => Keystroke::Previous,
                };
                choice.writing = Some((self.strike(stroke, rows, step), selected));
            }
        }
        self.choosing.choice = Some(Choice { looked_at: step.now, ..choice });
    }

    /// Nothing while it is too soon to tell.
    fn outcome_of_enter(&self, choice: &Choice, waited: Duration) -> Option<Result<(), CannotType>> {
        match &self.reading.dialog {
            Some(dialog) if self.looks(dialog) != choice.looks => Some(Ok(())),
            Some(_) => (waited >= CLOSING).then(|| {
                let why = "Enter was sent, but the dialog has not closed; look at it with `sheepdog screen`";
                Err(CannotType::new(why, Outlook::Final))
            }),
            // A screen that is being drawn again shows neither a dialog nor anything else.
            None => (self.reading.scene != Scene::Unknown || waited >= CLOSING).then_some(Ok(())),
        }
    }

    pub fn chosen(&mut self, ticket: u64, is_refused: bool, step: &mut Step) {
        let Some(choice) = &mut self.choosing.choice else { return };
        match choice.writing.take_if(|(awaited, _)| *awaited == ticket) {
            Some(_) if is_refused => self.typing.is_informed = false,
            Some((_, selected)) => choice.last_key = Some((selected, step.now)),
            None => {}
        }
        if choice.is_entered()
            && let Some(event) = choice.event.take()
        {
            self.choosing.open = None;
            self.requests.note_enter();
            step.record(event);
        }
    }

    pub fn abandon_choice(&mut self, why: &str, step: &mut Step) {
        // An option such as "exit" ends the run before its effect can be seen.
        let was_made = self.choosing.choice.as_ref().is_some_and(Choice::is_entered);
        self.finish_choice(if was_made { Ok(()) } else { Err(CannotType::new(why, Outlook::Final)) }, step);
    }

    fn finish_choice(&mut self, result: Result<(), CannotType>, step: &mut Step) {
        if self.choosing.choice.take().is_some_and(|choice| choice.is_awaited) {
            step.actions.push(Action::Sent(result));
        }
    }
}
