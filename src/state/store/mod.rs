//! The SQLite store: agents' records, the event log, the outbox, and a few values of the daemon's own.
//!
//! Only the daemon writes. An event and the state that it caused are one transaction.

pub mod aside;
pub mod history;
pub mod record;
pub mod views;

use std::cell::OnceCell;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Row, Transaction, params};

use crate::model::{Event, Name, RunId};
use crate::sys;

/// Step N takes a store from version N to the next. A released step never changes.
const MIGRATIONS: [&str; 2] = [TABLES, RECORDS_OF_FORMAT_2];

const TABLES: &str = "
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
    CREATE TABLE agents (name TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
    CREATE TABLE events (
        seq   INTEGER PRIMARY KEY AUTOINCREMENT,
        id    TEXT NOT NULL UNIQUE,
        time  INTEGER NOT NULL, -- milliseconds since 1970
        agent TEXT,
        run   TEXT,
        type  TEXT NOT NULL,
        data  TEXT NOT NULL
    ) STRICT;
    CREATE INDEX events_by_agent ON events (agent, seq);
    CREATE TABLE outbox (number INTEGER PRIMARY KEY, letter TEXT NOT NULL) STRICT;
";

/// No table changes. The version is raised so that an earlier release refuses the store, where it would misread
/// the records. The daemon converts those as it reads them: see [`record::Record::read`].
const RECORDS_OF_FORMAT_2: &str = "";

const COLUMNS: &str = "seq, id, time, agent, run, type, data";

pub struct Store {
    connection: Connection,
    file: Option<(u64, u64)>,
    /// The first damage that a query ran into.
    damage: OnceCell<String>,
}

/// The error for a store in a later format.
#[derive(Debug)]
pub struct TooNew(u32);

impl std::fmt::Display for TooNew {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (format, known) = (self.0, MIGRATIONS.len());
        write!(
            f,
            "a newer sheepdog wrote it (format {format}, and this one reads up to {known}); upgrade sheepdog"
        )
    }
}

impl std::error::Error for TooNew {}

/// What one transaction writes.
#[derive(Default)]
pub struct WriteBatch<'a> {
    pub events: &'a [Event],
    /// `None` in place of a record removes the agent.
    pub agents: Vec<(Name, Option<String>)>,
    pub meta: Vec<(&'static str, String)>,
    /// `None` in place of a letter removes the letter of that number.
    pub letters: Vec<(i64, Option<String>)>,
}

impl Store {
    /// Opens the store for writing. It is created or upgraded if need be.
    pub fn open(path: &Path) -> Result<Self> {
        // Those who use a write-ahead log share memory through a file, which a network cannot keep in step.
        Self::open_with(path, if path.parent().is_some_and(sys::is_remote) { "TRUNCATE" } else { "WAL" })
    }

