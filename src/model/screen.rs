//! What a program shows and reports through its terminal.

use serde::{Deserialize, Serialize};

use super::words;

/// A terminal's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub cols: u16,
}

impl Size {
    /// The size while nobody has attached.
    pub const DETACHED: Self = Self { rows: 40, cols: 120 };

    /// Keeps a reported size within what the screen model can hold. A terminal with no size gets the default.
    pub fn bounded(self) -> Self {
        if self.rows == 0 || self.cols == 0 {
            return Self::DETACHED;
        }
        Self { rows: self.rows.clamp(2, 500), cols: self.cols.clamp(4, 1000) }
    }
}

/// The text of a screen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Screen {
    /// From the top, without trailing blanks.
    pub rows: Vec<String>,
    /// For each row that has faint text: the row's index and its other text. This tells a hint from something
    /// typed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub solid: Vec<(usize, String)>,
    /// For each row that has text on another background than most of the row: the row's index and that text. Some
    /// CLIs show a selection only so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shaded: Vec<(usize, String)>,
    /// The rows that begin on a coloured background. Only that may tell a draft's blank row from the end of its box.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filled: Vec<usize>,
}

impl Screen {
    pub fn from_text(text: &str) -> Self {
        Self { rows: text.lines().map(|row| row.trim_end().to_owned()).collect(), ..Self::default() }
    }

    /// From text that may have a terminal's colours in it, as `tmux capture-pane -e` prints.
    pub fn from_styled_text(text: &str) -> Self {
        let mut screen = Self::default();
        let mut style = Style::default();
        for (index, line) in text.lines().enumerate() {
            let mut row = String::new();
            let mut solid = String::new();
            let mut has_faint = false;
            let mut pieces = Vec::new();
            for piece in line.replace("\x1b[", "\n\x1b[").split('\n') {
                style.apply_sequence(piece);
                let words = anstream::adapter::strip_str(piece).to_string();
                has_faint |= style.is_faint && !words.trim().is_empty();
                row += &words;
                // The cursor, drawn in inverse, takes the faintness off a hint's first letter.
                solid += if style.is_faint || style.is_inverse { "" } else { &words };
                pieces.push((style.background.clone(), words));
            }
            screen.rows.push(row.trim_end().to_owned());
            screen.solid.extend(has_faint.then(|| (index, solid.trim_end().to_owned())));
            screen.note_shading(index, &pieces);
            let first = pieces.iter().find(|(_, words)| !words.is_empty());
            screen.filled.extend(first.filter(|(background, _)| !background.is_empty()).map(|_| index));
        }
        screen
    }

    /// Takes all of a row, in pieces that each have one background.
    pub fn note_shading(&mut self, row: usize, pieces: &[(impl PartialEq, impl AsRef<str>)]) {
        let runs: Vec<_> = pieces.chunk_by(|one, next| one.0 == next.0).collect();
        let width = |background| -> usize {
            let own = pieces.iter().filter(|(own, _)| own == background);
            own.map(|(_, text)| text.as_ref().chars().count().max(1)).sum()
        };
        let Some(usual) = runs.iter().map(|run| &run[0].0).max_by_key(|it| width(*it)) else { return };
        let shaded: String =
            pieces.iter().filter(|(own, _)| own != usual).map(|(_, text)| text.as_ref()).collect();
        if shaded.contains(char::is_alphanumeric) {
            self.shaded.push((row, shaded.trim().into()));
        }
    }

    pub fn shaded_in(&self, row: usize) -> &str {
        self.shaded.iter().find(|(index, _)| *index == row).map_or("", |(_, text)| text)
    }

    pub fn text(&self) -> String {
        self.rows.iter().flat_map(|row| [row.as_str(), "\n"]).collect()
    }

    /// A row without its faint text.
    pub fn solid_row(&self, index: usize) -> &str {
        let solid = self.solid.iter().find(|(row, _)| *row == index);
        solid.map_or(&self.rows[index], |(_, text)| text)
    }

    /// Some rows with their indices, so that a later check can see whether they have changed.
    pub fn excerpt(&self, rows: std::ops::Range<usize>) -> Vec<(usize, String)> {
        rows.filter_map(|index| Some((index, self.rows.get(index)?.clone()))).collect()
    }
}

#[derive(Default)]
struct Style {
    is_faint: bool,
    is_inverse: bool,
    background: Vec<String>,
}

impl Style {
    /// Obeys the sequence that the text begins with, if it is one that sets a style.
    fn apply_sequence(&mut self, text: &str) {
        let Some((codes, _)) = text.strip_prefix("\x1b[").and_then(|rest| rest.split_once('m')) else {
            return;
        };
        let mut codes = codes.split(';');
        while let Some(code) = codes.next() {
            match code {
                "" | "0" => *self = Self::default(),
                "2" | "22" => self.is_faint = code == "2",
                "7" | "27" => self.is_inverse = code == "7",
                // A colour's own numbers follow: one for a palette, or three.
                "38" | "48" | "58" => {
                    let count = if codes.next() == Some("2") { 3 } else { 1 };
                    let colour = codes.by_ref().take(count).map(String::from).collect();
                    if code == "48" {
                        self.background = colour;
                    }
                }
                "49" => self.background.clear(),
                _ if matches!(code.parse(), Ok(40..=47 | 100..=107)) => self.background = vec![code.into()],
                _ => {}
            }
        }
    }
}

words! {
    /// The state in a status report (OSC 7501).
    Activity {
        Idle = "idle",
        Working = "working",
        Blocked = "blocked",
        Done = "done",
        Error = "error",
    }
}

/// A program's own report of what it is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub activity: Activity,
    pub message: Option<String>,
}
