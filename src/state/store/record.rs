//! What is stored of one agent: a row of the store, and the same again in the agent's `record.json`.
//!
//! These types are the format. The daemon copies its own state to and from them, so a change to that state is
//! no change to what is on disk. A change here needs a new [`FORMAT`], a step from the last one in
//! [`Record::read`], and a new version of the store, so that an older release refuses the home.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::model::Identity;
use crate::policy::Agent;
use crate::protocol::keeper::Command;

pub const FORMAT: u32 = 2;

/// The policy's state, and how far the dealings with the keeper have got. They are committed together, so that
/// after a crash no report is applied twice and no command is lost.
#[derive(Serialize, Deserialize)]
pub struct Record<A = Agent> {
    pub format: u32,
    /// The policy has a stored form of its own.
    pub agent: A,
    pub keeper: Option<Identity>,
    pub last_report: u64,
    pub last_command: u64,
    /// The commands that the keeper has not said it applied, with their ids.
    pub outbox: Vec<(u64, Command)>,
    /// The keeper has applied `Close`.
    pub closing: bool,
    /// Whether the last launch was on a terminal.
    pub has_terminal: Option<bool>,
    /// A watched agent's process, and those that have been seen below it.
    pub watched_process: Option<Identity>,
    pub descendants: Vec<Identity>,
    /// How far the agent's transcripts have been read, in the form that `kinds::transcript::Follower` has.
    #[serde(default)]
    pub transcript: serde_json::Value,
    pub revision: Revision,
    /// The home that this record was copied from, until the agent is started here.
    pub original_home: Option<String>,
}

/// Tells which of two records of one agent is the later.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Revision {
    pub number: i64,
    /// Of the part of the agent that a backup has to follow.
    pub digest: u64,
}

/// As release 0.1.0 writes it.
#[derive(Deserialize)]
struct Format1 {
    agent: Agent,
    keeper: Option<Identity>,
    last_report: u64,
    last_command: u64,
    outbox: Vec<(u64, Command)>,
    closing: bool,
    has_terminal: Option<bool>,
    watched_process: Option<Identity>,
    descendants: Vec<Identity>,
}

impl Record {
    /// Reads a record of any format up to this release's. `format` still says which it was.
    pub fn read(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<u32>,
        }
        match serde_json::from_str::<Header>(json)?.format {
            None => Ok(serde_json::from_str::<Format1>(json)?.into()),
            Some(FORMAT) => Ok(serde_json::from_str(json)?),
            Some(other) => bail!("it has format {other}, and this sheepdog reads up to {FORMAT}"),
        }
    }
}

impl From<Format1> for Record {
    fn from(old: Format1) -> Self {
        Self {
            format: 1,
            agent: old.agent,
            keeper: old.keeper,
            last_report: old.last_report,
            last_command: old.last_command,
            outbox: old.outbox,
            closing: old.closing,
            has_terminal: old.has_terminal,
            watched_process: old.watched_process,
            descendants: old.descendants,
            transcript: serde_json::Value::Null,
            revision: Revision::default(),
            original_home: None,
        }
    }
}
