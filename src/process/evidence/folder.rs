//! Folders on disk: made whole or not at all, numbered, listed and pruned, all without a lock.

use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::Timestamp;
use serde::Deserialize;

use super::Entry;
use super::report::{DUMPED, FILES, REPORT};
use crate::model::Name;
use crate::state::home;
use crate::sys;
use crate::sys::process::{self, Lookup};

/// The prefix of an unfinished folder's name. The pid and start time of the process that is writing it
/// follow.
const PARTIAL: &str = ".sheepdog-partial-";

/// An unfinished folder, which listings do not show. Dropping it removes it.
pub struct Draft {
    dir: PathBuf,
    path: PathBuf,
}

fn partial_path(dir: &Path) -> io::Result<PathBuf> {
    let own = process::own_identity()?;
    Ok(dir.join(format!("{PARTIAL}{}-{}-{:08x}", own.pid, own.start, fastrand::u32(..))))
}

impl Draft {
    pub fn begin(dir: &Path) -> io::Result<Self> {
        let dir = std::path::absolute(dir)?;
        sys::create_private_dir(&dir)?;
        directories(&dir).filter(|(name, _)| is_abandoned(name)).for_each(|(_, path)| remove(&path));
        let path = partial_path(&dir)?;
        sys::create_private_dir(&path)?;
        Ok(Self { dir, path })
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        home::write_atomically(&self.path.join(name), contents)
    }

    pub fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.path.join(name));
    }

    /// Gives the folder its final name. Two captures at once may pick the same number; the rest of their
    /// names then orders them.
    pub fn publish(self, time: Timestamp, reason: &str) -> io::Result<PathBuf> {
        let highest = folders(&self.dir).next_back().map_or(0, |folder| folder.number);
        for step in 1..1000 {
            let path = self.dir.join(folder_name(highest.saturating_add(step), time, reason));
            // A rename would replace an empty directory, which is not ours to do.
            if path.symlink_metadata().is_ok() {
                continue;
            }
            match sys::rename(&self.path, &path) {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
                renamed => return renamed.map(|()| path),
            }
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn folder_name(number: u64, time: Timestamp, reason: &str) -> String {
    let word: String = reason.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(32).collect();
    format!("{number:06}-{}-{word}", time.strftime("%Y%m%dT%H%M%SZ"))
}

/// Links are left out: what they lead to is not ours.
fn directories(dir: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
}

fn is_abandoned(name: &str) -> bool {
    let owner = || {
        let mut numbers = name.strip_prefix(PARTIAL)?.split('-');
        Some((numbers.next()?.parse::<u32>().ok()?, numbers.next()?.parse::<u64>().ok()?))
    };
    owner().is_some_and(|(pid, start)| match process::lookup(pid) {
        Lookup::Alive(found) => found.identity.start != start,
        Lookup::Gone => true,
        Lookup::Hidden => false,
    })
}

/// Only for unfinished folders, in which every file is ours.
fn remove(partial: &Path) {
    let _ = fs::remove_dir_all(partial);
}

struct Folder {
    number: u64,
    entry: Entry,
}

/// What every release's report begins with.
#[derive(Deserialize)]
struct Head {
    agent: Option<Name>,
    time: Timestamp,
    reason: String,
    cause: String,
}

/// Oldest first, each read only when it is reached. A folder is ours only if it still has the name that
/// its report gives it.
fn folders(dir: &Path) -> impl DoubleEndedIterator<Item = Folder> {
    let numbered =
        |(name, path): (String, PathBuf)| Some((name.split('-').next()?.parse().ok()?, name, path));
    let mut candidates: Vec<(u64, String, PathBuf)> = directories(dir).filter_map(numbered).collect();
    candidates.sort();
    candidates.into_iter().filter_map(|(number, name, path)| {
        let Head { agent, time, reason, cause } =
            serde_json::from_slice(&fs::read(path.join(REPORT)).ok()?).ok()?;
        (name == folder_name(number, time, &reason))
            .then_some(Folder { number, entry: Entry { agent, time, reason, cause, path } })
    })
}

pub fn list(dir: &Path) -> Vec<Entry> {
    folders(dir).map(|folder| folder.entry).collect()
}

/// Keeps the newest `kept` folders with a dump, and as many without. The newest of each sort stays even if
/// `kept` is 0, because its path has just been handed out.
pub fn prune(dir: &Path, agent: Option<&Name>, kept: u32) {
    let own = list(dir).into_iter().filter(|entry| entry.agent.as_ref() == agent);
    let (dumped, plain): (Vec<_>, Vec<_>) = own.partition(|entry| entry.path.join(DUMPED).exists());
    for sort in [dumped, plain] {
        // A folder that another capture has just removed must not use up a place.
        let newest_first = sort.iter().rev().filter(|entry| entry.path.exists());
        newest_first.skip(kept.max(1) as usize).for_each(|entry| discard(dir, &entry.path));
    }
}

fn discard(dir: &Path, folder: &Path) {
    let mut files = fs::read_dir(folder).into_iter().flatten().flatten();
    if !files.all(|file| FILES.iter().any(|name| file.file_name() == *name)) {
        // A person has added files of their own. Those stay, and so does the folder.
        FILES.iter().for_each(|name| drop(fs::remove_file(folder.join(name))));
    } else if let Ok(partial) = partial_path(dir)
        && fs::rename(folder, &partial).is_ok()
    {
        remove(&partial);
    }
}
