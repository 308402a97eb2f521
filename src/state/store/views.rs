//! Showing an agent from its record, with or without a daemon.

use anyhow::Result;

use super::Store;
use super::record::Record;
use crate::model::{AgentView, Identity, State};
use crate::policy::Agent;
use crate::state::home::Home;
use crate::state::lock;
use crate::sys::process::Process;

/// The agents as they were last stored, for when no daemon answers.
pub fn stored_views(home: &Home, all: bool) -> Result<Vec<AgentView>> {
    let rows = Store::open_to_read(&home.store())?.agents()?;
    let records = rows.iter().filter_map(|(_, json)| Record::read(json).ok());
    let view = |Record { agent, keeper, watched_process, .. }: Record| {
        agent.view(state_of(&agent, watched_process.as_ref(), home), keeper.map(|keeper| keeper.pid))
    };
    Ok(records.filter(|record| all || is_listed(&record.agent)).map(view).collect())
}

/// Whether `ls` shows the agent without `--all`. A run with a made-up name is shown only while it lasts.
pub fn is_listed(agent: &Agent) -> bool {
    !(agent.spec().unnamed && agent.phase().is_final())
}

/// What the system says of the agent's process. A watched agent has no lock to go by.
pub fn state_of(agent: &Agent, watched_process: Option<&Identity>, home: &Home) -> State {
    if !agent.spec().watched {
        lock::classify(&home.agent(&agent.spec().name).running_lock()).state
    } else if agent.phase().is_final() {
        State::Stopped
    } else if watched_process.is_some_and(|process| Process::find(process).is_none()) {
        State::Stale
    } else {
        State::Running
    }
}
