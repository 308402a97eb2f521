//! Reading the record that a CLI keeps of a conversation.
//!
//! No transcript is a promised interface. A [`Format`] skips what it does not know, and a transcript that cannot be
//! read costs only this source. A [`Follower`] reads each part once, and turns it into what the policy takes.

mod follower;
pub(super) mod lines;
mod pages;
mod prices;
mod steps;
mod tally;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::follower::Follower;
pub use self::pages::Reader;
pub use self::prices::Prices;
use super::adapter::ReadEnvironment;
use crate::model::Tally;
use crate::sys;

/// How one CLI keeps its transcripts.
pub trait Format: Sync {
    /// The file that holds the conversation.
    fn find(&self, whereabouts: &Whereabouts) -> Option<PathBuf>;

    /// The conversation's subagents. `named` are the ids that its records have given so far.
    fn subagents(&self, own: &Stream, named: &[String]) -> Vec<Stream>;

    /// Passes on the records from a position on, and returns the position to go on from. It stops once it has used
    /// up `allowance`, which is in bytes. A record may be passed on again as it changes.
    fn read(
        &self,
        stream: &Stream,
        from: u64,
        allowance: &mut u64,
        take: &mut dyn FnMut(Record),
    ) -> io::Result<u64>;

    /// Passes on a stretch of the records before a position, or before the end, oldest first. Returns the position at
    /// which the stretch begins, which is 0 for the first. By default a position is an offset in a file of lines.
    fn read_before(
        &self,
        stream: &Stream,
        end: Option<u64>,
        take: &mut dyn FnMut(Record),
    ) -> io::Result<u64> {
        let stretch = lines::stretch_before(&stream.path, end)?;
        self.read(stream, stretch.start, &mut (stretch.end - stretch.start), take)?;
        Ok(stretch.start)
    }
}

/// What is known of where a conversation is.
pub struct Whereabouts<'a> {
    pub session: &'a str,
    /// The path that a hook has last given, which may be an earlier conversation's.
    pub hint: Option<&'a Path>,
    pub environment: ReadEnvironment<'a>,
}

impl Whereabouts<'_> {
    /// The hint, if it is a file whose name ends so.
    pub(super) fn hint_ending_in(&self, ending: &str) -> Option<PathBuf> {
        self.hint
            .filter(|path| path.to_string_lossy().ends_with(ending) && path.is_file())
            .map(Path::to_owned)
    }

    /// The value of one of the agent's variables, as a path.
    pub(super) fn named(&self, variable: &str) -> Option<PathBuf> {
        let value = (self.environment)()?.variables().remove(OsStr::new(variable))?;
        (!value.is_empty()).then(|| value.into())
    }

    /// The folder that the agent's variable names, or else that one below the user's home directory.
    pub(super) fn folder(&self, variable: &str, below_home: &str) -> Option<PathBuf> {
        self.named(variable).or_else(|| Some(self.named(sys::USER_HOME_VARIABLE)?.join(below_home)))
    }
}

/// The records of one conversation, or of one subagent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    pub path: PathBuf,
    pub session: String,
}

#[derive(Debug, Default)]
pub struct Record {
    pub at: Option<Timestamp>,
    /// Where the CLI was working.
    pub dir: Option<PathBuf>,
    pub entries: Vec<Entry>,
    pub request: Option<Request>,
    /// What the CLI says that the conversation has cost so far, subagents included.
    pub stated_cost: Option<f64>,
    /// The ids of the subagents that it tells of.
    pub subagents: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum Entry {
    Prompt(String),
    /// The CLI has turned to the model by itself.
    Continuation,
    /// What a compaction has left. It is a step of the turn that is under way, and begins none.
    Summary,
    Answer(String),
    Call {
        id: String,
        name: String,
        input: Value,
    },
    Result {
        id: String,
        output: String,
        is_error: bool,
    },
    Completed,
    /// An interrupt or an error has ended the turn.
    CutShort,
}

/// One request to the model.
#[derive(Debug)]
pub struct Request {
    pub id: String,
    pub at: Timestamp,
    pub model: String,
    pub tokens: Tally,
    /// The CLI's own figure.
    pub cost: Option<f64>,
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// A string, or the text of a list of parts.
pub(super) fn texts(value: &Value) -> String {
    let parts = value.as_array().map(|parts| parts.iter().filter_map(|part| part["text"].as_str()));
    parts.map_or_else(|| text(value), |parts| parts.collect::<Vec<_>>().join("\n"))
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub(super) fn time(value: &Value) -> Option<Timestamp> {
    value.as_str().map_or_else(|| Timestamp::from_millisecond(value.as_i64()?).ok(), |text| text.parse().ok())
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
