//! Every agent that the daemon knows, and which of them have changed since the last commit.

use std::collections::{BTreeMap, BTreeSet};
use std::{fs, io};

use anyhow::Result;

use super::agenda::Agenda;
use super::backup;
use super::lock_cache::LockCache;
use crate::kinds::transcript::Follower;
use crate::model::{AgentView, Name, State};
use crate::policy::link::{self, Link};
use crate::policy::watch::Watch;
use crate::policy::{Action, Agent, Moment, Now};
use crate::protocol::api::Refusal;
use crate::state::home::Home;
use crate::state::store::record::{FORMAT, Record, Revision};
use crate::state::store::views;

pub struct Agents {
    home: Home,
    /// Boxed, because a tree keeps room for about twice the entries that it has.
    entries: BTreeMap<Name, Box<Entry>>,
    agenda: Agenda,
    /// An agent that has been removed is among these, and has no entry.
    changed: BTreeSet<Name>,
}

/// One agent, and what the daemon holds beside it.
pub struct Entry {
    agent: Agent,
    link: Link,
    watch: Watch,
    follower: Follower,
    revision: Revision,
    /// The home that the agent's record was copied from, until the agent is started in this home.
    original_home: Option<String>,
    lock: LockCache,
}

impl Agents {
    pub fn new(home: Home) -> Self {
        Self { home, entries: BTreeMap::new(), agenda: Agenda::default(), changed: BTreeSet::new() }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn get(&self, name: &Name) -> Option<&Entry> {
        self.entries.get(name).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, name: &Name) -> Option<&mut Entry> {
        self.entries.get_mut(name).map(Box::as_mut)
    }

    pub fn agent(&self, name: &Name) -> Option<&Agent> {
        self.get(name).map(Entry::agent)
    }

    /// For a request, which is refused if there is no such agent.
    pub fn require(&self, name: &Name) -> Result<&Entry, Refusal> {
        self.get(name).ok_or_else(|| Refusal::no_such_agent(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Entry)> {
        self.entries.iter().map(|(name, entry)| (name, entry.as_ref()))
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().map(Box::as_ref)
    }

    pub fn list(&mut self, all: bool) -> Vec<AgentView> {
        let listed = self.entries.values_mut().filter(|entry| all || views::is_listed(&entry.agent));
        listed.map(|entry| entry.cached_view(&self.home)).collect()
    }

    /// Replaces any agent of the same name.
    pub fn insert(&mut self, entry: Entry) {
        self.entries.insert(entry.agent.spec().name.clone(), Box::new(entry));
    }

    pub fn remove(&mut self, name: &Name) {
        self.entries.remove(name);
        self.agenda.forget(name);
        self.mark_changed(name);
    }

    /// Runs one step of the policy. `None` if there is no such agent.
    pub fn step(
        &mut self,
        name: &Name,
        now: Moment,
        step: impl FnOnce(&mut Agent) -> Vec<Action>,
    ) -> Option<Vec<Action>> {
        let Entry { agent, lock, .. } = self.entries.get_mut(name)?.as_mut();
        let before = agent.fingerprint();
        let actions = step(agent);
        self.agenda.update(name, agent, now);
        if agent.process().is_none() {
            // The cache holds a descriptor.
            *lock = LockCache::default();
        }
        if !actions.is_empty() || agent.fingerprint() != before {
            self.mark_changed(name);
        }
        Some(actions)
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.agenda.next_deadline()
    }

    pub fn keep_awake(&self) -> bool {
        self.agenda.keeps_awake()
    }

    pub fn due(&self, now: Moment) -> Vec<Name> {
        self.agenda.due(now)
    }

    /// The only agents that an incident can concern.
    pub fn with_outage(&self) -> impl Iterator<Item = &Agent> {
        self.agenda.with_outage().filter_map(|name| self.agent(name))
    }

    /// Has the agent stored at the next commit, and its link flushed after that.
    pub fn mark_changed(&mut self, name: &Name) {
        if !self.changed.contains(name) {
            self.changed.insert(name.clone());
        }
    }

    pub fn mark_all_changed(&mut self) {
        self.changed.extend(self.entries.keys().cloned());
    }

    pub fn is_changed(&self, name: &Name) -> bool {
        self.changed.contains(name)
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn changed(&self) -> Vec<Name> {
        self.changed.iter().cloned().collect()
    }

    /// The JSON of each agent that has changed, or `None` for one that has been removed.
    pub fn changed_records(&mut self, now: Now) -> Result<Vec<(Name, Option<String>)>> {
        let mut records = Vec::new();
        for name in &self.changed {
            let json = self.entries.get_mut(name).map(|entry| {
                entry.revision = backup::next_revision(entry.revision, &entry.agent, now);
                serde_json::to_string(&entry.record_with(&entry.agent))
            });
            records.push((name.clone(), json.transpose()?));
        }
        Ok(records)
    }

    pub fn note_stored(&mut self) {
        self.changed.clear();
    }

    /// Deletes the saved environment of an unnamed run that has ended: it holds keys, and nobody is likely to
    /// start that run again. The end must have been stored, or the next daemon might restart the run.
    pub fn discard_environment_if_over(&self, name: &Name) {
        if self.agent(name).is_some_and(|agent| agent.spec().unnamed && agent.phase().is_final())
            && let Err(error) = fs::remove_file(self.home.agent(name).environment())
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::error!("{name}: cannot delete its environment: {error}");
        }
    }
}

impl Entry {
    pub fn new(agent: Agent) -> Self {
        Self {
            agent,
            link: Link::default(),
            watch: Watch::default(),
            follower: Follower::default(),
            revision: Revision::default(),
            original_home: None,
            lock: LockCache::default(),
        }
    }

    pub fn from_record(record: Record) -> Self {
        let Record { keeper, last_report, last_command, outbox, closing, has_terminal, .. } = record;
        Self {
            link: Link::restore(link::Saved {
                keeper,
                last_report,
                last_command,
                outbox,
                closing,
                has_terminal,
            }),
            watch: Watch::restore(record.watched_process, record.descendants),
            follower: serde_json::from_value(record.transcript).unwrap_or_default(),
            revision: record.revision,
            original_home: record.original_home,
            ..Self::new(record.agent)
        }
    }

    /// The record to store, with `agent` as the policy's part.
    pub fn record_with<A>(&self, agent: A) -> Record<A> {
        let link::Saved { keeper, last_report, last_command, outbox, closing, has_terminal } =
            self.link.save();
        Record {
            format: FORMAT,
            agent,
            keeper,
            last_report,
            last_command,
            outbox,
            closing,
            has_terminal,
            watched_process: self.watch.process().cloned(),
            descendants: self.watch.descendants().to_vec(),
            transcript: serde_json::to_value(&self.follower).unwrap_or_default(),
            revision: self.revision,
            original_home: self.original_home.clone(),
        }
    }

    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    pub fn link_mut(&mut self) -> &mut Link {
        &mut self.link
    }

    /// For the link's decisions, which go by the agent.
    pub fn link_with_agent(&mut self) -> (&mut Link, &Agent) {
        (&mut self.link, &self.agent)
    }

    /// Only for what a launch learns from the agent's kind. That moves no deadline and causes no action; any other
    /// change goes through [`Agents::step`].
    pub fn agent_for_launch(&mut self) -> &mut Agent {
        &mut self.agent
    }

    pub fn follower_with_agent(&mut self) -> (&mut Follower, &Agent) {
        (&mut self.follower, &self.agent)
    }

    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    pub fn watch_mut(&mut self) -> &mut Watch {
        &mut self.watch
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn original_home(&self) -> Option<&str> {
        self.original_home.as_deref()
    }

    pub fn set_original_home(&mut self, root: Option<String>) {
        self.original_home = root;
    }

    /// Whether the agent is in a final phase and its keeper has gone.
    pub fn is_at_rest(&self) -> bool {
        self.agent.phase().is_final() && self.link.is_absent()
    }

    pub fn view(&self, home: &Home) -> AgentView {
        self.view_as(views::state_of(&self.agent, self.watch.process(), home))
    }

    /// The same view, which is cheaper the next time.
    fn cached_view(&mut self, home: &Home) -> AgentView {
        let spec = self.agent.spec();
        if spec.watched {
            return self.view(home);
        }
        let state = self.lock.state(&home.agent(&spec.name).running_lock());
        self.view_as(state)
    }

    fn view_as(&self, state: State) -> AgentView {
        self.agent.view(state, self.link.keeper().map(|keeper| keeper.pid))
    }
}
