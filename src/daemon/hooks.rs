//! What one hook's event does: it is logged once, and passed to its agent and to the slots.

use jiff::Timestamp;

use super::supervisor::Supervisor;
use super::{observations, watched};
use crate::kinds::parse;
use crate::model::{Event, Fact, Hook, HookEvent};
use crate::policy::watch::UnmarkedHook;
use crate::policy::{Agent, CliEvent, Observation};

pub fn take(supervisor: &mut Supervisor, event: HookEvent, arrived_at: Option<Timestamp>) {
    let HookEvent { id, time, agent, run, kind, process, hook } = event;
    if !supervisor.journal_mut().admit(&id) {
        return;
    }
    let heard = CliEvent { sent_at: Some(time), arrived_at, ..parse::hook(kind, &hook) };
    let watched_name = if agent.is_none() { parse::watched_name(kind, &hook) } else { None };
    let ends_watch = watched_name.is_some() && parse::hook_format(kind).ends_session(&hook);
    let run = match &watched_name {
        Some(name) => {
            let unmarked =
                UnmarkedHook { signal: &heard.signal, ends_session: ends_watch, process: process.as_ref() };
            watched::run_of(supervisor, name, kind, hook.cwd.as_deref(), &unmarked)
        }
        None => run,
    };
    let name = agent.or(watched_name);
    // A tool's whole request is shown with its dialog, and never stored.
    let fact = Fact::Hook(Box::new(Hook { request: None, ..hook }));
    supervisor.journal_mut().add(Event::new(id, time, name.clone(), run.clone(), &fact));

    let (Some(name), Some(run)) = (name, run) else { return };
    supervisor.change_slots(|slots| slots.follow_signal(&name, &heard.signal));
    observations::observe(supervisor, &name, Observation::Hook { run, heard });
    if ends_watch {
        supervisor.change(&name, Agent::unwatch);
    }
}
