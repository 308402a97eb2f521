//! Changing an agent or a slot, and all that follows at once: events, queued commands, and answers to requests
//! that were waiting. Whatever is changed here is stored by the next commit.

use std::fs;

use anyhow::Result;

use super::agents::{Agents, Entry};
use super::config::LiveConfig;
use super::exits::Exits;
use super::input::{Handle, News};
use super::journal::Journal;
use super::keeper::substitute;
use super::slots::TrackedSlots;
use super::waiters::Waiters;
use super::{launch, transcripts};
use crate::model::{AgentView, Event, Fact, Identity, Name, RunId, Spec, Topic};
use crate::policy::{Action, Agent, Keystroke, Logged, Moment, Now, Opening, Slots};
use crate::process::git;
use crate::protocol::api::{Code, Refusal};
use crate::protocol::keeper::{Capture, Command, Input, KeeperSettings};
use crate::state::home::Home;
use crate::state::store::WriteBatch;
use crate::sys::process::{self, Signal};
use crate::{kinds, sys};

/// The keys of the store's `meta` table.
pub const CLOCK_KEY: &str = "clock";
pub const BOOT_KEY: &str = "boot";
pub const SLOTS_KEY: &str = "slots";

pub struct Supervisor {
    home: Home,
    handle: Handle,
    config: LiveConfig,
    /// The time of this turn, and of the daemon's start.
    now: Now,
    began: Moment,
    agents: Agents,
    journal: Journal,
    slots: TrackedSlots,
    waiters: Waiters,
    exits: Exits,
    /// How many runs have started or exited, each of which may have left processes for the sweep.
    run_changes: u64,
}

