//! Which agents need looking at, so that a turn of the loop costs the same however many there are.

use std::collections::{BTreeSet, HashMap};

use crate::model::Name;
use crate::policy::{Agent, Moment};

#[derive(Default)]
pub struct Agenda {
    deadlines: HashMap<Name, Moment>,
    /// The same, the nearest first.
    queue: BTreeSet<(Moment, Name)>,
    with_outage: BTreeSet<Name>,
    keeping_awake: BTreeSet<Name>,
}

impl Agenda {
    /// Must follow every change of an agent.
    pub fn update(&mut self, name: &Name, agent: &Agent, now: Moment) {
        self.forget(name);
        if let Some(deadline) = agent.next_deadline(now) {
            self.deadlines.insert(name.clone(), deadline);
            self.queue.insert((deadline, name.clone()));
        }
        if agent.has_outage() {
            self.with_outage.insert(name.clone());
        }
        if agent.keeps_awake() {
            self.keeping_awake.insert(name.clone());
        }
    }

    pub fn forget(&mut self, name: &Name) {
        if let Some((name, deadline)) = self.deadlines.remove_entry(name) {
            self.queue.remove(&(deadline, name));
        }
        self.with_outage.remove(name);
        self.keeping_awake.remove(name);
    }

    pub fn keeps_awake(&self) -> bool {
        !self.keeping_awake.is_empty()
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.queue.first().map(|(deadline, _)| *deadline)
    }

    pub fn due(&self, now: Moment) -> Vec<Name> {
        self.queue.iter().take_while(|(deadline, _)| *deadline <= now).map(|(_, name)| name.clone()).collect()
    }

    /// The only agents that an incident can concern.
    pub fn with_outage(&self) -> impl Iterator<Item = &Name> {
        self.with_outage.iter()
    }
}
