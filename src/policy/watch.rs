//! Following processes that no keeper holds: an agent that sheepdog did not start, or the owner of one that it did.

use super::{Action, Agent, Now, Observation, Signal};
use crate::model::{Identity, Kind, Probe, Restart, Settings};

/// With more processes below a watched agent, the rest are known only by their environment.
const MOST_DESCENDANTS: usize = 200;

/// A watched agent's process, and the processes that have been seen below it. Empty for any other agent.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    process: Option<Identity>,
    descendants: Vec<Identity>,
}

/// A hook that names no agent, because sheepdog did not start its CLI.
pub struct UnmarkedHook<'a> {
    pub signal: &'a Signal,
    /// It says that its conversation has been closed.
    pub ends_session: bool,
    /// The CLI's process, where the hook could find it.
    pub process: Option<&'a Identity>,
}

/// Which run an unmarked hook belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Belonging {
    NoRun,
    LatestRun,
    /// It is the first sign of a run, and perhaps of the agent.
    NewRun,
}

/// What the exit of a process means for an agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    OwnProcess,
    Owner,
}

/// A watched agent has the user's deadlines, but none of the settings by which sheepdog would touch or end it.
pub fn settings(kind: Kind, defaults: Settings) -> Settings {
    Settings {
        kind,
        probe: Probe::Off,
        restart: Restart::Never,
        max_runtime: None,
        max_tokens: None,
        max_cost: None,
        answer_timeout: None,
        ..defaults
    }
}

impl UnmarkedHook<'_> {
    /// `known` is the agent that has the name of the hook's conversation, if there is one.
    pub fn belonging(&self, known: Option<(&Agent, &Watch)>) -> Belonging {
        let Some((agent, watch)) = known else {
            return if self.ends_session { Belonging::NoRun } else { Belonging::NewRun };
        };
        let has_ended = agent.phase().is_final();
        match self.signal {
            _ if !agent.spec().watched => Belonging::NoRun,
            Signal::SessionStarted { .. } if has_ended || watch.process() != self.process => {
                Belonging::NewRun
            }
            Signal::TurnStarted { .. } if has_ended => Belonging::NewRun,
            _ => Belonging::LatestRun,
        }
    }

    /// Whether the processes below the CLI are worth listing again.
    pub fn may_change_descendants(&self) -> bool {
        self.ends_session
            || matches!(
                self.signal,
                Signal::SessionStarted { .. } | Signal::ToolEnded { .. } | Signal::TurnCompleted { .. }
            )
    }
}

impl Watch {
    pub fn restore(process: Option<Identity>, descendants: Vec<Identity>) -> Self {
        Self { process, descendants }
    }

    pub fn process(&self) -> Option<&Identity> {
        self.process.as_ref()
    }

    pub fn descendants(&self) -> &[Identity] {
        &self.descendants
    }

    /// For a new run. What earlier runs have left stays on record.
    pub fn follow(&mut self, process: Option<Identity>) {
        self.process = process;
    }

    /// Adds the processes that are below the agent now. An earlier one is kept for as long as it lives,
    /// because its parent's exit takes it out of the tree.
    pub fn note_descendants(&mut self, below: Vec<Identity>, is_alive: impl Fn(&Identity) -> bool) {
        self.descendants.retain(is_alive);
        for process in below {
            if self.descendants.len() < MOST_DESCENDANTS && !self.descendants.contains(&process) {
                self.descendants.push(process);
            }
        }
    }

    /// The process whose exit the agent has to be told of.
    pub fn awaited<'a>(&'a self, agent: &'a Agent) -> Option<&'a Identity> {
        self.process().or(agent.spec().owner.as_ref()).filter(|_| !agent.phase().is_final())
    }

    pub fn loss(&self, agent: &Agent, exited: &Identity) -> Option<Loss> {
        if agent.phase().is_final() {
            None
        } else if self.process() == Some(exited) {
            Some(Loss::OwnProcess)
        } else {
            (agent.spec().owner.as_ref() == Some(exited)).then_some(Loss::Owner)
        }
    }
}

impl Loss {
    pub fn apply(self, agent: &mut Agent, now: Now) -> Vec<Action> {
        match self {
            Self::OwnProcess => agent.unwatch(now),
            Self::Owner => agent.observe(Observation::OwnerGone, now),
        }
    }
}
