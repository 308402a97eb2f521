//! Keeps the values of environment variables out of what is logged, saved as evidence or sent away.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;

use serde_json::Value;

use crate::model::text::one_line;
use crate::model::{Environment, Event, Hook, Question};
use crate::state::home::AgentDir;
use crate::sys::{self, inspect};

/// A shorter value, or a shorter part of one, would match by chance.
const SHORTEST: usize = 8;

/// A value this long does not match by chance even if spaces are ignored.
const DISTINCTIVE: usize = 16;

/// The mark left where sheepdog or a CLI has shortened a text. Only the first `MOST_CUTS` marks in a text are
/// looked at.
const CUT_MARK: &str = "…";
const MOST_CUTS: usize = 32;

/// Variables, or prefixes of their names, whose values are ordinary words that a command line needs to make
/// sense.
const HARMLESS_NAMES: &[&str] = &[
    "LANG",
    "LC_",
    "LOGNAME",
    "USER",
    "TERM",
    "SHEEPDOG_AGENT",
    "SHEEPDOG_RUN",
    "SUDO_COMMAND",
    "npm_lifecycle_",
    "npm_package_",
];
const SENSITIVE_WORDS: &[&str] = &["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CREDENTIAL"];

/// The fields of an event's data that hold free text. The rest are ids, paths and fixed words.
const TEXT_FIELDS: &[&str] = &[
    "cause",
    "command",
    "detail",
    "error",
    "holder",
    "message",
    "option",
    "prompt",
    "reason",
    "spared",
    "tool_subject",
    "why",
];

/// Whether the event has any free text, which could hold a secret.
pub fn has_text(event: &Event) -> bool {
    TEXT_FIELDS.iter().any(|field| event.data[field].is_string())
}

/// The secret values to mask, keyed by the value without its white space.
#[derive(Default)]
pub struct Secrets(BTreeMap<String, Secret>);

struct Secret {
    name: String,
    /// The value on one line, if only that spelling counts: `devserver` is not in `the dev server`.
    spelling: Option<String>,
}

impl Secrets {
    /// The secrets in an agent's saved environment, if it has one, and in that of its process.
    pub fn of_agent(dir: &AgentDir, pid: Option<u32>) -> Self {
        let mut secrets = pid.map(Self::of_process).unwrap_or_default();
        secrets.add_saved(&dir.read_environment().unwrap_or_default());
        secrets
    }

    pub fn of_process(pid: u32) -> Self {
        let mut secrets = Self::default();
        secrets.add(inspect::environment(pid));
        secrets
    }

    /// The secrets in this process's environment.
    pub fn own() -> Self {
        let mut secrets = Self::default();
        secrets.add_raw(sys::variables());
        secrets
    }

    pub fn add_saved(&mut self, environment: &Environment) {
        self.add_raw(environment.variables().into_iter());
    }

    fn add_raw(&mut self, variables: impl Iterator<Item = (OsString, OsString)>) {
        self.add(variables.map(|(name, value)| (name.display().to_string(), value.display().to_string())));
    }

    pub fn add(&mut self, environment: impl IntoIterator<Item = (String, String)>) {
        for (name, value) in environment {
            let is_plain =
                Path::new(&value).has_root() || HARMLESS_NAMES.iter().any(|plain| name.starts_with(plain));
            let is_sensitive = SENSITIVE_WORDS.iter().any(|word| name.to_uppercase().contains(word));
            let line = one_line(&value);
            if line.len() >= SHORTEST && (!is_plain || is_sensitive) {
                let key = line.replace(' ', "");
                let spelling = (!is_sensitive && key.len() < DISTINCTIVE).then_some(line);
                self.0.entry(key).or_insert(Secret { name, spelling });
            }
        }
    }

    /// The text, with `$NAME` where a variable's value stood.
    pub fn mask(&self, text: &str) -> String {
        self.replace(text, |name| format!("${name}"))
    }

    /// Like [`Self::mask`], and puts the text on one line.
    pub fn clean(&self, text: &str) -> String {
        one_line(&self.mask(text))
    }

    pub fn mask_event(&self, event: &mut Event) {
        for field in TEXT_FIELDS {
            if let Some(Value::String(text)) = event.data.get_mut(field) {
                *text = self.mask(text);
            }
        }
    }

    /// Masks all of a hook's text except its request, which has to stay exact.
    pub fn mask_hook(&self, hook: &mut Hook) {
        let Hook { tool_subject, prompt, error, message, .. } = hook;
        for text in [tool_subject, prompt, error, message].into_iter().flatten() {
            *text = self.mask(text);
        }
    }

