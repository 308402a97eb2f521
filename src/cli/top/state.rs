//! What `top` knows, and how updates change it.

use std::collections::BTreeMap;

use super::answering::Answering;
use crate::cli::listing::agent_display;
use crate::cli::listing::table::Cell;
use crate::cli::print::{BAD, GOOD};
use crate::fleet::Host;
use crate::model::{AgentView, Event, Explanation, Name, Question};

#[derive(Default)]
pub struct Top {
    /// In the order of `ls`; missing until the first list has come.
    pub agents: Option<Vec<AgentView>>,
    /// Only with `--fleet`. Their agents have been moved to `agents`.
    pub hosts: Option<Vec<Host>>,
    /// Why the list is not live, if it is not.
    pub outage: Option<String>,
    pub filter: String,
    /// An agent's host and name, and not a row, because rows move.
    pub selected: Option<(Option<Name>, Name)>,
    pub details: Option<Details>,
    pub mode: Mode,
    pub explains: bool,
    pub is_zoomed: bool,
    /// Shown until the next key.
    pub message: Option<Cell>,
    /// Prompts that were put aside or refused.
    pub drafts: BTreeMap<Name, String>,
    pub orders_out: usize,
    /// The first visible row, and how many rows are visible, as of the last frame.
    pub window: (usize, usize),
}

/// What keys mean at the moment. A mode that acts holds its own agent and question, so that no update can
/// redirect the action.
#[derive(Debug, Default, PartialEq)]
pub enum Mode {
    #[default]
    Browsing,
    Help,
    Filtering,
    /// An attach ended by itself, and the person may still be typing at the agent.
    AttachEnded(String),
    Writing {
        name: Name,
        text: String,
    },
    Answering(Answering),
    Confirming(Order),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub name: Name,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Send(String),
    Answer { id: String, option: String, force: bool },
    Pause,
    Unpause,
    Restart,
    Stop,
}

/// The agent whose details are wanted.
#[derive(Clone, PartialEq)]
pub struct Focus {
    pub host: Option<Name>,
    pub name: Name,
    pub explains: bool,
}

#[derive(Clone, PartialEq)]
pub struct Details {
    pub host: Option<Name>,
    pub name: Name,
    pub screen: Result<Vec<String>, String>,
    pub events: Vec<Event>,
    pub explanation: Option<Result<Explanation, String>>,
}

pub enum Update {
    Fleet { agents: Vec<AgentView>, outage: Option<String> },
    Hosts(Result<Vec<Host>, String>),
    Details(Box<Details>),
    Outcome(Order, Result<(), String>),
}

impl Order {
    /// The messages to show while the order is under way, and when it is done.
    pub fn words(&self) -> (String, String) {
        let name = &self.name;
        match &self.action {
            Action::Send(_) => (format!("sending to {name}…"), format!("sent to {name}")),
            Action::Answer { option, .. } => {
                (format!("answering {name}…"), format!("answered {name}: {option}"))
            }
            Action::Pause => (
                format!("pausing {name}…"),
                format!("no remedy is applied to {name} until p is pressed again"),
            ),
            Action::Unpause => (format!("unpausing {name}…"), format!("unpaused {name}")),
            Action::Restart => (format!("restarting {name}…"), format!("restarted {name}")),
            Action::Stop => (format!("stopping {name}…"), format!("stopped {name}")),
        }
    }
}

impl Top {
    /// The agents whose row contains every word of the filter.
    pub fn rows(&self) -> Vec<&AgentView> {
        let filter = self.filter.to_lowercase();
        let matches = |agent: &&AgentView| {
            let AgentView { name, kind, state, phase, .. } = agent;
            let marks = agent_display::marks(agent);
            let doing = agent_display::doing(agent, agent.since).1;
            let host = agent.host.as_ref().map_or("", Name::as_str);
            let row = format!("{host} {name} {kind} {state} {phase}{marks} {doing}").to_lowercase();
            filter.split_whitespace().all(|word| row.contains(word))
        };
        self.agents.iter().flatten().filter(|agent| filter.is_empty() || matches(agent)).collect()
    }

    pub fn agent(&self, name: &Name) -> Option<&AgentView> {
        self.agents.iter().flatten().find(|agent| agent.name == *name)
    }

    pub fn selected_agent(&self) -> Option<&AgentView> {
        self.agents.iter().flatten().find(|agent| self.is_selected(agent))
    }

    fn is_selected(&self, agent: &AgentView) -> bool {
        self.selected.as_ref().is_some_and(|(host, name)| (host, name) == (&agent.host, &agent.name))
    }

    pub fn selected_row(&self) -> Option<usize> {
        self.rows().iter().position(|agent| self.is_selected(agent))
    }

    /// Selects that row, or the last.
    pub fn select(&mut self, row: usize) {
        let rows = self.rows();
        self.selected = rows.get(row).or(rows.last()).map(|agent| (agent.host.clone(), agent.name.clone()));
    }

    pub fn focus(&self) -> Option<Focus> {
        self.selected.clone().map(|(host, name)| Focus { host, name, explains: self.explains })
    }

    pub fn is_still_asked(&self, name: &Name, question: &Question) -> bool {
        self.agent(name).and_then(|agent| agent.question.as_ref()).is_some_and(|now| now.id == question.id)
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Fleet { mut agents, outage } => {
                let row = self.selected_row().unwrap_or(0);
                agent_display::sort(&mut agents);
                self.drafts.retain(|name, _| agents.iter().any(|agent| agent.name == *name));
                self.agents = Some(agents);
                self.outage = outage;
                if self.selected_row().is_none() {
                    self.select(row);
                }
            }
            Update::Hosts(Ok(mut hosts)) => {
                let agents = hosts.iter_mut().flat_map(|host| std::mem::take(&mut host.agents)).collect();
                self.hosts = Some(hosts);
                self.apply(Update::Fleet { agents, outage: None });
            }
            Update::Hosts(Err(why)) => self.outage = Some(why),
            Update::Details(details) => self.details = Some(*details),
            Update::Outcome(order, result) => {
                self.orders_out -= 1;
                self.message = Some(match (result, &order.action) {
                    (Ok(()), _) => (GOOD, order.words().1),
                    (Err(why), Action::Send(text)) => {
                        self.drafts.insert(order.name, text.clone());
                        (BAD, format!("{why}; s brings your text back"))
                    }
                    (Err(why), _) => (BAD, why),
                });
            }
        }
    }
}
