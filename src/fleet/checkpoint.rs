//! `fleet.json`: how far the publisher has got, for the next daemon and for `doctor`.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Event, Name};
use crate::state::home::{self, Home};
use crate::state::store::Store;
use crate::state::store::history::History;

/// Losing this file loses nothing: the server knows what it has, and wins where the two disagree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    pub cursor: Option<Cursor>,
    /// The daemons of this home whose pulse the server may have.
    pub daemons: Vec<String>,
    /// Why nothing is being published.
    pub trouble: Option<Trouble>,
}

/// The last event that the server has acknowledged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// `host` and `stream` say where the event was published: under which name, and in the stream created at
    /// which time.
    pub host: Name,
    pub stream: Timestamp,
    /// The revision of the message that held the event.
    pub revision: u64,
    pub seq: u64,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub why: String,
    pub is_lasting: bool,
}

impl Checkpoint {
    pub fn read(home: &Home) -> Self {
        std::fs::read(home.fleet()).ok().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default()
    }

    /// A failure is ignored, so that a full disk does not stop the publishing.
    pub(super) fn write(&self, home: &Home) {
        let _ = home::write_atomically(&home.fleet(), &serde_json::to_vec(self).expect("it is plain data"));
    }

    /// The first `limit` events that are yet to be published.
    pub fn unsent(&self, home: &Home, limit: u32) -> Result<Vec<Event>> {
        let store = Store::open_to_read(&home.store())?;
        store.events_after(None, self.published_seq(&store)?, limit)
    }

    /// The number of unpublished events, and the time of the oldest.
    pub fn backlog(&self, home: &Home) -> Result<Option<(u64, Timestamp)>> {
        let store = Store::open_to_read(&home.store())?;
        let published = self.published_seq(&store)?;
        let Some(oldest) = store.events_after(None, published, 1)?.pop() else { return Ok(None) };
        let (counts, _) = History::open(&home.store())?.count_after(published)?;
        Ok(Some((counts.iter().map(|it| it.count).sum(), oldest.time)))
    }

    /// The `seq` of the last published event. It is 0 if the store has been replaced, because a new store
    /// counts from 1 again.
    fn published_seq(&self, store: &Store) -> Result<u64> {
        let Some(Cursor { seq, id, .. }) = &self.cursor else { return Ok(0) };
        let found = store.events_after(None, seq.saturating_sub(1), 1)?.pop();
        Ok(if found.is_some_and(|event| event.seq > *seq || event.id == *id) { *seq } else { 0 })
    }
}
