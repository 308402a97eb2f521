//! The event log.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Answerer, Hook, Kind, Name, Phase, QuestionKind, Remedy, RunId, SubagentState, Trouble, words};

/// An entry of the log, as it is stored and shown. It stays readable whichever release wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub seq: u64,
    pub id: String,
    pub time: Timestamp,
    pub agent: Option<Name>,
    pub run: Option<RunId>,
    pub r#type: String,
    pub data: Value,
}

impl Event {
    /// An id that no other event has. Ids sort by time, which keeps their index compact.
    pub fn new_id(time: Timestamp, random: u64) -> String {
        format!("{:012x}{random:016x}", time.as_millisecond())
    }

    /// An event that the store has yet to number.
    pub fn new(id: String, time: Timestamp, agent: Option<Name>, run: Option<RunId>, fact: &Fact) -> Self {
        let mut tagged = serde_json::to_value(fact).expect("facts are plain data");
        let r#type = tagged["type"].as_str().unwrap_or_default().to_owned();
        let data = tagged.get_mut("data").map_or_else(|| serde_json::json!({}), Value::take);
        Self { seq: 0, id, time, agent, run, r#type, data }
    }

    /// Its type and data, if this release knows them.
    pub fn fact(&self) -> Option<Fact> {
        Fact::of(&self.r#type, self.data.clone())
    }

    /// What happened, in one line for a person.
    pub fn describe(&self) -> String {
        let line = self.fact().map_or_else(|| self.data.to_string(), |fact| fact.describe());
        super::text::cut(&super::text::one_line(&line), 300)
    }
}

/// What an event says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data")]
pub enum Fact {
    #[serde(rename = "run.started")]
    RunStarted {
        pid: u32,
        resumed: bool,
        #[serde(flatten)]
        manner: Option<Manner>,
    },
    #[serde(rename = "run.exited")]
    RunExited {
        code: Option<i32>,
        signal: Option<i32>,
        /// sheepdog was ending it.
        #[serde(default)]
        ordered: bool,
    },
    #[serde(rename = "hook")]
    Hook(Box<Hook>),
    #[serde(rename = "phase")]
    Phase { phase: Phase, detail: Option<String> },
    #[serde(rename = "progress")]
    Progress {},
    #[serde(rename = "trouble.found")]
    TroubleFound { trouble: Trouble, why: String },
    #[serde(rename = "trouble.cleared")]
    TroubleCleared { trouble: Trouble, why: String },
    #[serde(rename = "evidence")]
    Evidence { path: PathBuf, cause: String },
    #[serde(rename = "remedy")]
    Remedy { remedy: Remedy, why: String },
    #[serde(rename = "answer")]
    Answer {
        kind: QuestionKind,
        /// Not known if it was chosen in the agent's terminal.
        option: Option<String>,
        by: Answerer,
        /// It approved something that could not be shown whole.
        forced: bool,
    },
    #[serde(rename = "orphan.found")]
    OrphanFound { pid: u32, command: String, spared: Option<String> },
    #[serde(rename = "orphan.reaped")]
    OrphanReaped { pid: u32, command: String },
    #[serde(rename = "subagent.started")]
    SubagentStarted { id: String, r#type: String },
    #[serde(rename = "subagent.ended")]
    SubagentEnded { id: String, r#type: String, state: SubagentState, inferred: bool },
    #[serde(rename = "slot.taken")]
    SlotTaken { slot: Name, holder: String },
    #[serde(rename = "slot.freed")]
    SlotFreed { slot: Name, holder: String },
    #[serde(rename = "incident.opened")]
    IncidentOpened { kind: Kind, why: String, agents: Vec<Name> },
    #[serde(rename = "incident.closed")]
    IncidentClosed { kind: Kind, why: String, agents: Vec<Name> },
    #[serde(rename = "alert")]
    Alert { on: Topic, message: String },
}

/// What sort of run it is, so that the log can be replayed without its command line.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manner {
    pub kind: Kind,
    pub headless: bool,
    pub watched: bool,
    /// `run` made its name up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unnamed: bool,
}

words! {
    /// What an alert is about.
    Topic {
        NeedsYou = "needs_you",
        Failed = "failed",
        Finished = "finished",
        Limited = "limited",
        Trouble = "trouble",
        Incident = "incident",
    }
}

impl Fact {
    /// An event's type and data, if this release knows them.
    pub fn of(r#type: &str, data: Value) -> Option<Self> {
        let tagged = [("type".to_owned(), r#type.into()), ("data".to_owned(), data)];
        serde_json::from_value(Value::Object(tagged.into_iter().collect())).ok()
    }

    pub fn describe(&self) -> String {
        let with = |head: &str, tail: Option<&String>| match tail {
            Some(tail) => format!("{head}: {tail}"),
            None => head.to_owned(),
        };
        match self {
            Self::RunStarted { pid, resumed: true, .. } => format!("pid {pid}, resuming its conversation"),
            Self::RunStarted { pid, resumed: false, .. } => format!("pid {pid}"),
            &Self::RunExited { code, signal, .. } => super::Exit { code, signal }.to_string(),
            Self::Hook(hook) => {
                let about = [&hook.tool_name, &hook.error, &hook.prompt, &hook.reason, &hook.agent_type];
                with(&hook.event, about.into_iter().find_map(Option::as_ref))
            }
            Self::Phase { phase, detail } => with(phase.word(), detail.as_ref()),
            Self::Progress {} => "new output".into(),
            Self::TroubleFound { trouble, why } | Self::TroubleCleared { trouble, why } => {
                format!("{trouble}: {why}")
            }
            Self::Evidence { path, cause } => format!("{cause} ({})", path.display()),
            Self::Remedy { remedy, why } => format!("{remedy}: {why}"),
            Self::Answer { kind, option, by, forced } => {
                let manner = if *forced { ", with force" } else { "" };
                with(&format!("{kind} dialog, by {by}{manner}"), option.as_ref())
            }
            Self::OrphanFound { pid, command, spared } => {
                with(&format!("pid {pid}, {command}"), spared.as_ref())
            }
            Self::OrphanReaped { pid, command } => format!("pid {pid}, {command}"),
            Self::SubagentStarted { id, r#type } => format!("{type} {id}"),
            Self::SubagentEnded { id, r#type, state, inferred } => {
                format!("{type} {id}: {state}{}", if *inferred { " (inferred)" } else { "" })
            }
            Self::SlotTaken { slot, holder } | Self::SlotFreed { slot, holder } => {
                format!("{slot}: {holder}")
            }
            Self::IncidentOpened { kind, why, agents } | Self::IncidentClosed { kind, why, agents } => {
                format!("{}: {why}", super::text::count(agents.len(), &format!("{kind} agent")))
            }
            Self::Alert { on, message } => format!("{on}: {message}"),
        }
    }
}
