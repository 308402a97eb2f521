//! The daemon's part in the sweep: when to look, and carrying out what the policy finds.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use super::core::Core;
use super::record::{Entry, Link};
use super::{Input, log};
use crate::model::{Fact, Identity, Leftover, Name, Orphan, OrphanState, Phase, Settings};
use crate::policy::{Agent, AgentStatus, Candidate, Moment, Purpose, Sweep};
use crate::process::scan::{self, Wanted};
use crate::process::secrets::Secrets;
use crate::process::tree::{self, Ending};
use crate::protocol::api::Code;
use crate::protocol::keeper::KeeperSettings;
use crate::sys::process::Process;

#[derive(Default)]
pub struct Sweeper {
    pub sweep: Sweep,
    /// When the daemon started.
    pub began: Moment,
    /// When the latest sweep began, and whether there has been anything to look for since.
    last: Option<(Moment, bool)>,
    /// What the latest look found.
    pub orphans: Vec<Orphan>,
}

impl Sweeper {
    pub fn new(began: Moment) -> Self {
        Self { began, ..Self::default() }
    }

    /// There is something to look for again.
    pub fn arm(&mut self) {
        self.last = self.last.map(|(at, _)| (at, true));
    }
}

impl Core {
    pub fn first_sweep(&self) -> Moment {
        self.sweeper.began + self.config.daemon.sweep_delay
    }

    pub fn sweep_due(&self) -> Option<Moment> {
        let interval = self.config.daemon.sweep_interval?;
        match self.sweeper.last {
            None => Some(self.first_sweep()),
            Some((at, is_armed)) => is_armed.then(|| at + interval),
        }
    }

    pub fn sweep_if_due(&mut self) {
        if self.sweep_due().is_some_and(|due| due <= self.now.at) {
            self.sweeper.last = Some((self.now.at, self.agents.values().any(|entry| !entry.is_at_rest())));
            self.look(Purpose::Sweep(self.config.daemon.orphan_age));
        }
    }

    /// Has the processes looked through, off the daemon's thread.
    pub fn look(&mut self, purpose: Purpose) {
        let mut wanted = Wanted::default();
        for (name, entry) in &self.agents {
            let agent = entry.agent();
            let supervised =
                entry.record.keeper.iter().chain(agent.process().filter(|_| !agent.spec().watched));
            wanted.supervised.extend(supervised.map(|process| process.pid));
            match (standing(entry).live, agent.session().filter(|_| agent.spec().watched)) {
                (Some((run, _)), _) => _ = wanted.live_runs.insert(run),
                (None, session) => {
                    wanted.conversations.extend(session.map(|session| (session.into(), name.clone())));
                    wanted
                        .recorded
                        .extend(entry.record.descendants.iter().map(|it| (it.clone(), name.clone())));
                }
            }
        }
        let (home, core) = (self.home.clone(), self.handle.clone());
        tokio::spawn(async move {
            let candidates = tokio::task::spawn_blocking(move || scan::take(&home, &wanted)).await;
            core.tell(Input::Looked(purpose, candidates.unwrap_or_else(|panic| Err(io::Error::other(panic)))))
                .await
        });
    }

