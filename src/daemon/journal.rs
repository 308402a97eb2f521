//! The event log: the store, and the events that are on their way into it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use crate::model::{Event, Fact, Name, RunId, Topic};
use crate::protocol::api::{Code, Refusal};
use crate::state::store::{Store, WriteBatch, aside};
use crate::sys;

/// How many of an agent's latest events go with its evidence.
pub const EVENTS_IN_EVIDENCE: u32 = 40;

/// The wait after a commit has failed.
const RETRY: Duration = Duration::from_secs(1);

/// While the store cannot be written, the daemon's own events beyond this many are dropped and counted.
const MOST_UNSTORED: usize = 20_000;

/// The most events in one answer.
const PAGE: u32 = 1000;

pub struct Journal {
    store: Store,
    path: PathBuf,
    /// The time that the daemon's own events get.
    now: Timestamp,
    unstored: Vec<Event>,
    /// The ids of the unstored events that came from the spool.
    spooled_ids: HashSet<String>,
    /// How many of the unstored events [`Self::take_unreviewed`] has returned.
    reviewed: usize,
    /// Set while commits fail.
    retry_at: Option<Instant>,
    dropped: usize,
}

impl Journal {
    pub fn new(store: Store, path: PathBuf) -> Self {
        Self {
            store,
            path,
            now: Timestamp::now(),
            unstored: Vec::new(),
            spooled_ids: HashSet::new(),
            reviewed: 0,
            retry_at: None,
            dropped: 0,
        }
    }

    pub fn set_now(&mut self, now: Timestamp) {
        self.now = now;
    }

    // Adding.

    /// Logs an event of the daemon's own making.
    pub fn record(&mut self, agent: Option<&Name>, run: Option<RunId>, fact: &Fact) {
        if self.is_failing() && self.unstored.len() >= MOST_UNSTORED {
            self.dropped += 1;
            return;
        }
        let id = Event::new_id(self.now, u64::from_ne_bytes(sys::random()));
        self.unstored.push(Event::new(id, self.now, agent.cloned(), run, fact));
    }

    /// Tells a person of trouble that is sheepdog's own.
    pub fn alert(&mut self, on: Topic, message: String) {
        tracing::error!("{message}");
        self.record(None, None, &Fact::Alert { on, message });
    }

    /// Whether a spooled event is new. If it is, the caller is to [`Self::add`] it.
    pub fn admit(&mut self, id: &str) -> bool {
        !self.store.has_event(id).unwrap_or(false) && self.spooled_ids.insert(id.into())
    }

    pub fn add(&mut self, event: Event) {
        self.unstored.push(event);
    }

    /// Adds an event unless its id is already queued or stored. Some sources repeat an event until it is stored.
    pub fn add_once(&mut self, event: Event) {
        let is_waiting = self.unstored.iter().any(|waiting| waiting.id == event.id);
        if !is_waiting && !self.store.has_event(&event.id).unwrap_or(true) {
            self.unstored.push(event);
        }
    }

    /// Raises an alert if events have been dropped, and returns whether it did.
    pub fn report_dropped_events(&mut self) -> bool {
        let dropped = std::mem::take(&mut self.dropped);
        if dropped > 0 {
            let message = format!("{dropped} events were dropped while the store could not be written");
            self.alert(Topic::NeedsYou, message);
        }
        dropped > 0
    }

    // Reading.

    /// The events that have been added since the last call.
    pub fn take_unreviewed(&mut self) -> &mut [Event] {
        let first = std::mem::replace(&mut self.reviewed, self.unstored.len());
        &mut self.unstored[first..]
    }

    /// One page of stored events.
    pub fn events_after(&self, agent: Option<&Name>, after: u64) -> Result<Vec<Event>, Refusal> {
        let advise =
            |error| Code::Error.because(format!("cannot read events: {error:#}; run `sheepdog doctor`"));
        self.store.events_after(agent, after, PAGE).map_err(advise)
    }

    /// An agent's latest events, stored or not.
    pub fn events_for_evidence(&self, name: &Name) -> Vec<Event> {
        let mut events = self.store.last_events(name, EVENTS_IN_EVIDENCE).unwrap_or_default();
        events.extend(self.unstored.iter().filter(|event| event.agent.as_ref() == Some(name)).cloned());
        events.split_off(events.len().saturating_sub(EVENTS_IN_EVIDENCE as usize))
    }

    // Storing.

    pub fn has_unstored(&self) -> bool {
        !self.unstored.is_empty()
    }

    pub fn is_failing(&self) -> bool {
        self.retry_at.is_some()
    }

    pub fn retry_at(&self) -> Option<Instant> {
        self.retry_at
    }

    /// False once the store's file has been deleted or replaced.
    pub fn is_in_place(&self) -> bool {
        self.store.is_at(&self.path)
    }

    pub fn damage(&self) -> Option<&str> {
        self.store.damage()
    }

    /// Writes the unstored events and `rest` in one transaction.
    pub fn write(&mut self, rest: WriteBatch) -> Result<()> {
        self.store.commit(&WriteBatch { events: &self.unstored, ..rest })
    }

    /// Plans the next try after a failure, and raises an alert at the first.
    pub fn note_attempt(&mut self, outcome: &Result<()>) {
        if let (Err(error), None) = (outcome, self.retry_at) {
            let message = format!("the store cannot be written, so events wait until it can: {error:#}");
            self.alert(Topic::NeedsYou, message);
        }
        self.retry_at = outcome.is_err().then(|| Instant::now() + RETRY);
    }

    pub fn note_stored(&mut self) {
        self.unstored.clear();
        self.spooled_ids.clear();
        self.reviewed = 0;
    }

    /// Sets a damaged store aside and opens a new one. Returns the old one's new path.
    pub fn replace_store(&mut self) -> Result<PathBuf> {
        let (store, aside) = aside::replace(&self.path)?;
        // Never closed: SQLite would delete its write-ahead log by the old name, which is now the new store's.
        std::mem::forget(std::mem::replace(&mut self.store, store));
        Ok(aside)
    }

    /// Deletes up to `limit` events from before `horizon`, and says how many.
    pub fn prune(&mut self, horizon: Timestamp, limit: u32) -> Result<usize> {
        self.store.prune(horizon, limit)
    }
}