    /// A value may be any part of a command, so a question that has one masked is no longer complete. The
    /// replacement is not a bare `$NAME`, which would look like a real shell variable.
    pub fn mask_question(&self, question: Question) -> Question {
        let mask = |text: &String| self.replace(text, |name| format!("[masked ${name}]"));
        let text = mask(&question.text);
        let request = question.request.as_ref().map(mask);
        let options: Vec<_> = question.options.iter().map(mask).collect();
        let is_whole = if request.is_some() { request == question.request } else { text == question.text };
        let complete = question.complete && is_whole && options == question.options;
        Question { text, request, options, complete, ..question }
    }

    fn replace(&self, text: &str, replacement: impl Fn(&str) -> String) -> String {
        let unwrapped = Unwrapped::of(text);
        let mut found = Vec::new();
        for (value, Secret { name, spelling }) in &self.0 {
            let is_spelt_so =
                |at: &Range<usize>| spelling.as_ref().is_none_or(|it| *it == one_line(&text[at.clone()]));
            let places = unwrapped.whole(value).filter(is_spelt_so).chain(unwrapped.cut_short(value));
            found.extend(places.map(|place| (place, name)));
        }
        // The longest first, so that a value inside another cannot break it up.
        found.sort_by_key(|(place, _)| (place.start, Reverse(place.end)));
        let mut masked = String::new();
        let mut done = 0;
        for (place, name) in found {
            if place.end > done {
                masked += &text[done..place.start.max(done)];
                masked += &replacement(name);
                done = place.end;
            }
        }
        masked + &text[done..]
    }
}

/// A text without its white space, so that a value is found even where a screen has wrapped it.
/// Its methods give places in the original.
struct Unwrapped {
    text: String,
    /// Where each byte was in the original.
    origins: Vec<usize>,
    /// Where each [`CUT_MARK`] is in `text`.
    cuts: Vec<usize>,
}

impl Unwrapped {
    fn of(original: &str) -> Self {
        let kept = || original.char_indices().filter(|(_, c)| !c.is_whitespace() && !c.is_control());
        let text: String = kept().map(|(_, c)| c).collect();
        let origins = kept().flat_map(|(at, c)| at..at + c.len_utf8()).collect();
        let cuts = text.match_indices(CUT_MARK).map(|(at, _)| at).take(MOST_CUTS).collect();
        Self { text, origins, cuts }
    }

    fn whole(&self, value: &str) -> impl Iterator<Item = Range<usize>> {
        let starts = memchr::memmem::find_iter(self.text.as_bytes(), value);
        starts.map(|start| self.place(start, value.len()))
    }

    /// Finds the value's beginning just before a cut mark, and its end just after one.
    fn cut_short(&self, value: &str) -> impl Iterator<Item = Range<usize>> {
        let text = self.text.as_bytes();
        let value = value.as_bytes();
        let lengths = || (SHORTEST..value.len()).rev();
        self.cuts.iter().flat_map(move |&cut| {
            let rest = cut + CUT_MARK.len();
            let head = lengths().find(|length| text[..cut].ends_with(&value[..*length]));
            let tail = lengths().find(|length| text[rest..].starts_with(&value[value.len() - length..]));
            let head = head.map(|length| self.place(cut - length, length));
            head.into_iter().chain(tail.map(|length| self.place(rest, length)))
        })
    }

    fn place(&self, start: usize, length: usize) -> Range<usize> {
        self.origins[start]..self.origins[start + length - 1] + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(variables: &[(&str, &str)]) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        secrets
    }

    #[test]
    fn values_give_way_to_their_names_but_paths_and_short_words_stay() {
        let secrets = secrets(&[
            ("A", "opensesame"),
            ("B", "opensesame-2"),
            ("SHELL", "/bin/bash"),
            ("API_KEY", "/k3y+k3y"),
            ("N", "c"),
        ]);
        assert_eq!(
            secrets.clean("/bin/bash -c\nopensesame-2 opensesame /k3y+k3y"),
            "/bin/bash -c $B $A $API_KEY"
        );
    }

    #[test]
    fn a_value_is_found_when_it_is_wrapped_or_cut_short() {
        let secrets = secrets(&[("TOKEN", "sk-0123456789é-abcdefgh"), ("HOSTNAME", "devserver")]);
        assert_eq!(secrets.mask("a\n sk-01234\n  56789é-abc defgh\tb"), "a\n $TOKEN\tb");
        assert_eq!(secrets.mask("é sk-0123456789é… and …é-abcdefgh!"), "é $TOKEN… and …$TOKEN!");
        assert_eq!(secrets.mask("sk-0… on the dev server, devserver"), "sk-0… on the dev server, $HOSTNAME");
    }

    #[test]
    fn values_that_overlap_leave_no_part_of_either() {
        let secrets = secrets(&[("A", "11112222"), ("B", "22223333")]);
        assert_eq!(secrets.mask("<111122223333>"), "<$A$B>");
    }
}
