//! Choosing an option in a dialog.
//!
//! The selection is moved one step at a time and looked at after each. Enter is sent once, when the
//! screen shows the wanted label selected in the very dialog that was asked about.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::life::Step;
use super::run::Run;
use super::{Action, Moment, Outlook, Stroke, Unsafe};
use crate::model::{Question, text};

/// CLIs drop or merge keys that follow each other more closely.
const KEY_GAP: Duration = Duration::from_millis(250);

/// How long a key may take to show its effect.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Choosing {
    choice: Option<Choice>,
    /// Counts the dialogs that have been answered, so that the same question asked again has another id.
    made: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Choice {
    question: String,
    option: usize,
    /// A person is waiting to hear how it went.
    is_awaited: bool,
    /// What was selected when the last key was accepted, and when that was.
    last_key: Option<(usize, Moment)>,
    /// The key that the keeper has not yet reported on, and what was selected then.
    writing: Option<(u64, usize)>,
    since: Moment,
    looked_at: Moment,
}

impl Choosing {
    pub fn is_done(&self) -> bool {
        self.choice.is_none()
    }

    pub fn note_closed(&mut self) {
        self.made += 1;
    }

    pub fn due(&self) -> Option<Moment> {
        let choice = self.choice.as_ref().filter(|choice| choice.writing.is_none())?;
        let since = choice.last_key.map_or(choice.since, |(_, at)| at);
        [since + KEY_GAP, since + PATIENCE].into_iter().find(|at| *at > choice.looked_at)
    }
}

impl Run {
    /// The dialog on its screen. The id changes whenever anybody may have answered it.
    pub fn open_question(&self) -> Option<Question> {
        let dialog = self.reading.dialog.as_ref().filter(|_| self.is_up())?;
        // Without white space, so that another width is the same question.
        let words: String =
            dialog.options.iter().chain([&dialog.text]).flat_map(|it| it.split_whitespace()).collect();
        let digest = text::digest(format!("{} {} {} {words}", self.id, self.vitals.keys, self.choosing.made));
        let (text, options) = (dialog.text.clone(), dialog.options.clone());
        Some(Question { id: format!("{:08x}", digest >> 32), kind: dialog.kind, text, options })
    }

    /// The place of the option with that label, if the question is still the one with that id.
    pub fn may_choose(&self, id: &str, label: &str) -> Result<usize, Unsafe> {
        let no = |why: &str| Unsafe::new(why, Outlook::Final);
        let question = self.open_question().ok_or_else(|| no("it is showing no dialog"))?;
        if question.id != id {
            return Err(no("its dialog has changed since that id was given out"));
        }
        if self.reading.dialog.as_ref().is_none_or(|dialog| dialog.selected.is_none()) {
            return Err(no("the options of this dialog cannot be read, so it needs `sheepdog attach`"));
        }
        if self.vitals.halt.is_some() {
            return Err(no("its process is stopped"));
        }
        if !self.choosing.is_done() || self.typing.is_sending() {
            return Err(no("sheepdog is typing something else"));
        }
        let plain = |label: &str| text::one_line(label).to_lowercase().replace('’', "'");
        let mut matching = question.options.iter().enumerate().filter(|(_, it)| plain(it) == plain(label));
        match (matching.next(), matching.next()) {
            (Some((place, _)), None) => Ok(place),
            _ => Err(no(&format!("{label:?} is not exactly one of its options, {:?}", question.options))),
        }
    }

    pub fn begin_choice(&mut self, option: usize, is_awaited: bool, step: &Step) {
        self.choosing.choice = self.open_question().map(|question| Choice {
            question: question.id,
            option,
            is_awaited,
            last_key: None,
            writing: None,
            since: step.now,
            looked_at: step.now,
        });
    }

    /// Sends the choice's next key if its moment has come.
    pub fn choose_on(&mut self, step: &mut Step) {
        let Some(mut choice) = self.choosing.choice.clone().filter(|it| it.writing.is_none()) else { return };
        let stands = self.open_question().is_some_and(|question| question.id == choice.question);
        let dialog = self.reading.dialog.as_ref().filter(|_| stands);
        let (was_selected, since) = choice.last_key.map_or((None, choice.since), |(was, at)| (Some(was), at));
        let (is_entered, waited) = (was_selected == Some(choice.option), step.now - since);
        match dialog.and_then(|dialog| Some((dialog.selected?, dialog.rows.clone()))) {
            // The next dialog may look just like this one, so waiting longer would tell nothing.
            shown if is_entered && (shown.is_none() || waited >= PATIENCE) => {
                self.choosing.made += 1;
                return self.finish_choice(Ok(()), step);
            }
            None => return self.abandon_choice("its dialog has changed, so nothing was chosen", step),
            Some(_) if waited >= PATIENCE => {
                return self.abandon_choice("the selection did not move, so nothing was chosen", step);
            }
            Some((selected, rows))
                if !is_entered
                    && self.typing.is_informed
                    && was_selected != Some(selected)
                    && waited >= KEY_GAP =>
            {
                let stroke = match selected.cmp(&choice.option) {
                    std::cmp::Ordering::Less => Stroke::Next,
                    std::cmp::Ordering::Equal => Stroke::Submit,
                    std::cmp::Ordering::Greater => Stroke::Previous,
                };
                choice.writing = Some((self.strike(stroke, rows, step), selected));
            }
            Some(_) => {}
        }
        self.choosing.choice = Some(Choice { looked_at: step.now, ..choice });
    }

    pub fn chosen(&mut self, ticket: u64, is_refused: bool, step: &Step) {
        let Some(choice) = &mut self.choosing.choice else { return };
        match choice.writing.take_if(|(awaited, _)| *awaited == ticket) {
            Some(_) if is_refused => self.typing.is_informed = false,
            Some((_, selected)) => choice.last_key = Some((selected, step.now)),
            None => {}
        }
    }

    pub fn abandon_choice(&mut self, why: &str, step: &mut Step) {
        // An option such as "exit" ends the run before its effect can be seen.
        let is_entered = |choice: &Choice| choice.last_key.is_some_and(|(was, _)| was == choice.option);
        let was_made = self.choosing.choice.as_ref().is_some_and(is_entered);
        self.finish_choice(if was_made { Ok(()) } else { Err(Unsafe::new(why, Outlook::Final)) }, step);
    }

    fn finish_choice(&mut self, result: Result<(), Unsafe>, step: &mut Step) {
        if self.choosing.choice.take().is_some_and(|choice| choice.is_awaited) {
            step.actions.push(Action::Sent(result));
        }
    }
}
