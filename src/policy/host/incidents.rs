//! Agents that fail together, because their API has.
//!
//! One of them, the scout, goes on getting remedies, and the rest are held until any gets an answer. An
//! incident is nothing but the roles of its agents, so it is stored whenever they are.

use std::time::Duration;

use crate::model::{Fact, Name, Topic, Trouble, text};
use crate::policy::record::stored_as;
use crate::policy::{Agent, Moment};

const FEWEST_AGENTS: usize = 3;
const WINDOW: Duration = Duration::from_mins(1);
const RELEASE_GAP: Duration = Duration::from_secs(3);

/// How one agent's API is doing.
#[derive(Clone, Debug, Default)]
pub struct ApiHealth {
    outage: Option<Outage>,
}

/// An agent's trouble with its API, until the model answers it again.
#[derive(Clone, Debug)]
struct Outage {
    trouble: Trouble,
    why: String,
    found_at: Moment,
    role: Role,
    /// The model has answered, which the other agents of the incident have yet to learn.
    is_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Alone,
    Scout,
    Held,
    /// The incident is over, and this is the agent's turn.
    Released(Moment),
}

stored_as!(struct ApiHealth => ApiHealth { outage });
stored_as!(struct Outage => Outage { trouble, why, found_at, role, is_over });
stored_as!(enum Role => Role { Alone, Scout, Held, Released(turn) });

#[derive(Clone, Debug, PartialEq)]
pub enum Ruling {
    /// To be passed to [`Agent::assign`].
    Assign(Name, Option<Role>),
    Record(Fact),
}

impl Outage {
    fn is_in_incident(&self) -> bool {
        matches!(self.role, Role::Scout | Role::Held)
    }
}

impl ApiHealth {
    pub fn has_outage(&self) -> bool {
        self.outage.is_some()
    }

    pub fn is_in_incident(&self) -> bool {
        self.outage.as_ref().is_some_and(Outage::is_in_incident)
    }

    /// The moment from which an incident lets the agent's remedies through. Nothing while it holds them.
    pub fn released_at(&self) -> Option<Moment> {
        match self.outage.as_ref().map(|outage| outage.role) {
            Some(Role::Held) => None,
            Some(Role::Released(at)) => Some(at),
            Some(Role::Alone | Role::Scout) | None => Some(Moment::default()),
        }
    }

    pub fn note_fault(&mut self, trouble: Trouble, why: String, now: Moment) {
        if !self.is_in_incident() {
            self.outage = Some(Outage { trouble, why, found_at: now, role: Role::Alone, is_over: false });
        }
    }

    pub fn note_answer(&mut self) {
        match &mut self.outage {
            Some(outage) if outage.is_in_incident() => outage.is_over = true,
            _ => self.outage = None,
        }
    }

    pub fn assign(&mut self, role: Option<Role>) {
        self.outage = self.outage.take().zip(role).map(|(outage, role)| Outage { role, ..outage });
    }
}

/// Whether the agent has dropped out of its incident without an answer.
fn has_left(agent: &Agent, outage: &Outage) -> bool {
    agent.phase().is_final() || ((agent.is_left_idle() || agent.has_never_come_up()) && !outage.is_over)
}

/// Opens and closes incidents, and says who is held.
pub fn review_incidents<'a>(agents: impl Iterator<Item = &'a Agent>, now: Moment) -> Vec<Ruling> {
    let mut troubled: Vec<_> =
        agents.filter_map(|agent| Some((agent, agent.api().outage.as_ref()?))).collect();
    let cause = |(agent, outage): &(&Agent, &Outage)| (agent.spec().settings.kind, outage.trouble);
    let mut rulings = Vec::new();
    while let Some(first) = troubled.first().map(cause) {
        let alike: Vec<_> = troubled.extract_if(.., |other| cause(other) == first).collect();
        review(&alike, now, &mut rulings);
    }
    rulings
}

/// Reviews the agents of one kind that have the same trouble.
fn review(alike: &[(&Agent, &Outage)], now: Moment, rulings: &mut Vec<Ruling>) {
    let is_open = alike.iter().any(|(_, outage)| outage.is_in_incident());
    let is_fresh = |outage: &Outage| outage.role == Role::Alone && now - outage.found_at <= WINDOW;
    let concerned = alike.iter().filter(|(_, outage)| outage.is_in_incident() || is_fresh(outage));
    let (gone, members): (Vec<_>, Vec<_>) = concerned.partition(|(agent, outage)| has_left(agent, outage));
    let Some((first, outage)) = members.first().or(gone.first()) else { return };
    if !is_open && members.len() < FEWEST_AGENTS {
        return;
    }
    let name = |(agent, _): &(&Agent, &Outage)| agent.spec().name.clone();
    let (kind, agents) = (first.spec().settings.kind, members.iter().map(name).collect::<Vec<_>>());
    rulings.extend(gone.iter().map(|member| Ruling::Assign(name(member), None)));

    let answered = members.iter().find(|(_, outage)| outage.is_over);
    if answered.is_some() || members.is_empty() {
        let why =
            answered.map_or("its agents have all ended".into(), |it| format!("{} got an answer", name(it)));
        rulings.push(Ruling::Record(Fact::IncidentClosed { kind, why, agents }));
        let mut turn = now;
        for member in &members {
            turn = if member.1.is_over { turn } else { turn + RELEASE_GAP };
            rulings.push(Ruling::Assign(name(member), (!member.1.is_over).then_some(Role::Released(turn))));
        }
        return;
    }
    if !is_open {
        let (count, why) = (text::count(agents.len(), &format!("{kind} agent")), outage.why.clone());
        let message =
            format!("{count} are {} together, so one is tried and the rest wait: {why}", outage.trouble);
        rulings.push(Ruling::Record(Fact::IncidentOpened { kind, why, agents }));
        rulings.push(Ruling::Record(Fact::Alert { on: Topic::Incident, message }));
    }
    let able = members.iter().filter(|(agent, _)| agent.would_try_again(now));
    let scout = able.min_by_key(|(_, outage)| (outage.role != Role::Scout, outage.found_at)).map(name);
    for member in &members {
        // With nobody able to try, nobody is held: whoever becomes able first must not have to wait.
        let role =
            if scout.as_ref().is_none_or(|scout| *scout == name(member)) { Role::Scout } else { Role::Held };
        rulings.extend((role != member.1.role).then(|| Ruling::Assign(name(member), Some(role))));
    }
}
