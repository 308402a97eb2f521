//! Requests that have not been answered: those that wait for something to happen, and those whose answer waits
//! for the next commit.

use serde::Serialize;

use super::agents::Entry;
use super::input::{Asker, Reply};
use super::journal::Journal;
use crate::model::{Check, Identity, Name, Orphan, Phase, RunId};
use crate::policy::{Agent, CannotType, ScanPurpose, Slots};
use crate::protocol::api::{Code, Refusal};
use crate::state::home::Home;

#[derive(Default)]
pub struct Waiters {
    waiting: Vec<(Awaited, Asker)>,
    replies: Vec<(Asker, Reply)>,
}

pub enum Awaited {
    /// A run other than `old` has been executed, or none will be.
    Executed { name: Name, old: Option<RunId> },
    /// The agent has a keeper to attach to, or will have none.
    Keeper(Name),
    /// The agent's processes and its keeper are gone.
    Rest(Name),
    /// The agent is idle, and is then restarted.
    Idle { name: Name, fresh: bool },
    /// Each of these agents has been in one of the phases.
    Phase { names: Vec<Name>, until: Vec<Phase> },
    /// None of these agents has a task left. `failures` is about those that have been struck off.
    Tasks { names: Vec<Name>, failures: Vec<String> },
    /// A scan for this purpose has been judged, and with `has_begun` its reaping is under way.
    Orphans { purpose: ScanPurpose, has_begun: bool },
    /// A prompt or an answer has been typed.
    Sent(Name),
    /// A probe has a result.
    Checked(Name),
    /// There are events after this one. Without `wait`, only the next commit is waited for.
    Events { agent: Option<Name>, after: u64, wait: bool },
    /// The process holds the slot.
    Slot { slot: Name, process: Identity },
}

impl Waiters {
    pub fn add(&mut self, awaited: Awaited, asker: Asker) {
        self.waiting.retain(|(_, asker)| !asker.is_closed());
        self.waiting.push((awaited, asker));
    }

    /// The reply goes out after the next commit.
    pub fn reply(&mut self, asker: Asker, reply: Reply) {
        self.replies.push((asker, reply));
    }

    pub fn has_replies(&self) -> bool {
        !self.replies.is_empty()
    }

    pub fn send_replies(&mut self) {
        for (asker, reply) in self.replies.drain(..) {
            let _ = asker.send(reply);
        }
    }

    /// Replies to each waiter that `answer` has an answer for.
    fn settle(&mut self, mut answer: impl FnMut(&mut Awaited) -> Option<Reply>) {
        for (mut awaited, asker) in std::mem::take(&mut self.waiting) {
            match answer(&mut awaited) {
                Some(reply) => self.replies.push((asker, reply)),
                None => self.waiting.push((awaited, asker)),
            }
        }
    }

    /// Answers those that were waiting for what the agent is now. `entry` is `None` if it has been removed.
    pub fn review(&mut self, changed: &Name, entry: Option<&Entry>, home: &Home, is_store_failing: bool) {
        let view_if = |is_met: &dyn Fn(&Entry) -> bool| match entry {
            Some(entry) => is_met(entry).then(|| json(&entry.view(home))),
            None => Some(Err(Refusal::no_such_agent(changed))),
        };
        self.settle(|awaited| match awaited {
            Awaited::Executed { name, old } if name == changed => view_if(&|entry| {
                let agent = entry.agent();
                agent.phase().is_final() || (agent.run_id() != old.as_ref() && agent.was_executed())
            }),
            Awaited::Keeper(name) if name == changed => {
                view_if(&|entry| entry.link().is_ready() || entry.agent().phase().is_final())
            }
            Awaited::Rest(name) if name == changed => view_if(&|entry| {
                let phase = entry.agent().phase();
                let is_going = phase == Phase::Stopping || entry.link().is_closing();
                // Without a store the keeper is never told that it may go.
                !is_going || (phase.is_final() && is_store_failing)
            }),
            Awaited::Phase { names, until } if names.contains(changed) => {
                let Some(entry) = entry else { return Some(Err(Refusal::no_such_agent(changed))) };
                let phase = entry.agent().phase();
                // Whoever would not settle for a busy agent is waiting for its turn to be over.
                let awaits_turn = !until.iter().any(|phase| phase.is_busy());
                let is_passing = entry.agent().is_about_to_go_on() || entry.agent().is_idle_in_doubt();
                if until.contains(&phase) && !(awaits_turn && is_passing) {
                    names.retain(|name| name != changed);
                    return names.is_empty().then(|| json(&()));
                }
                phase.is_final().then(|| {
                    let why = entry.view(home).detail.unwrap_or_default();
                    Err(Code::Ended.because(format!("`{changed}` is {phase}: {why}")))
                })
            }
            Awaited::Tasks { names, failures } if names.contains(changed) => {
                let Some(entry) = entry else { return Some(Err(Refusal::no_such_agent(changed))) };
                let (agent, phase) = (entry.agent(), entry.agent().phase());
                if !phase.is_final() && (agent.has_tasks_left() || agent.is_concluding()) {
                    return None;
                }
                let is_cut_off = phase == Phase::Failed || agent.has_tasks_left();
                let why = if is_cut_off { entry.view(home).detail } else { agent.failed_tasks() };
                failures.extend(why.map(|why| format!("`{changed}` is {phase}: {why}")));
                names.retain(|name| name != changed);
                names.is_empty().then(|| match failures.is_empty() {
                    true => json(&()),
                    false => Err(Code::Ended.because(failures.join("\n"))),
                })
            }
            _ => None,
        });
    }

