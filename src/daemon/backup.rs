//! A second copy of each agent's record, in its own directory.
//!
//! It stands in for a store that is lost, damaged or put back from an earlier time. It also says where it
//! was written, which is how a copy of a home knows that it is one.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::agents::Entry;
use crate::model::Name;
use crate::policy::{Agent, Moment, Now};
use crate::protocol::keeper::Command;
use crate::state::home::{self, Home};
use crate::state::store::record::{FORMAT, Record, Revision};
use crate::sys::{self, process};

/// Counts a change in the agent's essentials, if there has been one since `last`.
pub fn next_revision(last: Revision, agent: &Agent, now: Now) -> Revision {
    let essentials = serde_json::to_vec(&agent.essentials()).unwrap_or_default();
    let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(essentials);
    if digest == last.digest {
        return last;
    }
    // The time keeps the number above those of a removed agent that had the same name.
    Revision { number: now.wall.as_millisecond().max(last.number + 1), digest }
}

/// The contents of `record.json`.
#[derive(Serialize, Deserialize)]
pub struct Backup {
    place: Place,
    /// The reading of the clock that the record's deadlines go by.
    pub clock: Moment,
    pub record: Record,
}

impl Backup {
    pub fn is_later_than(&self, stored: Revision) -> bool {
        self.record.revision.number > stored.number
    }

    pub fn is_of_earlier_boot(&self) -> bool {
        self.place.boot != process::boot_id()
    }
}

/// Where a home is, in one boot of the machine.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Place {
    path: String,
    folder: Option<FolderId>,
    boot: String,
}

/// What a folder keeps when it is renamed, and a copy lacks. A device's number may change at any boot.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct FolderId {
    inode: u64,
    /// A new folder often gets the inode of one that has just been deleted.
    created: Option<SystemTime>,
}

impl FolderId {
    fn of(path: &Path) -> Option<Self> {
        Some(Self { inode: sys::file_id(path)?.1, created: path.metadata().ok()?.created().ok() })
    }
}

/// The backups of one home.
pub struct Backups {
    home: Home,
    here: Place,
    /// The revision in each file that is known to have been written here.
    written: HashMap<Name, i64>,
}

impl Backups {
    pub fn of(home: &Home) -> Self {
        let path = dunce::canonicalize(home.root()).unwrap_or_else(|_| home.root().into());
        let here = Place {
            folder: FolderId::of(&path),
            path: path.to_string_lossy().into_owned(),
            boot: process::boot_id().into(),
        };
        Self { home: home.clone(), here, written: HashMap::new() }
    }

    pub fn read(&mut self, name: &Name) -> Option<Backup> {
        let backup: Backup = serde_json::from_slice(&fs::read(self.home.agent(name).backup()).ok()?).ok()?;
        if backup.record.format != FORMAT || backup.record.agent.spec().name != *name {
            return None;
        }
        if backup.place == self.here {
            self.written.insert(name.clone(), backup.record.revision.number);
        }
        Some(backup)
    }

    /// The home that the backup was copied from, if it was. A home that has been renamed is no copy, and
    /// nor is one that has taken the original's place since the machine last ran it.
    pub fn original_of(&self, backup: &Backup) -> Option<PathBuf> {
        let (there, path) = (&backup.place, Path::new(&backup.place.path));
        let original_remains =
            FolderId::of(path) == there.folder && sys::file_id(path) != sys::file_id(self.home.root());
        let is_another_folder = there.boot == self.here.boot && there.folder != self.here.folder;
        (original_remains || is_another_folder).then(|| path.into())
    }

    /// A watched agent has no directory, and its next hook tells all that there is to know.
    pub fn is_due(&self, name: &Name, entry: &Entry) -> bool {
        !entry.agent().spec().watched && self.written.get(name) != Some(&entry.revision().number)
    }

    /// Follows a commit, with no entry for an agent that has been removed. What cannot be written is
    /// tried again at the agent's next change.
    pub fn follow(&mut self, name: &Name, entry: Option<&Entry>, now: Now) {
        match entry {
            Some(entry) if self.is_due(name, entry) && self.write(name, entry, now).is_ok() => {
                self.written.insert(name.clone(), entry.revision().number);
            }
            Some(_) => {}
            None => drop(self.written.remove(name)),
        }
    }

    fn write(&self, name: &Name, entry: &Entry, now: Now) -> io::Result<()> {
        let mut record = entry.record_with(entry.agent().for_backup(now));
        // Keys and probes belong to the part of the run that a backup leaves out.
        record.outbox.retain(|(_, command)| {
            matches!(command, Command::Launch(_) | Command::End { .. } | Command::Close(_))
        });
        let backup = Backup { place: self.here.clone(), clock: now.at, record };
        home::write_atomically(&self.home.agent(name).backup(), &serde_json::to_vec(&backup)?)
    }
}
