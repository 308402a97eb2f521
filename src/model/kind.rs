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
    /// A CLI that is built in, or that a user describes in a file.
    Named(KindName),
    /// Any program, of which nothing is known.
    Generic,
}

/// Held in place, so that a kind can be copied.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindName {
    bytes: [u8; Self::LONGEST],
    length: u8,
}

impl Kind {
    /// For a name that is written in the source. Any other is parsed.
    pub const fn named(word: &str) -> Self {
        Self::Named(KindName::new(word).expect("the name is short enough"))
    }

    pub fn word(&self) -> &str {
        match self {
            Self::Named(name) => name.as_str(),
            Self::Generic => "generic",
        }
    }
}

impl KindName {
    const LONGEST: usize = 24;

    const fn new(word: &str) -> Option<Self> {
        let mut bytes = [0; Self::LONGEST];
        let Some((used, _)) = bytes.split_at_mut_checked(word.len()) else { return None };
        used.copy_from_slice(word.as_bytes());
        Some(Self { bytes, length: word.len() as u8 })
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.length.into()]).expect("it was copied from a string")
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
        if word == Self::Generic.word() {
            return Ok(Self::Generic);
        }
        word.parse::<Name>().ok().and(KindName::new(word)).map(Self::Named).ok_or_else(|| {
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
        let description = "A built-in CLI, `generic`, or a kind that the user has described";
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
        assert_eq!("gemini".parse(), Ok(Kind::named("gemini")));
    }

    #[test]
    fn a_name_cannot_leave_its_folder_or_be_too_long() {
        for bad in ["", "../claude", "a b", "é", &"x".repeat(25)] {
            assert!(bad.parse::<Kind>().is_err(), "{bad}");
        }
    }
}
