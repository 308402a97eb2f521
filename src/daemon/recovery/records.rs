//! Reading what the last daemon stored, whatever has become of the store.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use crate::alerts::{self, Outbox};
use crate::daemon::agents::{Agents, Entry};
use crate::daemon::backup::Backups;
use crate::daemon::supervisor::{BOOT_KEY, CLOCK_KEY, SLOTS_KEY};
use crate::model::Name;
use crate::model::text::count;
use crate::policy::{Moment, Slots};
use crate::state::home::Home;
use crate::state::store::record::{FORMAT, Record};
use crate::state::store::{Store, aside};
use crate::sys::process;

/// All that a daemon starts from.
pub struct Records {
    pub store: Store,
    pub agents: Agents,
    pub pasts: BTreeMap<Name, Past>,
    pub slots: Slots,
    pub outbox: Outbox,
    /// No record has been written later than this.
    pub clock: Moment,
    /// What a person has to be told.
    pub warnings: Vec<String>,
}

/// What has become of an agent's machine and home since its record was written.
#[derive(Default)]
pub struct Past {
    pub rebooted: bool,
    pub copied_from: Option<PathBuf>,
}

impl Records {
    /// Takes each agent's latest record, from the store or from its backup.
    pub fn load(home: &Home, backups: &mut Backups) -> Result<Self> {
        let mut warnings = Vec::new();
        if has_lost_store(home) {
            warnings.push("the store has been deleted or emptied, and its events are lost".to_owned());
        }
        let mut records = match Self::from_store(home) {
            Err(error) if Store::is_damage(&error) => {
                let (_, aside) = aside::replace(&home.store())?;
                warnings.push(format!("the store is damaged ({error:#}); it is now {}", aside.display()));
                Self::from_store(home)
            }
            other => other,
        }?;
        records.warnings.splice(..0, warnings);
        records.take_later_backups(home, backups);
        Ok(records)
    }

    fn from_store(home: &Home) -> Result<Self> {
        let store = Store::open(&home.store())?;
        let rebooted = store.meta(BOOT_KEY)?.is_some_and(|boot| boot != process::boot_id());
        let rows = store.agents()?;
        let mut records = Self {
            agents: Agents::new(home.clone()),
            pasts: BTreeMap::new(),
            slots: store
                .meta(SLOTS_KEY)?
                .and_then(|json| serde_json::from_str(&json).ok())
                .unwrap_or_default(),
            outbox: Outbox::holding(alerts::letters_in(&store)?),
            clock: Moment(store.meta(CLOCK_KEY)?.and_then(|clock| clock.parse().ok()).unwrap_or(0)),
            warnings: Vec::new(),
            store,
        };
        for (name, json) in rows {
            match Record::read(&json) {
                Ok(record) => records.insert(record, rebooted),
                Err(error) => {
                    records.warnings.push(format!("the record of `{name}` cannot be read ({error})"))
                }
            }
        }
        Ok(records)
    }

    fn take_later_backups(&mut self, home: &Home, backups: &mut Backups) {
        let mut taken = 0;
        for name in home.agent_names() {
            let Some(backup) = backups.read(&name) else { continue };
            let original = backups.original_of(&backup);
            if self.agents.get(&name).is_none_or(|entry| backup.is_later_than(entry.revision())) {
                let rebooted = backup.is_of_earlier_boot();
                self.clock = self.clock.max(backup.clock);
                self.insert(backup.record, rebooted);
                taken += 1;
            }
            self.pasts.entry(name).or_default().copied_from = original;
        }
        if taken > 0 {
            self.agents.mark_all_changed();
            self.warnings.push(format!(
                "the store had lost track of {}; each goes on from the record in its own directory",
                count(taken, "agent")
            ));
        }
    }

    /// A record of an earlier format is written again by the first commit.
    fn insert(&mut self, record: Record, rebooted: bool) {
        let name = record.agent.spec().name.clone();
        if record.format < FORMAT {
            self.agents.mark_changed(&name);
        }
        self.agents.insert(Entry::from_record(record));
        self.pasts.insert(name, Past { rebooted, copied_from: None });
    }
}

/// Only a daemon that has opened its store starts a guard, so the guard's lock shows that there was a store.
fn has_lost_store(home: &Home) -> bool {
    home.guard_lock().exists() && home.store().metadata().map_or(true, |store| store.len() == 0)
}
