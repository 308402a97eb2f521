//! Evidence folders: what an agent was doing when something went wrong, and the likely cause.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Event, Exit, Identity, Name, RunId};

/// What to save, with the parts that only the keeper and the daemon hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// Missing for a process that is no agent.
    pub agent: Option<Name>,
    pub run: Option<RunId>,
    /// One word: `frozen`, `stalled`, `crashed`, `requested`, ...
    pub reason: String,
    /// The same as a sentence.
    pub why: String,
    /// The run's main process, unless it has ended.
    pub process: Option<Identity>,
    /// Its keeper, whose other children are what the run has left to it.
    pub keeper: Option<u32>,
    /// How the run ended, if it has.
    pub exit: Option<Exit>,
    /// Whether to pause the process for a minidump and stacks.
    pub dump: bool,
    pub screen: Option<String>,
    /// The last of its output, as text.
    pub output: Option<String>,
    pub events: Vec<Event>,
    /// The directory to make the folder in.
    pub into: PathBuf,
    /// How many folders with a dump, and how many without, to leave there. Missing: prune nothing.
    pub kept: Option<u32>,
}

/// A folder that was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub path: PathBuf,
    pub cause: String,
    /// Whether it has a minidump.
    pub dumped: bool,
}

/// A folder, as `evidence` lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub agent: Option<Name>,
    pub time: Timestamp,
    pub reason: String,
    pub cause: String,
    pub path: PathBuf,
}

/// Saves a folder. It fails only if nothing at all could be written.
pub fn capture(_request: &Request) -> Result<Saved> {
    anyhow::bail!("evidence cannot be saved")
}

/// The folders in one directory, oldest first.
pub fn list(_dir: &Path) -> Vec<Entry> {
    Vec::new()
}

/// The body of `sheepdog dumper`, the process that [`capture`] starts so that it can give up on it.
pub fn dumper() -> Result<()> {
    anyhow::bail!("no dump can be taken")
}

impl From<crate::protocol::keeper::Capture> for Request {
    fn from(capture: crate::protocol::keeper::Capture) -> Self {
        let crate::protocol::keeper::Capture { reason, why, dump, events, into, kept } = capture;
        Self { reason, why, dump, events, into, kept, ..Self::default() }
    }
}
