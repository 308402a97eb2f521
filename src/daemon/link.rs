//! The daemon's end of each keeper: its reports in, once, and the outbox out, until it is applied.

use tokio::sync::mpsc;

use super::batch::crash_point;
use super::core::Core;
use super::record::{Entry, Link, Record};
use super::{log, recovery, tasks};
use crate::model::{Identity, Name, RunId};
use crate::policy::{Agent, Observation};
use crate::protocol::keeper::{Command, FromKeeper, Hello, Launch, NotStarted, Numbered, Report, ToKeeper};
use crate::sys::process::{self, Signal};
use crate::sys::spawn;

impl Record {
    fn close_index(&self) -> Option<usize> {
        self.outbox.iter().position(|(_, command)| matches!(command, Command::Close(_)))
    }

    /// Whether the keeper is on its way out, and so is no use for a run or a viewer.
    pub fn is_closing(&self) -> bool {
        self.closing || self.close_index().is_some()
    }

    /// Continues a keeper that a stray signal may have stopped, and that would hear no command.
    fn rouse_keeper(&self) {
        self.keeper.as_ref().map(|keeper| process::signal(keeper, Signal::CONT));
    }

    pub fn kill_keeper(&self) {
        self.keeper.as_ref().map(|keeper| process::signal(keeper, Signal::KILL));
    }

    pub fn has_launch(&self) -> bool {
        self.launch().is_some()
    }

    fn launch(&self) -> Option<&Launch> {
        self.outbox.iter().find_map(|(_, command)| match command {
            Command::Launch(launch) => Some(&**launch),
            _ => None,
        })
    }
}

impl Core {
    /// Connects to the agent's keeper, if it has one. `found` is that keeper, where it is known to run.
    pub fn open_link(&mut self, name: &Name, found: Option<Identity>) {
        self.spawn_link(name, found, false);
    }

    /// With `start`, it starts a keeper if there is none.
    fn spawn_link(&mut self, name: &Name, found: Option<Identity>, start: bool) {
        let Some(entry) = self.agents.get_mut(name) else { return };
        let (to_keeper, outgoing) = mpsc::unbounded_channel();
        entry.link = Link::Opening(to_keeper);
        let start = entry.record.launch().filter(|_| start).map(|launch| tasks::Start {
            run: launch.run.clone(),
            keeper_settings: launch.keeper_settings.clone(),
            file_limit: self.file_limit,
        });
        let keeper = tasks::Keeper { identity: found, is_closing: entry.record.closing };
        tokio::spawn(tasks::link(
            self.home.clone(),
            name.clone(),
            start,
            keeper,
            outgoing,
            self.handle.clone(),
        ));
    }

    /// Sends what the outbox holds, and with `is_stored` lets the keeper forget its reports.
    pub fn flush_link(&mut self, name: &Name, is_stored: bool) {
        self.note_unstored_stop(name, is_stored);
        let Some(Entry { record, link, .. }) = self.agents.get_mut(name) else { return };
        match link {
            Link::Absent if record.has_launch() => self.spawn_link(name, None, true),
            Link::Absent => {}
            Link::Opening(_) => record.rouse_keeper(),
            Link::Open { to_keeper, sent, acknowledged, .. } => {
                if *sent < record.last_command {
                    record.rouse_keeper();
                }
                for (id, command) in record.outbox.iter().filter(|(id, _)| id > sent) {
                    let _ = to_keeper.send(ToKeeper::Command { id: *id, command: command.clone() });
                }
                *sent = record.last_command;
                if is_stored && record.last_report > *acknowledged {
                    *acknowledged = record.last_report;
                    let _ = to_keeper.send(ToKeeper::Stored { seq: record.last_report });
                }
            }
        }
    }

    pub fn hear_keeper(&mut self, name: &Name, message: FromKeeper) {
        match message {
            FromKeeper::Hello(hello) => self.greet(name, hello),
            FromKeeper::Report(report) => self.take_report(name, report),
            FromKeeper::Snapshot(snapshot) => self.take_snapshot(name, snapshot),
            _ => {}
        }
    }

