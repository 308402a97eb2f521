//! Reading what is new in an agent's transcript, before anything is concluded without it.

use jiff::Timestamp;

use super::supervisor::Supervisor;
use crate::kinds::transcript::{Prices, Whereabouts};
use crate::model::{Environment, Name};
use crate::policy::{Agent, Observation};
use crate::protocol::api::TranscriptPlace;
use crate::state::home::AgentDir;
use crate::{kinds, sys};

/// Small enough that reading a transcript keeps no request waiting for long.
pub const BYTES_PER_READ: u64 = 1 << 20;

/// At the end of a run, what has been spent decides whether another follows.
pub const BYTES_AT_END_OF_RUN: u64 = 16 << 20;

pub fn look(supervisor: &mut Supervisor, name: &Name, allowance: u64) {
    let (files, now) = (supervisor.home().agent(name), supervisor.now().wall);
    let Some((entry, config)) = supervisor.entry_with_config(name) else { return };
    let (follower, agent) = entry.follower_with_agent();
    let adapter = kinds::of(agent.spec().settings.kind).adapter();
    let Some(format) = adapter.and_then(|adapter| adapter.transcripts()) else { return };
    if !follower.has_begun() {
        follower.begin_run(now, counts_from(agent, now));
    }
    let environment = || environment_of(&files);
    let transcribed = agent.session().map(|session| {
        let whereabouts = Whereabouts { session, hint: agent.transcript(), environment: &environment };
        follower.look(format, &whereabouts, Prices(&config.prices), allowance)
    });
    let observation = Observation::Transcript(Box::new(transcribed.unwrap_or_default()));
    supervisor.change(name, |agent, now| agent.observe(observation, now));
}

/// Where the agent's conversation is, or that of the task with that number.
pub fn place(supervisor: &Supervisor, name: &Name, task: Option<u32>) -> Option<TranscriptPlace> {
    let (agent, files) = (supervisor.agents().agent(name)?, supervisor.home().agent(name));
    let environment = || environment_of(&files);
    let session = match task {
        Some(number) => agent.tasks().find(|task| task.id.number == number)?.session_id.as_deref()?,
        None => agent.session()?,
    };
    let whereabouts = Whereabouts { session, hint: agent.transcript(), environment: &environment };
    agent.kinds().find_map(|kind| {
        let path = kinds::of(kind).adapter()?.transcripts()?.find(&whereabouts)?;
        Some(TranscriptPlace { kind, path, session: session.into() })
    })
}

/// None is saved for a watched agent or an unnamed run that has ended, and those are the same user's.
fn environment_of(files: &AgentDir) -> Option<Environment> {
    files.read_environment().ok().or_else(|| Some(Environment::new(sys::variables(), Default::default())))
}

/// From when a transcript's usage counts as the agent's. A watched agent's whole conversation counts. For any
/// other agent, what the conversation used before the run began does not.
pub fn counts_from(agent: &Agent, now: Timestamp) -> Timestamp {
    if agent.spec().watched { Timestamp::UNIX_EPOCH } else { now }
}
