//! Events on disk, between the hook that took them and the daemon that stores them.
//!
//! One JSON file per event, named for the time since boot, so that names sort in the order in which
//! a CLI sent them whatever the wall clock does.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::HookEvent;
use crate::sys::{self, process};

/// With this many waiting, advisory events are refused,
pub const ADVISORY_CAPACITY: usize = 50_000;
/// and with this many, starts and stops too.
pub const CAPACITY: usize = 100_000;

/// More than the hook ever keeps of a payload, even if every character has to be escaped.
const LARGEST_ENTRY: u64 = 2 << 20;

/// An unfinished file this old was left by a hook that was killed.
const ABANDONED: Duration = Duration::from_secs(600);

pub struct Spool {
    dir: PathBuf,
}

/// A file in the spool.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry(PathBuf);

/// What the file holds.
#[derive(Serialize, Deserialize)]
struct Contents<E> {
    #[serde(flatten)]
    event: E,
    /// The run's token, for an event that is to be posted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

impl Spool {
    pub fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Where entries that cannot be used are kept.
    pub fn aside_dir(&self) -> PathBuf {
        self.dir.with_extension("aside")
    }

    /// Where an entry is once it has been set aside.
    pub fn aside_path(&self, entry: &Entry) -> PathBuf {
        self.aside_dir().join(entry.name())
    }

    /// Returns once the event would survive a power cut.
    pub fn put(&self, event: &HookEvent, is_vital: bool) -> io::Result<Entry> {
        self.put_with_token(event, is_vital, None)
    }

    pub fn put_with_token(
        &self,
        event: &HookEvent,
        is_vital: bool,
        token: Option<&str>,
    ) -> io::Result<Entry> {
        let capacity = if is_vital { CAPACITY } else { ADVISORY_CAPACITY };
        let waiting = fs::read_dir(&self.dir).map(|entries| entries.take(capacity).count());
        if waiting.or_else(|_| sys::create_private_dir(&self.dir).map(|()| 0))? >= capacity {
            return Err(io::Error::other(format!("the spool is full: {capacity} events are waiting")));
        }
        let mut staged = tempfile::NamedTempFile::new_in(&self.dir)?;
        staged.write_all(&serde_json::to_vec(&Contents { event, token: token.map(String::from) })?)?;
        let path = self.dir.join(format!("{}-{:08x}.json", stamp(), u32::from_ne_bytes(sys::random())));
        // Named first, so that one commit of a journal covers both syncs. A power cut in between may
        // leave an empty entry, whose event was never accepted.
        sys::persist(staged, &path)?.sync_data()?;
        sys::sync_dir(&self.dir)?;
        Ok(Entry(path))
    }

    /// What is waiting, oldest first.
    pub fn entries(&self) -> Vec<Entry> {
        self.entries_but(|_| false).unwrap_or_default()
    }

    /// The same, less those with names that the caller knows already.
    pub fn entries_but(&self, is_known: impl Fn(&OsStr) -> bool) -> io::Result<Vec<Entry>> {
        // A listing can miss a file that appears meanwhile yet show a later one, so both are left
        // for the next. Their hooks are still to call the daemon.
        let horizon = stamp();
        let is_too_new = |name: &str| name.starts_with(boot_tag()) && name >= horizon.as_str();
        let listed = fs::read_dir(&self.dir)?.flatten().map(|file| file.file_name());
        let waiting = listed.filter(|name| !is_known(name)).filter_map(|name| {
            let text = name.to_string_lossy();
            let is_left = text.starts_with('.') || (is_too_new(&text) && *text < *stamp());
            let is_of_this_boot = text.starts_with(boot_tag());
            (!is_left).then_some((is_of_this_boot, name))
        });
        let mut waiting: Vec<_> = waiting.collect();
        waiting.sort_unstable();
        Ok(waiting.into_iter().map(|(_, name)| Entry(self.dir.join(name))).collect())
    }

    /// Moves an entry out of the way, and returns where to.
    pub fn set_aside(&self, entry: &Entry) -> io::Result<PathBuf> {
        sys::create_private_dir(&self.aside_dir())?;
        let path = self.aside_path(entry);
        fs::rename(&entry.0, &path).map(|()| path)
    }

    pub fn count_aside(&self) -> usize {
        fs::read_dir(self.aside_dir()).map_or(0, Iterator::count)
    }

    /// With more than `capacity` set aside, deletes the oldest until half that many are left, and says
    /// how many went. A hook with a wrong token would otherwise fill the disk.
    pub fn trim_aside(&self, capacity: usize) -> usize {
        if self.count_aside() <= capacity {
            return 0;
        }
        let mut files: Vec<_> = fs::read_dir(self.aside_dir()).into_iter().flatten().flatten().collect();
        files.sort_by_cached_key(|file| file.metadata().and_then(|file| file.modified()).ok());
        let oldest = &files[..files.len().saturating_sub(capacity / 2)];
        oldest.iter().filter(|file| fs::remove_file(file.path()).is_ok()).count()
    }

    pub fn clear_abandoned(&self) {
        for file in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            let age = || file.metadata().and_then(|file| file.modified()).ok()?.elapsed().ok();
            if file.file_name().as_encoded_bytes().starts_with(b".tmp")
                && age().is_some_and(|age| age > ABANDONED)
            {
                let _ = fs::remove_file(file.path());
            }
        }
    }
}

impl Entry {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn name(&self) -> &OsStr {
        self.0.file_name().unwrap_or_default()
    }

    /// When it was written, by this machine's clock.
    pub fn arrived_at(&self) -> Option<jiff::Timestamp> {
        self.0.metadata().ok()?.modified().ok()?.try_into().ok()
    }

    pub fn read(&self) -> io::Result<HookEvent> {
        self.read_with_token().map(|(event, _)| event)
    }

    pub fn read_with_token(&self) -> io::Result<(HookEvent, Option<String>)> {
        let file = self.0.metadata()?;
        if !file.is_file() || file.len() > LARGEST_ENTRY {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it is not a file of at most 2 MiB"));
        }
        serde_json::from_slice(&fs::read(&self.0)?)
            .map(|Contents { event, token }| (event, token))
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    pub fn remove(&self) {
        // If the file stays, its event is delivered again and recognised as a repeat by its id.
        let _ = fs::remove_file(&self.0);
    }
}

fn boot_tag() -> &'static str {
    process::kernel_boot_id().get(..8).unwrap_or_default()
}

fn stamp() -> String {
    format!("{}-{:020}", boot_tag(), sys::uptime().as_nanos())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_set_aside_costs_the_oldest() {
        let dir = tempfile::tempdir().unwrap();
        let spool = Spool::at(dir.path().join("spool"));
        fs::create_dir(spool.aside_dir()).unwrap();
        for age in 0..5 {
            let file = fs::File::create(spool.aside_dir().join(age.to_string())).unwrap();
            file.set_modified(std::time::SystemTime::now() - Duration::from_hours(age)).unwrap();
        }
        assert_eq!([spool.trim_aside(5), spool.trim_aside(4)], [0, 3]);
        assert!(spool.aside_dir().join("0").exists() && spool.aside_dir().join("1").exists());
    }
}
