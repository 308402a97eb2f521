//! Agents that sheepdog did not start, and the owners of some that it did: processes that it only watches.

use super::Input;
use super::core::Core;
use crate::config::{self, Placement};
use crate::kinds::parse;
use crate::model::{Hook, Identity, Kind, Name, Probe, Restart, RunId, Settings, Spec};
use crate::policy::{Agent, Observation, Signal};
use crate::process::{evidence, tree};
use crate::protocol::keeper::{Capture, Evidence, Report};
use crate::sys::process::{self, Process};

/// With more below a watched agent, the rest are known only by their environment.
const MOST_RECORDED: usize = 200;

impl Core {
    /// The run that an event with no marker belongs to, which it may be the first sign of.
    pub fn watched_run(
        &mut self,
        name: &Name,
        kind: Kind,
        hook: &Hook,
        process: Option<Identity>,
    ) -> Option<RunId> {
        let signal = parse::hook(kind, hook).signal;
        let ends = parse::hook_format(kind).ends_session(hook);
        let begins = matches!(signal, Signal::SessionStarted { .. } | Signal::TurnStarted { .. });
        let is_new = match self.agents.get(name) {
            Some(entry) if !entry.agent().spec().watched => return None,
            Some(entry) => {
                begins
                    && (entry.agent().phase().is_final()
                        || (matches!(signal, Signal::SessionStarted { .. })
                            && entry.record.watched_process != process))
            }
            None => !ends,
        };
        if is_new {
            let spec = self.watched_spec(name, kind, hook, process.as_ref());
            self.enrol(&spec);
            self.agents.get_mut(name)?.record.watched_process.clone_from(&process);
            self.change(name, |agent, now| agent.watch(process.clone(), now));
            process.iter().for_each(|process| self.await_exit(process));
        }
        // Whenever what it has started may have changed.
        if ends
            || matches!(
                signal,
                Signal::SessionStarted { .. } | Signal::ToolEnded { .. } | Signal::TurnCompleted { .. }
            )
        {
            self.record_descendants(name);
        }
        self.agents.get(name)?.agent().run_id().cloned()
    }

    fn watched_spec(&self, name: &Name, kind: Kind, hook: &Hook, process: Option<&Identity>) -> Spec {
        let command =
            process.and_then(Process::find).map_or(vec![kind.to_string()], |found| found.arguments());
        let settings = config::resolve(&[], Placement::Background, &[&self.config.defaults]);
        let settings =
            Settings { kind, probe: Probe::Off, restart: Restart::Never, max_runtime: None, ..settings };
        let dir = hook.cwd.clone().unwrap_or_default().into();
        Spec { unnamed: true, watched: true, ..Spec::new(name.clone(), command, dir, settings) }
    }

    fn record_descendants(&mut self, name: &Name) {
        let Some(record) = self.agents.get_mut(name).map(|entry| &mut entry.record) else { return };
        let Some(top) = record.watched_process.as_ref().and_then(Process::find) else { return };
        record.descendants.retain(|earlier| Process::find(earlier).is_some());
        for found in process::descendants(top.pid(), |below| below.name != "sheepdog") {
            if found.name != "sheepdog"
                && record.descendants.len() < MOST_RECORDED
                && !record.descendants.contains(&found.identity)
            {
                record.descendants.push(found.identity);
            }
        }
    }

    /// Has [`Self::process_exited`] called when that process is gone.
    pub fn await_exit(&mut self, process: &Identity) {
        if self.watched.insert(process.clone()) {
            let (process, core) = (process.clone(), self.handle.clone());
            tokio::spawn(async move {
                tree::seen_gone(&process).await;
                core.tell(Input::Exited(process)).await
            });
        }
    }

    /// Awaits the exit of whichever process the agent hangs on.
    pub fn await_exits_for(&mut self, name: &Name) {
        let Some(entry) = self.agents.get(name).filter(|entry| !entry.agent().phase().is_final()) else {
            return;
        };
        if let Some(process) = entry.record.watched_process.clone().or(entry.agent().spec().owner.clone()) {
            self.await_exit(&process);
        }
    }

    pub fn process_exited(&mut self, process: &Identity) {
        self.watched.remove(process);
        self.free_slots_of(process);
        self.catch_up_with_spool();
        let live = self.agents.iter().filter(|(_, entry)| !entry.agent().phase().is_final());
        let bereft: Vec<_> = live
            .map(|(name, it)| {
                (
                    name.clone(),
                    [&it.record.watched_process, &it.agent().spec().owner]
                        .map(|it| it.as_ref() == Some(process)),
                )
            })
            .collect();
        for (name, was) in bereft {
            match was {
                [true, _] => self.change(&name, Agent::unwatch),
                [_, true] => self.observe(&name, Observation::OwnerGone),
                _ => {}
            }
        }
    }

    /// With no keeper to do it, and never with a dump, which would pause the process.
    pub fn capture_watched(&self, name: &Name, ticket: u64, capture: Capture) {
        let Some(entry) = self.agents.get(name) else { return };
        let (run, process) = (entry.agent().run_id().cloned(), entry.record.watched_process.clone());
        let request =
            evidence::Request { agent: Some(name.clone()), run, process, dump: false, ..capture.into() };
        let (name, core) = (name.clone(), self.handle.clone());
        tokio::spawn(async move {
            let result = match tokio::task::spawn_blocking(move || evidence::capture(&request)).await {
                Ok(Ok(saved)) => Ok(Evidence { path: saved.path, cause: saved.cause, dumped: false }),
                Ok(Err(error)) => Err(format!("{error:#}")),
                Err(panic) => Err(panic.to_string()),
            };
            core.tell(Input::Reported(name, Report::Captured { ticket, result, traced: false })).await
        });
    }
}
