//! One attempt to post an alert, in each service's format.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::wording::escape_markup;
use super::{Alert, Failure, Format, Retryability};
use crate::client::http::Address;
use crate::model::units::show_length;
use crate::model::{Topic, text};

/// The longest bodies, in bytes, leaving room for the title and the link. Slack splits a message at 4,000
/// characters, Discord refuses one over 2,000, and ntfy makes a file of one over 4,096 bytes.
const SLACK_BODY_LIMIT: usize = 3000;
const DISCORD_BODY_LIMIT: usize = 1500;
const NTFY_BODY_LIMIT: usize = 3800;
const LONGEST_LINK: usize = 350;

const DISCORD_SUPPRESS_EMBEDS: u32 = 1 << 2;

const UNUSABLE: &str = "its address cannot be used";

pub fn post(url: &str, format: Format, alert: &Alert, timeout: Duration) -> Result<(), Failure> {
    let address = Address::parse(&address(url, format)).map_err(|_| Retryability::Final.because(UNUSABLE))?;
    // Transient, because a daemon started with the right proxy or certificate variables can still deliver the
    // alert.
    let client = client(&address, timeout)
        .map_err(|error| Retryability::Transient(None).because(error.to_string()))?;
    let (headers, body) = compose(format, alert);
    let request = address.request(|uri| client.post(uri));
    let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    let response =
        request.send(body.as_bytes()).map_err(|error| connection_failure(&error, &address, timeout))?;

    // The response's body is left unread: many servers quote the secret address in it.
    let status = response.status();
    let why = format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
    let wait = response.headers().get("retry-after").and_then(|it| retry_after(it.to_str().ok()?));
    match status.as_u16() {
        200..300 => Ok(()),
        300..400 => Err(Retryability::Final.because(format!("{why}, and no redirect is followed"))),
        408 | 429 | 500..600 => Err(Retryability::Transient(wait).because(why.trim_end())),
        _ => Err(Retryability::Final.because(why.trim_end())),
    }
}

fn client(address: &Address, timeout: Duration) -> anyhow::Result<ureq::Agent> {
    let config = address.direct()?.proxy(address.proxy()?);
    Ok(config.http_status_as_error(false).timeout_global(Some(timeout)).build().into())
}

/// Unless it is asked to wait, Discord answers with success for a message that it then drops.
fn address(url: &str, format: Format) -> String {
    match format == Format::Discord && !url.contains("wait=") {
        true => format!("{url}{}wait=true", if url.contains('?') { '&' } else { '?' }),
        false => url.into(),
    }
}

/// The headers and the body. An agent's text is only ever in the body.
fn compose(format: Format, alert: &Alert) -> (Vec<(&'static str, String)>, String) {
    let title = alert.title();
    let link = alert.url.as_deref().filter(|url| url.is_ascii() && url.len() <= LONGEST_LINK);
    let link_line = link.map(|url| format!("\n{url}")).unwrap_or_default();
    let media = if format == Format::Ntfy { "text/plain; charset=utf-8" } else { "application/json" };
    let mut headers = vec![("content-type", media.to_owned()), ("idempotency-key", alert.id.clone())];
    let body = match format {
        Format::Json => alert.json(),
        Format::Slack => {
            let text = format!("{title}\n{}{link_line}", alert.body(SLACK_BODY_LIMIT, escape_markup));
            json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}).to_string()
        }
        Format::Discord => {
            let title = title.replace('_', "\\_");
            let body = alert.body(DISCORD_BODY_LIMIT, separate_backticks);
            let content = format!("**{title}**\n```\n{body}\n```{link_line}");
            json!({"content": content, "allowed_mentions": {"parse": []}, "flags": DISCORD_SUPPRESS_EMBEDS})
                .to_string()
        }
        Format::Ntfy => {
            let is_urgent = matches!(alert.on, Topic::NeedsYou | Topic::Failed | Topic::Incident);
            headers
                .extend([("title", title), ("priority", if is_urgent { "high" } else { "default" }.into())]);
            headers.extend(link.map(|url| ("click", url.into())));
            alert.body(NTFY_BODY_LIMIT, str::to_owned)
        }
    };
    (headers, body)
}

/// Puts a zero-width space between backticks, so that nothing can close a code block.
fn separate_backticks(words: &str) -> String {
    words.replace("``", "`\u{200b}`").replace("``", "`\u{200b}`")
}

fn connection_failure(error: &ureq::Error, address: &Address, timeout: Duration) -> Failure {
    let why = match error {
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
            return Retryability::Final.because(UNUSABLE);
        }
        ureq::Error::Timeout(_) => format!("no answer in {}", show_length(timeout)),
        ureq::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    };
    // A certificate's error names the host, and with some services that is the secret.
    let why = address.uri().host().map_or(why.clone(), |it| why.replace(it, "HOST"));
    let way = if matches!(address.proxy(), Ok(Some(_))) { ", by way of HTTPS_PROXY" } else { "" };
    Retryability::Transient(None).because(text::cut(&text::one_line(&why), 200) + way)
}

/// Parses `Retry-After`: seconds, which Discord may give with a fraction, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    if let Ok(seconds) = value.trim().parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    time.duration_since(Timestamp::now()).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_seconds_or_a_date_to_come() {
        assert_eq!(retry_after("1.5"), Some(Duration::from_millis(1500)));
        assert!(retry_after("Fri, 01 Jan 2100 00:00:00 GMT") > Some(Duration::from_hours(24)));
        for nonsense in ["-1", "NaN", "1e99", "soon", "Thu, 01 Jan 1970 00:00:00 GMT"] {
            assert_eq!(retry_after(nonsense), None, "{nonsense}");
        }
    }
}
