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
    /// For each row that has faint text, the rest of it. That tells a hint from something typed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub solid: Vec<(usize, String)>,
}

impl Screen {
    pub fn from_text(text: &str) -> Self {
        Self { rows: text.lines().map(|row| row.trim_end().to_owned()).collect(), solid: Vec::new() }
    }

    pub fn text(&self) -> String {
        self.rows.iter().flat_map(|row| [row.as_str(), "\n"]).collect()
    }

    /// A row without its faint text.
    pub fn solid_row(&self, index: usize) -> &str {
        let solid = self.solid.iter().find(|(row, _)| *row == index);
        solid.map_or(&self.rows[index], |(_, text)| text)
    }

    /// Some rows by their place, to check later that they still stand.
    pub fn excerpt(&self, rows: std::ops::Range<usize>) -> Vec<(usize, String)> {
        rows.filter_map(|index| Some((index, self.rows.get(index)?.clone()))).collect()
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

/// A program's own word on what it is doing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub activity: Activity,
    pub message: Option<String>,
}
