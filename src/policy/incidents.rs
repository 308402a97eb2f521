//! Agents that fail together, because their API has.
//!
//! One of them, the scout, goes on being remedied, and the rest are held until any gets an answer. An
//! incident is nothing but the roles of its agents, so it is stored whenever they are.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::{Agent, Stage};
use super::life::{Life, Step};
use super::{Action, Moment, Now};
use crate::model::{Fact, Name, Phase, Topic, Trouble, text};

const FEWEST_AGENTS: usize = 3;
const WINDOW: Duration = Duration::from_mins(1);
const RELEASE_GAP: Duration = Duration::from_secs(3);

/// An agent's trouble with its API, until the model answers it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Outage {
    trouble: Trouble,
    why: String,
    found_at: Moment,
    role: Role,
    is_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Alone,
    Scout,
    Held,
    /// Its incident is over, and this is its turn.
    Released(Moment),
}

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

impl Life {
    pub fn is_in_incident(&self) -> bool {
        self.outage.as_ref().is_some_and(Outage::is_in_incident)
    }

    /// The moment from which an incident lets its remedies through. Nothing while it holds them.
    pub fn released_at(&self) -> Option<Moment> {
        match self.outage.as_ref().map(|outage| outage.role) {
            Some(Role::Held) => None,
            Some(Role::Released(at)) => Some(at),
            _ => Some(Moment::default()),
        }
    }

    pub fn note_model_answered(&mut self) {
        self.limit = None;
        self.outage.take_if(|outage| !outage.is_in_incident());
        self.outage.iter_mut().for_each(|outage| outage.is_over = true);
    }
}

impl Step<'_> {
    pub fn note_outage(&mut self, trouble: Trouble, why: &str) {
        if !self.life.is_in_incident() {
            let (found_at, role) = (self.now, Role::Alone);
            self.life.outage = Some(Outage { trouble, why: why.into(), found_at, role, is_over: false });
        }
    }
}

impl Agent {
    pub fn assign(&mut self, role: Option<Role>, now: Now) -> Vec<Action> {
        self.step(now, |_, step| {
            let outage = step.life.outage.take();
            step.life.outage = outage.zip(role).map(|(outage, role)| Outage { role, ..outage });
        })
    }

    /// Whether [`review_incidents`] has anything to weigh for it.
    pub fn has_outage(&self) -> bool {
        self.life.outage.is_some()
    }

    /// Whether it has ended, or been left at its prompt with nothing to try again.
    fn has_left(&self, outage: &Outage) -> bool {
        let is_left_idle = self.phase() == Phase::Idle && self.life.trouble.is_none() && !outage.is_over;
        let is_at_keys = matches!(&self.stage, Stage::Live(run) if run.is_at_keys());
        self.phase().is_final() || (is_left_idle && !is_at_keys)
    }

    /// Whether it would try its API again if it were let.
    fn can_scout(&self, now: Moment) -> bool {
        let life = &self.life;
        let is_trying = match &self.stage {
            Stage::Live(run) if run.sign_of_a_person(life, now).is_some() || run.is_held_back() => false,
            Stage::Live(_) => life.trouble.is_some() || life.conversation.cut_short,
            Stage::Backoff { .. } => true,
            Stage::Limited { .. } | Stage::Ended { .. } => false,
        };
        is_trying && life.restraint().is_none() && life.limit.is_none()
    }
}

/// Opens and closes incidents, and says who is held.
pub fn review_incidents<'a>(agents: impl Iterator<Item = &'a Agent>, now: Moment) -> Vec<Ruling> {
    let mut troubled: Vec<_> =
        agents.filter_map(|agent| Some((agent, agent.life.outage.as_ref()?))).collect();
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
    let (gone, members): (Vec<_>, Vec<_>) = concerned.partition(|(agent, outage)| agent.has_left(outage));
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
    let able = members.iter().filter(|(agent, _)| agent.can_scout(now));
    let scout = able.min_by_key(|(_, outage)| (outage.role != Role::Scout, outage.found_at)).map(name);
    for member in &members {
        // With nobody able to try, nobody is held: whoever becomes able first must not have to wait.
        let role =
            if scout.as_ref().is_none_or(|scout| *scout == name(member)) { Role::Scout } else { Role::Held };
        rulings.extend((role != member.1.role).then(|| Ruling::Assign(name(member), Some(role))));
    }
}
