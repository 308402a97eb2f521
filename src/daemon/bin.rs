//! Deleting spool entries whose events are stored.
//!
//! Deleting a file can cost more than storing its event, and waits for the disk, so a backlog's files go
//! on another thread. Those that a daemon leaves behind are read by the next, and known by their ids.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::batch::crash_point;
use crate::spool::Entry;

/// So few are not worth waking a thread for.
const FEW: usize = 32;

/// It holds no more than the spool does. An entry stays in it until its file is gone.
#[derive(Clone, Default)]
pub struct Bin(Arc<Mutex<VecDeque<Entry>>>);

impl Bin {
    pub fn discard(&self, entries: Vec<Entry>) {
        if entries.len() <= FEW {
            return entries.iter().for_each(delete);
        }
        let mut held = self.entries();
        if held.is_empty() {
            let bin = self.clone();
            tokio::task::spawn_blocking(move || bin.empty());
        }
        held.extend(entries);
    }

    pub fn entries(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn empty(&self) {
        let mut next = self.entries().front().cloned();
        while let Some(entry) = next {
            delete(&entry);
            let mut held = self.entries();
            held.pop_front();
            next = held.front().cloned();
        }
    }
}

fn delete(entry: &Entry) {
    entry.remove();
    crash_point("spool");
}
