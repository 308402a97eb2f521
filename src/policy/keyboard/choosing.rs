//! Choosing one of a dialog's options.
//!
//! The selection is moved one step at a time and looked at after each. Enter is sent once, when the screen
//! shows the wanted label selected in the very dialog that was asked about. The choice has succeeded only
//! once that dialog has gone.

use std::cmp::Ordering;
use std::time::Duration;

use super::{Dialogs, Target};
use crate::model::{Answerer, Fact};
use crate::policy::activity::Display;
use crate::policy::record::stored_as;
use crate::policy::step::Step;
use crate::policy::{Action, CannotType, Keystroke, Moment, Outlook, Scene};

/// CLIs drop or merge keys that follow each other more closely.
const KEY_GAP: Duration = Duration::from_millis(250);

/// How long a key may take to move the selection.
const PATIENCE: Duration = Duration::from_secs(5);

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
    option: usize,
    /// The dialog is to be closed with no option chosen. The key for that then stands in for Enter.
    is_dismissal: bool,
    /// What is logged once Enter has been sent, and once the dialog has closed.
    event: Option<Fact>,
    sequel: Option<Fact>,
    /// How the dialog looked. Unlike the id, this does not change with a person's keys.
    appearance: u64,
    /// A person is waiting to hear how the choice went.
    is_awaited: bool,
    /// What was selected when the last key was accepted, and when that was.
    last_key: Option<(usize, Moment)>,
    /// The ticket of the key that the keeper has not yet reported on, and what was selected then.
    writing: Option<(u64, usize)>,
    since: Moment,
    /// When the choice was last looked at, so that each wait ends in one timer.
    looked_at: Moment,
}

stored_as!(struct Choosing => Choosing { choice });
stored_as!(struct Choice => Choice {
    question, option, is_dismissal, event, sequel, appearance, is_awaited, last_key, writing, since, looked_at,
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

    pub fn begin(&mut self, option: usize, by: Answerer, target: Target, dialogs: &Dialogs, now: Moment) {
        let display = target.activity.display();
        let Some((question, dialog)) = dialogs.question(target.lifecycle, display).zip(display.dialog())
        else {
            return;
        };
        let label = question.options.get(option).cloned();
        let forced = label.as_ref().is_some_and(|label| question.needs_force(label));
        self.choice = Some(Choice {
            question: question.id,
            option,
            is_dismissal: false,
            sequel: None,
            appearance: dialogs.appearance(dialog, display),
            is_awaited: by != Answerer::Sheepdog,
            event: Some(Fact::Answer { kind: question.kind, option: label, by, forced }),
            last_key: None,
            writing: None,
            since: now,
            looked_at: now,
        });
    }

    /// Closes the dialog without choosing. `sequel` is logged if that works.
    pub fn dismiss(
        &mut self,
        by: Answerer,
        sequel: Option<Fact>,
        target: Target,
        dialogs: &Dialogs,
        now: Moment,
    ) {
        self.begin(0, by, target, dialogs, now);
        let Some(choice) = &mut self.choice else { return };
        choice.is_dismissal = true;
        choice.sequel = sequel;
        if let Some(Fact::Answer { option, forced, .. }) = &mut choice.event {
            *option = Some("(dismissed)".into());
            *forced = false;
        }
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
        let Some((_, selected)) = choice.writing.take_if(|(awaited, _)| *awaited == ticket) else {
            return false;
        };
        if !is_refused {
            choice.last_key = Some((selected, step.now));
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
        self.last_key.is_some_and(|(was_selected, _)| was_selected == self.option)
    }

    fn last_acted(&self) -> Moment {
        self.last_key.map_or(self.since, |(_, at)| at)
    }

    fn press_next_key(
        &mut self,
        target: Target,
        dialogs: &Dialogs,
        step: &mut Step,
    ) -> Result<(), &'static str> {
        let display = target.activity.display();
        let stands = dialogs.question(target.lifecycle, display).is_some_and(|it| it.id == self.question);
        let dialog = display.dialog().filter(|_| stands);
        let selected = if self.is_dismissal { Some(self.option) } else { dialog.and_then(|it| it.selected) };
        let Some((dialog, selected)) = dialog.zip(selected) else {
            return Err("its dialog has changed, so nothing was chosen");
        };
        let waited = step.now - self.last_acted();
        if waited >= PATIENCE {
            return Err("the selection did not move, so nothing was chosen");
        }
        let has_moved = self.last_key.is_none_or(|(was_selected, _)| was_selected != selected);
        if display.is_current() && has_moved && waited >= KEY_GAP {
            let stroke = match selected.cmp(&self.option) {
                Ordering::Less => Keystroke::Next,
                Ordering::Equal if self.is_dismissal => Keystroke::Dismiss,
                Ordering::Equal => Keystroke::Submit,
                Ordering::Greater => Keystroke::Previous,
            };
            self.writing = Some((target.press(stroke, dialog.rows.clone(), step), selected));
        }
        Ok(())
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
