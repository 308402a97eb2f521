//! An account of what happened: a fold over the event log. Only `sources` has I/O or a clock.
//!
//! Scripts read these types as JSON: add to them, and rename nothing.

mod episode;
mod ledger;
mod sources;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

pub use self::episode::{Episode, Verdict};
use self::ledger::Ledger;
pub use self::sources::compile;
use crate::model::{
    AgentView, Decision, Event, Fact, Kind, LastTurn, Name, Phase, Question, Task, Topic, Trouble, Usage,
    units,
};

/// Of each list only the latest this many are kept, so that memory does not grow with the log.
const MOST_LISTED: usize = 100;

#[derive(Debug, Serialize)]
pub struct Report {
    pub since: Timestamp,
    pub until: Timestamp,
    /// The tasks that were begun, ended or waiting in that time, by agent and in order.
    pub tasks: Vec<Task>,
    /// The agents that need a person come first.
    pub agents: Vec<Account>,
    pub incidents: Vec<Incident>,
    /// Trouble of sheepdog's own, such as a daemon that was replaced.
    pub notices: Vec<Notice>,
    /// The report's agents were asked for by name.
    #[serde(skip)]
    pub is_selection: bool,
}

/// One agent's part.
#[derive(Debug, Serialize)]
pub struct Account {
    pub name: Name,
    /// `run` made its name up.
    pub unnamed: bool,
    pub needs_you: bool,
    /// These seven are how things stand at the end.
    pub phase: Phase,
    pub phase_since: Timestamp,
    pub detail: Option<String>,
    pub trouble: Option<Trouble>,
    pub question: Option<Question>,
    pub reset_at: Option<Timestamp>,
    pub last_turn: Option<LastTurn>,
    pub usage: Option<Usage>,
    /// How many of its tasks are waiting.
    pub queued: usize,
    pub time: Times,
    pub decision_count: usize,
    pub decisions: Vec<Decided>,
    pub restarts: usize,
    pub trouble_count: usize,
    pub troubles: Vec<Episode>,
    pub reaped_count: usize,
    pub reaped: Vec<Reaped>,
}

/// Where an agent's time went. No moment is counted twice, and none in a final phase.
#[derive(Debug, Default, Serialize)]
pub struct Times {
    #[serde(with = "units::length")]
    pub working: Duration,
    /// For a person.
    #[serde(with = "units::length")]
    pub waiting: Duration,
    #[serde(with = "units::length")]
    pub limited: Duration,
    #[serde(with = "units::length")]
    pub stuck: Duration,
    #[serde(with = "units::length")]
    pub idle: Duration,
    /// Starting, stopping, unknown, or between two runs with nothing wrong.
    #[serde(with = "units::length")]
    pub other: Duration,
}

/// A question that nobody answered within `answer_timeout`.
#[derive(Debug, Serialize)]
pub struct Decided {
    pub time: Timestamp,
    pub decision: Decision,
    pub question: String,
}

#[derive(Debug, Serialize)]
pub struct Reaped {
    pub time: Timestamp,
    pub pid: u32,
    pub command: String,
}

#[derive(Debug, Serialize)]
pub struct Incident {
    pub kind: Kind,
    pub why: String,
    pub agents: Vec<Name>,
    pub opened_at: Timestamp,
    pub closed_at: Option<Timestamp>,
}

#[derive(Debug, Serialize)]
pub struct Notice {
    pub time: Timestamp,
    pub message: String,
}

/// A report in the making. Events from before `since` only set the scene.
pub struct ReportBuilder {
    report: Report,
    ledgers: BTreeMap<Name, Ledger>,
}

impl ReportBuilder {
    pub fn new(since: Timestamp, until: Timestamp) -> Self {
        let report = Report {
            since,
            until,
            tasks: Vec::new(),
            agents: Vec::new(),
            incidents: Vec::new(),
            notices: Vec::new(),
            is_selection: false,
        };
        Self { report, ledgers: BTreeMap::new() }
    }

    /// Takes the next event of the log.
    pub fn take(&mut self, event: &Event) {
        let Some(fact) = event.fact() else { return };
        let Report { since, until, incidents, notices, .. } = &mut self.report;
        match (fact, &event.agent) {
            (Fact::IncidentOpened { kind, why, agents }, _) => {
                keep(incidents, Incident { kind, why, agents, opened_at: event.time, closed_at: None })
            }
            (Fact::IncidentClosed { kind, agents, .. }, _) => {
                if let Some(open) = incidents.iter_mut().rfind(|it| it.kind == kind && it.closed_at.is_none())
                {
                    open.closed_at = Some(event.time);
                    open.agents.extend(agents);
                    open.agents.sort();
                    open.agents.dedup();
                }
                incidents.retain(|incident| incident.closed_at.is_none_or(|closed| closed >= *since));
            }
            (Fact::Alert { on: Topic::Trouble | Topic::NeedsYou, message }, None) if event.time >= *since => {
                keep(notices, Notice { time: event.time, message })
            }
            (fact, Some(name)) => {
                let ledger =
                    self.ledgers.entry(name.clone()).or_insert_with(|| Ledger::new(name, *since, *until));
                ledger.take(event, fact);
            }
            _ => {}
        }
    }

    /// Takes a task that has not ended, which the log knows little or nothing of.
    pub fn add_open_task(&mut self, task: Task) {
        let Report { since, until, .. } = self.report;
        let ledger =
            self.ledgers.entry(task.agent.clone()).or_insert_with(|| Ledger::new(&task.agent, since, until));
        ledger.note_task(task);
    }

    /// Completes the report with the agents that exist now. If any are `named`, it covers only those.
    pub fn finish(self, agents: &[AgentView], named: &[Name]) -> Report {
        let Self { mut report, mut ledgers } = self;
        for agent in agents {
            let new = || Ledger::new(&agent.name, report.since, report.until);
            ledgers.entry(agent.name.clone()).or_insert_with(new).add_current_state(agent);
        }
        ledgers.retain(
            |name, ledger| if named.is_empty() { ledger.is_of_interest() } else { named.contains(name) },
        );
        report.tasks = ledgers.values_mut().flat_map(Ledger::take_tasks).collect();
        report.agents = ledgers.into_values().map(Ledger::close).collect();
        report.agents.sort_by_key(|agent| (!agent.needs_you, agent.is_quiet()));
        if !named.is_empty() {
            report.incidents.retain(|incident| incident.agents.iter().any(|name| named.contains(name)));
            report.notices.clear();
            report.is_selection = true;
        }
        report
    }
}

impl Account {
    /// Whether there is nothing to tell but where its time went.
    pub fn is_quiet(&self) -> bool {
        !self.needs_you
            && !self.had_trouble()
            && self.reaped_count + self.decision_count == 0
            && self.phase != Phase::Limited
    }

    pub fn had_trouble(&self) -> bool {
        self.trouble_count > 0 || self.phase == Phase::Failed
    }
}

fn keep<T>(list: &mut Vec<T>, item: T) {
    list.drain(..list.len().saturating_sub(MOST_LISTED - 1));
    list.push(item);
}
