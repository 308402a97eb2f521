//! The commit, and everything that has to wait for it.
//!
//! An event, the state that it caused and the commands that follow go in one transaction. Only then
//! is the event's source told to forget it, and only then does anything outside hear of it.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::oneshot;

use super::core::Core;
use super::fleet::Publishing;
use super::record::Entry;
use super::{Reply, log};
use crate::model::{Event, Fact, Name, RunId, Topic};
use crate::state::spool;
use crate::state::store::{Changes, Store};
use crate::sys;
use crate::sys::process::{self, Signal};

pub const CLOCK_KEY: &str = "clock";
pub const BOOT_KEY: &str = "boot";
pub const SLOTS_KEY: &str = "slots";

const RETRY: Duration = Duration::from_secs(1);

/// While the store cannot be written, the daemon's own events beyond this many are dropped and counted.
const MOST_UNSTORED: usize = 20_000;

const PRUNE_EVERY: Duration = Duration::from_hours(1);
const PRUNE_AT_ONCE: u32 = 2000;

/// What has happened since the last commit.
#[derive(Default)]
pub struct Batch {
    pub events: Vec<Event>,
    /// The ids of the hooks' events among them.
    pub hook_ids: HashSet<String>,
    /// How many of the events have been looked through for alerts.
    pub posted: usize,
    pub spooled: Vec<spool::Entry>,
    pub replies: Vec<(oneshot::Sender<Reply>, Reply)>,
    pub slots_changed: bool,
    touched: BTreeSet<Name>,
    /// Set while commits fail.
    pub retry_at: Option<Instant>,
    dropped: usize,
}

impl Batch {
    pub fn touch(&mut self, name: &Name) {
        if !self.touched.contains(name) {
            self.touched.insert(name.clone());
        }
    }

    pub fn holds_only_replies(&self) -> bool {
        self.is_empty() && !self.replies.is_empty()
    }

    fn is_empty(&self) -> bool {
        self.events.is_empty() && self.touched.is_empty() && !self.slots_changed
    }
}

impl Core {
    /// Logs an event of the daemon's own making.
    pub fn record(&mut self, agent: Option<&Name>, run: Option<RunId>, fact: &Fact) {
        if self.batch.events.len() < MOST_UNSTORED || self.batch.retry_at.is_none() {
            let id = Event::new_id(self.now.wall, u64::from_ne_bytes(sys::random()));
            self.batch.events.push(Event::new(id, self.now.wall, agent.cloned(), run, fact));
        } else {
            self.batch.dropped += 1;
        }
        if let Some(agent) = agent {
            self.pass_to_slots(agent, fact);
        }
    }

    /// Tells a person of trouble that is sheepdog's own.
    pub fn complain(&mut self, on: Topic, message: String) {
        log(&message);
        self.record(None, None, &Fact::Alert { on, message });
    }

    /// Tells a person that an agent is not fully supervised until they act.
    pub fn alert_about(&mut self, name: &Name, message: String) {
        let run = self.agents.get(name).and_then(|entry| entry.agent().run_id().cloned());
        self.record(Some(name), run, &Fact::Alert { on: Topic::NeedsYou, message });
    }

    pub fn commit(&mut self) {
        if self.stopping || self.store.damage().is_some() {
            self.batch.slots_changed = true;
            self.agents.keys().for_each(|name| self.batch.touch(name));
        }
        self.post_alerts();
        let is_too_soon = self.batch.retry_at.is_some_and(|at| Instant::now() < at) && !self.stopping;
        let is_unchanged = self.batch.is_empty() && self.outbox.is_stored();
        let is_stored = is_unchanged || (!is_too_soon && self.try_to_store());
        self.publishing.iter().filter(|_| !is_unchanged).for_each(Publishing::note_commit);
        self.answer_followers(is_stored && !self.batch.events.is_empty());
        if is_stored {
            self.batch.events.clear();
            self.batch.posted = 0;
            self.outbox.note_stored();
            self.bin.discard(std::mem::take(&mut self.batch.spooled));
            self.batch.hook_ids.clear();
            self.batch.touched.iter().for_each(|name| self.discard_environment(name));
            for name in &self.batch.touched {
                self.backups.follow(name, self.agents.get(name).map(|entry| &entry.record), self.now);
            }
        }
        // Supervision goes on without a store: a full disk is when `stop` is needed most. Sources keep
        // what is not stored, and the next daemon squares its records with the keepers.
        for name in self.batch.touched.clone() {
            self.flush_link(&name, is_stored);
        }
        if is_stored {
            (self.batch.touched, self.batch.slots_changed) = (BTreeSet::new(), false);
        }
        for (asker, reply) in self.batch.replies.drain(..) {
            let _ = asker.send(reply);
        }
        if self.batch.dropped > 0 && is_stored {
            let dropped = std::mem::take(&mut self.batch.dropped);
            self.complain(
                Topic::NeedsYou,
                format!("{dropped} events were dropped while the store could not be written"),
            );
            self.commit();
        }
    }

