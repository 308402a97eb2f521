//! Deleting spool entries whose events are stored.
//!
//! Deleting a file can cost more than storing its event, and waits for the disk. So a backlog's files go
//! later, on another thread. Those that a daemon leaves behind are read by the next, and known by their ids.

use std::collections::{HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::crash_point::crash_point;
use crate::state::spool::Entry;

/// Up to this many entries are deleted at once, since they are not worth waking a thread for.
const MOST_DELETED_INLINE: usize = 32;

/// The entries that are waiting to be deleted, which are never more than the spool holds.
#[derive(Clone, Default)]
pub struct SpoolCleaner(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    waiting: VecDeque<Entry>,
    /// A name stays until its file is gone.
    names: HashSet<OsString>,
    is_deleting: bool,
}

impl SpoolCleaner {
    pub fn discard(&self, entries: Vec<Entry>) {
        if entries.len() <= MOST_DELETED_INLINE {
            for entry in &entries {
                delete(entry);
            }
            return;
        }
        let mut contents = self.contents();
        contents.names.extend(entries.iter().map(|entry| entry.name().into()));
        contents.waiting.extend(entries);
    }

    pub fn holds(&self, name: &OsStr) -> bool {
        self.contents().names.contains(name)
    }

    pub fn count(&self) -> usize {
        self.contents().names.len()
    }

    pub fn start_deleting(&self) {
        let mut contents = self.contents();
        if !contents.waiting.is_empty() && !std::mem::replace(&mut contents.is_deleting, true) {
            let cleaner = self.clone();
            tokio::task::spawn_blocking(move || cleaner.delete_all());
        }
    }

    fn delete_all(&self) {
        while let Some(entry) = self.take_next() {
            delete(&entry);
            self.contents().names.remove(entry.name());
        }
    }

    fn take_next(&self) -> Option<Entry> {
        let mut contents = self.contents();
        let next = contents.waiting.pop_front();
        if next.is_none() {
            *contents = Contents::default();
        }
        next
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn delete(entry: &Entry) {
    entry.remove();
    crash_point("spool");
}
