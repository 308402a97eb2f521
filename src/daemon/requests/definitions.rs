//! Creating or redefining an agent, and the reasons to refuse that.

use std::io;

use jiff::Timestamp;

use crate::daemon::observations::time_zone_of;
use crate::daemon::supervisor::Supervisor;
use crate::kinds::transcript::Follower;
use crate::model::{Environment, Name, Spec};
use crate::process::own_processes::RunningKeeper;
use crate::protocol::api::{Code, Refusal};
use crate::state::home::{self, AgentDir, Home};
use crate::{config, kinds, sys};

/// Saves an agent's files, and creates or redefines it. `anew` forgets its conversation.
pub fn define(
    supervisor: &mut Supervisor,
    spec: Spec,
    environment: Option<Environment>,
    anew: bool,
) -> Result<(), Refusal> {
    let name = spec.name.clone();
    let dir = supervisor.home().agent(&name);
    refuse_namesake(supervisor, &name)?;
    let fallback = config::fallback_of(&spec).map_err(|why| Code::Usage.because(why))?;
    if spec.unnamed && environment.is_none() && !dir.environment().exists() {
        return Err(Code::Error.because(format!(
            "the environment of `{name}` was deleted when that run ended; `sheepdog start {name}` in a shell \
             gives it the shell's"
        )));
    }
    if environment.is_some()
        && let Some(entry) = supervisor.entry_mut(&name)
    {
        entry.link_mut().note_new_environment();
    }
    save(&dir, &spec, environment)
        .map_err(|error| Code::Error.because(format!("cannot write to {}: {error}", dir.path().display())))?;
    supervisor.reload_config();
    supervisor.register(&spec);
    let cli = kinds::of(spec.settings.kind);
    let saved = dir.read_environment().unwrap_or_default();
    let traits = cli.traits_with_settings(&spec, &saved);
    let fallback = fallback.map(|other| {
        let traits = kinds::of(other.settings.kind).traits_with_settings(&other, &saved);
        (other, traits)
    });
    let night = end_of_night(supervisor, &spec);
    if anew && let Some(entry) = supervisor.entry_mut(&name) {
        *entry.follower_with_agent().0 = Follower::default();
    }
    supervisor.change(&name, |agent, now| {
        if agent.phase().is_final() || agent.spec().settings.stop_at != spec.settings.stop_at {
            agent.set_end_of_night(night, now);
        }
        agent.set_fallback(fallback);
        let actions = agent.redefine(spec, traits, anew, now);
        if agent.phase().is_final() {
            agent.set_own_prompt(cli.own_prompt(agent.spec()));
        }
        actions
    });
    Ok(())
}

/// The next time that the agent's clock shows its `stop_at`.
fn end_of_night(supervisor: &Supervisor, spec: &Spec) -> Option<Timestamp> {
    let (time, now) = (spec.settings.stop_at?, supervisor.now().wall);
    let zone = time_zone_of(supervisor, &spec.name);
    let today = zone.to_datetime(now).date();
    let on = |date: jiff::civil::Date| zone.to_timestamp(date.to_datetime(time)).ok();
    on(today).filter(|at| *at > now).or_else(|| on(today.tomorrow().ok()?))
}

/// Before a person starts an agent of a copied home. Refuses to resume a conversation that may be going on in the
/// original; otherwise the agent is this home's from now on.
pub fn claim_conversation(supervisor: &mut Supervisor, name: &Name, resumes: bool) -> Result<(), Refusal> {
    let Some(entry) = supervisor.entry_mut(name) else { return Ok(()) };
    if resumes
        && entry.agent().session().is_some()
        && let Some(root) = entry.original_home()
        && let Ok(original) = Home::at(root)
        && RunningKeeper::all().iter().any(|keeper| keeper.name == *name && keeper.serves(&original))
    {
        return Err(Code::Running.because(format!(
            "`{name}` is running in {root}, of which this home is a copy; stop it there, or \
             `sheepdog restart {name} --fresh` gives it a conversation of its own here"
        )));
    }
    entry.set_original_home(None);
    Ok(())
}

fn save(dir: &AgentDir, spec: &Spec, environment: Option<Environment>) -> io::Result<()> {
    sys::create_private_dir(dir.path())?;
    if let Some(environment) = environment {
        home::write_durably(&dir.environment(), &serde_json::to_vec(&environment)?)?;
    }
    home::write_atomically(&dir.spec(), &serde_json::to_vec(spec)?)
}

/// On a disk that ignores case, `api` and `API` would have one directory, and so one keeper.
fn refuse_namesake(supervisor: &Supervisor, name: &Name) -> Result<(), Refusal> {
    let dir = |name| sys::file_id(supervisor.home().agent(name).path());
    let names = supervisor.agents().iter().map(|(other, _)| other);
    let mut alike =
        names.filter(|other| *other != name && other.as_str().eq_ignore_ascii_case(name.as_str()));
    match alike.find(|other| dir(other).is_some_and(|id| Some(id) == dir(name))) {
        Some(other) => Err(Code::Usage
            .because(format!("there is an agent `{other}`, which this disk cannot tell from `{name}`"))),
        None => Ok(()),
    }
}
