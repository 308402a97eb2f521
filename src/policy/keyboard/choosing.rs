//! Giving an answer to a dialog.
//!
//! One key is pressed at a time, and the screen is looked at after each. The key that closes the dialog is sent once,
//! when the screen shows the wanted option selected in the very dialog that was asked about. The answer has
//! succeeded only once that dialog has gone.

use std::time::Duration;

use super::moves::{DialogMove, Moves};
use super::{Dialogs, Target};
use crate::model::{Answerer, Fact, QuestionKind, text};
use crate::policy::activity::Display;
use crate::policy::record::stored_as;
use crate::policy::step::Step;
use crate::policy::{Action, CannotType, Dialog, Keystroke, Moment, Outlook, Scene};

/// CLIs drop or merge keys that follow each other more closely.
const KEY_GAP: Duration = Duration::from_millis(250);

/// How long a key may take to move the selection.
const PATIENCE: Duration = Duration::from_secs(5);

/// A list that goes round would be moved through for ever.
const MOST_KEYS: u32 = 100;

/// How long Enter may take to close the dialog.
const CLOSING: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Choosing {
    choice: Option<Choice>,
}

#[derive(Clone, Debug)]
struct Choice {
    /// The id of the question.
    question: String,
    /// For an answer whose keys change the dialog, and so its id: its words, and the count of a person's keys.
    form: Option<(String, u64)>,
    /// Those that are left. The last one closes the dialog.
    moves: Vec<DialogMove>,
    /// What is logged once the last key has been sent, and once the dialog has closed.
    event: Option<Fact>,
    sequel: Option<Fact>,
    /// How the dialog looked before the latest key. Unlike the id, this does not change with a person's keys.
    appearance: u64,
    /// A person is waiting to hear how the choice went.
    is_awaited: bool,
    /// The dialog's [`state`] when the last key was accepted, and when that was.
    last_key: Option<(u64, Moment)>,
    /// The ticket of the key that the keeper has not yet reported on, and the state then.
    writing: Option<(u64, u64)>,
    keys: u32,
    since: Moment,
    /// When the choice was last looked at, so that each wait ends in one timer.
    looked_at: Moment,
}

stored_as!(struct Choosing => Choosing { choice });
stored_as!(struct Choice => Choice {
    question, form, moves, event, sequel, appearance, is_awaited, last_key, writing, keys, since, looked_at,
});

impl Choosing {
    pub fn is_done(&self) -> bool {
        self.choice.is_none()
    }

    pub fn due(&self) -> Option<Moment> {
        let choice = self.choice.as_ref().filter(|choice| choice.writing.is_none())?;
        let waits: &[Duration] = if choice.is_entered() { &[CLOSING] } else { &[KEY_GAP, PATIENCE] };
        waits.iter().map(|wait| choice.last_acted() + *wait).find(|at| *at > choice.looked_at)
    }

    /// `sequel` is logged if the dialog closes.
    pub fn begin(
        &mut self,
        moves: Moves,
        by: Answerer,
        sequel: Option<Fact>,
        target: Target,
        dialogs: &Dialogs,
        now: Moment,
    ) {
        let Some(question) = dialogs.question(target.lifecycle, target.activity.display()) else { return };
        let Moves { moves, label, is_forced } = moves;
        let is_plain = matches!(moves[..], [DialogMove::To(_), DialogMove::Enter] | [DialogMove::Dismiss]);
        self.choice = Some(Choice {
            question: question.id,
            form: (!is_plain || question.kind == QuestionKind::Question)
                .then(|| (question.text, target.keys())),
            moves,
            sequel,
            appearance: 0,
            is_awaited: by != Answerer::Sheepdog,
            event: Some(Fact::Answer { kind: question.kind, option: Some(label), by, forced: is_forced }),
            last_key: None,
            writing: None,
            keys: 0,
            since: now,
            looked_at: now,
        });
    }

    /// Sends the next key if its moment has come, or ends the choice.
    pub fn advance(&mut self, target: Target, dialogs: &mut Dialogs, step: &mut Step) {
        let Some(choice) = self.choice.as_mut().filter(|choice| choice.writing.is_none()) else { return };
        choice.looked_at = step.now;
        if !choice.is_entered() {
            if let Err(why) = choice.press_next_key(target, dialogs, step) {
                self.abandon(why, step);
            }
        } else if let Some(result) = choice.outcome_of_enter(target.activity.display(), dialogs, step.now) {
            dialogs.note_outcome_of_enter(result.is_ok());
            if let Some(sequel) = choice.sequel.take().filter(|_| result.is_ok()) {
                step.record(sequel);
            }
            self.finish(result, step);
        }
    }

    /// Takes the keeper's report on a key. True if the keeper has refused a key of this choice.
    pub fn take_report(
        &mut self,
        ticket: u64,
        is_refused: bool,
        dialogs: &mut Dialogs,
        step: &mut Step,
    ) -> bool {
        let Some(choice) = &mut self.choice else { return false };
        let Some((_, state)) = choice.writing.take_if(|(awaited, _)| *awaited == ticket) else {
            return false;
        };
        if !is_refused {
            choice.last_key = Some((state, step.now));
            // A move of the cursor is over only when the screen shows it there.
            if !matches!(choice.moves[0], DialogMove::To(_) | DialogMove::ToField | DialogMove::ToLastRow) {
                choice.moves.remove(0);
            }
        }
        if choice.is_entered()
            && let Some(event) = choice.event.take()
        {
            dialogs.note_enter();
            step.record(event);
        }
        is_refused
    }

