//! A regular expression in a rules file.

use std::borrow::Cow;
use std::fmt;

use regex_lite::Regex;
use serde::{Deserialize, Deserializer, de};

/// One that was left out matches nothing.
#[derive(Default)]
pub struct Pattern(Option<Regex>);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_str(Compiler)
    }
}

/// An error that is made while the string is visited gets the string's line, not that of its list.
struct Compiler;

impl de::Visitor<'_> for Compiler {
    type Value = Pattern;

    fn expecting(&self, to: &mut fmt::Formatter) -> fmt::Result {
        to.write_str("a pattern in quotes")
    }

    fn visit_str<E: de::Error>(self, source: &str) -> Result<Pattern, E> {
        // An override cannot remove a key, so it empties it.
        let regex = (!source.is_empty()).then(|| Regex::new(source)).transpose();
        regex.map(Pattern).map_err(|error| E::custom(format!("`{source}` is not a valid pattern: {error}")))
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
