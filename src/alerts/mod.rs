//! Telling a person: what an alert is, who receives it, and the outbox that it waits in.
//!
//! `docs/guide/alerts.md` is the manual.

mod desktop;
mod hosts;
mod outbox;
mod program;
mod receiver;
mod stored;
mod webhook;
mod wording;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::hosts::{is_about_a_host, unreachable_message};
pub use self::outbox::{Letter, Order, Outbox};
pub use self::receiver::{Format, Receiver, Route};
pub use self::stored::{letters_in, letters_of};
pub use self::wording::answer_command;
use crate::model::{Event, Fact, Name, Question, Topic, text};

/// These four limits bound the size of a stored alert. Lengths are in characters.
const LONGEST_TEXT: usize = 2000;
const LONGEST_REQUEST: usize = 8000;
const LONGEST_OPTION: usize = 500;
const MOST_OPTIONS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    /// The id of the alert's event, so every receiver sees the same id at every attempt.
    pub id: String,
    pub time: Timestamp,
    pub agent: Option<Name>,
    pub on: Topic,
    pub message: String,
    pub url: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<Question>,
}

impl Alert {
    /// The alert that an event raises, if it raises one.
    pub fn of(event: &Event) -> Option<Self> {
        let Fact::Alert { on, message } = (event.r#type == "alert").then(|| event.fact())?? else {
            return None;
        };
        let id = event.id.clone();
        let agent = event.agent.clone();
        let message = text::cut(&message, LONGEST_TEXT);
        // The event log keeps whole milliseconds.
        let time = Timestamp::from_millisecond(event.time.as_millisecond()).ok()?;
        Some(Self { id, time, agent, on, message, url: None, question: None })
    }

    /// Sets `url` to the agent's place on the web page, if the page has an address.
    pub fn link(&mut self, public_url: Option<&str>, listen: Option<&str>) {
        let route = match &self.agent {
            Some(name) => format!("#/agents/{name}"),
            None if is_about_a_host(&self.message) => "?fleet#/overview".into(),
            None => String::new(),
        };
        let page = public_url.and_then(without_secrets).or_else(|| listen.map(local_page));
        self.url = page.map(|page| format!("{page}/{route}"));
    }

    pub fn ask(&mut self, mut question: Question) {
        let text = text::cut(&question.text, LONGEST_TEXT);
        let request = question.request.as_ref().map(|request| text::cut(request, LONGEST_REQUEST));
        question.complete &=
            if request.is_some() { request == question.request } else { text == question.text };
        question.text = text;
        question.request = request;
        // An option is chosen by its whole label, so a part of one would be of no use.
        question.options.retain(|label| label.chars().count() <= LONGEST_OPTION);
        question.options.truncate(MOST_OPTIONS);
        question.choices.descriptions.clear();
        self.question = Some(question);
    }

    /// Drops the request from an alert that is kept after its dialog has closed.
    fn forget_request(&mut self) {
        if let Some(question) = &mut self.question {
            question.complete &= question.request.take().is_none();
        }
    }
}

/// The URL without its user, password, query and fragment.
fn without_secrets(url: &str) -> Option<String> {
    let url: ureq::http::Uri = url.parse().ok()?;
    let host = url.authority()?.as_str().rsplit('@').next()?;
    Some(format!("{}://{host}{}", url.scheme_str()?, url.path().trim_end_matches('/')))
}

fn local_page(listen: &str) -> String {
    let Ok(mut address) = listen.parse::<SocketAddr>() else { return format!("http://{listen}") };
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}

/// Why a delivery attempt failed. The text never holds a webhook's address.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub why: String,
    pub retryability: Retryability,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retryability {
    /// The receiver is down or busy, and may have said for how long.
    Transient(Option<Duration>),
    /// A program failed, and there is no telling whether a retry will help.
    Doubtful,
    Final,
}

impl Retryability {
    pub fn because(self, why: impl Into<String>) -> Failure {
        Failure { why: why.into(), retryability: self }
    }
}
