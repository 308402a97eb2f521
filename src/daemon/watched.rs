//! Agents that sheepdog did not start, and the owners of some that it did. `policy::watch` decides; this looks
//! at the processes.

use super::supervisor::Supervisor;
use crate::model::{Identity, Kind, Name, RunId, Spec};
use crate::policy::watch::{self, Belonging, UnmarkedHook, Watch};
use crate::sys::process::{self, Process};

/// The run that an unmarked hook belongs to. Begins that run, and enrols its agent, if the hook is its first sign.
pub fn run_of(
    supervisor: &mut Supervisor,
    name: &Name,
    kind: Kind,
    dir: Option<&str>,
    hook: &UnmarkedHook,
) -> Option<RunId> {
    match hook.belonging(supervisor.agents().get(name).map(|entry| (entry.agent(), entry.watch()))) {
        Belonging::NoRun => return None,
        Belonging::LatestRun => {}
        Belonging::NewRun => {
            supervisor.register(&spec(supervisor, name, kind, dir, hook.process));
            supervisor.entry_mut(name)?.watch_mut().follow(hook.process.cloned());
            supervisor.change(name, |agent, now| agent.watch(hook.process.cloned(), now));
            supervisor.await_process_of(name);
        }
    }
    let entry = supervisor.entry_mut(name)?;
    if hook.may_change_descendants() {
        record_descendants(entry.watch_mut());
    }
    entry.agent().run_id().cloned()
}

/// Tells the slots and the agents that an awaited process has exited.
pub fn take_exit(supervisor: &mut Supervisor, process: &Identity) {
    supervisor.note_exit(process);
    let losses = supervisor
        .agents()
        .iter()
        .filter_map(|(name, entry)| Some((name.clone(), entry.watch().loss(entry.agent(), process)?)));
    for (name, loss) in losses.collect::<Vec<_>>() {
        supervisor.change(&name, |agent, now| loss.apply(agent, now));
    }
}

fn spec(
    supervisor: &Supervisor,
    name: &Name,
    kind: Kind,
    dir: Option<&str>,
    process: Option<&Identity>,
) -> Spec {
    let command = process.and_then(Process::find).map_or(vec![kind.to_string()], |found| found.arguments());
    let settings = watch::settings(kind, supervisor.config().default_settings());
    let spec = Spec::new(name.clone(), command, dir.unwrap_or_default().into(), settings);
    Spec { unnamed: true, watched: true, ..spec }
}

/// Leaves out sheepdog's own processes, such as the hook and any daemon that the hook has started.
fn record_descendants(watch: &mut Watch) {
    let Some(top) = watch.process().and_then(Process::find) else { return };
    let is_agents = |found: &Process| found.name != "sheepdog";
    let below = process::descendants(top.pid(), is_agents).into_iter().filter(is_agents);
    watch.note_descendants(below.map(|found| found.identity).collect(), |it| Process::find(it).is_some());
}
