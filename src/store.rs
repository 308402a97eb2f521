//! The SQLite store: agents' records, the event log, and a few values of the daemon's own.
//!
//! Only the daemon writes. An event and the state that it caused are one transaction.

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

pub struct Store {
    connection: Connection,
}

/// What one transaction writes.
#[derive(Default)]
pub struct Changes<'a> {
    pub events: &'a [Event],
    /// No record removes the agent.
    pub agents: Vec<(Name, Option<String>)>,
    pub meta: Vec<(&'static str, String)>,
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
            Ok(Self { connection })
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn open_to_read(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            connection.busy_timeout(Duration::from_secs(1))?;
            checked_version(&connection)?;
            Ok(Self { connection })
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Whether an error means that the file is damaged, rather than that the disk is full or busy.
    pub fn is_damage(error: &anyhow::Error) -> bool {
        let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
        matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
    }

    /// Renames a damaged store, with its journal, and returns the new path. Nothing is deleted.
    pub fn set_aside(path: &Path) -> Result<PathBuf> {
        let aside = path.with_added_extension(format!("damaged-{}", Timestamp::now().as_millisecond()));
        for suffix in ["-wal", "-shm", ""] {
            let with_suffix = |path: &Path| PathBuf::from(format!("{}{suffix}", path.display()));
            if with_suffix(path).exists() {
                std::fs::rename(with_suffix(path), with_suffix(&aside))
                    .with_context(|| format!("cannot set {} aside", path.display()))?;
            }
        }
        Ok(aside)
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
        let mut query = self.connection.prepare("SELECT name, record FROM agents ORDER BY name")?;
        Ok(query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
    }

    pub fn has_event(&self, id: &str) -> Result<bool> {
        Ok(self.connection.prepare_cached("SELECT 1 FROM events WHERE id = ?")?.exists([id])?)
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
        Ok(self.connection.prepare_cached(sql)?.query_map(params, event)?.collect::<Result<_, _>>()?)
    }

    /// Deletes those of the first `limit` events that are older than `time`, and says how many.
    pub fn prune(&mut self, time: Timestamp, limit: u32) -> Result<usize> {
        let sql =
            "DELETE FROM events WHERE seq IN (SELECT seq FROM events ORDER BY seq LIMIT ?) AND time < ?";
        Ok(self.connection.execute(sql, params![limit, time.as_millisecond()])?)
    }

    pub fn oldest_event_time(&self) -> Result<Option<Timestamp>> {
        Ok(self.events_after(None, 0, 1)?.first().map(|event| event.time))
    }
}

fn checked_version(connection: &Connection) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > MIGRATIONS.len() {
        bail!(
            "a newer sheepdog wrote it (format {version}, and this one reads up to {}); upgrade sheepdog",
            MIGRATIONS.len()
        );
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