    fn open_with(path: &Path, journal: &str) -> Result<Self> {
        let open = |locking: &str| -> Result<Self> {
            let mut connection = Connection::open(path)?;
            // Alone with the store, SQLite needs no shared memory to read a log that it is to do away with.
            connection.pragma_update(
                None,
                "locking_mode",
                if journal == "WAL" { locking } else { "EXCLUSIVE" },
            )?;
            connection.busy_timeout(Duration::from_secs(1))?;
            let version = checked_version(&connection)?;
            connection.pragma_update(None, "journal_mode", journal)?;
            connection.pragma_update(None, "locking_mode", locking)?;
            // Only the next read lets go of an exclusive lock.
            checked_version(&connection)?;
            // The spool and the keepers forget what has been committed, so it must be on the disk.
            connection.pragma_update(None, "synchronous", "FULL")?;
            // On macOS a plain sync leaves it in the drive's cache. Elsewhere this changes nothing.
            connection.pragma_update(None, "fullfsync", true)?;
            for (done, migration) in MIGRATIONS.iter().enumerate().skip(version) {
                let transaction = connection.transaction()?;
                transaction.execute_batch(migration)?;
                transaction.pragma_update(None, "user_version", done as u32 + 1)?;
                transaction.commit()?;
            }
            Ok(Self { connection, file: sys::file_id(path), damage: OnceCell::new() })
        };
        // Sharing the store with readers takes a file that a full disk has no room for, and `stop` must work then.
        let opened = open("NORMAL").or_else(|error| match code_of(&error) {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => open("EXCLUSIVE"),
            _ => Err(error),
        });
        opened.with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn open_to_read(path: &Path) -> Result<Self> {
        Ok(Self { connection: connect_to_read(path)?, file: sys::file_id(path), damage: OnceCell::new() })
    }

    /// Whether an error means that the file is damaged, rather than that the disk is full or busy.
    pub fn is_damage(error: &anyhow::Error) -> bool {
        matches!(code_of(error), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
    }

    pub fn is_busy(error: &anyhow::Error) -> bool {
        code_of(error) == Some(ErrorCode::DatabaseBusy)
    }

    /// False once the store's file has been deleted or replaced. SQLite would go on writing to the old file.
    pub fn is_at(&self, path: &Path) -> bool {
        self.file == sys::file_id(path)
    }

    /// The damage that reading has met so far, if any.
    pub fn damage(&self) -> Option<&str> {
        self.damage.get().map(String::as_str)
    }

    fn noting_damage<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let result = query(&self.connection).map_err(anyhow::Error::from);
        if let Some(error) = result.as_ref().err().filter(|error| Self::is_damage(error)) {
            let _ = self.damage.set(error.to_string());
        }
        result
    }

    /// Reads the whole file, and returns the first fault in it.
    pub fn first_fault(&self) -> Result<Option<String>> {
        let verdict: String = self.connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        Ok((verdict != "ok").then_some(verdict))
    }

    pub fn commit(&mut self, batch: &WriteBatch) -> Result<()> {
        let transaction = self.connection.transaction()?;
        for Event { id, time, agent, run, r#type, data, .. } in batch.events {
            let (agent, run) = (agent.as_ref().map(Name::as_str), run.as_ref().map(|run| &run.0));
            transaction
                .prepare_cached(
                    "INSERT OR IGNORE INTO events (id, time, agent, run, type, data) VALUES (?,?,?,?,?,?)",
                )?
                .execute(params![id, time.as_millisecond(), agent, run, r#type, data.to_string()])?;
        }
        for (name, record) in &batch.agents {
            match record {
                Some(record) => transaction
                    .prepare_cached("REPLACE INTO agents VALUES (?,?)")?
                    .execute([name.as_str(), record]),
                None => transaction.execute("DELETE FROM agents WHERE name = ?", [name.as_str()]),
            }?;
        }
        for (key, value) in &batch.meta {
            transaction.prepare_cached("REPLACE INTO meta VALUES (?,?)")?.execute([key, value.as_str()])?;
        }
        for (number, letter) in &batch.letters {
            write_letter(&transaction, *number, letter.as_deref())?;
        }
        Ok(transaction.commit()?)
    }

    pub fn meta(&self, key: &str) -> Result<Option<String>> {
        Ok(self
            .connection
            .query_row("SELECT value FROM meta WHERE key = ?", [key], |row| row.get(0))
            .optional()?)
    }

    /// Each agent's name and record.
    pub fn agents(&self) -> Result<Vec<(String, String)>> {
        self.pairs("SELECT name, record FROM agents ORDER BY name")
    }

    /// The alerts that have yet to arrive, oldest first. To the store, each is a number and some JSON.
    pub fn letters(&self) -> Result<Vec<(i64, String)>> {
        self.noting_damage(|store| {
            let mut query = store.prepare("SELECT number, letter FROM outbox ORDER BY number")?;
            query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        })
    }

    fn pairs(&self, sql: &str) -> Result<Vec<(String, String)>> {
        let mut query = self.connection.prepare(sql)?;
        Ok(query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
    }

    pub fn has_event(&self, id: &str) -> Result<bool> {
        self.noting_damage(|store| store.prepare_cached("SELECT 1 FROM events WHERE id = ?")?.exists([id]))
    }

    pub fn has_hook_from(&self, agent: &Name, run: &RunId) -> Result<bool> {
        let sql = "SELECT 1 FROM events WHERE agent = ? AND run = ? AND type = 'hook' ORDER BY seq DESC";
        self.noting_damage(|store| store.prepare(sql)?.exists([agent.as_str(), &run.0]))
    }

    /// The first `limit` events after `seq`.
    pub fn events_after(&self, agent: Option<&Name>, seq: u64, limit: u32) -> Result<Vec<Event>> {
        let filter = if agent.is_some() { "agent = ?1" } else { "?1 IS NULL" };
        let sql = format!("SELECT {COLUMNS} FROM events WHERE {filter} AND seq > ?2 ORDER BY seq LIMIT ?3");
        self.events(&sql, params![agent.map(Name::as_str), i64::try_from(seq).unwrap_or(i64::MAX), limit])
    }

    /// An agent's latest events, oldest first.
    pub fn last_events(&self, agent: &Name, limit: u32) -> Result<Vec<Event>> {
        let latest = format!("SELECT {COLUMNS} FROM events WHERE agent = ? ORDER BY seq DESC LIMIT ?");
        self.events(&format!("SELECT * FROM ({latest}) ORDER BY seq"), params![agent.as_str(), limit])
    }

    fn events(&self, sql: &str, params: &[&dyn rusqlite::ToSql]) -> Result<Vec<Event>> {
        self.noting_damage(|store| store.prepare_cached(sql)?.query_map(params, event)?.collect())
    }

    /// Deletes those of the first `limit` events that are older than `time`, and says how many.
    pub fn prune(&mut self, time: Timestamp, limit: u32) -> Result<usize> {
        let sql =
            "DELETE FROM events WHERE seq IN (SELECT seq FROM events ORDER BY seq LIMIT ?) AND time < ?";
        self.noting_damage(|store| store.execute(sql, params![limit, time.as_millisecond()]))
    }
}

fn connect_to_read(path: &Path) -> Result<Connection> {
    let connect = || -> Result<Connection> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(Duration::from_secs(1))?;
        checked_version(&connection)?;
        Ok(connection)
    };
    connect().with_context(|| format!("cannot read {}", path.display()))
}

fn write_letter(transaction: &Transaction, number: i64, letter: Option<&str>) -> Result<()> {
    match letter {
        Some(letter) => {
            transaction.prepare_cached("REPLACE INTO outbox VALUES (?,?)")?.execute(params![number, letter])
        }
        None => transaction.prepare_cached("DELETE FROM outbox WHERE number = ?")?.execute([number]),
    }?;
    Ok(())
}

fn code_of(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code)
}

fn checked_version(connection: &Connection) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > MIGRATIONS.len() {
        bail!(TooNew(version));
    }
    Ok(version as usize)
}

fn event(row: &Row) -> rusqlite::Result<Event> {
    Ok(Event {
        seq: row.get::<_, i64>(0)? as u64,
        id: row.get(1)?,
        time: Timestamp::from_millisecond(row.get(2)?).unwrap_or_default(),
        agent: row.get::<_, Option<String>>(3)?.and_then(|name| name.parse().ok()),
        run: row.get::<_, Option<String>>(4)?.map(RunId),
        r#type: row.get(5)?,
        data: serde_json::from_str(&row.get::<_, String>(6)?).unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_that_moves_to_a_network_keeps_what_was_in_its_log_and_shares_no_memory() {
        let (local, remote) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let write = |store: &mut Store, key| {
            store.commit(&WriteBatch { meta: vec![(key, "kept".into())], ..WriteBatch::default() }).unwrap()
        };
        let mut first = Store::open_with(&local.path().join("store.db"), "WAL").unwrap();
        write(&mut first, "before");
        for name in ["store.db", "store.db-wal"] {
            std::fs::copy(local.path().join(name), remote.path().join(name)).unwrap();
        }

        let path = remote.path().join("store.db");
        let mut second = Store::open_with(&path, "TRUNCATE").unwrap();
        let reader = Store::open_to_read(&path).unwrap();
        write(&mut second, "after");
        for key in ["before", "after"] {
            assert_eq!(reader.meta(key).unwrap().as_deref(), Some("kept"));
        }
        assert!(["store.db-wal", "store.db-shm"].iter().all(|name| !remote.path().join(name).exists()));
    }
}
