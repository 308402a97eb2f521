//! Which CLI an agent is.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};

use super::{Name, text};

/// Any well-formed name is a kind, so that an agent outlives the file that described its CLI.
/// `kinds::check` says whether sheepdog knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Kind {
    Claude,
    Codex,
    Gemini,
    Opencode,
    Generic,
    /// One that a user describes in a file.
    Described(KindName),
}

/// Held in place, so that a kind can be copied.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindName {
    bytes: [u8; Self::LONGEST],
    length: u8,
}

impl Kind {
    /// The built-in kinds.
    pub const ALL: &[Self] = &[Self::Claude, Self::Codex, Self::Gemini, Self::Opencode, Self::Generic];

    pub fn word(&self) -> &str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
            Self::Generic => "generic",
            Self::Described(name) => name.as_str(),
        }
    }
}

impl KindName {
    const LONGEST: usize = 24;

    fn new(word: &str) -> Option<Self> {
        word.parse::<Name>().ok()?;
        let mut bytes = [0; Self::LONGEST];
        bytes.get_mut(..word.len())?.copy_from_slice(word.as_bytes());
        Some(Self { bytes, length: word.len().try_into().ok()? })
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length.into()]).expect("a name is ASCII")
    }
}

impl fmt::Debug for KindName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let built_in = Self::ALL.iter().copied().find(|kind| kind.word() == word);
        built_in.or_else(|| KindName::new(word).map(Self::Described)).ok_or_else(|| {
            let (shown, longest) = (text::cut(word, 80), KindName::LONGEST);
            format!("{shown:?} is not the name of a kind: use 1 to {longest} letters, digits, `-` and `_`")
        })
    }
}

impl TryFrom<String> for Kind {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        word.parse()
    }
}

impl From<Kind> for String {
    fn from(kind: Kind) -> Self {
        kind.word().into()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.word())
    }
}

impl utoipa::PartialSchema for Kind {
    fn schema() -> RefOr<Schema> {
        let built_in: Vec<_> = Self::ALL.iter().map(|kind| format!("`{kind}`")).collect();
        let description = format!("{}, or a kind that the user has described", built_in.join(", "));
        ObjectBuilder::new().schema_type(Type::String).description(Some(description)).into()
    }
}

impl utoipa::ToSchema for Kind {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_stored_as_its_name() {
        for word in ["codex", "my_cli-2", &"x".repeat(24)] {
            let kind: Kind = serde_json::from_value(word.into()).unwrap();
            assert_eq!(serde_json::to_value(kind).unwrap(), word);
        }
        assert_eq!("gemini".parse(), Ok(Kind::Gemini));
    }

    #[test]
    fn a_name_cannot_leave_its_folder_or_be_too_long() {
        for bad in ["", "../claude", "a b", "é", &"x".repeat(25)] {
            assert!(bad.parse::<Kind>().is_err(), "{bad}");
        }
    }
}
