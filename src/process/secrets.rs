//! Keeps the values of environment variables out of what is logged, saved as evidence or sent away.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::model::text::one_line;
use crate::model::{Choices, Environment, Event, Hook, Question, Task};
use crate::state::home::{AGENT_VARIABLE, AgentDir};
use crate::sys::{self, inspect};

/// A shorter value, or a shorter part of one, would match by chance.
const SHORTEST: usize = 8;

/// A value this long does not match by chance, even if it is all letters or spaces are ignored.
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

/// A variable with one of these in its name holds a secret, whatever its value looks like.
const SENSITIVE_WORDS: &[&str] = &["KEY", "TOKEN", "SECRET", "PASS", "_PW", "AUTH", "CREDENTIAL"];

/// The fields of an event's data that hold free text. The rest are ids, paths and fixed words.
const TEXT_FIELDS: &[&str] = &[
    "cause",
    "command",
    "detail",
    "error",
    "holder",
    "message",
    "option",
    "output",
    "prompt",
    "question",
    "reason",
    "spared",
    "tool_subject",
    "why",
];

/// A hook's list of what goes on in the background, each with a command or a prompt in `what`.
const TASKS: &str = "background_tasks";

/// Whether the event has any free text, which could hold a secret.
pub fn has_text(event: &Event) -> bool {
    TEXT_FIELDS.iter().any(|field| event.data[field].is_string()) || event.data[TASKS][0].is_object()
}

/// Each text in here is kept without its white space.
#[derive(Default)]
pub struct Secrets {
    by_value: BTreeMap<String, Secret>,
    /// Agents' names and directories. They are never masked, because an alert is of no use without them.
    public: BTreeSet<String>,
}

struct Secret {
    name: String,
    /// The value on one line, if only that spelling counts: `devserver2` is not in `dev server 2`.
    spelling: Option<String>,
}

impl Secrets {
    /// The secrets in an agent's saved environment, if it has one, and in that of its process.
    pub fn of_agent(dir: &AgentDir, pid: Option<u32>) -> Self {
        let mut secrets = pid.map(Self::of_process).unwrap_or_default();
        secrets.add_saved(dir, &dir.read_environment().unwrap_or_default());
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

    /// Adds the saved environment of the agent in `dir`.
    pub fn add_saved(&mut self, dir: &AgentDir, environment: &Environment) {
        if let Some(spec) = dir.read_spec() {
            self.add_public(spec.name.as_str());
            self.add_public_directory(&spec.dir);
        }
        self.add_raw(environment.variables().into_iter());
    }

    fn add_raw(&mut self, variables: impl Iterator<Item = (OsString, OsString)>) {
        self.add(variables.map(|(name, value)| (name.display().to_string(), value.display().to_string())));
    }

    pub fn add(&mut self, environment: impl IntoIterator<Item = (String, String)>) {
        for (name, value) in environment {
            match name.as_str() {
                AGENT_VARIABLE => self.add_public(&value),
                "PWD" => self.add_public_directory(Path::new(&value)),
                _ => {}
            }
            let is_sensitive = has_sensitive_word(&name);
            if is_sensitive || !is_ordinary(&name, &value) {
                self.add_secret(&name, &value, is_sensitive);
            }
            for password in url_passwords(&value) {
                self.add_secret(&name, password, true);
                self.add_secret(&name, &percent_decode_str(password).decode_utf8_lossy(), true);
            }
        }
    }

    fn add_secret(&mut self, name: &str, value: &str, is_sensitive: bool) {
        let line = one_line(value);
        if line.len() >= SHORTEST {
            let key = line.replace(' ', "");
            let spelling = (!is_sensitive && key.len() < DISTINCTIVE).then_some(line);
            self.by_value.entry(key).or_insert(Secret { name: name.into(), spelling });
        }
    }

    fn add_public(&mut self, text: &str) {
        let text = one_line(text).replace(' ', "");
        if !text.is_empty() {
            self.public.insert(text);
        }
    }

    fn add_public_directory(&mut self, path: &Path) {
        self.add_public(&path.to_string_lossy());
        self.add_public(&path.file_name().unwrap_or_default().to_string_lossy());
    }

    /// The text, with `$NAME` where a variable's value stood.
    pub fn mask(&self, text: &str) -> String {
        self.replace(text, |name| format!("${name}"))
    }

    /// Like [`Self::mask`], and puts the text on one line.
    pub fn clean(&self, text: &str) -> String {
        one_line(&self.mask(text))
    }

    pub fn mask_task(&self, mut task: Task) -> Task {
        for text in task.texts_mut() {
            *text = self.mask(text);
        }
        task
    }

    pub fn mask_event(&self, event: &mut Event) {
        if event.r#type.starts_with("task.")
            && let Ok(task) = serde_json::from_value(event.data.clone())
        {
            event.data = serde_json::to_value(self.mask_task(task)).expect("a task is plain data");
            return;
        }
        for field in TEXT_FIELDS {
            if let Some(Value::String(text)) = event.data.get_mut(field) {
                *text = self.mask(text);
            }
        }
        for task in event.data.get_mut(TASKS).and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(Value::String(what)) = task.get_mut("what") {
                *what = self.mask(what);
            }
        }
    }

