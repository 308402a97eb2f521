//! One `[[alerts]]` table of `config.toml`.

use std::fmt;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{Alert, Failure, desktop, program, webhook};
use crate::model::{Topic, words};
use crate::state::home::Home;

#[derive(Clone, Debug)]
pub struct Receiver {
    /// The receiver's position among the `[[alerts]]` tables, from 1.
    pub place: usize,
    pub route: Route,
    pub on: Vec<Topic>,
    pub timeout: Duration,
}

/// An address is a secret, and a command may hold one, so neither is ever shown or stored.
#[derive(Clone)]
pub enum Route {
    Command(String),
    Webhook { url: String, format: Format },
    Desktop,
}

words! {
    /// What a webhook is sent.
    Format {
        Json = "json",
        Slack = "slack",
        Discord = "discord",
        Ntfy = "ntfy",
    }
}

impl Format {
    /// The format that the service at `url` most likely wants.
    pub fn guess(url: &str) -> Self {
        let url = url.parse::<ureq::http::Uri>().unwrap_or_default();
        let host = url.host().unwrap_or_default().to_ascii_lowercase();
        // Discord's test builds give out addresses at `ptb.` and `canary.`.
        let is_within = |domain| host == domain || host.ends_with(&format!(".{domain}"));
        match host.as_str() {
            "hooks.slack.com" => Self::Slack,
            "ntfy.sh" => Self::Ntfy,
            _ if is_within("discord.com") || is_within("discordapp.com") => Self::Discord,
            _ => Self::Json,
        }
    }
}

impl fmt::Debug for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.word())
    }
}

impl Route {
    fn word(&self) -> &'static str {
        match self {
            Self::Command(_) => "command",
            Self::Webhook { format: Format::Json, .. } => "webhook",
            Self::Webhook { format, .. } => format.word(),
            Self::Desktop => "desktop",
        }
    }
}

impl Receiver {
    pub const DEFAULT_TOPICS: [Topic; 3] = [Topic::NeedsYou, Topic::Failed, Topic::Incident];
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

    /// The receiver that stands in while none is set, where there is a desktop.
    pub fn of_desktop() -> Option<Self> {
        let (on, timeout) = (Self::DEFAULT_TOPICS.to_vec(), Self::DEFAULT_TIMEOUT);
        desktop::is_there().then_some(Self { place: 1, route: Route::Desktop, on, timeout })
    }

    /// What people are shown, such as `#2 slack`.
    pub fn name(&self) -> String {
        format!("#{} {}", self.place, self.route.word())
    }

    /// The digest by which letters name this receiver. It stays the same when the table is moved in the file.
    pub fn key(&self) -> String {
        let target = match &self.route {
            Route::Command(target) | Route::Webhook { url: target, .. } => target,
            Route::Desktop => "",
        };
        let digest = Sha256::digest(format!("{} {target}", self.route.word()));
        hex::encode(&digest[..8])
    }

    /// Makes one attempt. It blocks, for `timeout` at most.
    pub fn send(&self, alert: &Alert, home: &Home) -> Result<(), Failure> {
        match &self.route {
            Route::Command(script) => program::run(
                &mut crate::sys::shell::command(script),
                &(alert.json() + "\n"),
                home,
                self.timeout,
            ),
            Route::Webhook { url, format } => webhook::post(url, *format, alert, self.timeout),
            Route::Desktop => program::run(&mut desktop::notifier(alert)?, "", home, self.timeout),
        }
    }
}
