//! What a permission dialog would let a tool do.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// Marks where a part of a text was left out. Unicode reserves this code point for such internal use.
pub const CUT: char = '\u{ffff}';

/// How many letters and digits a clue has. Few enough to fit on the row or two that any dialog shows.
const CLUE_LENGTH: usize = 32;

/// A command, diff or plan, as the CLI stated it in a hook or its transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolRequest {
    text: String,
    /// Short excerpts by which to match this request to a dialog, since no CLI says which dialog a request
    /// belongs to. A dialog about this request shows at least one of them.
    clues: Vec<String>,
    /// Where a command will run, if the CLI said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dir: Option<String>,
}

impl ToolRequest {
    /// `shown` is the parts of the request that a dialog displays, whole or from either end.
    pub fn new<'a>(text: String, shown: impl IntoIterator<Item = &'a str>) -> Self {
        let ends = |part: &str| -> [String; 2] {
            let mut tail: Vec<char> = letters(part).rev().take(CLUE_LENGTH).collect();
            tail.reverse();
            [letters(part).take(CLUE_LENGTH).collect(), tail.into_iter().collect()]
        };
        let mut clues: Vec<String> = shown.into_iter().flat_map(ends).filter(|it| !it.is_empty()).collect();
        clues.dedup();
        Self { text, clues, dir: None }
    }

    pub fn running_in(self, dir: Option<String>) -> Self {
        Self { dir, ..self }
    }

    /// Names the command's directory in the text, unless that is the one a person would assume.
    pub fn seen_from(mut self, usual_dir: &Path) -> Self {
        if let Some(dir) = self.dir.take().filter(|dir| Path::new(dir) != usual_dir) {
            self.text = format!("directory: {}\n\n{}", dir.replace('\n', "\\n"), self.text);
        }
        self
    }

    /// Whether this is the `other` request with more fields in front.
    pub fn adds_to(&self, other: &Self) -> bool {
        self.text.strip_suffix(&other.text).is_some_and(|fields| fields.ends_with("\n\n"))
    }

    pub fn text(&self) -> String {
        self.text.replace(CUT, "[…]")
    }

    pub fn is_whole(&self) -> bool {
        !self.text.contains(CUT)
    }

    /// The request that a dialog with these words is about, if exactly one can be.
    pub fn shown_in<'a>(dialog: &str, candidates: impl IntoIterator<Item = &'a Self>) -> Match<'a> {
        let dialog: String = letters(dialog).collect();
        let mut fitting =
            candidates.into_iter().filter(|it| it.clues.iter().any(|clue| dialog.contains(clue)));
        match fitting.next() {
            None => Match::None,
            Some(first) if fitting.all(|other| other.text == first.text) => Match::One(first),
            Some(_) => Match::Several,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Match<'a> {
    None,
    One(&'a ToolRequest),
    Several,
}

/// The letters and digits of a text. Wrapping, frames and Markdown leave those unchanged.
fn letters(text: &str) -> impl DoubleEndedIterator<Item = char> {
    text.chars().filter(|c| c.is_alphanumeric())
}
