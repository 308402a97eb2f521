//! An agent's subagents.
//!
//! Starts and stops are never counted against each other: a CLI sends stops with no start, errors with no
//! stop, and either out of order. Each subagent is followed by its id to some end.

use std::time::Duration;

use crate::model::SubagentState::{self, Cancelled, Completed, Failed, Running, Stale};
use crate::model::{Awaited, AwaitedKind, BackgroundTask, Fact, Name, Subagent};
use crate::policy::record::stored_as;
use crate::policy::step::Step;
use crate::policy::{CliEvent, Moment, Signal};

/// Beyond this many, the oldest that have ended are forgotten. Their events remain.
const MOST_KEPT: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct Subagents {
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    id: String,
    r#type: String,
    state: SubagentState,
    /// No event told of the subagent's end.
    inferred: bool,
    /// A start event has come, so another means that the subagent was set going again.
    announced: bool,
    /// An interrupt of the parent does not end the subagent.
    in_background: bool,
    heard_at: Moment,
}

stored_as!(struct Subagents => Subagents { entries });
stored_as!(struct Entry => Subagent { id, r#type, state, inferred, announced, in_background, heard_at });

impl Subagents {
    pub fn running(&self) -> usize {
        self.entries.iter().filter(|entry| entry.state == Running).count()
    }

    /// Those that are running in the background.
    pub fn awaited(&self) -> impl Iterator<Item = Awaited> {
        let awaited = self.entries.iter().filter(|entry| entry.state == Running && entry.in_background);
        awaited.map(|entry| Awaited { kind: AwaitedKind::Subagent, what: entry.r#type.clone(), due: None })
    }

    pub fn is_in_background(&self, id: &str) -> bool {
        self.entries.iter().any(|entry| entry.id == id && entry.in_background)
    }

    pub fn stale_due(&self, after: Option<Duration>) -> Option<Moment> {
        let running = self.entries.iter().filter(|entry| entry.state == Running);
        Some(running.map(|entry| entry.heard_at).min()? + after?)
    }

    pub fn list(&self, agent: &Name) -> Vec<Subagent> {
        let view = |entry: &Entry| {
            let Entry { id, r#type, state, inferred, .. } = entry.clone();
            Subagent { agent: agent.clone(), id, r#type, state, inferred, task: None }
        };
        self.entries.iter().map(view).collect()
    }

    /// Takes an event of the live run.
    pub fn hear(&mut self, event: &CliEvent, step: &mut Step) {
        let in_foreground = |entry: &Entry| !entry.in_background;
        match (&event.subagent, &event.signal) {
            (Some(id), Signal::SubagentStarted { r#type }) => self.start(id, r#type, step),
            (Some(id), Signal::SubagentEnded { r#type, state }) => self.end(id, r#type, *state, step),
            (Some(id), _) => {
                if let Some(entry) = self.find(id) {
                    entry.heard_at = step.now;
                }
            }
            (None, Signal::ToolEnded { backgrounded: Some(id), .. }) => {
                if let Some(entry) = self.find(id) {
                    entry.in_background = true;
                }
            }
            (None, Signal::TurnCompleted { background: Some(tasks), .. }) => self.reconcile(tasks, step),
            (None, Signal::TurnCompleted { .. }) => self.infer_ends(Completed, in_foreground, step),
            (None, Signal::TurnInterrupted) => self.infer_ends(Cancelled, in_foreground, step),
            (None, Signal::TurnFailed(_)) => self.infer_ends(Failed, in_foreground, step),
            _ => {}
        }
    }

    /// Takes an event of an ended run, which can only put an inferred end right.
    pub fn hear_late(&mut self, event: &CliEvent, step: &mut Step) {
        if let (Some(id), Signal::SubagentEnded { r#type, state }) = (&event.subagent, &event.signal)
            && self.find(id).is_some_and(|entry| entry.inferred)
        {
            self.end(id, r#type, *state, step);
        }
    }

    pub fn cancel_all(&mut self, step: &mut Step) {
        self.infer_ends(Cancelled, |_| true, step);
    }

    pub fn end_stale(&mut self, step: &mut Step) {
        let (now, after) = (step.now, step.shared().subagent_stale);
        self.infer_ends(Stale, |entry| after.is_some_and(|after| now - entry.heard_at >= after), step);
    }

    fn find(&mut self, id: &str) -> Option<&mut Entry> {
        self.entries.iter_mut().find(|entry| entry.id == id)
    }

    fn add(&mut self, id: &str, r#type: &str, state: SubagentState, heard_at: Moment) -> &mut Entry {
        let oldest_ended = self.entries.iter().position(|entry| entry.state != Running);
        if let Some(index) = oldest_ended.filter(|_| self.entries.len() >= MOST_KEPT) {
            self.entries.remove(index);
        }
        self.entries.push_mut(Entry {
            id: id.into(),
            r#type: r#type.into(),
            state,
            inferred: false,
            announced: false,
            in_background: false,
            heard_at,
        })
    }

    fn start(&mut self, id: &str, r#type: &str, step: &mut Step) {
        match self.find(id) {
            None => self.add(id, r#type, Running, step.now).announced = true,
            Some(entry) if entry.announced && entry.state != Running => {
                entry.state = Running;
                entry.inferred = false;
                entry.heard_at = step.now;
            }
            // The start is a repeat, or has been overtaken by the subagent's end.
            Some(entry) => {
                entry.announced = true;
                return;
            }
        }
        step.record(Fact::SubagentStarted { id: id.into(), r#type: r#type.into() });
    }

    fn end(&mut self, id: &str, r#type: &str, state: SubagentState, step: &mut Step) {
        let entry = match self.find(id) {
            Some(entry) if entry.state == Running || entry.inferred => entry,
            Some(_) => return,
            // One with no type is the CLI's own, such as the one that compacts.
            None if r#type.is_empty() => return,
            None => self.add(id, r#type, state, step.now),
        };
        entry.state = state;
        entry.inferred = false;
        step.record(Fact::SubagentEnded {
            id: id.into(),
            r#type: entry.r#type.clone(),
            state,
            inferred: false,
        });
    }

    /// At the end of a turn the CLI lists what goes on, which makes up for any start or stop that was lost.
    fn reconcile(&mut self, tasks: &[BackgroundTask], step: &mut Step) {
        let going_on = || tasks.iter().filter(|task| task.r#type == "subagent" && task.status == "running");
        self.infer_ends(Completed, |entry| !going_on().any(|task| task.id == entry.id), step);
        for task in going_on() {
            if let Some(entry) = self.find(&task.id) {
                entry.in_background = true;
                entry.heard_at = step.now;
            } else {
                let r#type = task.agent_type.clone().unwrap_or_default();
                self.add(&task.id, &r#type, Running, step.now).in_background = true;
                step.record(Fact::SubagentStarted { id: task.id.clone(), r#type });
            }
        }
    }

    fn infer_ends(&mut self, state: SubagentState, has_ended: impl Fn(&Entry) -> bool, step: &mut Step) {
        for entry in self.entries.iter_mut().filter(|entry| entry.state == Running && has_ended(entry)) {
            entry.state = state;
            entry.inferred = true;
            let (id, r#type) = (entry.id.clone(), entry.r#type.clone());
            step.record(Fact::SubagentEnded { id, r#type, state, inferred: true });
        }
    }
}