    fn try_to_store(&mut self) -> bool {
        self.keep_home();
        crash_point("before");
        let stored = match self.store.damage().map(String::from) {
            Some(damage) => self.write_to_new_store(&damage),
            None => self.write().or_else(|error| match Store::is_damage(&error) {
                true => self.write_to_new_store(&format!("{error:#}")),
                false => Err(error),
            }),
        };
        crash_point("after");
        if let (Err(error), None) = (&stored, self.batch.retry_at) {
            self.complain(
                Topic::NeedsYou,
                format!("the store cannot be written, so events wait until it can: {error:#}"),
            );
        }
        self.batch.retry_at = stored.is_err().then(|| Instant::now() + RETRY);
        stored.is_ok()
    }

    fn write(&mut self) -> Result<()> {
        let mut changes =
            Changes { events: &self.batch.events, letters: self.outbox.changes(), ..Changes::default() };
        for name in &self.batch.touched {
            if let Some(Entry { record, .. }) = self.agents.get_mut(name) {
                record.revision.update(&record.agent, self.now);
            }
            let record =
                self.agents.get(name).map(|entry| serde_json::to_string(&entry.record)).transpose()?;
            changes.agents.push((name.clone(), record));
        }
        changes.meta = vec![(CLOCK_KEY, self.now.at.0.to_string()), (BOOT_KEY, process::boot_id().into())];
        if self.batch.slots_changed {
            changes.meta.push((SLOTS_KEY, serde_json::to_string(&self.slots)?));
        }
        self.store.commit(&changes)
    }

    /// Sets a damaged store aside, and writes everything that is known to a new one.
    fn write_to_new_store(&mut self, damage: &str) -> Result<()> {
        let (store, aside) = Store::replace(&self.home.store())?;
        crash_point("aside");
        // Never closed: SQLite would delete the journal by its old name, which is now the new store's.
        std::mem::forget(std::mem::replace(&mut self.store, store));
        self.agents.keys().for_each(|name| self.batch.touch(name));
        self.batch.slots_changed = true;
        self.complain(
            Topic::NeedsYou,
            format!("the store is damaged ({damage}); it is now {}", aside.display()),
        );
        self.post_alerts();
        self.outbox.touch_all();
        self.write()
    }

    /// Deletes old events, a few at a time, and the dead letters and unnamed runs that they told of.
    pub fn prune(&mut self) {
        if Instant::now() < self.prune_at {
            return;
        }
        let kept = self.config.daemon.events_kept;
        self.prune_at = Instant::now() + kept.map_or(PRUNE_EVERY, |kept| kept.clamp(RETRY, PRUNE_EVERY));
        self.spool.clear_abandoned();
        // Those that an earlier daemon left. A commit sees to the agents that have changed.
        let stored = self.agents.keys().filter(|name| !self.batch.touched.contains(name));
        stored.for_each(|name| self.discard_environment(name));
        let Some(horizon) = kept.and_then(|kept| self.now.wall.checked_sub(kept).ok()) else { return };
        self.outbox.drop_dead(horizon);
        match self.store.prune(horizon, PRUNE_AT_ONCE) {
            Ok(0) => {}
            Ok(_) => self.prune_at = Instant::now(),
            Err(error) => log(format_args!("cannot prune old events: {error:#}")),
        }
        let unlisted =
            self.agents.values().filter(|entry| entry.is_at_rest() && !entry.record.is_listed(false));
        let old = unlisted.map(|entry| entry.record.view(&self.home)).filter(|view| view.since < horizon);
        for view in old.collect::<Vec<_>>() {
            let _ = self.remove(&view.name);
        }
    }
}

/// In a debug build, `SHEEPDOG_CRASH_AT=POINT:N` kills the daemon the Nth time that it gets here.
pub fn crash_point(point: &str) {
    static PLAN: LazyLock<Option<(String, AtomicU32)>> = LazyLock::new(|| {
        let plan = std::env::var("SHEEPDOG_CRASH_AT").ok()?;
        let (point, count) = plan.split_once(':')?;
        Some((point.into(), AtomicU32::new(count.parse().ok()?)))
    });
    if cfg!(debug_assertions)
        && let Some((_, left)) = PLAN.as_ref().filter(|(planned, _)| planned == point)
        && left.fetch_sub(1, Ordering::Relaxed) == 1
        && let Ok(own) = process::own_identity()
    {
        let _ = process::signal(&own, Signal::KILL);
    }
}
