//! Requests whose answer has to wait for something to happen.

use serde::Serialize;
use tokio::sync::oneshot;

use super::Reply;
use super::core::Core;
use super::record::{Entry, Link};
use crate::model::{Check, Event, Identity, Name, Orphan, Phase, RunId};
use crate::policy::{CannotType, Purpose};
use crate::protocol::api::{Code, Refusal};

/// The most events in one answer.
const PAGE: u32 = 1000;

pub struct Waiter {
    pub awaited: Awaited,
    pub asker: oneshot::Sender<Reply>,
}

pub enum Awaited {
    /// A run other than `old` has been executed, or none will be.
    Executed {
        name: Name,
        old: Option<RunId>,
    },
    Keeper(Name),
    /// Its tree and its keeper are gone.
    Rest(Name),
    /// It is idle, whereupon it is restarted.
    Idle {
        name: Name,
        fresh: bool,
    },
    /// Each of these has been in one of the phases.
    Phase {
        names: Vec<Name>,
        until: Vec<Phase>,
    },
    /// A look for this purpose has been judged, and with `has_begun` its reaping is under way.
    Orphans {
        purpose: Purpose,
        has_begun: bool,
    },
    Sent(Name),
    Checked(Name),
    /// Without `wait`, only for the next commit.
    Events {
        agent: Option<Name>,
        after: u64,
        wait: bool,
    },
    Slot {
        slot: Name,
        process: Identity,
    },
}

pub fn json(value: &impl Serialize) -> Reply {
    serde_json::value::to_raw_value(value).map_err(|error| Code::Error.because(error.to_string()))
}

impl Core {
    pub fn wait(&mut self, awaited: Awaited, asker: oneshot::Sender<Reply>) {
        self.waiters.retain(|waiter| !waiter.asker.is_closed());
        self.waiters.push(Waiter { awaited, asker });
    }

    /// Answers the waiters that `answer` has an answer for, after the next commit.
    fn settle(&mut self, mut answer: impl FnMut(&Self, &mut Awaited) -> Option<Reply>) {
        for mut waiter in std::mem::take(&mut self.waiters) {
            match answer(self, &mut waiter.awaited) {
                Some(reply) => self.batch.replies.push((waiter.asker, reply)),
                None => self.waiters.push(waiter),
            }
        }
    }

    /// Runs after every change of an agent, so that no phase is too short to be waited for.
    pub fn review_waiters(&mut self, changed: &Name) {
        self.settle(|core, awaited| {
            let (name, is_met): (&Name, &dyn Fn(&Entry) -> bool) = match awaited {
                Awaited::Executed { name, old } => (name, &|entry| {
                    let agent = entry.agent();
                    agent.phase().is_final() || (agent.run_id() != old.as_ref() && agent.was_executed())
                }),
                Awaited::Keeper(name) => (name, &|entry| {
                    let is_open = matches!(entry.link, Link::Open { .. }) && !entry.record.is_closing();
                    is_open || entry.agent().phase().is_final()
                }),
                Awaited::Rest(name) => (name, &|entry| {
                    let is_going = entry.agent().phase() == Phase::Stopping || entry.record.is_closing();
                    // Without a store the keeper is never told that it may go.
                    !is_going || (entry.agent().phase().is_final() && core.batch.retry_at.is_some())
                }),
                Awaited::Phase { names, until } => return core.review_phases(changed, names, until),
                _ => return None,
            };
            match core.agents.get(name).filter(|_| name == changed) {
                Some(entry) => is_met(entry).then(|| json(&entry.record.view(&core.home))),
                None => (name == changed).then(|| Err(Refusal::no_such_agent(name))),
            }
        });
        self.restart_if_idle(changed);
    }

    fn review_phases(&self, changed: &Name, names: &mut Vec<Name>, until: &[Phase]) -> Option<Reply> {
        if names.contains(changed) {
            let Some(entry) = self.agents.get(changed) else {
                return Some(Err(Refusal::no_such_agent(changed)));
            };
            match entry.agent().phase() {
                phase if until.contains(&phase) => names.retain(|name| name != changed),
                phase if phase.is_final() => {
                    let why = entry.record.view(&self.home).detail.unwrap_or_default();
                    return Some(Err(Code::Ended.because(format!("`{changed}` is {phase}: {why}"))));
                }
                _ => {}
            }
        }
        names.is_empty().then(|| json(&()))
    }

