//! What agents and runs are called.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The name of an agent or a slot. It is safe as a file name and in a shell command.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    const LONGEST: usize = 64;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What an agent that sheepdog did not start is called: its kind, and eight characters from one end of
    /// its conversation's id.
    pub fn of_session(kind: super::Kind, session: &str, from_end: bool) -> Option<Self> {
        let id: String = session.chars().filter(|c| allowed(*c)).collect();
        let part = match from_end {
            _ if id.is_empty() => &format!("{:08x}", super::text::digest(session) as u32),
            true => &id[id.len().saturating_sub(8)..],
            false => &id[..id.len().min(8)],
        };
        format!("{kind}-{part}").parse().ok()
    }

    /// A name like `hint`, made distinct by `salt`.
    pub fn resembling(hint: &str, salt: u32) -> Self {
        let stem: String = hint.chars().map(|c| if allowed(c) { c } else { '-' }).take(24).collect();
        let stem = Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("agent");
        Self(format!("{stem}-{:06x}", salt & 0xff_ffff))
    }
}

fn allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if (1..=Self::LONGEST).contains(&name.len()) && name.chars().all(allowed) {
            return Ok(Self(name));
        }
        let shown = super::text::cut(&name, 80);
        Err(format!("{shown:?} is not a valid name: use 1 to 64 letters, digits, `-` and `_`"))
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        name.to_owned().try_into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// One process lifetime of an agent. It doubles as the marker in the run's environment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct RunId(pub String);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_directory_or_be_too_long() {
        for bad in ["", "..", "a/b", "a b", "é", &"x".repeat(65)] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
        assert!("x".repeat(64).parse::<Name>().is_ok());
    }

    #[test]
    fn any_hint_gives_a_valid_name() {
        assert_eq!(Name::resembling("my shop", 0xabc).as_str(), "my-shop-000abc");
        assert_eq!(Name::resembling("日本", 1).as_str(), "agent-000001");
    }
}
