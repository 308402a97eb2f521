//! From the lines of a recording to what each agent did, less what sheepdog did to it.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Tally;
use crate::kinds::{self, parse};
use crate::model::{Exit, Fact, Hook, Kind, Manner, Name, Phase, RunId, Trouble};
use crate::policy::{Failure, FailureKind, Scene};

/// The longest time that a recording may span. Some deadlines recur, so time costs even when it is empty.
const MOST_DAYS: i64 = 366;

/// More than any event has.
const LARGEST_DATA: usize = 2 << 20;

#[derive(Default)]
pub struct Recording {
    pub(super) parts: Vec<Part>,
    /// In order of time, each with the index of its part.
    pub(super) cues: Vec<(Timestamp, usize, Cue)>,
    pub(super) end: Timestamp,
    /// What sheepdog made of it at the time, if it is a log.
    pub tally: Option<Tally>,
}

/// An agent, from a person's start to its final phase.
pub(super) struct Part {
    pub name: Name,
    pub manner: Manner,
}

pub(super) enum Cue {
    Start,
    /// `opens_run`: it is the first of a recorded run, which need not be a new run in the replay.
    Hook {
        hook: Box<Hook>,
        opens_run: bool,
    },
    Progress,
    /// What a phase says of the screen, which is not recorded. With no scene, it follows the hooks.
    Show {
        scene: Option<Scene>,
        text: String,
    },
    /// The screen shows an API error.
    Fail(Failure),
    Exit {
        exit: Exit,
        last_words: Option<Failure>,
    },
    Stop,
    /// Nothing more is known of it.
    Leave,
}

/// A line of either format.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Line<'a> {
    t: Option<f64>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
    time: Option<Timestamp>,
    agent: Option<Name>,
    run: Option<RunId>,
    r#type: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

/// Where an agent's story stands.
#[derive(Default)]
struct Thread {
    part: usize,
    time: Option<Timestamp>,
    run: Option<RunId>,
    has_hooked: bool,
    /// The cue of an exit that the events after it may yet explain.
    exit: Option<usize>,
}

struct Reader {
    recording: Recording,
    kind: Option<Kind>,
    /// Whose hooks the payloads are.
    dialect: Kind,
    threads: HashMap<Name, Thread>,
}

impl Recording {
    /// `kind` overrides what the recording says.
    pub fn parse(text: &str, kind: Option<Kind>) -> Result<Self> {
        let recording = Self { end: Timestamp::MIN, ..Self::default() };
        let dialect = kinds::of(kind.unwrap_or_else(kinds::default_kind)).dialect();
        let mut reader = Reader { recording, kind, dialect, threads: HashMap::new() };
        for (number, line) in (1..).zip(text.lines()) {
            // Files that were joined may each have brought a byte-order mark.
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                reader.take_line(line).with_context(|| format!("line {number}"))?;
            }
        }
        let mut recording = reader.recording;
        recording.cues.sort_by_key(|(time, ..)| *time);
        let (start, ..) = recording
            .cues
            .first()
            .with_context(|| format!("it has no event of any agent, and no hook of {dialect}; see --kind"))?;
        let days = (recording.end.as_second() - start.as_second()) / (24 * 60 * 60);
        ensure!(days <= MOST_DAYS, "it spans {days} days, and the most is {MOST_DAYS}");
        Ok(recording)
    }
}

