//! The four things that are asked of JetStream: make a stream, describe it, get a message, put one.
//!
//! Nothing is read through a consumer. A get is answered by the stream's leader and leaves no state
//! on the server, so a reader that is cut off simply asks again for the number that it had reached.

#[cfg_attr(feature = "fleet", path = "nats.rs")]
#[cfg_attr(not(feature = "fleet"), path = "absent.rs")]
mod client;

use std::fmt;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::client::{Bus, require};

/// This many messages of the largest size fit in what a server buffers for one client.
const GETS_AT_ONCE: usize = 32;

pub struct Message {
    pub subject: String,
    /// The message's sequence number in its stream.
    pub revision: u64,
    /// When it was stored, by the server's clock.
    pub time: Timestamp,
    pub payload: Vec<u8>,
}

/// What a stream holds.
pub struct StreamSummary {
    /// Tells a stream from an earlier one of its name.
    pub created: Timestamp,
    pub first: u64,
    pub last: u64,
    /// The subjects that match the filter given to `describe`.
    pub subjects: Vec<String>,
}

/// Which message to get, as the JetStream API has it.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Wanted<'a> {
    At { seq: u64 },
    Last { last_by_subj: &'a str },
    Next { next_by_subj: &'a str, seq: u64 },
}

/// The conditions under which the server stores a message.
#[derive(Clone, Copy, Default)]
pub struct PutConditions<'a> {
    /// The revision of its subject's last message must be this; zero if there must be none.
    pub after: Option<u64>,
    /// No recent message may have this id.
    pub id: Option<&'a str>,
}

/// An error that will not pass until a person has done something.
#[derive(Debug)]
pub struct PermanentError(pub String);

impl PermanentError {
    pub fn is(error: &anyhow::Error) -> bool {
        error.is::<Self>()
    }
}

impl fmt::Display for PermanentError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for PermanentError {}

impl Message {
    /// Parses the payload. `None` if it is something else, such as the marker of a deleted key.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.payload).ok()
    }
}

impl Bus {
    pub async fn last(&self, stream: &str, subject: &str) -> Result<Option<Message>> {
        self.get(stream, Wanted::Last { last_by_subj: subject }).await
    }

    /// The first message that matches `subjects`, at `revision` or later.
    pub async fn next(&self, stream: &str, subjects: &str, revision: u64) -> Result<Option<Message>> {
        self.get(stream, Wanted::Next { next_by_subj: subjects, seq: revision.max(1) }).await
    }

    /// The wanted messages that exist, in the order given.
    pub async fn get_all(&self, stream: &str, all: impl Iterator<Item = Wanted<'_>>) -> Result<Vec<Message>> {
        let gets = stream::iter(all).map(|wanted| self.get(stream, wanted)).buffered(GETS_AT_ONCE);
        Ok(gets.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }
}