    /// Masks all of a hook's text except its request, which has to stay exact.
    pub fn mask_hook(&self, hook: &mut Hook) {
        let Hook { tool_subject, prompt, error, message, background_tasks, .. } = hook;
        let of_tasks = background_tasks.iter_mut().flatten().map(|task| &mut task.what);
        for text in [tool_subject, prompt, error, message].into_iter().chain(of_tasks).flatten() {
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
        let choices = Choices {
            descriptions: question.choices.descriptions.iter().map(mask).collect(),
            ..question.choices
        };
        Question { text, request, options, complete, choices, ..question }
    }

    fn replace(&self, text: &str, replacement: impl Fn(&str) -> String) -> String {
        let unwrapped = Unwrapped::of(text);
        let mut found = Vec::new();
        for (value, Secret { name, spelling }) in &self.by_value {
            let is_spelt_so =
                |at: &Range<usize>| spelling.as_ref().is_none_or(|it| *it == one_line(&text[at.clone()]));
            let places = unwrapped.whole(value).filter(is_spelt_so).chain(unwrapped.cut_short(value));
            found.extend(places.map(|place| (place, name)));
        }
        let public: Vec<_> = self.public.iter().flat_map(|text| unwrapped.whole(text)).collect();
        found.retain(|(place, _)| !public.iter().any(|it| it.start <= place.start && place.end <= it.end));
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

fn has_sensitive_word(name: &str) -> bool {
    // An author is no secret, but an authorization is.
    let name =
        name.to_uppercase().replace("AUTHORIZ", "AUTH").replace("AUTHORIS", "AUTH").replace("AUTHOR", " ");
    SENSITIVE_WORDS.iter().any(|word| name.contains(word))
}

/// Whether the value is a path, a short word such as `production`, or that of a harmless variable.
fn is_ordinary(name: &str, value: &str) -> bool {
    let is_word = value.len() < DISTINCTIVE && value.chars().all(|c| c.is_alphabetic() || "-_. ".contains(c));
    is_word || Path::new(value).has_root() || HARMLESS_NAMES.iter().any(|harmless| name.starts_with(harmless))
}

/// The password of each URL in a value, as it is written there. `Uri` would refuse many that databases
/// take, such as `jdbc:mysql://…` and those with several hosts.
fn url_passwords(value: &str) -> impl Iterator<Item = &str> {
    value.split("://").skip(1).filter_map(|rest| {
        let authority = rest.split(['/', ' ', '\n']).next()?;
        let (login, _host) = authority.rsplit_once('@')?;
        Some(login.split_once(':')?.1)
    })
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
            ("A", "0pensesame"),
            ("B", "0pensesame-2"),
            ("SHELL", "/bin/bash"),
            ("API_KEY", "/k3y+k3y"),
            ("N", "c"),
        ]);
        assert_eq!(
            secrets.clean("/bin/bash -c\n0pensesame-2 0pensesame /k3y+k3y"),
            "/bin/bash -c $B $A $API_KEY"
        );
    }

    #[test]
    fn a_value_is_found_when_it_is_wrapped_or_cut_short() {
        let secrets = secrets(&[("TOKEN", "sk-0123456789é-abcdefgh"), ("HOSTNAME", "devserver2")]);
        assert_eq!(secrets.mask("a\n sk-01234\n  56789é-abc defgh\tb"), "a\n $TOKEN\tb");
        assert_eq!(secrets.mask("é sk-0123456789é… and …é-abcdefgh!"), "é $TOKEN… and …$TOKEN!");
        assert_eq!(secrets.mask("sk-0… on dev server 2, devserver2"), "sk-0… on dev server 2, $HOSTNAME");
    }

    #[test]
    fn the_password_of_a_url_is_masked_by_itself_both_as_written_and_decoded() {
        let secrets = secrets(&[
            ("DATABASE_URL", "postgres://app:open%20se%40same@db:5432/shop"),
            ("MIRRORS", "https://example.com:8443/me@home,redis://:sesameopen@cache"),
        ]);
        assert_eq!(secrets.mask("open%20se%40same, 'open se@same'"), "$DATABASE_URL, '$DATABASE_URL'");
        assert_eq!(secrets.mask("-a sesameopen example.com:8443/me"), "-a $MIRRORS example.com:8443/me");
        assert_eq!(secrets.mask("psql postgres://app:open%20se%40same@db:5432/shop"), "psql $DATABASE_URL");
    }

    #[test]
    fn a_short_word_is_masked_only_if_its_variables_name_is_sensitive() {
        let masks = |name, value| secrets(&[(name, value)]).mask(value) != value;
        for name in ["AWS_PROFILE", "VIRTUAL_ENV_PROMPT", "GIT_AUTHOR_NAME"] {
            assert!(!masks(name, "production") && !masks(name, "billing-api"), "{name}");
            assert!(masks(name, "pr0ducti0n") && masks(name, "correcthorsebattery"), "{name}");
        }
        for name in ["PGPASSWORD", "MYSQL_PWD", "BASIC_AUTH", "HTTP_AUTHORIZATION", "AUTHOR_TOKEN"] {
            assert!(masks(name, "production"), "{name}");
        }
    }

    #[test]
    fn an_agents_name_and_directory_stay_but_a_secret_that_holds_them_does_not() {
        let secrets = secrets(&[
            ("SHEEPDOG_AGENT", "billing-v2"),
            ("PWD", "/srv/tenant-4711/shop-2024"),
            ("STACK", "billing-v2"),
            ("PROJECT", "shop-2024"),
            ("TENANT", "tenant-4711"),
            ("TOKEN", "billing-v2-f81d4fae"),
        ]);
        let plain = "billing-v2 in /srv/tenant-4711/shop-2024, or ../shop-2024";
        assert_eq!(secrets.mask(plain), plain);
        assert_eq!(secrets.mask("tenant-4711 billing-v2-f81d4fae"), "$TENANT $TOKEN");
    }

    #[test]
    fn values_that_overlap_leave_no_part_of_either() {
        let secrets = secrets(&[("A", "11112222"), ("B", "22223333")]);
        assert_eq!(secrets.mask("<111122223333>"), "<$A$B>");
    }
}
