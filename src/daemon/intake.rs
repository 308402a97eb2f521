//! From the spool to the policy, each event once.

use std::collections::HashSet;
use std::io;

use tokio::sync::mpsc;

use super::core::Core;
use super::{Input, log};
use crate::kinds;
use crate::model::{Event, Fact, Hook, HookEvent, Topic};
use crate::policy::{Agent, CliEvent, Observation};
use crate::process::tree;
use crate::state::spool::{ADVISORY_CAPACITY, Entry, Spool};

/// Entries read between two looks at the sockets. More would keep a request waiting for its answer.
const AT_ONCE: usize = 50;

/// Entries that share a commit, while nothing else calls for one.
const MOST_SHARING: usize = 1000;

/// With this many in memory that could not be stored, the spool is the better place for the rest.
const MOST_UNSTORED: usize = 5000;

impl Core {
    /// Applies what is waiting, until a commit is due or an input has come. True if that was all of it.
    pub async fn read_spool(&mut self, inbox: &mpsc::Receiver<Input>) -> bool {
        if self.batch.retry_at.is_some() && self.batch.spooled.len() >= MOST_UNSTORED {
            return false;
        }
        if self.unread.is_empty() {
            self.list_spool();
        }
        for _ in 0..MOST_SHARING / AT_ONCE {
            for _ in 0..AT_ONCE {
                // The end of an earlier turn's listing is not the end of the spool.
                let Some(entry) = self.unread.pop() else { return self.has_listed };
                self.read_entry(entry);
            }
            tokio::task::yield_now().await;
            if !inbox.is_empty() || !self.batch.replies.is_empty() {
                break;
            }
        }
        false
    }

    /// Applies all that is waiting, before something is judged on what a run's hooks have said.
    pub fn catch_up_with_spool(&mut self) {
        self.list_spool();
        while let Some(entry) = self.unread.pop() {
            self.read_entry(entry);
        }
    }

    /// Deleting slows a backlog down, so it waits for its end unless hooks might be refused meanwhile.
    pub fn make_room_in_spool(&self) {
        if self.unread.is_empty() || self.unread.len() + self.bin.count() >= ADVISORY_CAPACITY / 2 {
            self.bin.have_emptied();
        }
    }

    /// Logs what the guard or `doctor` had to say while there was no daemon to say it to.
    pub fn read_notes(&mut self) {
        for entry in Spool::at(self.home.notes()).entries() {
            let note =
                std::fs::read(entry.path()).ok().and_then(|it| serde_json::from_slice::<Event>(&it).ok());
            self.batch.events.extend(note.filter(|note| !self.store.has_event(&note.id).unwrap_or(false)));
            self.batch.spooled.push(entry);
        }
    }

    /// Once in a turn is enough: whatever was spooled before any of the turn's inputs is there by then.
    fn list_spool(&mut self) {
        if std::mem::replace(&mut self.has_listed, true) {
            return;
        }
        let taken: HashSet<_> = self.batch.spooled.iter().map(Entry::name).collect();
        self.unread = self.spool.entries_but(|name| taken.contains(name) || self.bin.holds(name));
        self.unread.reverse();
    }

    fn read_entry(&mut self, entry: Entry) {
        match entry.read() {
            Ok(event) => {
                self.take_hook(event);
                self.batch.spooled.push(entry);
            }
            Err(error)
                if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::PermissionDenied) =>
            {
                match self.spool.set_aside(&entry) {
                    Ok(path) => self.complain(
                        Topic::Trouble,
                        format!("an event cannot be read ({error}); it is now {}", path.display()),
                    ),
                    Err(error) => log(format_args!("cannot set {} aside: {error}", entry.path().display())),
                }
            }
            // Later ones must not overtake it as soon as a descriptor comes free.
            Err(_) if !tree::can_see() => self.unread.clear(),
            // It has gone, or may be readable the next time.
            Err(_) => {}
        }
    }

    fn take_hook(&mut self, HookEvent { id, time, agent, run, kind, process, hook }: HookEvent) {
        if self.store.has_event(&id).unwrap_or(false) || !self.batch.hook_ids.insert(id.clone()) {
            return;
        }
        let watched = kinds::parse::watched_name(kind, &hook).filter(|_| agent.is_none());
        let run = watched.as_ref().map_or(run, |name| self.watched_run(name, kind, &hook, process));
        let ends_watch =
            watched.clone().filter(|_| run.is_some() && kinds::parse::hook_format(kind).ends_session(&hook));
        let (name, heard) =
            (agent.or(watched), CliEvent { sent_at: Some(time), ..kinds::parse::hook(kind, &hook) });
        let fact = Fact::Hook(Box::new(Hook { request: None, ..hook }));
        self.batch.events.push(Event::new(id, time, name.clone(), run.clone(), &fact));
        if let (Some(name), Some(run)) = (name, run) {
            if let Some(logged) = self.slots.follow_signal(&name, &heard.signal) {
                self.slots_changed(logged);
            }
            self.observe(&name, Observation::Hook { run, heard });
        }
        ends_watch.into_iter().for_each(|name| self.change(&name, Agent::unwatch));
    }
}
