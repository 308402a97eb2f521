//! Picking up where the last daemon left off, whatever became of it or of the store.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use tokio::task::JoinSet;

use super::backup::Backups;
use super::batch::{BOOT_KEY, Batch, CLOCK_KEY, SLOTS_KEY};
use super::claim::Claim;
use super::clock::Clock;
use super::core::Core;
use super::orphans::Sweeper;
use super::record::{Entry, Link, Record};
use super::{Handle, log};
use crate::alerts::Outbox;
use crate::config::{Config, DaemonSettings};
use crate::model::text::count;
use crate::model::{Identity, Name, Spec, Topic};
use crate::policy::{Action, Agent, Moment, Now, Observation, Slots};
use crate::protocol::api::Stopper;
use crate::state::home::Home;
use crate::state::lock::Lock;
use crate::state::spool::Spool;
use crate::state::store::Store;
use crate::sys;
use crate::sys::process::{self, Process};
use crate::sys::spawn::FileLimit;

/// All that the daemon reads from the store when it starts.
struct Stored {
    store: Store,
    clock: Moment,
    rebooted: bool,
    slots: Slots,
    records: Vec<(String, String)>,
    outbox: Outbox,
}

impl Stored {
    fn read(home: &Home) -> Result<Self> {
        let store = Store::open(&home.store())?;
        Ok(Self {
            clock: Moment(store.meta(CLOCK_KEY)?.and_then(|clock| clock.parse().ok()).unwrap_or(0)),
            rebooted: store.meta(BOOT_KEY)?.is_some_and(|boot| boot != process::boot_id()),
            slots: store
                .meta(SLOTS_KEY)?
                .and_then(|slots| serde_json::from_str(&slots).ok())
                .unwrap_or_default(),
            records: store.agents()?,
            outbox: Outbox::holding(store.letters()?),
            store,
        })
    }
}

/// What has become of an agent's machine and home since its record was written.
#[derive(Default)]
struct Past {
    rebooted: bool,
    copied_from: Option<PathBuf>,
}

/// Each agent's latest record, from the store or from its backup.
struct Records {
    agents: BTreeMap<Name, Entry>,
    pasts: BTreeMap<Name, Past>,
    /// No record has been written later than this.
    clock: Moment,
    from_backups: usize,
}

impl Records {
    fn gather(home: &Home, stored: &Stored, backups: &mut Backups, complaints: &mut Vec<String>) -> Self {
        let mut all =
            Self { agents: BTreeMap::new(), pasts: BTreeMap::new(), clock: stored.clock, from_backups: 0 };
        for (name, record) in &stored.records {
            match serde_json::from_str::<Record>(record) {
                Ok(record) => all.insert(record, stored.rebooted),
                Err(error) => complaints.push(format!("the record of `{name}` cannot be read ({error})")),
            }
        }
        for name in home.agent_names() {
            let Some(backup) = backups.read(&name) else { continue };
            let (original, rebooted) = (backups.original_of(&backup), backup.is_of_earlier_boot());
            if all.agents.get(&name).is_none_or(|entry| backup.is_later_than(&entry.record)) {
                all.clock = all.clock.max(backup.clock);
                all.from_backups += 1;
                all.insert(backup.record, rebooted);
            }
            all.pasts.entry(name).or_default().copied_from = original;
        }
        all
    }

    fn insert(&mut self, record: Record, rebooted: bool) {
        let name = record.agent.spec().name.clone();
        self.pasts.insert(name.clone(), Past { rebooted, copied_from: None });
        self.agents.insert(name, Entry::new(record));
    }
}

/// Only a daemon that has opened its store starts a guard, so the guard's lock shows that there was one.
fn has_lost_store(home: &Home) -> bool {
    home.guard_lock().exists() && home.store().metadata().map_or(true, |store| store.len() == 0)
}

impl Core {
    pub fn open(home: Home, claim: Claim, handle: Handle, file_limit: FileLimit) -> Result<Self> {
        let mut complaints = Vec::new();
        if has_lost_store(&home) {
            complaints.push("the store has been deleted or emptied, and its events are lost".to_owned());
        }
        let stored = match Stored::read(&home) {
            Err(error) if Store::is_damage(&error) => {
                let (_, aside) = Store::replace(&home.store())?;
                complaints.push(format!("the store is damaged ({error:#}); it is now {}", aside.display()));
                Stored::read(&home)
            }
            other => other,
        }?;
        let mut backups = Backups::of(&home);
        let Records { agents, pasts, clock: resumed_at, from_backups } =
            Records::gather(&home, &stored, &mut backups, &mut complaints);
        if from_backups > 0 {
            complaints.push(format!(
                "the store had lost track of {}; each goes on from the record in its own directory",
                count(from_backups, "agent")
            ));
        }
        let mut clock = Clock::resume(resumed_at);
        let mut core = Self {
            // Until the file has been read, nothing is old enough to delete.
            config: Config {
                daemon: DaemonSettings { events_kept: None, ..Default::default() },
                ..Default::default()
            },
            has_read_config: false,
            listen: None,
            store: stored.store,
            backups,
            spool: Spool::at(home.spool()),
            unread: Vec::new(),
            agenda: Default::default(),
            has_listed: false,
            bin: Default::default(),
            now: clock.read(),
            slots: stored.slots,
            sweeper: Sweeper::new(resumed_at),
            watched: HashSet::new(),
            waiters: Vec::new(),
            outbox: stored.outbox,
            attempts: JoinSet::new(),
            publishing: None,
            batch: Batch::default(),
            prune_at: Instant::now(),
            stopping: false,
            home,
            claim,
            handle,
            file_limit,
            clock,
            agents,
        };
        complaints.into_iter().for_each(|complaint| core.complain(Topic::NeedsYou, complaint));
        core.read_notes();
        core.reload_config();
        core.watch_slot_processes();
        if from_backups > 0 {
            core.agents.keys().for_each(|name| core.batch.touch(name));
        }
        core.reconnect(pasts);
        Ok(core)
    }

