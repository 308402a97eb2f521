//! The format in which a CLI is described, and how a user's file is laid over a built-in one.
//! `docs/reference/rules.md` explains each key.

use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::flags::Grammar;
use super::kept::KeptSettings;
use super::screen::{Pattern, Rules};
use super::{Adapter, adapter_of, built_in, is_built_in};
use crate::model::{Kind, text, units};
use crate::state::text_file;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Description {
    /// The built-in kind that a described one starts from.
    pub like: Option<Kind>,
    pub program: Option<String>,
    pub tested: Option<String>,
    pub flags: Grammar,
    pub launch: Launch,
    pub kept: KeptSettings,
    pub keys: Keys,
    pub traits: Habits,
    pub hooks: Hooks,
    pub screen: Option<Rules>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    pub unset: Vec<String>,
    pub always: Vec<String>,
    pub new: Template,
    pub resume: Template,
    /// What it prints when the conversation to be resumed does not exist.
    pub no_conversation: Pattern,
    pub prompt: Option<PromptTemplate>,
    pub operands: Option<Operands>,
    pub headless: HeadlessLaunch,
}

/// What differs in a headless command.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HeadlessLaunch {
    pub prompt: Option<PromptTemplate>,
    pub operands: Option<Operands>,
}

/// What the words are that are neither flags nor subcommands.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operands {
    Prompt,
    Directory,
    #[default]
    Other,
}

pub const SESSION: &str = "{session}";
pub const ARGUMENTS: &str = "{arguments}";
pub const PROMPT: &str = "{prompt}";

/// The words that open a conversation.
#[derive(Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Template(pub Vec<String>);

#[derive(Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct PromptTemplate(pub Vec<String>);

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Keys {
    pub interrupt: String,
    pub submit: String,
    pub dismiss: String,
    pub next: String,
    pub previous: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Habits {
    pub redraws: bool,
    pub forgets_prompt: bool,
    pub resumes_unprompted: bool,
    pub starts_unprompted: bool,
    pub fails_silently: bool,
    pub prompts_itself: bool,
    #[serde(with = "units::length")]
    pub warm_up: Duration,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    /// Whether each launch is given hooks. If not, a supervised run depends on the installed ones.
    pub inject: bool,
    /// It runs no hook before its first prompt.
    pub begin_at_prompt: bool,
    /// A variable that its tools have and its hooks do not, by which a copy that it starts is known.
    pub nested_variable: Option<Variable>,
    pub settings: Option<UserSettings>,
}

/// The user's own file that takes hooks for every launch.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserSettings {
    /// The variable that moves the folder.
    pub folder_variable: Variable,
    /// The folder otherwise, below the user's home directory.
    pub folder: String,
    /// Below the folder.
    pub file: String,
    pub off_switch: Option<OffSwitch>,
    /// Whether the CLI passes over a file that has a comment or a trailing comma.
    #[serde(default)]
    pub needs_plain_json: bool,
    /// Whether the CLI asks a person before it runs a new hook.
    #[serde(default)]
    pub needs_review: bool,
    /// What the CLI is to show while the hook runs, in place of its command.
    pub label: Option<String>,
}

/// The setting that keeps every hook from running.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OffSwitch {
    /// With a dot after each table.
    pub key: String,
    pub value: bool,
}

/// The name of an environment variable. It is safe in a shell command.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Variable(pub String);

impl Default for Keys {
    fn default() -> Self {
        let [interrupt, submit, dismiss, next, previous] =
            ["\x1b", "\r", "\x1b", "\x1b[B", "\x1b[A"].map(String::from);
        Self { interrupt, submit, dismiss, next, previous }
    }
}

impl Template {
    pub fn names_session(&self) -> bool {
        self.0.iter().any(|word| word.contains(SESSION))
    }
}

impl TryFrom<Vec<String>> for Template {
    type Error = String;

    fn try_from(words: Vec<String>) -> Result<Self, String> {
        let is_stray = |word: &&String| *word != ARGUMENTS && has_placeholder(&word.replace(SESSION, ""));
        match words.iter().find(is_stray) {
            Some(word) => {
                Err(format!("{word:?}: only {SESSION} and the word {ARGUMENTS} are filled in here"))
            }
            None => Ok(Self(words)),
        }
    }
}

impl TryFrom<Vec<String>> for PromptTemplate {
    type Error = String;

    fn try_from(words: Vec<String>) -> Result<Self, String> {
        match words.iter().any(|word| word.contains(PROMPT)) {
            true => Ok(Self(words)),
            false => Err(format!("one of these words must hold {PROMPT}")),
        }
    }
}

fn has_placeholder(word: &str) -> bool {
    let mut names = word.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    names.any(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || c == '_'))
}

impl TryFrom<String> for Variable {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            true => Ok(Self(name)),
            false => Err(format!("{name:?} is not the name of a variable")),
        }
    }
}

pub struct Mistake {
    pub line: usize,
    pub cause: String,
}

impl Description {
    /// The kind as the user's `text` changes or describes it. An empty text changes nothing.
    pub fn of(kind: Kind, text: &str) -> Result<Self, Mistake> {
        let mistake = |at: usize, cause: &str| Mistake {
            line: text_file::line_at(text, at),
            cause: text::one_line(cause),
        };
        let of_toml = |error: toml::de::Error| {
            let cause = unknown_key(error.message()).unwrap_or_else(|| error.message().into());
            mistake(error.span().map_or(0, |it| it.start), &cause)
        };
        let mut table = DeTable::parse(text).map_err(|error| {
            let (line, cause) = text_file::syntax_mistake(text, &error);
            Mistake { line, cause }
        })?;
        let base = match table.get_ref().get("like") {
            None => kind,
            Some(like) => base(kind, like.get_ref()).map_err(|cause| mistake(like.span().start, &cause))?,
        };
        for source in adapter_of(base).into_iter().flat_map(Adapter::rules) {
            let mut built_in = DeTable::parse(source).expect("the built-in kinds are valid").into_inner();
            if base != kind {
                built_in.remove("tested");
            }
            lay_over(table.get_mut(), built_in, false);
        }
        Self::deserialize(Deserializer::from(table)).map_err(of_toml)
    }
}

/// Shortens serde's complaint, which lists every key that the table could have.
fn unknown_key(complaint: &str) -> Option<String> {
    let (key, known) = complaint.strip_prefix("unknown field `")?.rsplit_once("`, expected ")?;
    Some(text::unknown_key(key, known.split('`').skip(1).step_by(2)))
}

fn base(kind: Kind, like: &DeValue) -> Result<Kind, String> {
    if is_built_in(kind) {
        return Err(format!("`like` is for a new kind, and {kind} is built in"));
    }
    built_in().find(|base| like.as_str() == Some(base.word())).ok_or_else(|| {
        format!("`like` must be one of {}", built_in().map(String::from).collect::<Vec<_>>().join(", "))
    })
}

/// Fills the user's table up from the built-in one. The user's values keep their places in the text,
/// and only they can be at fault, so an error's place is in the user's file.
fn lay_over<'a>(own: &mut DeTable<'a>, built_in: DeTable<'a>, joins_lists: bool) {
    for (key, value) in built_in {
        let joins_lists = joins_lists || key.get_ref() == "screen";
        let span = value.span();
        match (own.get_mut(&key).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(own)), DeValue::Table(table)) => lay_over(own, table, joins_lists),
            (Some(DeValue::Array(own)), DeValue::Array(list)) if joins_lists => {
                list.into_iter().for_each(|item| own.push(item));
            }
            (Some(_), _) => {}
            (None, value) => _ = own.insert(key, Spanned::new(span, value)),
        }
    }
}
