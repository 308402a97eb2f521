//! Long reads of the event log, for the report, the page and the metrics.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use super::{COLUMNS, connect_to_read, event};
use crate::model::{Event, Name, Phase};

/// No index knows an event's type or time, so a search gives up after this many events.
const FURTHEST: u32 = 200_000;

/// The events of a working day that is going well.
const ROUTINE: &str =
    "('hook', 'progress', 'phase', 'slot.taken', 'slot.freed', 'subagent.started', 'subagent.ended')";

/// How many events there are of one type and sort.
pub struct Count {
    pub r#type: String,
    /// Which trouble, remedy or alert; empty for other types.
    pub sort: String,
    pub count: u64,
}

/// A connection of its own, since a query may read many rows and so is not for the daemon's thread.
pub struct History {
    connection: Connection,
}

impl History {
    pub fn open(store: &Path) -> Result<Self> {
        Ok(Self { connection: connect_to_read(store)? })
    }

    /// Passes on, one at a time and in order, every event from `since` on, and the few from before
    /// that say how things stood then: troubles, incidents, and each agent's last phase.
    pub fn each_since(&self, since: Timestamp, mut take: impl FnMut(&Event)) -> Result<()> {
        let mut query = self.connection.prepare(&format!(
            "SELECT {COLUMNS} FROM events
             WHERE time >= ?1
                OR type IN ('trouble.found', 'trouble.cleared', 'evidence', 'remedy',
                            'incident.opened', 'incident.closed')
                OR seq IN (SELECT max(seq) FROM events NOT INDEXED
                           WHERE type = 'phase' AND time < ?1 GROUP BY agent)
             ORDER BY seq"
        ))?;
        for event in query.query_map([since.as_millisecond()], event)? {
            take(&event?);
        }
        Ok(())
    }

    /// The latest events, newest first.
    pub fn latest(&self, agent: Option<&Name>, with_routine: bool, limit: u32) -> Result<Vec<Event>> {
        let filter = if agent.is_some() { "agent = ?1" } else { "?1 IS NULL" };
        let latest =
            format!("SELECT {COLUMNS} FROM events WHERE {filter} ORDER BY seq DESC LIMIT {FURTHEST}");
        let sql = format!("SELECT * FROM ({latest}) WHERE ?2 OR type NOT IN {ROUTINE} LIMIT ?3");
        let mut query = self.connection.prepare(&sql)?;
        let events = query.query_map(params![agent.map(Name::as_str), with_routine, limit], event)?;
        Ok(events.collect::<Result<_, _>>()?)
    }

    /// When an agent entered each phase, oldest first, beginning with the one that it was in at `since`.
    pub fn phases(&self, agent: &Name, since: Timestamp) -> Result<Vec<(Timestamp, Phase)>> {
        let mut query = self.connection.prepare(
            "SELECT time, data ->> 'phase' FROM events WHERE agent = ? AND type = 'phase' ORDER BY seq DESC LIMIT ?",
        )?;
        let (mut rows, mut phases) = (query.query(params![agent.as_str(), FURTHEST])?, Vec::new());
        while let Some(row) = rows.next()? {
            let time = Timestamp::from_millisecond(row.get(0)?)?;
            phases.push((time, row.get::<_, String>(1)?.parse().unwrap_or(Phase::Unknown)));
            if time <= since {
                break;
            }
        }
        phases.reverse();
        Ok(phases)
    }

    /// The `seq` of the last event from before `time`.
    pub fn seq_before(&self, time: Timestamp) -> Result<u64> {
        let sql = "SELECT seq FROM events WHERE time < ? ORDER BY seq DESC LIMIT 1";
        let seq = self.connection.query_row(sql, [time.as_millisecond()], |row| row.get::<_, i64>(0));
        Ok(seq.optional()?.unwrap_or(0) as u64)
    }

    /// Counts the events after `seq`, and says which was the last.
    pub fn count_after(&self, seq: u64) -> Result<(Vec<Count>, u64)> {
        let last: i64 =
            self.connection.query_row("SELECT coalesce(max(seq), 0) FROM events", [], |row| row.get(0))?;
        let mut query = self.connection.prepare(
            "SELECT type, CASE type
                 WHEN 'trouble.found' THEN data ->> 'trouble'
                 WHEN 'remedy' THEN data ->> 'remedy'
                 WHEN 'alert' THEN data ->> 'on'
             END AS sort, count(*)
             FROM events WHERE seq > ? AND seq <= ? GROUP BY type, sort",
        )?;
        let counts = query.query_map([seq as i64, last], |row| {
            let (sort, count): (Option<String>, i64) = (row.get(1)?, row.get(2)?);
            Ok(Count { r#type: row.get(0)?, sort: sort.unwrap_or_default(), count: count as u64 })
        })?;
        Ok((counts.collect::<Result<_, _>>()?, last as u64))
    }
}