    fn greet(&mut self, name: &Name, hello: Hello) {
        let Some(Entry { record, link, .. }) = self.agents.get_mut(name) else { return };
        let (Link::Opening(to_keeper) | Link::Open { to_keeper, .. }) = link else { return };
        let is_outdated = hello.build != spawn::build_id();
        *link = Link::Open { to_keeper: to_keeper.clone(), sent: 0, acknowledged: 0, is_outdated };
        if record.keeper.as_ref() != Some(&hello.keeper) {
            (record.keeper, record.last_report, record.closing) = (Some(hello.keeper), 0, false);
            record.last_command = hello.last_command;
            std::mem::take(&mut record.outbox).into_iter().for_each(|(_, command)| record.enqueue(command));
        }
        record.last_command = record.last_command.max(hello.last_command);

        self.catch_up_with_spool();
        hello.backlog.into_iter().for_each(|report| self.take_report(name, report));
        let has_moved = self.agents.get(name).is_some_and(Entry::has_moved_keeper);
        let has_run = hello.run.is_some();
        if has_moved && !has_run {
            self.retire_moved_keeper(name);
        }
        self.observe(name, Observation::Linked { run: hello.run });
        if has_moved && has_run {
            self.change(name, Agent::lose_touch);
        }
        if let Some(Entry { record, .. }) = self.agents.get_mut(name)
            && record.agent.phase().is_final()
            && !record.is_closing()
        {
            record.enqueue(Command::Close(None));
        }
    }

    fn take_report(&mut self, name: &Name, Numbered { seq, report }: Numbered) {
        let Some(Entry { record, .. }) = self.agents.get_mut(name) else { return };
        if seq <= record.last_report {
            return;
        }
        record.last_report = seq;
        match report {
            Report::Applied { id } => {
                // The keeper has acted, and the store does not know yet.
                crash_point("applied");
                let mut applied = record.outbox.extract_if(.., |(held, _)| *held <= id);
                record.closing |=
                    applied.by_ref().filter(|(_, command)| matches!(command, Command::Close(_))).count() > 0;
            }
            Report::LastWords { run, exit, lines, stdout, stderr } => {
                self.batch.touch(name);
                self.catch_up_with_spool();
                self.take_lines(name, &run, lines);
                return self.take_last_words(name, run, exit, &stdout, &stderr);
            }
            Report::Started { ref run, ref process } => self.follow_keeper(name, run, process),
            Report::NotStarted { ref run, .. } => {
                record
                    .outbox
                    .retain(|(_, command)| !matches!(command, Command::Launch(it) if it.run == *run));
            }
            // Whether that was a quit is in the hooks that came before it.
            Report::Exited { .. } => self.catch_up_with_spool(),
            Report::Cleared { .. } => {
                self.catch_up_with_spool();
                self.retire_moved_keeper(name);
            }
            _ => {}
        }
        self.observe(name, Observation::Report(report));
    }

    /// The reports of a time that no daemon could store make the next decide everything over again.
    /// What the keeper was told then stands, whatever has been decided now.
    pub fn follow_keeper(&mut self, name: &Name, run: &RunId, process: &Identity) {
        let Some(Entry { record, has_stop_note, .. }) = self.agents.get_mut(name) else { return };
        record.outbox.retain(|(_, command)| !matches!(command, Command::Launch(_) | Command::Close(_)));
        if record.agent.run_id() != Some(run) {
            let is_to_stop = *has_stop_note;
            // One change, or a `stop` that is waiting would return in between.
            self.change(name, |agent, now| {
                let mut actions = agent.take_over(run.clone(), process.clone(), now);
                actions.extend(if is_to_stop { recovery::repeat_stop(agent, now) } else { Vec::new() });
                actions
            });
        }
    }

    pub fn lose_keeper(&mut self, name: &Name, failure: Option<String>) {
        let Some(Entry { record, link, .. }) = self.agents.get_mut(name) else { return };
        let (was_closing, keeper) = (record.is_closing(), record.keeper.take());
        *link = Link::Absent;
        if was_closing && failure.is_none() {
            // A launch after `Close`, and what follows it, is for the next keeper.
            let closed = record.close_index().filter(|_| !record.closing).unwrap_or(0);
            let is_launch = |(_, command): &(u64, Command)| matches!(command, Command::Launch(_));
            let launch = record.outbox[closed..].iter().position(is_launch);
            record.outbox.drain(..launch.map_or(record.outbox.len(), |launch| closed + launch));
            record.closing = false;
            return self.change(name, |_, _| Vec::new());
        }
        let was_never_sent = keeper.is_none() && record.has_launch();
        match (failure, record.agent.run_id().cloned()) {
            (Some(why), Some(run)) => {
                log(format_args!("{name}: {why}"));
                record.outbox.clear();
                self.observe(
                    name,
                    Observation::Report(Report::NotStarted { run, cause: NotStarted::passing(125, why) }),
                );
            }
            // The last daemon went between deciding on a launch and starting a keeper for it.
            _ if was_never_sent => self.batch.touch(name),
            _ => {
                record.outbox.clear();
                self.catch_up_with_spool();
                self.observe(name, Observation::KeeperLost);
            }
        }
    }
}
