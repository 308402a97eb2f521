//! The moves that give an answer to a dialog, worked out before the first key.

use crate::model::{Question, text};
use crate::policy::record::stored_as;
use crate::policy::{Answer, Dialog, Field};

/// A field holds one line, and a longer one would push its question off the screen.
const LONGEST_TEXT: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub enum DialogMove {
    /// Move the cursor to the option at that place.
    To(usize),
    /// The same to a row that may be out of sight, further down.
    ToField,
    ToLastRow,
    Enter,
    Type(String),
    NextPage,
    Dismiss,
}

stored_as!(enum DialogMove => DialogMove { To(place), ToField, ToLastRow, Enter, Type(text), NextPage, Dismiss });

/// An answer that is ready to be given.
#[derive(Clone, Debug, PartialEq)]
pub struct Moves {
    pub moves: Vec<DialogMove>,
    /// What is logged of it. A person's own words are not.
    pub label: String,
    pub is_forced: bool,
}

impl Moves {
    pub fn to_option(place: usize, question: &Question) -> Self {
        let label = question.options[place].clone();
        Self {
            moves: vec![DialogMove::To(place), DialogMove::Enter],
            is_forced: question.needs_force(&label),
            label,
        }
    }

    pub fn to_dismiss() -> Self {
        Self { moves: vec![DialogMove::Dismiss], label: "(dismissed)".into(), is_forced: false }
    }

    /// Says why, if the dialog cannot be answered so.
    pub fn of(answer: &Answer, question: &Question, dialog: &Dialog) -> Result<Self, String> {
        let (form, words) = (&dialog.form, answer.text.as_deref().map(text::one_line));
        let is_given = !answer.options.is_empty() || words.is_some();
        let place_of = |option: &String| {
            let place = question.place_of(option).filter(|place| !question.options[*place].is_empty());
            place.ok_or_else(|| {
                format!("{option:?} is not exactly one of its options, {:?}", question.options)
            })
        };
        let refusal = match &words {
            _ if answer.dismiss && !is_given => return Ok(Self::to_dismiss()),
            _ if answer.dismiss || !is_given => "an answer is options, text or both, or else a dismissal",
            Some(_) if form.field.is_none() => "this dialog takes no text",
            Some(words) if words.is_empty() || words.len() > LONGEST_TEXT => {
                "the text must be 1 to 1,000 bytes"
            }
            None if dialog.options.is_empty() && form.field.is_some() => "this dialog takes only text",
            None if dialog.options.is_empty() => {
                "the options of this dialog cannot be read, so dismiss it or use `sheepdog attach`"
            }
            _ => "",
        };
        if !refusal.is_empty() {
            return Err(refusal.into());
        }
        let mut places = answer.options.iter().map(place_of).collect::<Result<Vec<_>, _>>()?;
        places.retain(|place| words.is_none() || Some(*place) != form.text_option);
        let labels = places.iter().map(|place| question.options[*place].as_str());
        let label = labels.chain(words.is_some().then_some("(text)")).collect::<Vec<_>>().join(", ");
        let typing = words.map(|words| match form.field {
            Some(Field::InOption) => vec![DialogMove::ToField, DialogMove::Type(words)],
            Some(Field::BehindOption) => {
                vec![DialogMove::ToField, DialogMove::Enter, DialogMove::Type(words)]
            }
            _ => vec![DialogMove::Type(words)],
        });
        let moves = match (&form.ticked, &places[..], typing) {
            (_, places, _) if form.text_option.is_some_and(|it| places.contains(&it)) => {
                return Err("that option stands for your own words; give them with --text".into());
            }
            (None, [place], None) => return Ok(Self::to_option(*place, question)),
            (None, [], Some(typing)) => [typing, vec![DialogMove::Enter]].concat(),
            (None, ..) => return Err("this dialog takes one answer".into()),
            (Some(ticked), places, typing) => {
                let flips = (0..dialog.options.len()).filter(|it| ticked.contains(it) != places.contains(it));
                let mut moves: Vec<_> =
                    flips.flat_map(|place| [DialogMove::To(place), DialogMove::Enter]).collect();
                let closes_field = typing.is_some() && form.field == Some(Field::BehindOption);
                moves.extend(typing.into_iter().flatten().chain(closes_field.then_some(DialogMove::Enter)));
                moves.extend(if form.has_last_row {
                    vec![DialogMove::ToLastRow, DialogMove::Enter]
                } else {
                    vec![DialogMove::NextPage]
                });
                moves
            }
        };
        Ok(Self { moves, label, is_forced: false })
    }
}
