//! Tokens for the HTTP API.

use crate::home::Home;

pub fn of_user(_home: &Home) -> anyhow::Result<String> {
    anyhow::bail!("there is no token")
}
