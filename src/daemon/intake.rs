//! The one queue of hooks and news, which puts hooks first.
//!
//! A verdict often rests on a hook that is still in the spool: whether an exit was a quit, what a dialog asks,
//! whether a turn has begun. So the loop gives all [`News`] to the intake, and gets it back only when the spool
//! has been listed since it arrived and every hook of that listing has been applied. Deadlines wait for
//! [`Progress::CaughtUp`]. No handler reads the spool, and none has to.
//!
//! Reading takes a file descriptor, so the intake keeps one in reserve. While it needs that one, deadlines wait,
//! since no transcript could be read before them. If even that one fails, news waits too.

use std::collections::HashSet;
use std::fs::{self, ReadDir};
use std::io;

use super::hooks;
use super::input::News;
use super::spool_cleaner::SpoolCleaner;
use super::supervisor::Supervisor;
use crate::model::{Event, Topic};
use crate::state::home::Home;
use crate::state::spool::{ADVISORY_CAPACITY, Entry, Spool};
use crate::sys;

/// Entries read between two looks at the sockets. More would keep a request waiting for its answer.
const AT_ONCE: usize = 50;

/// Entries that share a commit, while nothing else calls for one.
const MOST_PER_COMMIT: usize = 1000;

/// With this many in memory that could not be stored, the spool is the better place for the rest.
const MOST_UNSTORED: usize = 5000;

pub struct Intake {
    spool: Spool,
    /// The rest of the latest listing, with the oldest last.
    unread: Vec<Entry>,
    /// News that arrived before that listing.
    behind_listing: Vec<News>,
    /// News that has arrived since.
    unlisted: Vec<News>,
    /// Entries that have been applied. Their files stay until their events are stored.
    unstored: Vec<Entry>,
    cleaner: SpoolCleaner,
    reserve: Reserve,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// Nothing that had arrived when this turn began is left.
    CaughtUp,
    Behind,
    /// No more hooks are read until those in memory have been stored.
    WaitingForStore,
    /// The daemon has no file descriptor to spare.
    WaitingForDescriptor,
}

/// A descriptor that is held only to be given up when there is no other.
struct Reserve {
    held: Option<ReadDir>,
    /// The latest read found no other descriptor.
    was_needed: bool,
}

struct NoDescriptor;

impl Reserve {
    fn new() -> Self {
        Self { held: fs::read_dir("/").ok(), was_needed: false }
    }

    /// What `read` gives, unless it fails for want of a descriptor.
    fn lend<T>(&mut self, read: impl Fn() -> io::Result<T>) -> Result<io::Result<T>, NoDescriptor> {
        let mut result = read();
        let was_needed = result.as_ref().is_err_and(sys::is_out_of_descriptors);
        if was_needed {
            self.held = None;
            result = read();
        }
        *self = Self { held: self.held.take().or_else(|| Self::new().held), was_needed };
        if result.as_ref().is_err_and(sys::is_out_of_descriptors) { Err(NoDescriptor) } else { Ok(result) }
    }
}

impl Intake {
    pub fn new(home: &Home) -> Self {
        Self {
            spool: Spool::at(home.spool()),
            unread: Vec::new(),
            behind_listing: Vec::new(),
            unlisted: Vec::new(),
            unstored: Vec::new(),
            cleaner: SpoolCleaner::default(),
            reserve: Reserve::new(),
        }
    }

    pub fn queue(&mut self, news: News) {
        self.unlisted.push(news);
    }

    /// Applies hooks until a commit is due or `has_input` holds. Returns the news that no hook is ahead of.
    pub async fn read(
        &mut self,
        supervisor: &mut Supervisor,
        has_input: impl Fn() -> bool,
    ) -> (Progress, Vec<News>) {
        // News gets through even then, or `stop` would never learn that a run has ended.
        let has_news = !self.behind_listing.is_empty() || !self.unlisted.is_empty();
        if supervisor.journal().is_failing() && self.unstored.len() >= MOST_UNSTORED && !has_news {
            return (Progress::WaitingForStore, Vec::new());
        }
        // The end of an earlier turn's listing is not the end of the spool.
        let progress = if self.unread.is_empty() {
            if self.list().is_err() {
                return (Progress::WaitingForDescriptor, Vec::new());
            }
            if self.reserve.was_needed { Progress::WaitingForDescriptor } else { Progress::CaughtUp }
        } else {
            Progress::Behind
        };
        let mut count = 0;
        while !self.unread.is_empty() {
            if self.apply_next(supervisor).is_err() {
                return (Progress::WaitingForDescriptor, Vec::new());
            }
            count += 1;
            if count % AT_ONCE == 0 && !self.unread.is_empty() {
                tokio::task::yield_now().await;
                if count >= MOST_PER_COMMIT || has_input() || supervisor.has_replies() {
                    return (Progress::Behind, Vec::new());
                }
            }
        }
        (progress, std::mem::take(&mut self.behind_listing))
    }

    /// For a daemon that is starting, and has a verdict to give before its first turn.
    pub fn read_all_hooks(&mut self, supervisor: &mut Supervisor) {
        if self.list().is_ok() {
            while !self.unread.is_empty() && self.apply_next(supervisor).is_ok() {}
        }
    }

    /// Logs what the guard or `doctor` had to say while there was no daemon to say it to.
    pub fn read_notes(&mut self, supervisor: &mut Supervisor) {
        for entry in Spool::at(supervisor.home().notes()).entries() {
            let bytes = std::fs::read(entry.path()).unwrap_or_default();
            if let Ok(note) = serde_json::from_slice::<Event>(&bytes)
                && supervisor.journal_mut().admit(&note.id)
            {
                supervisor.journal_mut().add(note);
            }
            self.unstored.push(entry);
        }
    }

    pub fn note_stored(&mut self) {
        self.cleaner.discard(std::mem::take(&mut self.unstored));
    }

    /// Deleting slows a backlog down, so it waits for the backlog's end unless hooks might be refused meanwhile.
    pub fn clean_spool(&self) {
        if self.unread.is_empty() || self.unread.len() + self.cleaner.count() >= ADVISORY_CAPACITY / 2 {
            self.cleaner.start_deleting();
        }
    }

    fn list(&mut self) -> Result<(), NoDescriptor> {
        let applied: HashSet<_> = self.unstored.iter().map(Entry::name).collect();
        let list = || self.spool.entries_but(|name| applied.contains(name) || self.cleaner.holds(name));
        self.unread = self.reserve.lend(list)?.unwrap_or_default();
        self.unread.reverse();
        self.behind_listing.append(&mut self.unlisted);
        Ok(())
    }

    fn apply_next(&mut self, supervisor: &mut Supervisor) -> Result<(), NoDescriptor> {
        let Some(entry) = self.unread.pop() else { return Ok(()) };
        let Ok(read) = self.reserve.lend(|| entry.read()) else {
            self.unread.push(entry);
            return Err(NoDescriptor);
        };
        match read {
            Ok(event) => {
                hooks::take(supervisor, event, entry.arrived_at());
                self.unstored.push(entry);
            }
            Err(error)
                if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::PermissionDenied) =>
            {
                match self.spool.set_aside(&entry) {
                    Ok(path) => {
                        let message =
                            format!("an event cannot be read ({error}); it is now {}", path.display());
                        supervisor.journal_mut().alert(Topic::Trouble, message);
                    }
                    Err(error) => tracing::error!("cannot set {} aside: {error}", entry.path().display()),
                }
            }
            // The file has gone, or may be readable the next time.
            Err(_) => {}
        }
        Ok(())
    }
}
