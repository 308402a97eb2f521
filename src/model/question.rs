//! A dialog that is waiting for a person, and who answers it.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Name, text, words};

/// The first words of the labels that approve nothing. Any other label may approve something.
const DECLINING: [&str; 8] = ["no", "don't", "deny", "decline", "reject", "cancel", "exit", "quit"];

/// A dialog that is waiting for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Question {
    /// Names this showing of this dialog, so that an answer cannot reach another.
    pub id: String,
    pub kind: QuestionKind,
    /// The dialog's words as the screen shows them, which may be a part of the request, wrapped anew.
    pub text: String,
    /// The command, diff or plan that it asks about, exactly as the CLI stated it.
    #[serde(default)]
    pub request: Option<String>,
    /// Whether all that an answer would approve is here. If not, approving needs `force`.
    #[serde(default)]
    pub complete: bool,
    /// Empty if there are none, or if they cannot be read.
    pub options: Vec<String>,
    #[serde(flatten)]
    pub choices: Choices,
}

/// How a dialog may be answered, beyond one of its options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Choices {
    /// One for each option, or none at all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub descriptions: Vec<String>,
    /// Several options may be chosen at once.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub multiple: bool,
    /// It takes a person's own words.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub takes_text: bool,
    /// The label of the option that only stands for those words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_option: Option<String>,
}

words! {
    QuestionKind {
        Permission = "permission",
        Question = "question",
        Trust = "trust",
        Login = "login",
        Limit = "limit",
        Other = "other",
    }
}

impl Question {
    /// What every view says of a question that is not complete.
    pub const INCOMPLETE: &str = "Not all that this would approve can be shown.";

    /// What the dialog asks, for one line of a list. The request is preferred, because the screen's text may
    /// begin in the middle of it.
    pub fn summary(&self) -> String {
        let asked = self.request.as_deref().map_or_else(|| self.text.clone(), text::reveal);
        if self.complete { asked } else { format!("(incomplete) {asked}") }
    }

    /// The index of the only option with that label, or else of the option with that number. Numbers count
    /// from 1.
    pub fn place_of(&self, option: &str) -> Option<usize> {
        let mut matching = self.options.iter().enumerate().filter(|(_, it)| plain(it) == plain(option));
        match (matching.next(), matching.next()) {
            (Some((place, _)), None) => Some(place),
            (Some(_), Some(_)) => None,
            (None, _) => option.parse::<usize>().ok()?.checked_sub(1).filter(|it| *it < self.options.len()),
        }
    }

    /// Whether the option may approve something that is not shown.
    pub fn needs_force(&self, label: &str) -> bool {
        !self.complete && !declines(label)
    }

    /// The options that are an answer by themselves.
    pub fn offered(&self) -> impl Iterator<Item = &String> {
        self.options
            .iter()
            .filter(|label| !label.is_empty() && self.choices.text_option.as_ref() != Some(label))
    }

    /// The options that approve nothing.
    pub fn declining(&self) -> impl Iterator<Item = &String> {
        self.options.iter().filter(|label| declines(label))
    }
}

fn plain(label: &str) -> String {
    text::one_line(label).to_lowercase().replace('’', "'")
}

fn declines(label: &str) -> bool {
    let label = plain(label);
    let first_word = label.split([' ', ',']).next().unwrap_or_default();
    DECLINING.contains(&first_word) && !label.starts_with("don't ask")
}

/// Who gave an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Answerer {
    /// With `answer` or `top`, from outside any run.
    #[default]
    User,
    /// Whoever has the token: the page, or a client of the API.
    Http,
    /// Whoever was typing at the agent.
    Terminal,
    /// sheepdog itself, going on after a usage limit or declining at `answer_timeout`.
    Sheepdog,
    /// A process of an agent that has `may_answer`.
    Agent(Name),
}

impl fmt::Display for Answerer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::User => f.write_str("user"),
            Self::Http => f.write_str("http"),
            Self::Terminal => f.write_str("terminal"),
            Self::Sheepdog => f.write_str("sheepdog"),
            Self::Agent(name) => write!(f, "agent {name}"),
        }
    }
}

impl From<Answerer> for String {
    fn from(answerer: Answerer) -> Self {
        answerer.to_string()
    }
}

impl TryFrom<String> for Answerer {
    type Error = &'static str;

    fn try_from(words: String) -> Result<Self, Self::Error> {
        let agent = words.strip_prefix("agent ").and_then(|name| name.parse().ok()).map(Self::Agent);
        let mut all = [Self::User, Self::Http, Self::Terminal, Self::Sheepdog].into_iter().chain(agent);
        all.find(|it| it.to_string() == words).ok_or("it names nobody who can answer")
    }
}
