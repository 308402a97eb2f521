//! The ledger of an agent's subagents.
//!
//! Starts and stops are never counted against each other: a CLI sends stops with no start, errors
//! with no stop, and either out of order. Each subagent is followed by its id to some end.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::life::Step;
use super::{CliEvent, Moment, Signal};
use crate::model::SubagentState::{self, Cancelled, Completed, Failed, Running, Stale};
use crate::model::{BackgroundTask, Fact, Name, Subagent};

/// Beyond this many, the oldest that have ended are forgotten; their events remain.
const MOST_KEPT: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ledger {
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    id: String,
    r#type: String,
    state: SubagentState,
    inferred: bool,
    /// Its start event has been seen, so another means that it was set going again.
    announced: bool,
    /// An interrupt of its parent does not end it.
    in_background: bool,
    heard_at: Moment,
}

impl Ledger {
    pub fn running(&self) -> usize {
        self.entries.iter().filter(|entry| entry.state == Running).count()
    }

    pub fn is_in_background(&self, id: &str) -> bool {
        self.entries.iter().any(|entry| entry.id == id && entry.in_background)
    }

    pub fn stale_due(&self, after: Option<Duration>) -> Option<Moment> {
        let quietest =
            self.entries.iter().filter(|entry| entry.state == Running).map(|entry| entry.heard_at).min();
        Some(quietest? + after?)
    }

    pub fn list(&self, agent: &Name) -> Vec<Subagent> {
        let view = |entry: &Entry| {
            let Entry { id, r#type, state, inferred, .. } = entry.clone();
            Subagent { agent: agent.clone(), id, r#type, state, inferred }
        };
        self.entries.iter().map(view).collect()
    }

    fn find(&mut self, id: &str) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.id == id)
    }

    fn add(&mut self, id: &str, r#type: &str, state: SubagentState, heard_at: Moment) -> &mut Entry {
        let oldest_ended = self.entries.iter().position(|entry| entry.state != Running);
        if let Some(index) = oldest_ended.filter(|_| self.entries.len() >= MOST_KEPT) {
            self.entries.remove(index);
        }
        let (id, r#type) = (id.into(), r#type.into());
        self.entries.push_mut(Entry {
            id,
            r#type,
            state,
            inferred: false,
            announced: false,
            in_background: false,
            heard_at,
        })
    }
}

impl Step<'_> {
    /// Applies an event of the live run.
    pub fn track_subagent(&mut self, heard: &CliEvent) {
        match (&heard.subagent, &heard.signal) {
            (Some(id), Signal::SubagentStarted { r#type }) => self.subagent_started(id, r#type),
            (Some(id), Signal::SubagentEnded { r#type, state }) => self.subagent_ended(id, r#type, *state),
            (Some(id), _) => {
                if let Some(entry) = self.life.subagents.find(id) {
                    entry.heard_at = self.now;
                }
            }
            (None, Signal::ToolEnded { backgrounded: Some(id), .. }) => {
                if let Some(entry) = self.life.subagents.find(id) {
                    entry.in_background = true;
                }
            }
            (None, Signal::TurnCompleted { background: Some(tasks), .. }) => self.reconcile(tasks),
            (None, Signal::TurnCompleted { .. }) => self.infer_ends(Completed, |entry| !entry.in_background),
            (None, Signal::TurnInterrupted) => self.infer_ends(Cancelled, |entry| !entry.in_background),
            (None, Signal::TurnFailed(_)) => self.infer_ends(Failed, |entry| !entry.in_background),
            _ => {}
        }
    }

    /// Applies an event of an ended run, which can only put an inferred end right.
    pub fn correct_subagent(&mut self, heard: &CliEvent) {
        if let (Some(id), Signal::SubagentEnded { r#type, state }) = (&heard.subagent, &heard.signal)
            && self.life.subagents.find(id).is_some_and(|entry| entry.inferred)
        {
            self.subagent_ended(id, r#type, *state);
        }
    }

    pub fn end_subagents(&mut self) {
        self.infer_ends(Cancelled, |_| true);
    }

    pub fn end_stale_subagents(&mut self) {
        let (now, after) = (self.now, self.life.house.subagent_stale);
        self.infer_ends(Stale, |entry| after.is_some_and(|after| now - entry.heard_at >= after));
    }

    fn subagent_started(&mut self, id: &str, r#type: &str) {
        let (ledger, now) = (&mut self.life.subagents, self.now);
        let begins = match ledger.find(id) {
            Some(entry) => std::mem::replace(&mut entry.announced, true) && entry.state != Running,
            None => {
                ledger.add(id, r#type, Running, now).announced = true;
                true
            }
        };
        if let Some(entry) = ledger.find(id).filter(|_| begins) {
            (entry.state, entry.inferred, entry.heard_at) = (Running, false, now);
            self.record(Fact::SubagentStarted { id: id.into(), r#type: r#type.into() });
        }
    }

    fn subagent_ended(&mut self, id: &str, r#type: &str, state: SubagentState) {
        let ledger = &mut self.life.subagents;
        let entry = match ledger.find(id) {
            Some(entry) if entry.state == Running || entry.inferred => entry,
            Some(_) => return,
            // One with no type is the CLI's own, such as the one that compacts.
            None if r#type.is_empty() => return,
            None => ledger.add(id, r#type, state, self.now),
        };
        (entry.state, entry.inferred) = (state, false);
        let r#type = entry.r#type.clone();
        self.record(Fact::SubagentEnded { id: id.into(), r#type, state, inferred: false });
    }

    /// At the end of a turn the CLI lists what goes on, which makes up for any start or stop that was lost.
    fn reconcile(&mut self, tasks: &[BackgroundTask]) {
        let going_on = || tasks.iter().filter(|task| task.r#type == "subagent" && task.status == "running");
        self.infer_ends(Completed, |entry| !going_on().any(|task| task.id == entry.id));
        for task in going_on() {
            if let Some(entry) = self.life.subagents.find(&task.id) {
                (entry.in_background, entry.heard_at) = (true, self.now);
            } else {
                let r#type = task.agent_type.clone().unwrap_or_default();
                self.life.subagents.add(&task.id, &r#type, Running, self.now).in_background = true;
                self.record(Fact::SubagentStarted { id: task.id.clone(), r#type });
            }
        }
    }

    fn infer_ends(&mut self, state: SubagentState, has_ended: impl Fn(&Entry) -> bool) {
        let mut facts = Vec::new();
        for entry in
            self.life.subagents.entries.iter_mut().filter(|entry| entry.state == Running && has_ended(entry))
        {
            (entry.state, entry.inferred) = (state, true);
            facts.push(Fact::SubagentEnded {
                id: entry.id.clone(),
                r#type: entry.r#type.clone(),
                state,
                inferred: true,
            });
        }
        facts.into_iter().for_each(|fact| self.record(fact));
    }
}
