//! The SQLite store: agents' records, the event log, and a few values of the daemon's own.
//!
//! Only the daemon writes. An event and the state that it caused are one transaction.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Row, params};

use crate::model::{Event, Name, RunId};

/// Step N takes a store from version N to the next. A released step never changes.
const MIGRATIONS: [&str; 1] = ["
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
"];

const COLUMNS: &str = "seq, id, time, agent, run, type, data";

/// Followed by the time, it is the extension of a store that has been set aside.
const ASIDE: &str = "damaged-";

pub struct Store {
    connection: Connection,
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
pub struct Changes<'a> {
    pub events: &'a [Event],
    /// No record removes the agent.
    pub agents: Vec<(Name, Option<String>)>,
    pub meta: Vec<(&'static str, String)>,
}

/// What outlasts a damaged store.
#[derive(Default)]
struct Salvage {
    agents: Vec<(String, String)>,
    meta: Vec<(String, String)>,
    last_seq: i64,
}

impl Store {
    /// Opens it for writing, creating or upgrading it.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            let mut connection = Connection::open(path)?;
            connection.busy_timeout(Duration::from_secs(1))?;
            let version = checked_version(&connection)?;
            connection.pragma_update(None, "journal_mode", "WAL")?;
            // The spool and the keepers forget what has been committed, so it must be on the disk.
            connection.pragma_update(None, "synchronous", "FULL")?;
            for (done, migration) in MIGRATIONS.iter().enumerate().skip(version) {
                let transaction = connection.transaction()?;
                transaction.execute_batch(migration)?;
                transaction.pragma_update(None, "user_version", done as u32 + 1)?;
                transaction.commit()?;
            }
            Ok(Self { connection, damage: OnceCell::new() })
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn open_to_read(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            connection.busy_timeout(Duration::from_secs(1))?;
            checked_version(&connection)?;
            Ok(Self { connection, damage: OnceCell::new() })
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Whether an error means that the file is damaged, rather than that the disk is full or busy.
    pub fn is_damage(error: &anyhow::Error) -> bool {
        let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
        matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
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

    /// Renames a damaged store, with its journal, and starts another with the records that can still
    /// be read. Returns that, and the old one's new path. Nothing is deleted.
    pub fn replace(path: &Path) -> Result<(Self, PathBuf)> {
        let salvage = Self::open_to_read(path).map(|old| old.salvage()).unwrap_or_default();
        let aside = path.with_added_extension(format!("{ASIDE}{}", Timestamp::now().as_millisecond()));
        for suffix in ["-wal", "-shm", ""] {
            let with_suffix = |path: &Path| {
                let mut name = path.as_os_str().to_owned();
                name.push(suffix);
                PathBuf::from(name)
            };
            if with_suffix(path).exists() {
                std::fs::rename(with_suffix(path), with_suffix(&aside))
                    .with_context(|| format!("cannot set {} aside", path.display()))?;
            }
        }
        let mut store = Self::open(path)?;
        // Without it, agents are adopted from their directories.
        let _ = store.restore(&salvage);
        Ok((store, aside))
    }

    fn salvage(&self) -> Salvage {
        let last_seq = self.connection.query_row("SELECT seq FROM sqlite_sequence", [], |row| row.get(0));
        // Both or neither: a record's deadlines mean nothing without the clock that they were set by.
        let tables = self.agents().ok().zip(self.pairs("SELECT key, value FROM meta").ok());
        let (agents, meta) = tables.unwrap_or_default();
        Salvage { agents, meta, last_seq: last_seq.unwrap_or_default() }
    }

    fn restore(&mut self, salvage: &Salvage) -> Result<()> {
        let transaction = self.connection.transaction()?;
        for (table, rows) in [("agents", &salvage.agents), ("meta", &salvage.meta)] {
            for (key, value) in rows {
                transaction.execute(&format!("REPLACE INTO {table} VALUES (?,?)"), [key, value])?;
            }
        }
        // The numbering goes on, or whoever follows the log would miss all up to their last number.
        transaction.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", [salvage.last_seq])?;
        Ok(transaction.commit()?)
    }

    /// The stores that [`Self::replace`] has put beside this one, oldest first.
    pub fn those_set_aside(path: &Path) -> Vec<PathBuf> {
        let is_aside = |file: &PathBuf| {
            let time = file.extension().and_then(|extension| extension.to_str()?.strip_prefix(ASIDE));
            file.file_stem() == path.file_name() && time.is_some_and(|time| time.parse::<u64>().is_ok())
        };
        let files = path.parent().and_then(|dir| dir.read_dir().ok()).into_iter().flatten().flatten();
        let mut found: Vec<_> = files.map(|file| file.path()).filter(is_aside).collect();
        found.sort();
        found
    }

    /// Reads the whole file, and returns the first fault in it.
    pub fn first_fault(&self) -> Result<Option<String>> {
        let verdict: String = self.connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        Ok((verdict != "ok").then_some(verdict))
    }

    pub fn commit(&mut self, changes: &Changes) -> Result<()> {
        let transaction = self.connection.transaction()?;
        for Event { id, time, agent, run, r#type, data, .. } in changes.events {
            let (agent, run) = (agent.as_ref().map(Name::as_str), run.as_ref().map(|run| &run.0));
            transaction
                .prepare_cached(
                    "INSERT OR IGNORE INTO events (id, time, agent, run, type, data) VALUES (?,?,?,?,?,?)",
                )?
                .execute(params![id, time.as_millisecond(), agent, run, r#type, data.to_string()])?;
        }
        for (name, record) in &changes.agents {
            match record {
                Some(record) => transaction
                    .prepare_cached("REPLACE INTO agents VALUES (?,?)")?
                    .execute([name.as_str(), record]),
                None => transaction.execute("DELETE FROM agents WHERE name = ?", [name.as_str()]),
            }?;
        }
        for (key, value) in &changes.meta {
            transaction.prepare_cached("REPLACE INTO meta VALUES (?,?)")?.execute([key, value.as_str()])?;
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

    pub fn oldest_event_time(&self) -> Result<Option<Timestamp>> {
        Ok(self.events_after(None, 0, 1)?.first().map(|event| event.time))
    }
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