    pub fn abandon(&mut self, why: &str, step: &mut Step) {
        // An option such as "exit" ends the run before its effect can be seen.
        let was_made = self.choice.as_ref().is_some_and(Choice::is_entered);
        self.finish(if was_made { Ok(()) } else { Err(CannotType::new(why, Outlook::Final)) }, step);
    }

    fn finish(&mut self, result: Result<(), CannotType>, step: &mut Step) {
        if self.choice.take().is_some_and(|choice| choice.is_awaited) {
            step.act(Action::Sent(result));
        }
    }
}

impl Choice {
    fn is_entered(&self) -> bool {
        self.moves.is_empty()
    }

    fn last_acted(&self) -> Moment {
        self.last_key.map_or(self.since, |(_, at)| at)
    }

    /// The dialog on the screen, if it is still the one that was asked about.
    fn own_dialog<'a>(&self, target: Target<'a>, dialogs: &Dialogs) -> Option<&'a Dialog> {
        let display = target.activity.display();
        let question = dialogs.question(target.lifecycle, display)?;
        let has_begun = self.last_key.is_some();
        let is_same_form =
            |(words, keys): &(String, u64)| question.text.starts_with(words) && *keys == target.keys();
        display.dialog().filter(|_| {
            question.id == self.question || (has_begun && self.form.as_ref().is_some_and(is_same_form))
        })
    }

    fn press_next_key(
        &mut self,
        target: Target,
        dialogs: &Dialogs,
        step: &mut Step,
    ) -> Result<(), &'static str> {
        let (display, waited) = (target.activity.display(), step.now - self.last_acted());
        let Some(dialog) = self.own_dialog(target, dialogs) else {
            // A form that a key has changed may be read while it is being drawn again.
            let may_return = self.form.is_some() && self.last_key.is_some() && waited < PATIENCE;
            return if may_return { Ok(()) } else { Err("its dialog has changed, so nothing was chosen") };
        };
        if waited >= PATIENCE || self.keys >= MOST_KEYS {
            return Err("the selection did not move, so nothing was chosen");
        }
        let state = state(dialog, self.form.is_some());
        let has_moved = self.last_key.is_none_or(|(before, _)| before != state);
        if display.is_current() && has_moved && waited >= KEY_GAP {
            let stroke = self.next_stroke(dialog);
            self.appearance = dialogs.appearance(dialog, display);
            self.keys += 1;
            self.writing = Some((target.press(stroke, dialog.rows.clone(), step), state));
        }
        Ok(())
    }

    /// Drops the moves of the cursor that are complete. The last move is never one of those.
    fn next_stroke(&mut self, dialog: &Dialog) -> Keystroke {
        let (form, selected) = (&dialog.form, dialog.selected);
        let place = match &self.moves[0] {
            DialogMove::Enter => return Keystroke::Submit,
            DialogMove::Type(words) => return Keystroke::Paste(words.clone().into()),
            DialogMove::NextPage => return Keystroke::NextPage,
            DialogMove::Dismiss => return Keystroke::Dismiss,
            DialogMove::To(place) => Some(*place),
            DialogMove::ToField => form.text_option,
            DialogMove::ToLastRow => None,
        };
        let has_arrived = if self.moves[0] == DialogMove::ToLastRow {
            form.is_on_last_row
        } else {
            place.is_some() && place == selected
        };
        let is_back = place.is_some_and(|place| selected.is_none_or(|selected| selected > place));
        match (has_arrived, is_back, form.is_across) {
            (true, ..) => {
                self.moves.remove(0);
                self.next_stroke(dialog)
            }
            (_, true, true) => Keystroke::Left,
            (_, true, false) => Keystroke::Previous,
            (_, false, true) => Keystroke::Right,
            (_, false, false) => Keystroke::Next,
        }
    }

    /// Nothing while it is too soon to tell.
    fn outcome_of_enter(
        &self,
        display: &Display,
        dialogs: &Dialogs,
        now: Moment,
    ) -> Option<Result<(), CannotType>> {
        let is_overdue = now - self.last_acted() >= CLOSING;
        match display.dialog() {
            Some(dialog) if dialogs.appearance(dialog, display) != self.appearance => Some(Ok(())),
            Some(_) => is_overdue.then(|| {
                let why =
                    "the key was sent, but the dialog has not closed; look at it with `sheepdog screen`";
                Err(CannotType::new(why, Outlook::Final))
            }),
            // A screen that is being drawn again shows neither a dialog nor anything else.
            None => (display.reading().scene != Scene::Unknown || is_overdue).then_some(Ok(())),
        }
    }
}

/// A number that each key should change.
fn state(dialog: &Dialog, is_form: bool) -> u64 {
    let selected = dialog.selected.map_or(u64::MAX, |place| place as u64);
    if is_form { text::digest(format!("{selected} {:?}", dialog.rows)) } else { selected }
}
