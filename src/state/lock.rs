//! The lock that names a run's process, and the one classifier of such files.

use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Identity, RunId, State};
use crate::state::home;
use crate::sys::process::{self, Lookup};

/// Nothing larger is a lock.
const LARGEST: u64 = 1 << 20;

/// How much later than its file a process may seem to have started, for coarse timestamps.
const START_SLACK: Duration = Duration::from_secs(2);

/// The contents of `running.lock`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lock {
    #[serde(flatten)]
    pub process: Identity,
    pub run: RunId,
    pub started_at: Timestamp,
}

impl Lock {
    pub fn write(&self, path: &Path) -> io::Result<()> {
        home::write_atomically(path, &serde_json::to_vec(self)?)
    }

    pub fn read(path: &Path) -> Option<Self> {
        serde_json::from_str(&read_text(path).ok()?.0).ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub state: State,
    /// The pid that the file names, even if no process could have it.
    pub pid: Option<i64>,
}

/// Classifies one of sheepdog's locks, a bare pid file, or JSON with `pid` and perhaps `started_at`.
pub fn classify(path: &Path) -> Verdict {
    let claim = match read_text(path) {
        Ok((text, written)) => Claim::parse(&text, written),
        Err(_) if path.symlink_metadata().is_err_and(|error| is_missing(&error)) => {
            return Verdict { state: State::Stopped, pid: None };
        }
        Err(_) => None,
    };
    let state = if claim.as_ref().is_some_and(Claim::holds) { State::Running } else { State::Stale };
    Verdict { state, pid: claim.map(|claim| claim.pid) }
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// The file's text and when it was last written.
fn read_text(path: &Path) -> io::Result<(String, Option<Timestamp>)> {
    // Checked before opening, which would wait for ever on a FIFO.
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len() > LARGEST {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(LARGEST).read_to_end(&mut bytes)?;
    // Beside its pid, another program's file may have a path in any encoding.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok((text.into_owned(), metadata.modified().ok().and_then(|time| time.try_into().ok())))
}

/// What a file says about its owner.
struct Claim {
    pid: i64,
    identity: Option<Identity>,
    /// Without an identity: a process that started after this is not the owner.
    started_by: Option<Timestamp>,
}

impl Claim {
    fn parse(text: &str, written: Option<Timestamp>) -> Option<Self> {
        let Ok(json @ Value::Object(_)) = serde_json::from_str(text) else {
            // Some pid files go on after the first line, as PostgreSQL's does.
            let pid = text.trim_start().lines().next()?.trim().parse().ok()?;
            return Some(Self { pid, identity: None, started_by: written });
        };
        let pid = json["pid"].as_str().map_or_else(|| json["pid"].to_string(), String::from);
        // Some languages write every number with a fraction.
        let pid = pid.trim().trim_end_matches(".0").parse().ok()?;
        let started_at = json["started_at"].as_str().and_then(|time| time.parse().ok());
        let started_by = started_at.into_iter().chain(written).min();
        Some(Self { pid, identity: Identity::deserialize(&json).ok(), started_by })
    }

    fn holds(&self) -> bool {
        let earlier_boot = self.identity.as_ref().is_some_and(|owner| owner.boot != process::boot_id());
        let Ok(pid) = self.pid.try_into() else { return false };
        match (process::lookup(pid), &self.identity) {
            (Lookup::Gone, _) => false,
            (Lookup::Hidden, _) => !earlier_boot,
            (Lookup::Alive(found), Some(owner)) => found.is(owner),
            (Lookup::Alive(found), None) => {
                let times = found.started_at().zip(self.started_by);
                times.is_none_or(|(started, by)| started - START_SLACK <= by)
            }
        }
    }
}
