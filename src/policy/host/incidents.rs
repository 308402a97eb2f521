//! Agents that fail together, because their API has.
//!
//! One of them, the scout, goes on getting remedies, and the rest are held until any gets an answer. An
//! incident is nothing but the roles of its agents, so it is stored whenever they are.

use std::time::Duration;

use crate::model::{Fact, Kind, Name, Phase, Topic, Trouble, text};
use crate::policy::keyboard::safety;
use crate::policy::lasting::Lasting;
use crate::policy::record::stored_as;
use crate::policy::run::Run;
use crate::policy::stage::Stage;
use crate::policy::step::Context;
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

/// An agent that has trouble with its API.
pub struct Troubled<'a> {
    outage: &'a Outage,
    stage: &'a Stage,
    lasting: &'a Lasting,
    context: &'a Context,
}

impl<'a> Troubled<'a> {
    pub fn of(stage: &'a Stage, lasting: &'a Lasting, context: &'a Context) -> Option<Self> {
        Some(Self { outage: lasting.api.outage.as_ref()?, stage, lasting, context })
    }

    fn name(&self) -> Name {
        self.context.spec().name.clone()
    }

    /// What the agents of one incident have in common.
    fn cause(&self) -> (Kind, Trouble) {
        (self.context.spec().settings.kind, self.outage.trouble)
    }

    fn assign(&self, role: Option<Role>) -> Ruling {
        Ruling::Assign(self.name(), role)
    }

    /// Whether the agent has dropped out of its incident without an answer.
    fn has_left(&self) -> bool {
        let (phase, run) = (self.context.phase(), self.stage.live());
        let has_nothing_to_try =
            phase.is_idle() && self.context.trouble().is_none() && !run.is_some_and(Run::is_typing);
        let has_never_come_up =
            phase == Phase::Unknown && !run.is_some_and(|run| run.activity().startup().has_opened());
        phase.is_final() || ((has_nothing_to_try || has_never_come_up) && !self.outage.is_over)
    }

    /// Whether the agent would try its API again if an incident let it.
    fn would_try_again(&self, now: Moment) -> bool {
        let is_trying = match self.stage.live().map(|run| run.subject_at(self.lasting, self.context, now)) {
            Some(run) if safety::require_no_person(&run).is_err() || run.remedies.hindrance().is_some() => {
                false
            }
            // No remedy is applied to a run of which nothing is known.
            Some(run) if run.phase() == Phase::Unknown => false,
            Some(run) => run.trouble().is_some() || self.lasting.conversation.is_cut_short(),
            None => matches!(self.stage, Stage::Backoff { .. }),
        };
        is_trying && self.context.restraint().is_none() && !self.lasting.detectors.limit.is_met()
    }
}

/// Opens and closes incidents, and says who is held.
pub fn review_incidents<'a>(agents: impl Iterator<Item = &'a Agent>, now: Moment) -> Vec<Ruling> {
    let mut troubled: Vec<_> = agents.filter_map(Agent::as_troubled).collect();
    let mut rulings = Vec::new();
    while let Some(cause) = troubled.first().map(Troubled::cause) {
        let alike: Vec<_> = troubled.extract_if(.., |other| other.cause() == cause).collect();
        review(alike, now, &mut rulings);
    }
    rulings
}

/// Reviews the agents of one kind that have the same trouble.
fn review(alike: Vec<Troubled>, now: Moment, rulings: &mut Vec<Ruling>) {
    let is_open = alike.iter().any(|agent| agent.outage.is_in_incident());
    let is_fresh = |outage: &Outage| outage.role == Role::Alone && now - outage.found_at <= WINDOW;
    let concerned = alike.into_iter().filter(|agent| agent.outage.is_in_incident() || is_fresh(agent.outage));
    let (gone, members): (Vec<_>, Vec<_>) = concerned.partition(Troubled::has_left);
    let Some(first) = members.first().or(gone.first()) else { return };
    if !is_open && members.len() < FEWEST_AGENTS {
        return;
    }
    let (kind, trouble) = first.cause();
    let agents: Vec<_> = members.iter().map(Troubled::name).collect();
    rulings.extend(gone.iter().map(|agent| agent.assign(None)));

    let answered = members.iter().find(|member| member.outage.is_over);
    if answered.is_some() || members.is_empty() {
        let why =
            answered.map_or("its agents have all ended".into(), |it| format!("{} got an answer", it.name()));
        rulings.push(Ruling::Record(Fact::IncidentClosed { kind, why, agents }));
        let mut turn = now;
        for member in &members {
            turn = if member.outage.is_over { turn } else { turn + RELEASE_GAP };
            rulings.push(member.assign((!member.outage.is_over).then_some(Role::Released(turn))));
        }
        return;
    }
    if !is_open {
        let (count, why) = (text::count(agents.len(), &format!("{kind} agent")), first.outage.why.clone());
        let message = format!("{count} are {trouble} together, so one is tried and the rest wait: {why}");
        rulings.push(Ruling::Record(Fact::IncidentOpened { kind, why, agents }));
        rulings.push(Ruling::Record(Fact::Alert { on: Topic::Incident, message }));
    }
    let able = members.iter().filter(|member| member.would_try_again(now));
    let scout = able.min_by_key(|it| (it.outage.role != Role::Scout, it.outage.found_at)).map(Troubled::name);
    for member in &members {
        // With nobody able to try, nobody is held: whoever becomes able first must not have to wait.
        let role =
            if scout.as_ref().is_none_or(|scout| *scout == member.name()) { Role::Scout } else { Role::Held };
        rulings.extend((role != member.outage.role).then(|| member.assign(Some(role))));
    }
}
