//! Slots: counted leases, first come first served, freed the moment their holder ends.
//!
//! Subagents take and free theirs through the event log, so every way for one to end frees its slot.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Fact, Identity, Name, SlotSettings, SlotView, SubagentState, text};
use crate::policy::{Moment, Signal};

/// How long a place is kept for a subagent that the gate let through and that has not started.
const RESERVATION: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Slots {
    /// Only those that are in use.
    slots: BTreeMap<Name, Slot>,
    #[serde(skip)]
    configured: BTreeMap<Name, SlotSettings>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Slot {
    capacity: NonZeroU32,
    holders: Vec<Claim>,
    waiting: VecDeque<Claim>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Claim {
    Command {
        process: Identity,
        command: String,
    },
    Subagent {
        agent: Name,
        id: String,
    },
    /// Without it, two subagents asked for at once would both pass the gate.
    Reserved {
        agent: Name,
        tool: String,
        r#type: String,
        until: Moment,
    },
}

/// An event, and the agent that it is about.
pub type Logged = (Option<Name>, Fact);

impl Claim {
    fn describe(&self) -> String {
        match self {
            Self::Command { process, command } => format!("pid {} ({command})", process.pid),
            Self::Subagent { agent, id } => format!("subagent {id} of {agent}"),
            Self::Reserved { agent, r#type, .. } => format!("a {type} subagent that {agent} is starting"),
        }
    }

    fn is_of(&self, owner: &Identity) -> bool {
        matches!(self, Self::Command { process, .. } if process == owner)
    }

    /// Reservations come and go without a word.
    fn log(&self, fact: impl FnOnce(String) -> Fact) -> Option<Logged> {
        match self {
            Self::Command { .. } => Some((None, fact(self.describe()))),
            Self::Subagent { agent, .. } => Some((Some(agent.clone()), fact(self.describe()))),
            Self::Reserved { .. } => None,
        }
    }
}

impl Slot {
    fn new(capacity: NonZeroU32) -> Self {
        Self { capacity, holders: Vec::new(), waiting: VecDeque::new() }
    }

    fn is_full(&self) -> bool {
        self.holders.len() >= self.capacity.get() as usize
    }

    fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.holders.iter().chain(&self.waiting)
    }
}

impl Slots {
    pub fn configure(&mut self, configured: BTreeMap<Name, SlotSettings>) -> Vec<Logged> {
        for (name, slot) in &mut self.slots {
            slot.capacity = configured.get(name).map_or(slot.capacity, |settings| settings.capacity);
        }
        self.configured = configured;
        self.release(|_| false)
    }

    /// Puts a process in line, unless it is there already.
    pub fn request(
        &mut self,
        name: &Name,
        capacity: Option<NonZeroU32>,
        process: Identity,
        command: String,
    ) -> Result<Vec<Logged>, String> {
        let settled =
            self.configured.get(name).map(|it| it.capacity).or(self.slots.get(name).map(|it| it.capacity));
        if let Some(settled) = settled.filter(|settled| capacity.is_some_and(|asked| asked != *settled)) {
            let source =
                if self.configured.contains_key(name) { "in config.toml" } else { "while it is in use" };
            return Err(format!("the slot `{name}` has a capacity of {settled} {source}"));
        }
        let capacity = settled.or(capacity).unwrap_or(NonZeroU32::MIN);
        let slot = self.slots.entry(name.clone()).or_insert_with(|| Slot::new(capacity));
        if !slot.claims().any(|claim| claim.is_of(&process)) {
            slot.waiting
                .push_back(Claim::Command { process, command: text::cut(&text::one_line(&command), 120) });
        }
        Ok(self.release(|_| false))
    }

    pub fn is_held_by(&self, name: &Name, process: &Identity) -> bool {
        self.slots.get(name).is_some_and(|slot| slot.holders.iter().any(|claim| claim.is_of(process)))
    }

    /// The processes whose exit has to be observed.
    pub fn processes(&self) -> impl Iterator<Item = &Identity> {
        self.slots.values().flat_map(Slot::claims).filter_map(|claim| match claim {
            Claim::Command { process, .. } => Some(process),
            _ => None,
        })
    }

    pub fn process_exited(&mut self, process: &Identity) -> Vec<Logged> {
        self.release(|claim| claim.is_of(process))
    }

    fn slots_for(&self, r#type: &str) -> Vec<(Name, NonZeroU32)> {
        let applies = |settings: &SlotSettings| settings.subagent_types.iter().any(|held| held == r#type);
        self.configured
            .iter()
            .filter(|(_, it)| applies(it))
            .map(|(name, it)| (name.clone(), it.capacity))
            .collect()
    }

    /// Keeps a place for a subagent that is about to start, or tells the model why there is none.
    pub fn gate(&mut self, agent: &Name, tool: &str, r#type: &str, now: Moment) -> Result<(), String> {
        let needed = self.slots_for(r#type);
        let full = needed
            .iter()
            .filter_map(|(name, _)| self.slots.get_key_value(name))
            .find(|(_, slot)| slot.is_full());
        if let Some((name, slot)) = full {
            let holders: Vec<_> = slot.holders.iter().map(Claim::describe).collect();
            return Err(format!(
                "No {type} subagent can start now: the slot `{name}` allows {} at a time, and is held by {}. \
                 Go on with other work or wait for one to finish, then try again.",
                slot.capacity,
                holders.join(", "),
            ));
        }
        for (name, capacity) in needed {
            let (agent, tool, r#type) = (agent.clone(), tool.into(), r#type.into());
            let claim = Claim::Reserved { agent, tool, r#type, until: now + RESERVATION };
            self.slots.entry(name).or_insert_with(|| Slot::new(capacity)).holders.push(claim);
        }
        Ok(())
    }

    /// Follows an agent's event. Nothing if it can have no bearing on any slot.
    pub fn follow(&mut self, owner: &Name, fact: &Fact) -> Option<Vec<Logged>> {
        Some(match fact {
            Fact::SubagentStarted { id, r#type } => self.seat(owner, id, r#type),
            _ if self.slots.is_empty() => return None,
            Fact::SubagentEnded { id, .. } => {
                self.release(|claim| *claim == Claim::Subagent { agent: owner.clone(), id: id.clone() })
            }
            Fact::RunExited { .. } => self.cancel_reservations(owner, None),
            _ => return None,
        })
    }

    /// The same for what its CLI says: a call that is over will start no subagent.
    pub fn follow_signal(&mut self, owner: &Name, signal: &Signal) -> Option<Vec<Logged>> {
        Some(match signal {
            _ if self.slots.is_empty() => return None,
            Signal::ToolEnded { id, backgrounded: None, .. } => {
                self.cancel_reservations(owner, Some(id.as_str()).filter(|id| !id.is_empty()))
            }
            Signal::TurnInterrupted | Signal::SubagentEnded { state: SubagentState::Cancelled, .. } => {
                self.cancel_reservations(owner, None)
            }
            _ => return None,
        })
    }

    /// Those for one tool call, or all that the agent has.
    fn cancel_reservations(&mut self, owner: &Name, call: Option<&str>) -> Vec<Logged> {
        self.release(|claim| match claim {
            Claim::Reserved { agent, tool, .. } => agent == owner && call.is_none_or(|id| id == tool),
            _ => false,
        })
    }

    /// One that got past the gate of a full slot is running already, so it goes to the head of the line.
    fn seat(&mut self, owner: &Name, id: &str, of_type: &str) -> Vec<Logged> {
        for (name, capacity) in self.slots_for(of_type) {
            let slot = self.slots.entry(name).or_insert_with(|| Slot::new(capacity));
            let is_its_place = |claim: &Claim| matches!(claim, Claim::Reserved { agent, r#type, .. } if agent == owner && r#type == of_type);
            slot.holders.iter().position(is_its_place).map(|place| slot.holders.remove(place));
            slot.waiting.push_front(Claim::Subagent { agent: owner.clone(), id: id.into() });
        }
        self.release(|_| false)
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        let until =
            |claim: &Claim| if let Claim::Reserved { until, .. } = claim { Some(*until) } else { None };
        self.slots.values().flat_map(|slot| &slot.holders).filter_map(until).min()
    }

    pub fn tick(&mut self, now: Moment) -> Vec<Logged> {
        self.release(|claim| matches!(claim, Claim::Reserved { until, .. } if *until <= now))
    }

    /// Drops the claims that are over, and fills every free place from the head of its line.
    fn release(&mut self, is_over: impl Fn(&Claim) -> bool) -> Vec<Logged> {
        let mut logged = Vec::new();
        self.slots.retain(|name, slot| {
            slot.waiting.retain(|claim| !is_over(claim));
            let freed = slot.holders.extract_if(.., |claim| is_over(claim));
            logged.extend(
                freed.filter_map(|claim| claim.log(|holder| Fact::SlotFreed { slot: name.clone(), holder })),
            );
            while !slot.is_full()
                && let Some(claim) = slot.waiting.pop_front()
            {
                logged.extend(claim.log(|holder| Fact::SlotTaken { slot: name.clone(), holder }));
                slot.holders.push(claim);
            }
            !slot.holders.is_empty()
        });
        logged
    }

    /// Those in use, and those in `config.toml`.
    pub fn views(&self) -> Vec<SlotView> {
        let mut all: BTreeMap<_, _> =
            self.configured.iter().map(|(name, it)| (name.clone(), Slot::new(it.capacity))).collect();
        all.extend(self.slots.clone());
        let view = |(name, slot): (Name, Slot)| SlotView {
            name,
            capacity: slot.capacity,
            holders: slot.holders.iter().map(Claim::describe).collect(),
            waiting: slot.waiting.iter().map(Claim::describe).collect(),
        };
        all.into_iter().map(view).collect()
    }
}
