//! Looking through every process for those that an ended run or a watched agent left behind.
//!
//! Most processes cost one read, of their environment, of which nothing is kept but the markers.

use std::collections::{HashMap, HashSet};
use std::io;

use jiff::Timestamp;

use super::describe;
use crate::kinds;
use crate::model::{Identity, Name, RunId};
use crate::policy::{Candidate, ProcessInfo, Proof};
use crate::state::home::{AGENT_VARIABLE, HOME_VARIABLE, Home, RUN_VARIABLE};
use crate::sys::process::{self, Process};

/// Deeper than any real tree; it only guards against a loop made by a reused pid.
const MOST_ANCESTORS: usize = 64;

/// What to look for, beside this home's marker.
#[derive(Default)]
pub struct Wanted {
    /// Runs whose processes are not worth a second look.
    pub live_runs: HashSet<RunId>,
    /// The pids of keepers and live runs, which are not worth a first. One that has been reused only
    /// hides its process until the next sweep.
    pub supervised: HashSet<u32>,
    /// The conversations of watched agents that have ended.
    pub conversations: HashMap<String, Name>,
    pub recorded: Vec<(Identity, Name)>,
}

pub fn take(home: &Home, wanted: &Wanted) -> io::Result<Vec<Candidate>> {
    let mut found: Vec<(Process, Name, Proof)> = Vec::new();
    let mut environment = Vec::new();
    for pid in process::pids()?.into_iter().filter(|pid| !wanted.supervised.contains(pid)) {
        let mut claim = || {
            process::read_environment(pid, &mut environment)
                .ok()
                .and_then(|()| claim(home, wanted, &environment))
        };
        // Read again once it is identified, in case the pid changed hands in between.
        if claim().is_some()
            && let Some(process) = Process::of(pid)
            && let Some((agent, proof)) = claim()
        {
            found.push((process, agent, proof));
        }
    }
    let mut seen: HashSet<u32> = found.iter().map(|(process, ..)| process.pid()).collect();
    let recorded = wanted
        .recorded
        .iter()
        .filter_map(|(identity, agent)| Some((Process::find(identity)?, agent.clone(), Proof::Recorded)));
    found.extend(recorded.filter(|(process, ..)| seen.insert(process.pid())));
    for (top, agent, _) in found.clone() {
        // What is below sheepdog's own processes belongs to other runs.
        if top.name != "sheepdog" {
            let below =
                process::descendants(top.pid(), |it| it.name != "sheepdog" && !seen.contains(&it.pid()));
            let below = below.into_iter().filter(|process| seen.insert(process.pid()));
            found.extend(below.map(|process| (process, agent.clone(), Proof::Below(top.pid()))));
        }
    }
    let mut known = HashMap::new();
    Ok(found
        .into_iter()
        .map(|(process, agent, proof)| candidate(&process, agent, proof, &mut known))
        .collect())
}

fn claim(home: &Home, wanted: &Wanted, environment: &[u8]) -> Option<(Name, Proof)> {
    let value = |key: &str| {
        let is_entry = |start: &usize| *start == 0 || environment[start - 1] == 0;
        let key = format!("{key}=");
        let start = memchr::memmem::find_iter(environment, &key).find(is_entry)? + key.len();
        environment[start..].split(|byte| *byte == 0).next()
    };
    let text = |key| str::from_utf8(value(key)?).ok();
    match text(RUN_VARIABLE).map(|run| RunId(run.into())) {
        Some(run) if wanted.live_runs.contains(&run) => None,
        Some(run) if value(HOME_VARIABLE)? == home.root().as_os_str().as_encoded_bytes() => {
            Some((text(AGENT_VARIABLE)?.parse().ok()?, Proof::Marker(run)))
        }
        // Another home's.
        Some(_) => None,
        None if wanted.conversations.is_empty() => None,
        None => {
            let mut variables = kinds::ADAPTERS.iter().filter_map(|adapter| adapter.session_variable());
            let agent = variables.find_map(|variable| wanted.conversations.get(text(variable)?))?;
            Some((agent.clone(), Proof::Conversation))
        }
    }
}

/// `known` holds each ancestor and its parent, since most are shared.
fn candidate(
    process: &Process,
    agent: Name,
    proof: Proof,
    known: &mut HashMap<u32, Option<(ProcessInfo, u32)>>,
) -> Candidate {
    let mut look_up = |pid| {
        known.entry(pid).or_insert_with(|| Process::of(pid).map(|it| (describe(&it), it.parent))).clone()
    };
    let first = look_up(process.parent);
    // Process 1 adopts everything, which says nothing about what it adopted.
    let ancestors =
        std::iter::successors(first, |(_, parent)| look_up(*parent)).filter(|(it, _)| it.identity.pid != 1);
    Candidate {
        ancestors: ancestors.take(MOST_ANCESTORS).map(|(process_info, _)| process_info).collect(),
        process: describe(process),
        running_for: running_for(process),
        memory: process.memory,
        agent,
        proof,
    }
}

pub fn running_for(process: &Process) -> std::time::Duration {
    let seconds =
        process.started_at().map_or(0, |started| Timestamp::now().duration_since(started).as_secs());
    std::time::Duration::from_secs(seconds.max(0) as u64)
}
