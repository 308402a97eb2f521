//! `fleet.json`: how far the publisher has got, for the next daemon and for `doctor`.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Event, Name};
use crate::state::home::{self, Home};
use crate::state::store::Store;

/// Nothing is lost with it: the server knows what it has, and is believed over this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    pub cursor: Option<Cursor>,
    /// The daemons of this home whose pulse the server may have.
    pub daemons: Vec<String>,
    /// Why nothing is being published.
    pub trouble: Option<Trouble>,
}

/// The last event that the server has acknowledged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// These two say where: under which name, and in the stream that was made when.
    pub host: Name,
    pub stream: Timestamp,
    /// That of its message.
    pub revision: u64,
    pub seq: u64,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub why: String,
    pub is_lasting: bool,
}

impl Memo {
    pub fn read(home: &Home) -> Self {
        std::fs::read(home.fleet()).ok().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default()
    }

    /// A full disk does not stop the publishing, so a failure is passed over.
    pub(super) fn write(&self, home: &Home) {
        let _ = home::write_atomically(&home.fleet(), &serde_json::to_vec(self).expect("it is plain data"));
    }

    /// The first `limit` events that are yet to be published.
    pub fn unsent(&self, home: &Home, limit: u32) -> Result<Vec<Event>> {
        let store = Store::open_to_read(&home.store())?;
        store.events_after(None, self.place_in(&store)?, limit)
    }

    /// How many they are, and the time of the oldest.
    pub fn backlog(&self, home: &Home) -> Result<Option<(u64, Timestamp)>> {
        let store = Store::open_to_read(&home.store())?;
        let place = self.place_in(&store)?;
        let Some(oldest) = store.events_after(None, place, 1)?.pop() else { return Ok(None) };
        Ok(Some((store.count_after(place)?.0.iter().map(|it| it.count).sum(), oldest.time)))
    }

    /// A store that has been deleted counts from 1 again, and all that the new one holds is news.
    fn place_in(&self, store: &Store) -> Result<u64> {
        let Some(Cursor { seq, id, .. }) = &self.cursor else { return Ok(0) };
        let found = store.events_after(None, seq.saturating_sub(1), 1)?.pop();
        Ok(if found.is_some_and(|event| event.seq > *seq || event.id == *id) { *seq } else { 0 })
    }
}
