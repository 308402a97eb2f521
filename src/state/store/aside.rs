//! Setting a damaged store aside, and carrying what can be saved over to the next.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Store, write_letter};

/// A store that has been set aside gets this extension, followed by the time.
const ASIDE: &str = "damaged-";

/// What can still be read from a damaged store, to be copied to the new one.
#[derive(Default)]
struct ReadableRows {
    agents: Vec<(String, String)>,
    meta: Vec<(String, String)>,
    letters: Vec<(i64, String)>,
    last_seq: i64,
}

impl ReadableRows {
    fn of(old: &Store) -> Self {
        let last_seq = old.connection.query_row("SELECT seq FROM sqlite_sequence", [], |row| row.get(0));
        // Both or neither: a record's deadlines mean nothing without the clock that they were set by.
        let tables = old.agents().ok().zip(old.pairs("SELECT key, value FROM meta").ok());
        let (agents, meta) = tables.unwrap_or_default();
        Self {
            agents,
            meta,
            letters: old.letters().unwrap_or_default(),
            last_seq: last_seq.unwrap_or_default(),
        }
    }

    fn put_into(&self, new: &mut Store) -> Result<()> {
        let transaction = new.connection.transaction()?;
        for (table, rows) in [("agents", &self.agents), ("meta", &self.meta)] {
            for (key, value) in rows {
                transaction.execute(&format!("REPLACE INTO {table} VALUES (?,?)"), [key, value])?;
            }
        }
        for (number, letter) in &self.letters {
            write_letter(&transaction, *number, Some(letter))?;
        }
        // The numbering goes on, or whoever follows the log would miss all up to their last number.
        transaction.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", [self.last_seq])?;
        Ok(transaction.commit()?)
    }
}

/// Renames a damaged store, with its journal, and starts another with the records that can still
/// be read. Returns the new store, and the old one's new path. Nothing is deleted.
pub fn replace(path: &Path) -> Result<(Store, PathBuf)> {
    let rows = Store::open_to_read(path).map(|old| ReadableRows::of(&old)).unwrap_or_default();
    let aside = path.with_added_extension(format!("{ASIDE}{}", Timestamp::now().as_millisecond()));
    for (file, renamed) in files_of(path).into_iter().zip(files_of(&aside)) {
        if file.exists() {
            std::fs::rename(file, renamed).with_context(|| format!("cannot set {} aside", path.display()))?;
        }
    }
    let mut store = Store::open(path)?;
    // If the copy fails, agents are adopted from their directories.
    let _ = rows.put_into(&mut store);
    Ok((store, aside))
}

/// The stores that [`replace`] has put beside this one, oldest first.
pub fn list(path: &Path) -> Vec<PathBuf> {
    let is_aside = |file: &PathBuf| {
        let time = file.extension().and_then(|extension| extension.to_str()?.strip_prefix(ASIDE));
        file.file_stem() == path.file_name() && time.is_some_and(|time| time.parse::<u64>().is_ok())
    };
    let files = path.parent().and_then(|dir| dir.read_dir().ok()).into_iter().flatten().flatten();
    let mut found: Vec<_> = files.map(|file| file.path()).filter(is_aside).collect();
    found.sort();
    found
}

/// The files that a store may consist of, with its own last.
pub fn files_of(store: &Path) -> [PathBuf; 4] {
    ["-wal", "-shm", "-journal", ""].map(|suffix| {
        let mut name = store.as_os_str().to_owned();
        name.push(suffix);
        name.into()
    })
}
