//! The daemon's part in the sweep for orphans: when to scan, and carrying out what the policy finds.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use super::agents::Entry;
use super::input::News;
use super::supervisor::Supervisor;
use crate::model::{Fact, Identity, Leftover, Name, Orphan, OrphanState, Phase, Settings, SweepCounters};
use crate::policy::{Agent, AgentStatus, Candidate, Moment, ScanPurpose, Sweep};
use crate::process::scan::{self, Wanted};
use crate::process::secrets::Secrets;
use crate::process::tree::{self, Ending};
use crate::protocol::api::Code;
use crate::protocol::keeper::KeeperSettings;
use crate::sys::process::Process;

#[derive(Default)]
pub struct Sweeper {
    sweep: Sweep,
    last: Option<LastSweep>,
    /// What the latest scan found.
    orphans: Vec<Orphan>,
}

struct LastSweep {
    began: Moment,
    /// The supervisor's count at that time. Another run is a reason for another sweep.
    run_changes: u64,
    /// An agent was running, or an orphan is still to be dealt with.
    needs_another: bool,
}

impl Sweeper {
    pub fn counters(&self) -> SweepCounters {
        self.sweep.counters()
    }

    /// `None` while there is nothing to look for, so that an idle daemon sleeps.
    pub fn due(&self, supervisor: &Supervisor) -> Option<Moment> {
        let interval = supervisor.config().daemon.sweep_interval?;
        let Some(last) = &self.last else { return Some(supervisor.first_sweep()) };
        (last.needs_another || last.run_changes != supervisor.run_changes()).then(|| last.began + interval)
    }

    pub fn sweep_if_due(&mut self, supervisor: &Supervisor) {
        let now = supervisor.now().at;
        if self.due(supervisor).is_some_and(|due| due <= now) {
            let needs_another = supervisor.agents().entries().any(|entry| !entry.is_at_rest());
            self.last = Some(LastSweep { began: now, run_changes: supervisor.run_changes(), needs_another });
            start_scan(supervisor, ScanPurpose::Sweep(supervisor.config().daemon.orphan_age));
        }
    }

    /// Judges a scan by how the agents stand now, which is the second check before anything is reaped.
    pub fn judge(
        &mut self,
        supervisor: &mut Supervisor,
        purpose: ScanPurpose,
        scanned: io::Result<Vec<Candidate>>,
    ) {
        let candidates = match scanned {
            Ok(candidates) => candidates,
            Err(error) => {
                let why = format!("cannot list processes: {error}");
                tracing::error!("{why}");
                self.plan_another();
                return supervisor.waiters_mut().answer_orphans(purpose, Err(Code::Error.because(why)));
            }
        };
        let statuses: BTreeMap<_, _> =
            supervisor.agents().iter().map(|(name, entry)| (name.clone(), status_of(entry))).collect();
        let statuses = (!supervisor.journal().is_failing()).then_some(&statuses);
        let findings = self.sweep.judge(&candidates, statuses, purpose, supervisor.now().at);
        for index in findings.new {
            let Orphan { agent, pid, command, note, .. } = findings.orphans[index].clone();
            // By the process's own environment, since its agent's may have been deleted.
            let command = Secrets::of_process(pid).mask(&command);
            supervisor.record(Some(&agent), None, &Fact::OrphanFound { pid, command, spared: note });
        }
        for (agent, processes) in findings.to_reap {
            start_reaping(supervisor, agent, processes);
        }
        let is_open = |orphan: &Orphan| matches!(orphan.state, OrphanState::Watching | OrphanState::Reaping);
        if findings.orphans.iter().any(is_open) {
            self.plan_another();
        }
        // The answer to a `--reap` that is under way is put together in this list.
        if purpose == ScanPurpose::Reap || !supervisor.waiters_mut().awaits_reaping() {
            self.orphans.clone_from(&findings.orphans);
        }
        if purpose == ScanPurpose::Reap {
            for orphan in orphaned_agents(supervisor) {
                supervisor.change(&orphan.agent, Agent::hurry_close);
            }
            supervisor.waiters_mut().note_reaping_began();
            self.answer_if_reaped(supervisor);
        } else {
            let orphans = [findings.orphans, orphaned_agents(supervisor)].concat();
            supervisor.waiters_mut().answer_orphans(purpose, Ok(orphans));
        }
    }

