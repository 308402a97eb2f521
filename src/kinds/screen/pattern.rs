//! A regular expression in a rules file.

use std::borrow::Cow;

use regex_lite::Regex;
use serde::{Deserialize, Deserializer};

/// One that was left out matches nothing.
#[derive(Default)]
pub struct Pattern(Option<Regex>);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let source = String::deserialize(from)?;
        // An override cannot remove a key, so it empties it.
        let regex = (!source.is_empty()).then(|| Regex::new(&source)).transpose();
        let invalid = |error| serde::de::Error::custom(format!("`{source}` is not a valid pattern: {error}"));
        regex.map(Self).map_err(invalid)
    }
}

impl Pattern {
    pub fn is_given(&self) -> bool {
        self.0.is_some()
    }

    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.is_given() { self } else { other }
    }

    pub fn source(&self) -> &str {
        self.0.as_ref().map_or("", Regex::as_str)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.as_ref().is_some_and(|regex| regex.is_match(text))
    }

    pub fn find<'a>(&self, text: &'a str) -> Option<regex_lite::Match<'a>> {
        self.0.as_ref()?.find(text)
    }

    /// The first group that took part in a match, or else the whole match.
    pub fn capture<'a>(&self, text: &'a str) -> Option<&'a str> {
        let groups = self.0.as_ref()?.captures(text)?;
        groups.iter().skip(1).flatten().next().or(groups.get(0)).map(|it| it.as_str())
    }

    pub fn remove_from<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.as_ref().map_or(text.into(), |regex| regex.replace_all(text, ""))
    }
}
