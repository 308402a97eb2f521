//! What is stored of an agent, and what the daemon holds beside it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::backup::Revision;
use super::verdict::LastVerdict;
use crate::model::{AgentView, Identity, State};
use crate::policy::Agent;
use crate::protocol::keeper::{Command, ToKeeper};
use crate::state::home::Home;
use crate::state::lock;
use crate::state::store::Store;
use crate::sys::process::Process;

/// The policy's state, and how far the dealings with its keeper have got. They are committed
/// together, so that after a crash no report is applied twice and no command is lost.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub agent: Agent,
    pub keeper: Option<Identity>,
    pub last_report: u64,
    pub last_command: u64,
    /// The commands that the keeper has not said it applied.
    pub outbox: Vec<(u64, Command)>,
    /// The keeper has taken `Close`, so its going is no loss.
    pub closing: bool,
    /// Whether the last launch was on a terminal.
    pub has_terminal: Option<bool>,
    /// A watched agent's process, and those that have been seen below it.
    pub watched_process: Option<Identity>,
    pub descendants: Vec<Identity>,
    #[serde(default)]
    pub revision: Revision,
    /// The home that this record was copied from, until the agent is started here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original_home: Option<String>,
}

pub struct Entry {
    pub record: Record,
    pub link: Link,
    /// The next launch is for a `run` command that has yet to attach.
    pub awaits_viewer: bool,
    /// The next launch is a person's restart, which replaces a keeper on another binary.
    pub renews_keeper: bool,
    /// Its directory holds a note that it was stopped.
    pub has_stop_note: bool,
    /// A keeper that was started when the home had another path.
    pub moved_keeper: Option<Identity>,
    pub last_verdict: LastVerdict,
}

pub enum Link {
    Absent,
    /// A task is starting the keeper or connecting to it.
    Opening(mpsc::UnboundedSender<ToKeeper>),
    /// The channel holds no more than the outbox and one acknowledgement for each commit.
    Open {
        to_keeper: mpsc::UnboundedSender<ToKeeper>,
        sent: u64,
        acknowledged: u64,
        is_outdated: bool,
    },
}

impl Record {
    pub fn new(agent: Agent) -> Self {
        Self {
            agent,
            keeper: None,
            last_report: 0,
            last_command: 0,
            outbox: Vec::new(),
            closing: false,
            has_terminal: None,
            watched_process: None,
            descendants: Vec::new(),
            revision: Revision::default(),
            original_home: None,
        }
    }

    pub fn forget_keeper(&mut self) {
        self.keeper = None;
        self.outbox.clear();
        self.closing = false;
    }

    pub fn enqueue(&mut self, command: Command) {
        self.last_command += 1;
        self.outbox.push((self.last_command, command));
    }

    pub fn view(&self, home: &Home) -> AgentView {
        let state = match (self.agent.spec().watched, &self.watched_process) {
            (false, _) => lock::classify(&home.agent(&self.agent.spec().name).running_lock()).state,
            _ if self.agent.phase().is_final() => State::Stopped,
            (true, Some(process)) if Process::find(process).is_none() => State::Stale,
            (true, _) => State::Running,
        };
        self.view_as(state)
    }

    fn view_as(&self, state: State) -> AgentView {
        self.agent.view(state, self.keeper.as_ref().map(|keeper| keeper.pid))
    }

    /// Unless all are asked for, a run with a made-up name is listed only while it lasts.
    pub fn is_listed(&self, all: bool) -> bool {
        all || !(self.agent.spec().unnamed && self.agent.phase().is_final())
    }
}

impl Entry {
    pub fn new(record: Record) -> Self {
        Self {
            record,
            link: Link::Absent,
            awaits_viewer: false,
            renews_keeper: false,
            has_stop_note: false,
            moved_keeper: None,
            last_verdict: LastVerdict::default(),
        }
    }

    /// The record's view, cheaper the next time.
    pub fn listed_view(&mut self, home: &Home) -> AgentView {
        let spec = self.record.agent.spec();
        match spec.watched {
            true => self.record.view(home),
            false => self.record.view_as(self.last_verdict.state(&home.agent(&spec.name).running_lock())),
        }
    }

    pub fn agent(&self) -> &Agent {
        &self.record.agent
    }

    pub fn has_moved_keeper(&self) -> bool {
        self.moved_keeper.is_some() && self.moved_keeper == self.record.keeper
    }

    /// Whether it is in a final phase and its keeper has gone.
    pub fn is_at_rest(&self) -> bool {
        self.agent().phase().is_final() && matches!(self.link, Link::Absent)
    }
}

/// The agents as they were last stored, for when no daemon answers.
pub fn stored_views(home: &Home, all: bool) -> Result<Vec<AgentView>> {
    let records = Store::open_to_read(&home.store())?.agents()?;
    let records = records.iter().filter_map(|(_, record)| serde_json::from_str::<Record>(record).ok());
    Ok(records.filter(|record| record.is_listed(all)).map(|record| record.view(home)).collect())
}
