//! The shell comment that ends each of sheepdog's commands in a user's settings.
//!
//! The comment says what the file looked like before, which `remove` could not otherwise know. It is kept in
//! the file rather than the home, so it is written in the same step as the hooks and travels with them.

use super::command;

const MARK: &str = " # added by sheepdog";

/// What an entry was added to.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Ordinary settings. A list or table that holds only this entry was made for it.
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

    /// `None` unless the command is sheepdog's. A command that the user has extended counts as the user's.
    pub fn of(command: &str) -> Option<Self> {
        let (_, words) = command.strip_prefix(&command::opening())?.rsplit_once(MARK)?;
        Self::ALL.into_iter().find(|origin| origin.words() == words)
    }
}