    fn reconnect(&mut self, mut pasts: BTreeMap<Name, Past>) {
        let mut keepers = self.find_keepers();
        if pasts.values().any(|past| past.rebooted) {
            self.catch_up_with_spool();
        }
        for name in self.home.agent_names() {
            if !pasts.contains_key(&name) && self.adopt(&name) {
                pasts.insert(name, Past::default());
            }
        }
        let mut disowned = 0;
        for (name, past) in pasts {
            let was_going = self.agents.get(&name).is_some_and(|entry| !entry.agent().phase().is_final());
            match self.claim_keeper(&name, past.copied_from, keepers.remove(&name)) {
                Ok(keeper) => self.take_up(&name, past.rebooted, keeper),
                Err(not_ours) => {
                    self.disown(&name, not_ours);
                    disowned += usize::from(was_going);
                }
            }
        }
        if disowned > 0 {
            self.complain(
                Topic::NeedsYou,
                format!(
                    "this home's records are copied or out of date, so {} that they show as running will be \
                 neither touched nor restarted; `sheepdog status NAME` says why",
                    count(disowned, "agent")
                ),
            );
        }
    }

    fn take_up(&mut self, name: &Name, rebooted: bool, keeper: Option<Identity>) {
        let Some(Entry { record, has_stop_note, .. }) = self.agents.get_mut(name) else { return };
        // The last daemon may have drawn run ids that it could not store.
        record.agent.reseed(u64::from_ne_bytes(sys::random()));
        // It may have given out ids for commands too, and a keeper ignores one that is no higher than
        // its last. No daemon gives out one a microsecond, so from here on they are higher.
        record.last_command = record.last_command.max(sys::uptime().as_micros() as u64);
        *has_stop_note = self.home.agent(name).stop_note().exists();
        if self.backups.is_due(name, record) {
            self.batch.touch(name);
        }
        // A keeper that runs was started in this boot, whatever an old record says.
        if rebooted && keeper.is_none() {
            record.forget_keeper();
            self.observe(name, Observation::Rebooted);
        } else if record.agent.spec().watched {
            self.apply(name, Agent::rewatch);
        } else if keeper.is_some()
            || record.keeper.is_some()
            || !record.agent.phase().is_final()
            || self.home.agent(name).socket().exists()
        {
            self.open_link(name, keeper);
        }
        if self.agents.get(name).is_some_and(|entry| entry.has_stop_note) {
            self.change(name, repeat_stop);
        }
        self.apply(name, |_, _| Vec::new());
        self.await_exits_for(name);
    }

    /// Leaves a note of a stop that is not stored, or the next daemon would take it for a crash.
    pub fn note_unstored_stop(&mut self, name: &Name, is_stored: bool) {
        let Some(Entry { record, link, has_stop_note, .. }) = self.agents.get_mut(name) else { return };
        // The keeper may yet tell of a later run, which the stop was meant for.
        let is_in_doubt = !is_stored || (*has_stop_note && matches!(link, Link::Opening(_)));
        let is_wanted = is_in_doubt && record.agent.is_to_stay_stopped();
        if is_wanted != *has_stop_note {
            let note = self.home.agent(name).stop_note();
            let _ = if is_wanted { std::fs::write(&note, "") } else { std::fs::remove_file(&note) };
            *has_stop_note = note.exists();
        }
    }

    /// Leaves the same note if the keeper has not been heard yet, and so may have a run that nobody knows of.
    pub fn note_early_stop(&mut self, name: &Name) {
        if let Some(Entry { link: Link::Opening(_), has_stop_note, .. }) = self.agents.get_mut(name) {
            let _ = std::fs::write(self.home.agent(name).stop_note(), "");
            *has_stop_note = true;
        }
    }

    /// Takes back an agent that has a directory but no record. A run that is going is kept, not killed.
    /// False if its definition cannot be read.
    fn adopt(&mut self, name: &Name) -> bool {
        let dir = self.home.agent(name);
        let spec =
            std::fs::read(dir.spec()).ok().and_then(|bytes| serde_json::from_slice::<Spec>(&bytes).ok());
        let Some(spec) = spec.filter(|spec| spec.name == *name) else {
            log(format_args!("cannot adopt `{name}`: {} cannot be read", dir.spec().display()));
            return false;
        };
        self.enrol(&spec);
        self.batch.touch(name);
        if let Some(lock) =
            Lock::read(&dir.running_lock()).filter(|lock| Process::find(&lock.process).is_some())
        {
            self.observe(name, Observation::Linked { run: Some((lock.run, lock.process)) });
        }
        true
    }
}

/// For an agent that has a note of a stop.
pub fn repeat_stop(agent: &mut Agent, now: Now) -> Vec<Action> {
    if agent.is_to_stay_stopped() { Vec::new() } else { agent.stop(Stopper::Person, now) }
}
