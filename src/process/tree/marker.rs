//! Telling by its environment which run a process comes from.

use crate::model::{Name, RunId};
use crate::state::home::{AGENT_VARIABLE, HOME_VARIABLE, Home, RUN_VARIABLE};
use crate::sys::process::Process;

/// One run's variables, each as `KEY=VALUE`.
#[derive(Clone)]
pub struct Marker {
    home: Vec<u8>,
    agent: Vec<u8>,
    run: Vec<u8>,
}

impl Marker {
    pub fn new(home: &Home, name: &Name, run: &RunId) -> Self {
        Self {
            home: [HOME_VARIABLE.as_bytes(), b"=", home.root().as_os_str().as_encoded_bytes()].concat(),
            agent: format!("{AGENT_VARIABLE}={name}").into(),
            run: format!("{RUN_VARIABLE}={run}").into(),
        }
    }

    /// The `KEY=VALUE` entries that only this run's processes have.
    pub fn into_entries(self) -> Vec<Vec<u8>> {
        vec![self.home, self.run]
    }

    /// Whether the process comes from this run, or from another run of the same agent.
    pub(super) fn is_on(&self, found: &Process) -> bool {
        let held = found.variables();
        held.contains(&self.home)
            && run_in(&held).is_some_and(|run| *run == self.run || held.contains(&self.agent))
    }

    /// Whether the process comes from a run of another agent. When a daemon was started inside this run, this
    /// keeper inherits whatever outlives that daemon's keepers.
    pub fn is_another_agents(&self, found: &Process) -> bool {
        let held = found.variables();
        let is_of_this_agent = held.contains(&self.home) && held.contains(&self.agent);
        !is_of_this_agent && run_in(&held).is_some_and(|run| *run != self.run)
    }
}

fn run_in(variables: &[Vec<u8>]) -> Option<&Vec<u8>> {
    let key = format!("{RUN_VARIABLE}=");
    variables.iter().find(|entry| entry.starts_with(key.as_bytes()))
}