    /// If a `restart --when-idle` is due, returns whether it is fresh. The client then waits for the new run.
    pub fn take_due_restart(&mut self, changed: &Name, agent: &Agent) -> Option<bool> {
        if agent.is_idle_in_doubt() || !(agent.phase().is_idle() || agent.phase().is_final()) {
            return None;
        }
        let (index, fresh) =
            self.waiting.iter().enumerate().find_map(|(index, (awaited, _))| match awaited {
                Awaited::Idle { name, fresh } if name == changed => Some((index, *fresh)),
                _ => None,
            })?;
        let (_, asker) = self.waiting.remove(index);
        if agent.phase().is_final() || asker.is_closed() {
            self.reply(asker, Err(Refusal::not_running(changed)));
            return None;
        }
        self.add(Awaited::Executed { name: changed.clone(), old: agent.run_id().cloned() }, asker);
        Some(fresh)
    }

    pub fn answer_send(&mut self, sent_to: &Name, result: Result<(), CannotType>) {
        let reply = result.map_err(|no| refuse_to_type(sent_to, no)).and_then(|()| json(&()));
        self.settle(|awaited| {
            matches!(awaited, Awaited::Sent(name) if name == sent_to).then(|| reply.clone())
        });
    }

    pub fn answer_checks(&mut self, checked: &Name, check: &Check) {
        self.settle(|awaited| {
            matches!(awaited, Awaited::Checked(name) if name == checked).then(|| json(check))
        });
    }

    /// Each `orphans --reap` that is waiting has had its scan.
    pub fn note_reaping_began(&mut self) {
        for (awaited, _) in &mut self.waiting {
            if let Awaited::Orphans { purpose: ScanPurpose::Reap, has_begun } = awaited {
                *has_begun = true;
            }
        }
    }

    pub fn awaits_reaping(&self) -> bool {
        self.waiting.iter().any(|(awaited, _)| matches!(awaited, Awaited::Orphans { has_begun: true, .. }))
    }

    pub fn answer_orphans(&mut self, served: ScanPurpose, orphans: Result<Vec<Orphan>, Refusal>) {
        self.settle(|awaited| match awaited {
            Awaited::Orphans { purpose, has_begun } if *purpose == served => {
                let is_ready = *has_begun || served == ScanPurpose::Look || orphans.is_err();
                is_ready.then(|| orphans.clone().and_then(|orphans| json(&orphans)))
            }
            _ => None,
        });
    }

    pub fn grant_slots(&mut self, slots: &Slots) {
        self.settle(|awaited| match awaited {
            Awaited::Slot { slot, process } => slots.is_held_by(slot, process).then(|| json(&())),
            _ => None,
        });
    }

    /// For those that read the event log. `are_new` says that a commit has just added to it.
    pub fn answer_followers(&mut self, journal: &Journal, are_new: bool) {
        self.settle(|awaited| match awaited {
            Awaited::Events { wait: true, .. } if !are_new => None,
            Awaited::Events { agent, after, wait } => match journal.events_after(agent.as_ref(), *after) {
                Ok(events) if events.is_empty() && *wait => None,
                page => Some(page.and_then(|events| json(&events))),
            },
            _ => None,
        });
    }
}

pub fn json(value: &impl Serialize) -> Reply {
    serde_json::value::to_raw_value(value).map_err(|error| Code::Error.because(error.to_string()))
}

pub fn refuse_to_type(name: &Name, no: CannotType) -> Refusal {
    Refusal {
        outlook: Some(no.outlook),
        ..Code::UnsafeToType.because(format!("cannot type at `{name}`: {}", no.why))
    }
}
