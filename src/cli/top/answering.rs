//! Reading a question, and choosing its answer.

use super::input::Key;
use super::state::Action;
use crate::model::{Name, Question};

/// The state of answering one dialog. It holds its own agent and question, so that no update can redirect the
/// answer.
#[derive(Debug, PartialEq)]
pub struct Answering {
    pub name: Name,
    pub question: Question,
    /// Nothing is chosen at first, so that an Enter too many approves nothing.
    chosen: Option<usize>,
    /// The first visible row, and how many rows are visible, as of the last frame.
    first_row: usize,
    rows_shown: usize,
}

impl Answering {
    pub fn new(name: Name, question: Question) -> Self {
        Self { name, question, chosen: None, first_row: 0, rows_shown: 1 }
    }

    pub fn chosen(&self) -> Option<usize> {
        self.chosen
    }

    /// Moves the choice, or the part of the request that is in sight.
    pub fn press(&mut self, key: &Key) {
        let last = self.question.options.len() - 1;
        match key {
            Key::Up | Key::Char('k') => {
                self.chosen = Some(self.chosen.map_or(last, |it| it.saturating_sub(1)))
            }
            Key::Down | Key::Char('j') => self.chosen = Some(self.chosen.map_or(0, |it| last.min(it + 1))),
            Key::Char(digit @ '1'..='9') => {
                self.chosen = Some(*digit as usize - '1' as usize).filter(|place| *place <= last)
            }
            Key::PageDown | Key::Char(' ') => self.first_row += self.rows_shown,
            Key::PageUp | Key::Char('b') => self.first_row = self.first_row.saturating_sub(self.rows_shown),
            _ => {}
        }
    }

    /// Which of `total` rows to show, where there is room for `room`.
    pub fn window(&mut self, total: usize, room: usize) -> std::ops::Range<usize> {
        self.rows_shown = room.max(1);
        self.first_row = self.first_row.min(total.saturating_sub(self.rows_shown));
        self.first_row..total.min(self.first_row + self.rows_shown)
    }

    pub fn action(&self) -> Option<Action> {
        let option = self.question.options[self.chosen?].clone();
        Some(Action::Answer {
            id: self.question.id.clone(),
            force: self.question.needs_force(&option),
            option,
        })
    }
}
