//! One attempt to hand an event to a daemon's HTTP API.

use std::fmt;
use std::io::Read;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use ureq::Agent;

use crate::client::http::Address;
use crate::model::{HookEvent, text};

/// How much of an attempt may go on finding the host, and how much on connecting to it.
pub const CONNECT: Duration = Duration::from_millis(500);

/// At most this many bytes of a refusal are read for its reason.
const LONGEST_REFUSAL: u64 = 4096;

/// The result of an attempt. The text never holds a token.
pub enum Outcome {
    Taken(String),
    /// Another attempt may do better.
    Failed(String),
    Refused(String),
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Taken(words) | Self::Failed(words) => f.write_str(words),
            Self::Refused(words) => write!(f, "{words}, which is final"),
        }
    }
}

pub struct Endpoint {
    url: String,
    client: Agent,
}

impl Endpoint {
    /// The error does not show the address, which may hold a password.
    pub fn at(url: &str) -> Result<Self> {
        let (path, query) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
        let base = path.trim_end_matches('/');
        // In `http://hooks`, "hooks" is the host and must stay.
        let base = base.strip_suffix("/hooks").filter(|base| !base.ends_with(":/")).unwrap_or(base);
        let url = format!("{base}/hooks{query}");
        ensure!(text::is_web_address(&url), "--url is not like http://127.0.0.1:7070");
        // A pooled connection that has gone stale would waste an attempt.
        let config = Address::parse(&url)?
            .direct()?
            .max_idle_connections(0)
            .http_status_as_error(false)
            .timeout_resolve(Some(CONNECT))
            .timeout_connect(Some(CONNECT));
        Ok(Self { url, client: config.build().into() })
    }

    pub fn post(&self, event: &HookEvent, token: Option<&str>, timeout: Duration) -> Outcome {
        let mut request = self.client.post(&self.url).config().timeout_global(Some(timeout)).build();
        if let Some(token) = token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let body = serde_json::to_vec(event).expect("events are plain data");
        let quote = |words: &str| text::cut(&text::one_line(&hide_token(token, words)), 200);
        let response = match request.content_type("application/json").send(&body[..]) {
            Ok(response) => response,
            Err(error) => return Outcome::Failed(quote(&error.to_string())),
        };
        let status = response.status();
        let mut words = format!("HTTP {}", status.as_u16());
        if status.is_success() {
            return Outcome::Taken(words);
        }
        let body = response.into_body().into_reader().take(LONGEST_REFUSAL);
        let body: Value = serde_json::from_reader(body).unwrap_or_default();
        words.extend(body["error"]["message"].as_str().map(|reason| format!(" ({})", quote(reason))));
        match status.as_u16() {
            408 | 429 | 500..600 => Outcome::Failed(words),
            _ => Outcome::Refused(words),
        }
    }
}

/// Hides the token in text from the server or the HTTP client, which may quote it.
fn hide_token(token: Option<&str>, words: &str) -> String {
    token.map_or_else(|| words.to_owned(), |token| words.replace(token, "[token]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_given_its_route_once() {
        for (given, meant) in [
            ("http://box:1", "http://box:1/hooks"),
            ("http://box:1/hooks/", "http://box:1/hooks"),
            ("https://box/dog/?via=a", "https://box/dog/hooks?via=a"),
            ("http://hooks", "http://hooks/hooks"),
        ] {
            assert_eq!(Endpoint::at(given).unwrap().url, meant);
        }
    }
}