    pub fn note_reaped(
        &mut self,
        supervisor: &mut Supervisor,
        agent: &Name,
        processes: &[Identity],
        leftovers: Vec<Leftover>,
    ) {
        for process in processes {
            let is_gone = Process::find(process).is_none();
            self.sweep.attempted(process, is_gone);
            for orphan in self.orphans.iter_mut().filter(|orphan| orphan.pid == process.pid) {
                orphan.state = if is_gone { OrphanState::Reaped } else { OrphanState::Failed };
            }
        }
        for Leftover { pid, command, .. } in
            leftovers.into_iter().filter(|leftover| leftover.spared.is_none())
        {
            supervisor.record(Some(agent), None, &Fact::OrphanReaped { pid, command });
        }
        self.answer_if_reaped(supervisor);
    }

    fn answer_if_reaped(&self, supervisor: &mut Supervisor) {
        if !self.sweep.is_reaping() {
            let orphans = [self.orphans.clone(), orphaned_agents(supervisor)].concat();
            supervisor.waiters_mut().answer_orphans(ScanPurpose::Reap, Ok(orphans));
        }
    }

    fn plan_another(&mut self) {
        if let Some(last) = &mut self.last {
            last.needs_another = true;
        }
    }
}

/// Has the machine's processes looked through, off the daemon's thread. [`News::Scanned`] follows.
pub fn start_scan(supervisor: &Supervisor, purpose: ScanPurpose) {
    let mut wanted = Wanted::default();
    for (name, entry) in supervisor.agents().iter() {
        let agent = entry.agent();
        let is_watched = agent.spec().watched;
        let supervised = entry.link().keeper().into_iter().chain(agent.process().filter(|_| !is_watched));
        wanted.supervised.extend(supervised.map(|process| process.pid));
        if let Some((run, _)) = status_of(entry).live {
            wanted.live_runs.insert(run);
            continue;
        }
        if is_watched && let Some(session) = agent.session() {
            wanted.conversations.insert(session.into(), name.clone());
        }
        wanted
            .recorded
            .extend(entry.watch().descendants().iter().map(|process| (process.clone(), name.clone())));
    }
    let home = supervisor.home().clone();
    supervisor.handle().spawn(async move {
        let scanned = tokio::task::spawn_blocking(move || scan::take(&home, &wanted)).await;
        News::Scanned(purpose, scanned.unwrap_or_else(|panic| Err(io::Error::other(panic))))
    });
}

/// [`News::Reaped`] follows.
fn start_reaping(supervisor: &Supervisor, name: Name, processes: Vec<Identity>) {
    let settings = match supervisor.agents().agent(&name) {
        Some(agent) => KeeperSettings::from(&agent.spec().settings),
        None => KeeperSettings::from(&Settings::default()),
    };
    supervisor.handle().spawn(async move {
        let listed = processes.clone();
        let leftovers = tokio::task::spawn_blocking(move || {
            let mut ending = Ending::new(None, &settings);
            while !ending.step_listed(&listed) {
                std::thread::sleep(tree::STEP);
            }
            ending.leftovers()
        });
        News::Reaped(name, processes, leftovers.await.unwrap_or_default())
    });
}

/// The agents that have lost their terminal or their owner.
fn orphaned_agents(supervisor: &Supervisor) -> Vec<Orphan> {
    let measured = |orphan: Orphan| match Process::of(orphan.pid) {
        Some(process) => {
            Orphan { running_for: scan::running_for(&process), memory: process.memory, ..orphan }
        }
        None => Orphan { running_for: Duration::ZERO, memory: 0, ..orphan },
    };
    let now = supervisor.now().at;
    supervisor.agents().entries().filter_map(|entry| entry.agent().as_orphan(now)).map(measured).collect()
}

fn status_of(entry: &Entry) -> AgentStatus {
    let agent = entry.agent();
    let live = match agent.phase() {
        Phase::Backoff => None,
        // After `/clear` a watched agent has ended while its process goes on under another name.
        phase if phase.is_final() => {
            entry.watch().process().filter(|process| Process::find(process).is_some()).cloned().map(Some)
        }
        _ => Some(agent.process().cloned()),
    };
    AgentStatus {
        live: agent.run_id().cloned().zip(live),
        is_in_flux: matches!(agent.phase(), Phase::Starting | Phase::Stopping) || entry.link().is_opening(),
        keep: agent.spec().settings.keep.clone(),
        is_watched: agent.spec().watched,
    }
}