impl Reader {
    fn take_line(&mut self, line: &str) -> Result<()> {
        ensure!(line.starts_with('{'), "it is not a JSON object; an event log has to be printed with --json");
        match serde_json::from_str(line).map_err(|error| anyhow!(error.to_string().replace("line 1 ", "")))? {
            Line { t: Some(seconds), payload: Some(payload), agent, .. } => {
                let time = Timestamp::from_millisecond((seconds * 1000.0).round() as i64).ok();
                let payload = parse::parse_payload(payload.get().as_bytes())?;
                self.take_payload(time.context("its `t` is out of range")?, agent, &payload);
                Ok(())
            }
            Line { time: Some(time), r#type: Some(r#type), agent, run, data, .. } => {
                self.recording.end = self.recording.end.max(time);
                self.recording.tally.get_or_insert_default().count(&r#type);
                let data = data.map_or("null", RawValue::get);
                ensure!(data.len() <= LARGEST_DATA, "its `data` is over 2 MiB");
                let data = serde_json::from_str(data).context("its `data` cannot be read")?;
                // An event that this release does not know says nothing that it could use.
                if let (Some(name), Some(fact)) = (agent, Fact::of(&r#type, data)) {
                    self.take_fact(time, name, run, fact);
                }
                Ok(())
            }
            _ => bail!("it has neither `time` and `type`, as an event has, nor `t` and `payload`"),
        }
    }

    /// One that is no hook of this kind, such as a notification of Codex's, only moves the time on.
    fn take_payload(&mut self, time: Timestamp, agent: Option<Name>, payload: &Value) {
        self.recording.end = self.recording.end.max(time);
        if let Some(hook) = parse::reduce_payload(self.dialect, payload) {
            let name = agent.unwrap_or_else(|| "agent".parse().expect("it is a valid name"));
            self.take_fact(time, name, None, Fact::Hook(Box::new(hook)));
        }
    }

    fn take_fact(&mut self, time: Timestamp, name: Name, run: Option<RunId>, fact: Fact) {
        let is_sign_of_life = match &fact {
            Fact::Phase { phase, .. } => !phase.is_final(),
            // One that comes after its run has ended must not bring the agent back.
            Fact::Hook(_) => {
                run.is_none() || !self.recording.parts.iter().rev().any(|part| part.name == name)
            }
            fact => matches!(fact, Fact::RunStarted { .. } | Fact::Progress {}),
        };
        let mut thread = match self.threads.remove(&name) {
            Some(thread) => thread,
            None if is_sign_of_life => self.begin(time, name.clone()),
            None => return,
        };
        // A hook bears the time at which it ran, but counts from when the daemon took it.
        let time = thread.time.filter(|_| run.is_some()).map_or(time, |latest| latest.max(time));
        thread.time = Some(time);
        let cue = self.cue(&mut thread, run, fact);
        let is_last = matches!(cue, Some(Cue::Stop | Cue::Leave));
        self.recording.cues.extend(cue.map(|cue| (time, thread.part, cue)));
        if !is_last {
            self.threads.insert(name, thread);
        }
    }

    fn begin(&mut self, time: Timestamp, name: Name) -> Thread {
        let Recording { parts, cues, .. } = &mut self.recording;
        let manner = Manner {
            kind: self.kind.unwrap_or_else(kinds::default_kind),
            headless: false,
            watched: false,
            unnamed: false,
        };
        cues.push((time, parts.len(), Cue::Start));
        parts.push(Part { name, manner });
        Thread { part: parts.len() - 1, ..Thread::default() }
    }

    fn cue(&mut self, thread: &mut Thread, run: Option<RunId>, fact: Fact) -> Option<Cue> {
        let Recording { parts, cues, .. } = &mut self.recording;
        let manner = &mut parts[thread.part].manner;
        let is_late = thread.run.is_some() && thread.run != run;
        if matches!(fact, Fact::Phase { .. } | Fact::RunStarted { .. }) && thread.run != run {
            thread.run = run;
            thread.has_hooked = false;
            thread.exit = None;
        }
        let failure = match fact {
            Fact::RunStarted { manner: Some(recorded), .. } => {
                *manner = Manner { kind: self.kind.unwrap_or(recorded.kind), ..recorded };
                return None;
            }
            Fact::RunExited { code, signal, ordered: false } => {
                thread.exit = Some(cues.len());
                return Some(Cue::Exit { exit: Exit { code, signal }, last_words: None });
            }
            Fact::Hook(hook) if !is_late => {
                return Some(Cue::Hook { hook, opens_run: !std::mem::replace(&mut thread.has_hooked, true) });
            }
            Fact::Progress {} => return Some(Cue::Progress),
            Fact::Phase { phase: Phase::Stopped, .. } => {
                // That exit was a quit.
                if let Some(exit) = thread.exit {
                    cues[exit].2 = Cue::Stop;
                }
                return Some(Cue::Stop);
            }
            Fact::Phase { phase: Phase::Limited, detail } => {
                Failure::new(FailureKind::Limit, detail.unwrap_or_default())
            }
            Fact::Phase { phase, detail } => return shown_in(phase, detail.unwrap_or_default()),
            Fact::TroubleFound { trouble: Trouble::Errored, why } => {
                Failure::new(kinds::classify(manner.kind, &why).unwrap_or(FailureKind::Transient), why)
            }
            _ => return None,
        };
        match thread.exit.map(|exit| &mut cues[exit].2) {
            Some(Cue::Exit { last_words, .. }) => {
                *last_words = Some(failure);
                None
            }
            _ => Some(Cue::Fail(failure)),
        }
    }
}

fn shown_in(phase: Phase, text: String) -> Option<Cue> {
    let scene = match phase {
        Phase::Stopping | Phase::Backoff => return None,
        _ if phase.is_final() => return Some(Cue::Leave),
        _ if phase.is_busy() => Some(Scene::Busy),
        _ if phase.is_idle() => Some(Scene::Idle),
        Phase::NeedsYou => Some(Scene::Dialog),
        Phase::Unknown => Some(Scene::Unknown),
        _ => None,
    };
    Some(Cue::Show { scene, text })
}