    /// Judges a look by how the agents stand now, which is the second check before anything is reaped.
    pub fn judge_look(&mut self, purpose: Purpose, candidates: io::Result<Vec<Candidate>>) {
        let candidates = match candidates {
            Ok(candidates) => candidates,
            Err(error) => {
                let why = format!("cannot list processes: {error}");
                log(&why);
                self.sweeper.arm();
                return self.answer_orphans(purpose, Err(Code::Error.because(why)));
            }
        };
        self.catch_up_with_spool();
        let standings: BTreeMap<_, _> =
            self.agents.iter().map(|(name, entry)| (name.clone(), standing(entry))).collect();
        let standings = self.batch.retry_at.is_none().then_some(&standings);
        let findings = self.sweeper.sweep.judge(&candidates, standings, purpose, self.now.at);
        for Orphan { agent, pid, command, note, .. } in
            findings.new.iter().map(|index| findings.orphans[*index].clone())
        {
            // By its own environment, since its agent's may have been deleted.
            let command = Secrets::of_process(pid).mask(&command);
            self.record(Some(&agent), None, &Fact::OrphanFound { pid, command, spared: note });
        }
        findings.to_reap.into_iter().for_each(|(agent, processes)| self.reap(agent, processes));
        if findings
            .orphans
            .iter()
            .any(|orphan| matches!(orphan.state, OrphanState::Watching | OrphanState::Reaping))
        {
            self.sweeper.arm();
        }
        // The answer to a `--reap` that is under way is put together in this list.
        if purpose == Purpose::Reap || !self.awaits_reaping() {
            self.sweeper.orphans = findings.orphans.clone();
        }
        match purpose {
            Purpose::Reap => {
                let names: Vec<Name> = self.unreachable().into_iter().map(|orphan| orphan.agent).collect();
                names.iter().for_each(|name| self.change(name, Agent::hurry_close));
                self.note_reaping_began();
                self.answer_if_reaped();
            }
            _ => self.answer_orphans(purpose, Ok([findings.orphans, self.unreachable()].concat())),
        }
    }

    fn reap(&mut self, agent: Name, processes: Vec<Identity>) {
        let keeper_settings =
            self.agents.get(&agent).map_or(KeeperSettings::from(&Settings::default()), |it| {
                KeeperSettings::from(&it.agent().spec().settings)
            });
        let core = self.handle.clone();
        tokio::spawn(async move {
            let listed = processes.clone();
            let leftovers = tokio::task::spawn_blocking(move || {
                let mut ending = Ending::new(None, &keeper_settings);
                while !ending.step_listed(&listed) {
                    std::thread::sleep(tree::STEP);
                }
                ending.leftovers()
            });
            core.tell(Input::Reaped(agent, processes, leftovers.await.unwrap_or_default())).await
        });
    }

    pub fn note_reaped(&mut self, agent: &Name, processes: &[Identity], leftovers: Vec<Leftover>) {
        for process in processes {
            let is_gone = Process::find(process).is_none();
            self.sweeper.sweep.attempted(process, is_gone);
            for orphan in self.sweeper.orphans.iter_mut().filter(|orphan| orphan.pid == process.pid) {
                orphan.state = if is_gone { OrphanState::Reaped } else { OrphanState::Failed };
            }
        }
        for Leftover { pid, command, .. } in
            leftovers.into_iter().filter(|leftover| leftover.spared.is_none())
        {
            self.record(Some(agent), None, &Fact::OrphanReaped { pid, command });
        }
        self.answer_if_reaped();
    }

    fn answer_if_reaped(&mut self) {
        if !self.sweeper.sweep.is_reaping() {
            self.answer_orphans(
                Purpose::Reap,
                Ok([self.sweeper.orphans.clone(), self.unreachable()].concat()),
            );
        }
    }

    /// The agents that have lost their terminal or their owner.
    fn unreachable(&self) -> Vec<Orphan> {
        let measured = |orphan: Orphan| {
            let process = Process::of(orphan.pid);
            let (running_for, memory) =
                process.map_or((Duration::ZERO, 0), |it| (scan::running_for(&it), it.memory));
            Orphan { running_for, memory, ..orphan }
        };
        self.agents.values().filter_map(|entry| entry.agent().as_orphan(self.now.at)).map(measured).collect()
    }
}

fn standing(entry: &Entry) -> AgentStatus {
    let (agent, is_watched) = (entry.agent(), entry.agent().spec().watched);
    // After `/clear` a watched agent has ended while its process goes on under another name.
    let goes_on = entry.record.watched_process.clone().filter(|process| Process::find(process).is_some());
    let live = match agent.phase() {
        Phase::Backoff => None,
        phase if phase.is_final() => goes_on.map(Some),
        _ => Some(agent.process().cloned()),
    };
    AgentStatus {
        live: agent.run_id().cloned().zip(live),
        is_in_flux: matches!(agent.phase(), Phase::Starting | Phase::Stopping)
            || matches!(entry.link, Link::Opening(_)),
        keep: agent.spec().settings.keep.clone(),
        is_watched,
    }
}