    fn restart_if_idle(&mut self, changed: &Name) {
        let Some(agent) = self.agents.get(changed).map(Entry::agent) else { return };
        let is_ready = agent.phase() == Phase::Idle || agent.phase().is_final();
        let is_due =
            |waiter: &Waiter| matches!(&waiter.awaited, Awaited::Idle { name, .. } if name == changed);
        let Some(index) = self.waiters.iter().position(is_due).filter(|_| is_ready) else { return };
        match self.waiters.remove(index) {
            Waiter { asker, .. } if agent.phase().is_final() => {
                self.batch.replies.push((asker, Err(Refusal::not_running(changed))));
            }
            Waiter { awaited: Awaited::Idle { fresh, .. }, asker } if !asker.is_closed() => {
                self.wait(Awaited::Executed { name: changed.clone(), old: agent.run_id().cloned() }, asker);
                self.change(changed, |agent, now| agent.restart(fresh, now));
            }
            _ => {}
        }
    }

    pub fn answer_send(&mut self, sent_to: &Name, result: Result<(), CannotType>) {
        let reply = result.map_err(|no| refuse_to_type(sent_to, no)).and_then(|()| json(&()));
        self.settle(|_, awaited| {
            matches!(awaited, Awaited::Sent(name) if name == sent_to).then(|| reply.clone())
        });
    }

    pub fn answer_checks(&mut self, checked: &Name, check: &Check) {
        self.settle(|_, awaited| {
            matches!(awaited, Awaited::Checked(name) if name == checked).then(|| json(check))
        });
    }

    /// The `--reap`s that are waiting have had their look.
    pub fn note_reaping_began(&mut self) {
        for waiter in &mut self.waiters {
            if let Awaited::Orphans { purpose: Purpose::Reap, has_begun } = &mut waiter.awaited {
                *has_begun = true;
            }
        }
    }

    pub fn awaits_reaping(&self) -> bool {
        self.waiters.iter().any(|waiter| matches!(waiter.awaited, Awaited::Orphans { has_begun: true, .. }))
    }

    pub fn answer_orphans(&mut self, served: Purpose, orphans: Result<Vec<Orphan>, Refusal>) {
        self.settle(|_, awaited| match awaited {
            Awaited::Orphans { purpose, has_begun } if *purpose == served => {
                let is_ready = *has_begun || served == Purpose::Look || orphans.is_err();
                is_ready.then(|| orphans.clone().and_then(|orphans| json(&orphans)))
            }
            _ => None,
        });
    }

    pub fn grant_slots(&mut self) {
        self.settle(|core, awaited| match awaited {
            Awaited::Slot { slot, process } => core.slots.is_held_by(slot, process).then(|| json(&())),
            _ => None,
        });
    }

    pub fn answer_followers(&mut self, are_new: bool) {
        self.settle(|core, awaited| match awaited {
            Awaited::Events { wait: true, .. } if !are_new => None,
            Awaited::Events { agent, after, wait } => match core.events_after(agent.as_ref(), *after) {
                Ok(events) if events.is_empty() && *wait => None,
                page => Some(page.and_then(|events| json(&events))),
            },
            _ => None,
        });
    }

    pub fn events_after(&self, agent: Option<&Name>, after: u64) -> Result<Vec<Event>, Refusal> {
        let advise =
            |error| Code::Error.because(format!("cannot read events: {error:#}; run `sheepdog doctor`"));
        self.store.events_after(agent, after, PAGE).map_err(advise)
    }
}

pub fn refuse_to_type(name: &Name, no: CannotType) -> Refusal {
    Refusal {
        outlook: Some(no.outlook),
        ..Code::UnsafeToType.because(format!("cannot type at `{name}`: {}", no.why))
    }
}
