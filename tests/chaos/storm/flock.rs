//! The hundred agents, and what they say of themselves.

use std::fmt::Write;
use std::time::Duration;

use serde_json::json;

use super::arena::Arena;
use crate::support::{Outcome, Process};

/// Nothing gives up or waits long, so that every agent is expected back.
const DEFAULTS: &str = r#"
[defaults]
restart_limit = "off"
backoff = "100ms"
backoff_max = "2s"
stop_timeout = "1s"
probe_interval = "2s"
probe_timeout = "6s"
evidence_kept = 1
log_limit = "256KiB"
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Stand-ins for a CLI: at the input box, in one long turn, and at a dialog.
    Idle,
    Working,
    Asking,
    /// Generic agents that outlive their terminal, and send numbered events.
    Reporter,
    Piped,
    /// A generic agent that only KILL ends, with two leftovers of the same sort.
    Stubborn,
}

const CAST: [(Role, usize); 6] = [
    (Role::Idle, 32),
    (Role::Working, 3),
    (Role::Asking, 5),
    (Role::Reporter, 20),
    (Role::Piped, 10),
    (Role::Stubborn, 30),
];

pub struct Agent {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    pub pid: u32,
    pub keeper: u32,
}

/// What `agent.sh` has written.
#[derive(Default)]
pub struct Journal {
    pub runs: Vec<Run>,
    /// The runs that found something of an earlier one alive.
    pub twins: Vec<String>,
    pub accepted: Vec<String>,
    pub refused: Vec<String>,
}

impl Role {
    pub fn is_stand_in(self) -> bool {
        matches!(self, Self::Idle | Self::Working | Self::Asking)
    }

    pub fn reports(self) -> bool {
        matches!(self, Self::Reporter | Self::Piped)
    }

    /// The phases of a healthy one.
    pub fn phases(self) -> &'static [&'static str] {
        match self {
            Self::Idle => &["idle"],
            Self::Working => &["thinking", "tool", "working"],
            Self::Asking => &["needs_you"],
            Self::Reporter | Self::Piped | Self::Stubborn => &["working", "thinking"],
        }
    }

    fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Idle | Self::Working => &["stand-in", "claude"],
            Self::Asking => &["stand-in", "--first", "ask Delete everything?", "claude"],
            Self::Reporter | Self::Piped => &["reporter"],
            Self::Stubborn => &["stubborn"],
        }
    }
}

/// Starts them all, with enough work for a storm of this length.
pub fn start(arena: &Arena, length: Duration) -> Vec<Agent> {
    let named = |role: Role, number| Agent { name: format!("{role:?}-{number}").to_lowercase(), role };
    let agents: Vec<_> =
        CAST.iter().flat_map(|&(role, count)| (0..count).map(move |n| named(role, n))).collect();
    // No two calls are the same, or it would be looping.
    let steps: Vec<_> = (0..length.as_secs() / 15 + 40).map(|n| format!("tool sleep 15.{n:03}")).collect();
    let mut file = String::from(DEFAULTS);
    for Agent { name, role } in &agents {
        let command = json!([&["sh", "agent.sh"], role.arguments()].concat());
        let kind = if role.is_stand_in() { "claude" } else { "generic" };
        let terminal = *role != Role::Piped;
        writeln!(file, "[agents.{name}]\ncommand = {command}\nkind = {kind:?}\nterminal = {terminal}")
            .unwrap();
        if *role == Role::Working {
            writeln!(file, "prompt = {:?}", steps.join("; ")).unwrap();
        }
    }
    arena.sandbox.write("sheepdog.toml", file);
    // 3 is for those that need a person.
    Outcome::of(arena.command(&["up"]).spawn().unwrap()).expect(3, "");
    agents
}

impl Agent {
    pub fn journal(&self, arena: &Arena) -> Journal {
        let mut journal = Journal::default();
        for line in arena.sandbox.read(&format!("{}.journal", self.name)).split_inclusive('\n') {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                _ if !line.ends_with('\n') => {}
                ["start", pid, keeper, id] => journal.runs.push(Run {
                    id: id.into(),
                    pid: pid.parse().unwrap(),
                    keeper: keeper.parse().unwrap(),
                }),
                ["twin", id] => journal.twins.push(id.into()),
                ["accepted", id] => journal.accepted.push(id.into()),
                ["refused", id, ..] => journal.refused.push(id.into()),
                _ => panic!("{line:?} is in the journal of {}", self.name),
            }
        }
        journal
    }

    pub fn last_run(&self, arena: &Arena) -> Option<Run> {
        self.journal(arena).runs.pop()
    }

    pub fn keeper(&self, arena: &Arena) -> Option<Process> {
        Process::of(self.last_run(arena)?.keeper).filter(|found| found.arguments().contains(&self.name))
    }
}

impl Run {
    pub fn process(&self) -> Option<Process> {
        Process::of(self.pid)
            .filter(|found| found.has_variables(&[format!("SHEEPDOG_RUN={}", self.id).into()]))
    }
}
