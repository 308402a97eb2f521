//! The shell comment that ends each of sheepdog's commands in a user's settings.
//!
//! It says what `remove` could not otherwise know. Kept there and not in the home, that is written in
//! the same step as the hooks, and travels with the file.

use super::command;

const MARK: &str = " # added by sheepdog";

/// What an entry was added to.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Settings in which a list or table that is empty without it was made for it.
    Settings,
    EmptyList,
    EmptyTable,
    BlankFile,
    NoFile,
}

impl Origin {
    const ALL: [Self; 5] = [Self::Settings, Self::EmptyList, Self::EmptyTable, Self::BlankFile, Self::NoFile];

    /// Users' files hold these words, so they can never change.
    fn words(self) -> &'static str {
        match self {
            Self::Settings => "",
            Self::EmptyList => " to an empty list",
            Self::EmptyTable => " to an empty table",
            Self::BlankFile => " to a blank file",
            Self::NoFile => " to a new file",
        }
    }

    pub fn mark(self, command: &str) -> String {
        format!("{command}{MARK}{}", self.words())
    }

    /// Nothing unless the command is sheepdog's. One that the user has built upon is the user's.
    pub fn of(command: &str) -> Option<Self> {
        let (_, words) = command.strip_prefix(&command::opening())?.rsplit_once(MARK)?;
        Self::ALL.into_iter().find(|origin| origin.words() == words)
    }
}
