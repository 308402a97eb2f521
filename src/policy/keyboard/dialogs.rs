//! The question that a run's dialog asks, with all that an answer would approve.

use std::path::Path;

use super::requests::Requests;
use super::succession::{KnownDialog, Succession};
use crate::model::{Answerer, Choices, Fact, Match, Question, QuestionKind, ToolRequest, text};
use crate::policy::activity::Display;
use crate::policy::lifecycle::Lifecycle;
use crate::policy::record::stored_as;
use crate::policy::step::Step;
use crate::policy::{CliEvent, Dialog, Sight};

#[derive(Clone, Debug, Default)]
pub struct Dialogs {
    requests: Requests,
    /// Counts the dialogs that have been answered, so that the same question asked again has another id.
    answered: u64,
    /// The latest dialog that sheepdog has not answered, and the count of a person's keys when it opened.
    open: Option<(QuestionKind, u64)>,
    /// The latest dialog of the present phase.
    known: Option<KnownDialog>,
    /// That dialog has taken the place of another.
    is_successor: bool,
}

stored_as!(struct Dialogs => Dialogs { requests, answered, open, known } without { is_successor });

impl Dialogs {
    /// The dialog on the screen. The id changes whenever anybody may have answered it.
    pub fn question(&self, lifecycle: &Lifecycle, display: &Display) -> Option<Question> {
        let dialog = display.dialog().filter(|_| lifecycle.is_up())?;
        let request = self.request_of(dialog, display);
        let complete = match (dialog.sight, request) {
            (Sight::Stacked, _) => false,
            (_, Some(request)) => request.is_whole(),
            (Sight::Partial, None) => false,
            // With a request waiting, this may be a permission dialog in words that no rule knows.
            (Sight::Whole, None) => dialog.kind != QuestionKind::Other || self.requests.count() == 0,
        };
        let appearance = self.appearance(dialog, display);
        let digest = text::digest(format!("{} {} {appearance}", lifecycle.id(), display.vitals().keys));
        Some(Question {
            id: format!("{:08x}", digest >> 32),
            kind: dialog.kind,
            text: dialog.text.clone(),
            request: request.map(ToolRequest::text),
            complete,
            options: dialog.options.clone(),
            choices: Choices {
                descriptions: dialog.form.descriptions.clone(),
                multiple: dialog.form.ticked.is_some(),
                takes_text: dialog.form.field.is_some(),
                text_option: dialog.form.text_option.map(|place| dialog.options[place].clone()),
            },
        })
    }

    /// Whether the screen shows only part of a request, and nothing else has given the whole of it yet.
    pub fn lacks_request(&self, display: &Display) -> bool {
        display
            .dialog()
            .is_some_and(|it| it.sight == Sight::Partial && self.request_of(it, display).is_none())
    }

    /// A digest of one showing of a dialog.
    pub(super) fn appearance(&self, dialog: &Dialog, display: &Display) -> u64 {
        let request = self.request_of(dialog, display).map(ToolRequest::text).unwrap_or_default();
        text::digest(format!("{} {} {request}", self.answered, words_of(dialog)))
    }

    pub fn is_unknown(&self, dialog: &Dialog) -> bool {
        !self.known.as_ref().is_some_and(|known| known.has_text_of(dialog))
    }

    /// Whether what the screen shows may give way in a moment: a dialog that is half erased after its answer, or
    /// the first to be drawn of several.
    pub fn may_be_passing(&self, display: &Display) -> bool {
        self.is_successor || self.has_queue(display)
    }

    /// Whether the CLI has more than one request to ask about.
    fn has_queue(&self, display: &Display) -> bool {
        self.requests.count().max(display.reading().transcribed.len()) > 1
    }

    /// What a hook has said that the dialog is about, or else what the transcript has.
    fn request_of<'a>(&'a self, dialog: &Dialog, display: &'a Display) -> Option<&'a ToolRequest> {
        if !matches!(dialog.kind, QuestionKind::Permission | QuestionKind::Other) {
            return None;
        }
        let transcribed = ToolRequest::shown_in(&dialog.text, &display.reading().transcribed);
        match (self.requests.shown_in(&dialog.text), transcribed) {
            // Some CLIs' hooks leave out a command's directory.
            (Match::One(hooked), Match::One(transcribed)) if transcribed.adds_to(hooked) => Some(transcribed),
            (Match::One(request), _) | (Match::None, Match::One(request)) => Some(request),
            (Match::None | Match::Several, _) => None,
        }
    }

    pub fn hear(&mut self, event: &CliEvent, usual_dir: &Path) {
        self.requests.hear(event, usual_dir);
    }

    /// Notes which dialog is open, after a new screen or a hook. True if it may be another than the one that a
    /// person has been told of.
    pub fn follow(&mut self, display: &Display, is_sheepdog_choosing: bool, step: &mut Step) -> bool {
        let Some(dialog) = display.dialog() else { return false };
        let keys = display.vitals().keys;
        let shown = KnownDialog::of(dialog, self.request_of(dialog, display), keys);
        let succession = match &mut self.known {
            Some(known) => known.follow(dialog, shown),
            None => {
                self.known = Some(shown);
                // The request that was announced first need not be the one that is shown first.
                if self.has_queue(display) { Succession::Likely } else { Succession::Same }
            }
        };
        if succession == Succession::Certain {
            self.log_answer_at_terminal(display, step);
        }
        self.requests.note_dialog(&dialog.text);
        let is_next = succession != Succession::Same;
        if is_next || !is_sheepdog_choosing {
            self.open.get_or_insert((dialog.kind, keys)).0 = dialog.kind;
        }
        self.is_successor |= is_next;
        is_next
    }

    /// The phase has changed, so a dialog that is drawn from now on follows no other.
    pub fn note_new_phase(&mut self, display: &Display) {
        self.is_successor = false;
        self.known.take_if(|_| display.dialog().is_none());
    }

    /// The input box is back after a dialog.
    pub fn note_closed(&mut self, display: &Display, step: &mut Step) {
        self.answered += 1;
        self.requests.note_closed();
        self.log_answer_at_terminal(display, step);
    }

    /// The open dialog has gone. If a person has typed at it, they have answered it.
    fn log_answer_at_terminal(&mut self, display: &Display, step: &mut Step) {
        // A menu that a person opens and closes is of the kind `other`, and asks nothing.
        if let Some((kind, keys)) = self.open.take()
            && kind != QuestionKind::Other
            && keys != display.vitals().keys
        {
            step.record(Fact::Answer { kind, option: None, by: Answerer::Terminal, forced: false });
        }
    }

    pub fn note_turn_ended(&mut self) {
        self.requests.note_turn_ended();
    }

    /// Sheepdog has pressed Enter at the open dialog.
    pub(super) fn note_enter(&mut self) {
        self.open = None;
        self.requests.note_enter();
        if let Some(known) = &mut self.known {
            known.note_enter();
        }
    }

    /// Even a dialog that has stayed open after that Enter gets another id: a busy CLI may yet read the key.
    pub(super) fn note_outcome_of_enter(&mut self, has_closed: bool) {
        self.answered += 1;
        if has_closed {
            self.requests.note_answered();
        }
    }
}

/// Without white space, so that they are the same at any width.
fn words_of(dialog: &Dialog) -> String {
    dialog.options.iter().chain([&dialog.text]).flat_map(|it| it.split_whitespace()).collect()
}
