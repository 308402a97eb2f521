//! The alert about a host of the fleet.

use std::time::Duration;

use crate::model::Name;
use crate::model::units::show_length;

pub fn unreachable_message(host: &Name, silence: Duration) -> String {
    let silence = show_length(Duration::from_secs(silence.as_secs()));
    format!("the host `{host}` is unreachable: it was last heard {silence} ago")
}

/// Whether an alert's message came from [`unreachable_message`], and so holds no agent's text.
pub fn is_about_a_host(message: &str) -> bool {
    let parts = message
        .strip_prefix("the host `")
        .and_then(|it| it.split_once("` is unreachable: it was last heard "));
    parts.is_some_and(|(host, rest)| host.parse::<Name>().is_ok() && rest.len() < 16)
}