impl Supervisor {
    pub fn new(home: Home, handle: Handle, agents: Agents, journal: Journal, slots: Slots, now: Now) -> Self {
        let mut supervisor = Self {
            home,
            handle,
            config: LiveConfig::unread(),
            now,
            began: now.at,
            agents,
            journal,
            slots: TrackedSlots::new(slots),
            waiters: Waiters::default(),
            exits: Exits::default(),
            run_changes: 0,
        };
        supervisor.set_now(now);
        supervisor.await_slot_holders();
        supervisor
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    pub fn now(&self) -> Now {
        self.now
    }

    pub fn set_now(&mut self, now: Now) {
        self.now = now;
        self.journal.set_now(now.wall);
    }

    pub fn config(&self) -> &LiveConfig {
        &self.config
    }

    pub fn reload_config(&mut self) {
        self.config.reload(&self.home, std::time::SystemTime::now());
        let configured = self.config.slots.clone();
        self.change_slots(|slots| Some(slots.configure(configured)).filter(|logged| !logged.is_empty()));
    }

    pub fn first_sweep(&self) -> Moment {
        self.began + self.config.daemon.sweep_delay
    }

    pub fn run_changes(&self) -> u64 {
        self.run_changes
    }

    // Agents.

    pub fn agents(&self) -> &Agents {
        &self.agents
    }

    pub fn entry_mut(&mut self, name: &Name) -> Option<&mut Entry> {
        self.agents.get_mut(name)
    }

    pub fn entry_with_config(&mut self, name: &Name) -> Option<(&mut Entry, &LiveConfig)> {
        Some((self.agents.get_mut(name)?, &self.config))
    }

    pub fn list(&mut self, all: bool) -> Vec<AgentView> {
        self.agents.list(all)
    }

    /// Makes sure that there is an agent of that name.
    pub fn register(&mut self, spec: &Spec) {
        if self.agents.get(&spec.name).is_none() {
            let traits = kinds::of(spec.settings.kind).traits(spec);
            let seed = u64::from_ne_bytes(sys::random());
            self.agents.insert(Entry::new(Agent::new(spec.clone(), traits, seed, self.now)));
        }
    }

    /// Forgets an agent that is at rest, and deletes its directory. Its events and evidence stay.
    pub fn remove(&mut self, name: &Name) -> Result<(), Refusal> {
        if !self.agents.require(name)?.is_at_rest() {
            return Err(Code::Running.because(format!("the keeper of `{name}` has not exited yet")));
        }
        let dir = self.home.agent(name);
        if let Err(error) = fs::remove_dir_all(dir.path())
            && dir.path().exists()
        {
            return Err(Code::Error.because(format!("cannot delete {}: {error}", dir.path().display())));
        }
        self.agents.remove(name);
        self.review_waiters(name);
        Ok(())
    }

    /// Runs one step of the policy and carries out its actions. The agent is stored with the next commit.
    pub fn change(&mut self, name: &Name, step: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
        self.mark_changed(name);
        self.change_in_memory(name, step);
    }

    /// The same, for what the next daemon would be told again. The agent is stored only if the step has a result
    /// that must last.
    pub fn change_in_memory(&mut self, name: &Name, step: impl FnOnce(&mut Agent, Now) -> Vec<Action>) {
        let shared = self.config.shared_settings(self.first_sweep());
        let now = self.now;
        let stepped = self.agents.step(name, now.at, |agent| {
            agent.set_shared_settings(shared);
            step(agent, now)
        });
        let Some(actions) = stepped else { return };
        for action in actions {
            self.carry_out(name, action);
        }
        self.review_waiters(name);
    }

    pub fn mark_changed(&mut self, name: &Name) {
        if self.agents.get(name).is_some() {
            self.agents.mark_changed(name);
        }
    }

    fn carry_out(&mut self, name: &Name, action: Action) {
        let Some(entry) = self.agents.get_mut(name) else { return };
        let (link, agent) = entry.link_with_agent();
        let settings = &agent.spec().settings;
        match action {
            Action::Keeper(command) => link.enqueue(command),
            Action::Launch { run, opening } => self.launch(name, run, &opening),
            Action::Type { ticket, stroke, precondition } => {
                let input = match stroke {
                    Keystroke::Paste(text) => Input::Paste(text),
                    stroke => Input::Keys(kinds::of(settings.kind).keys(&stroke).into()),
                };
                link.enqueue(Command::Write { ticket, input, precondition });
            }
            Action::Capture { ticket, reason, why, dump } => {
                let capture = Capture {
                    reason: reason.into(),
                    why,
                    dump,
                    events: self.journal.events_for_evidence(name),
                    into: self.home.evidence_of(name.as_str()),
                    kept: Some(settings.evidence_kept.get()),
                };
                match agent.spec().watched {
                    true => self.handle.spawn(substitute::capture(entry, ticket, capture)),
                    false => link.enqueue(Command::Capture { ticket, capture }),
                }
            }
            Action::KillKeeper => {
                if let Some(keeper) = link.keeper() {
                    let _ = process::signal(keeper, Signal::KILL);
                }
            }
            Action::Sweep { run, process } => {
                let settings = KeeperSettings::from(settings);
                self.handle.spawn(substitute::clear_run(
                    self.home.clone(),
                    name.clone(),
                    run,
                    process,
                    settings,
                ));
            }
            Action::AskVersion => {
                if let Some(agent) = self.agents.agent(name) {
                    let (spec, files) = (agent.spec().clone(), self.home.agent(name));
                    self.handle.spawn(async move {
                        let name = spec.name.clone();
                        let asked =
                            tokio::task::spawn_blocking(move || launch::describe_version(&spec, &files));
                        News::Version(name, asked.await.unwrap_or_default())
                    });
                }
            }
            Action::Survey { ticket, survey } => {
                let name = name.clone();
                self.handle.spawn(async move { News::Surveyed(name, ticket, git::survey(survey).await) });
            }
            Action::Record { run, fact } => {
                self.run_changes +=
                    u64::from(matches!(fact, Fact::RunStarted { .. } | Fact::RunExited { .. }));
                self.record(Some(name), run, &fact);
            }
            Action::Sent(result) => self.waiters.answer_send(name, result),
            Action::Checked(check) => self.waiters.answer_checks(name, &check),
        }
    }

    fn launch(&mut self, name: &Name, run: RunId, opening: &Opening) {
        let Some(entry) = self.agents.get_mut(name) else { return };
        let (follower, agent) = entry.follower_with_agent();
        follower.begin_run(self.now.wall, transcripts::counts_from(agent, self.now.wall));
        for alert in launch::enqueue(entry, run.clone(), opening, &self.home, &self.config) {
            self.record(Some(name), Some(run.clone()), &alert);
        }
    }

    // Events.

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn journal_mut(&mut self) -> &mut Journal {
        &mut self.journal
    }

    /// Logs an event of the daemon's own making, which may take or free a slot.
    pub fn record(&mut self, agent: Option<&Name>, run: Option<RunId>, fact: &Fact) {
        self.journal.record(agent, run, fact);
        if let Some(agent) = agent {
            self.change_slots(|slots| slots.follow(agent, fact));
        }
    }

    /// Tells a person that an agent is not fully supervised until they act.
    pub fn alert_about(&mut self, name: &Name, message: String) {
        self.record(Some(name), self.run_of(name), &Fact::Alert { on: Topic::NeedsYou, message });
    }

    /// The events that have been logged since the last call, with the agents whose secrets they may hold.
    pub fn take_unreviewed_events(&mut self) -> (&mut [Event], &Agents) {
        (self.journal.take_unreviewed(), &self.agents)
    }

    fn run_of(&self, name: &Name) -> Option<RunId> {
        self.agents.agent(name)?.run_id().cloned()
    }

    // Slots, and processes that no keeper holds.

    pub fn slots(&self) -> &Slots {
        self.slots.get()
    }

    /// `change` returns the events to log, or `None` if there is nothing to store.
    pub fn change_slots(&mut self, change: impl FnOnce(&mut Slots) -> Option<Vec<Logged>>) {
        let Some(logged) = self.slots.change(change) else { return };
        for (agent, fact) in logged {
            let run = agent.as_ref().and_then(|name| self.run_of(name));
            self.record(agent.as_ref(), run, &fact);
        }
        self.await_slot_holders();
        self.grant_slots();
    }

    pub fn grant_slots(&mut self) {
        self.waiters.grant_slots(self.slots.get());
    }

    fn await_slot_holders(&mut self) {
        for process in self.slots.get().processes() {
            self.exits.await_exit(process, &self.handle);
        }
    }

    /// Awaits the exit of a watched agent's process, or of another agent's owner.
    pub fn await_process_of(&mut self, name: &Name) {
        if let Some(process) = self.agents.get(name).and_then(|entry| entry.watch().awaited(entry.agent())) {
            self.exits.await_exit(process, &self.handle);
        }
    }

    pub fn note_exit(&mut self, process: &Identity) {
        self.exits.forget(process);
        self.change_slots(|slots| Some(slots.process_exited(process)));
    }

    // Requests that wait.

    pub fn waiters_mut(&mut self) -> &mut Waiters {
        &mut self.waiters
    }

    pub fn has_replies(&self) -> bool {
        self.waiters.has_replies()
    }

    /// Runs after every change of an agent, so that no phase is too short to be waited for.
    pub fn review_waiters(&mut self, name: &Name) {
        let entry = self.agents.get(name);
        self.waiters.review(name, entry, &self.home, self.journal.is_failing());
        if let Some(fresh) = entry.and_then(|entry| self.waiters.take_due_restart(name, entry.agent())) {
            self.change(name, |agent, now| agent.restart(fresh, now));
        }
    }

    // The commit.

    pub fn has_changes(&self) -> bool {
        self.journal.has_unstored() || self.agents.has_changes() || self.slots.is_changed()
    }

    pub fn mark_all_changed(&mut self) {
        self.agents.mark_all_changed();
        self.slots.mark_changed();
    }

    /// Writes all that has changed, and `letters`, in one transaction.
    pub fn write(&mut self, letters: Vec<(i64, Option<String>)>) -> Result<()> {
        let mut meta = vec![(CLOCK_KEY, self.now.at.0.to_string()), (BOOT_KEY, process::boot_id().into())];
        if self.slots.is_changed() {
            meta.push((SLOTS_KEY, serde_json::to_string(self.slots.get())?));
        }
        let agents = self.agents.changed_records(self.now)?;
        self.journal.write(WriteBatch { events: &[], agents, meta, letters })
    }

    /// Answers the requests that were waiting for the commit. What was not stored stays marked as changed.
    pub fn finish_commit(&mut self, is_stored: bool) {
        self.waiters.answer_followers(&self.journal, is_stored && self.journal.has_unstored());
        if is_stored {
            self.journal.note_stored();
            self.agents.note_stored();
            self.slots.note_stored();
        }
        self.waiters.send_replies();
    }
}
