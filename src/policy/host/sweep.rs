//! The sweep: a backstop for leftovers that escaped the end of their run.
//!
//! It is shown only processes with some proof of whose they are, and every doubt counts for them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::sparing::{Spared, reason_to_spare};
use crate::model::{Identity, Name, Orphan, OrphanState, RunId, SweepCounters, text};
use crate::policy::Moment;

/// A process, as far as the rules need to know it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessInfo {
    pub identity: Identity,
    /// The kernel's name for it.
    pub name: String,
    pub arguments: Vec<String>,
    /// A kind knows it as a server of its CLI's.
    pub is_cli_server: bool,
}

/// A process that there is reason to think an agent started.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub process: ProcessInfo,
    /// Its parent first.
    pub ancestors: Vec<ProcessInfo>,
    pub agent: Name,
    pub proof: Proof,
    pub running_for: Duration,
    pub memory: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Proof {
    /// This home's marker for that run is in its environment.
    Marker(RunId),
    /// It was written down while it was below the agent's process.
    Recorded,
    /// The id of a watched agent's conversation is in its environment.
    Conversation,
    /// It is below a process for which there is proof.
    Below(u32),
}

/// What the sweep needs to know of an agent.
#[derive(Clone, Debug, Default)]
pub struct AgentStatus {
    /// Its run and that run's process, while they are alive.
    pub live: Option<(RunId, Option<Identity>)>,
    /// It is starting or stopping, or the daemon has not caught up with its keeper.
    pub is_in_flux: bool,
    pub is_watched: bool,
    pub keep: Vec<String>,
}

/// What is to be done about one look at the processes.
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub orphans: Vec<Orphan>,
    /// Those among them that are to be reaped in time, and that no earlier look found.
    pub new: Vec<usize>,
    pub to_reap: BTreeMap<Name, Vec<Identity>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScanPurpose {
    /// Reap nothing.
    Look,
    /// Reap what has been an orphan for this long, if there is such a limit.
    Sweep(Option<Duration>),
    /// Reap all that is not spared: a person has said so.
    Reap,
}

#[derive(Debug, Default)]
pub struct Sweep {
    found_at: BTreeMap<Identity, Moment>,
    reaping: BTreeSet<Identity>,
    counters: SweepCounters,
}

enum Verdict {
    /// It is no orphan.
    Unlisted,
    Spared(String),
    /// Only a person may have it reaped.
    OnRequest(&'static str),
    Leftover,
}

impl Sweep {
    /// Judges one look. `agents` is missing if the state could not be read, and nothing is then reaped.
    pub fn judge(
        &mut self,
        candidates: &[Candidate],
        agents: Option<&BTreeMap<Name, AgentStatus>>,
        purpose: ScanPurpose,
        now: Moment,
    ) -> Findings {
        let (mut findings, earlier) = (Findings::default(), std::mem::take(&mut self.found_at));
        let live: BTreeSet<_> =
            agents.into_iter().flatten().filter_map(|(_, it)| it.live.as_ref()?.1.as_ref()).collect();
        for candidate in candidates {
            let identity = &candidate.process.identity;
            let verdict = agents
                .map_or(Verdict::Spared("sheepdog's own state could not be read".into()), |agents| {
                    verdict(candidate, agents.get(&candidate.agent), &live)
                });
            let found_at = earlier.get(identity).copied();
            let is_ripe = |age: Duration| found_at.is_some_and(|at| now - at >= age);
            let (state, note) = match (verdict, purpose) {
                (Verdict::Unlisted, _) => continue,
                (Verdict::Spared(why), _) => (OrphanState::Spared, Some(why)),
                _ if self.reaping.contains(identity) => (OrphanState::Reaping, None),
                (Verdict::OnRequest(_) | Verdict::Leftover, ScanPurpose::Reap) => {
                    (OrphanState::Reaping, None)
                }
                (Verdict::OnRequest(why), _) => (OrphanState::Listed, Some(why.into())),
                (Verdict::Leftover, ScanPurpose::Sweep(Some(age))) if is_ripe(age) => {
                    (OrphanState::Reaping, None)
                }
                (Verdict::Leftover, _) => (OrphanState::Watching, None),
            };
            if state != OrphanState::Spared {
                self.found_at.insert(identity.clone(), found_at.unwrap_or(now));
                findings.new.extend(found_at.is_none().then_some(findings.orphans.len()));
            }
            if state == OrphanState::Reaping && self.reaping.insert(identity.clone()) {
                findings.to_reap.entry(candidate.agent.clone()).or_default().push(identity.clone());
            }
            let age = found_at.filter(|_| state != OrphanState::Spared).map_or(Duration::ZERO, |at| now - at);
            findings.orphans.push(candidate.describe(age, state, note));
        }
        let watching = findings.orphans.iter().filter(|orphan| orphan.state == OrphanState::Watching).count();
        self.counters.candidates = findings.orphans.len() as u64;
        self.counters.watching = watching as u64;
        findings
    }

    /// Notes how an attempt went. One that failed is made again by the next sweep.
    pub fn attempted(&mut self, process: &Identity, is_gone: bool) {
        if self.reaping.remove(process) {
            *(if is_gone { &mut self.counters.reaped } else { &mut self.counters.failed }) += 1;
        }
    }

    pub fn counters(&self) -> SweepCounters {
        self.counters
    }

    pub fn is_reaping(&self) -> bool {
        !self.reaping.is_empty()
    }
}

fn verdict(candidate: &Candidate, agent: Option<&AgentStatus>, live: &BTreeSet<&Identity>) -> Verdict {
    let is_of_live_run =
        agent.and_then(|it| it.live.as_ref()).is_some_and(|(run, _)| match &candidate.proof {
            Proof::Marker(marked) => marked == run,
            Proof::Conversation | Proof::Recorded => agent.is_some_and(|it| it.is_watched),
            Proof::Below(_) => false,
        });
    let lineage = || [&candidate.process].into_iter().chain(&candidate.ancestors);
    if is_of_live_run
        || candidate.process.name == "sheepdog"
        || lineage().any(|it| live.contains(&it.identity))
    {
        return Verdict::Unlisted;
    }
    let keep = agent.map_or(&[][..], |agent| &agent.keep);
    match (lineage().find_map(|it| reason_to_spare(it, keep)), agent) {
        (Some(Spared::Because(why)), _) => Verdict::Spared(why),
        (Some(Spared::Ours), _) => Verdict::Spared("a keeper is looking after it".into()),
        (None, None) => Verdict::OnRequest("its agent has been removed, and with it any `keep` rule"),
        (None, Some(agent)) if agent.is_in_flux => {
            Verdict::Spared("its agent is starting or stopping".into())
        }
        (None, Some(agent)) if agent.is_watched => Verdict::OnRequest("sheepdog did not start its agent"),
        (None, Some(_)) => Verdict::Leftover,
    }
}

impl Candidate {
    fn describe(&self, age: Duration, state: OrphanState, note: Option<String>) -> Orphan {
        Orphan {
            pid: self.process.identity.pid,
            agent: self.agent.clone(),
            command: text::cut(&text::one_line(&self.process.arguments.join(" ")), 200),
            reason: match &self.proof {
                Proof::Marker(run) => format!("it carries the marker of run {run}, which has ended"),
                Proof::Recorded => "it was seen below the agent's process, which has ended".into(),
                Proof::Conversation => {
                    "it carries the id of the agent's conversation, which has ended".into()
                }
                Proof::Below(pid) => format!("it is below pid {pid}"),
            },
            running_for: self.running_for,
            memory: self.memory,
            age,
            state,
            note,
        }
    }
}
