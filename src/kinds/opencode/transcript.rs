//! OpenCode's transcripts, which are rows of one SQLite database. A position is the time at which a message was made.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, params};
use serde_json::Value;

use crate::kinds::transcript::{
    Entry, Format, Record, Request, Stream, Whereabouts, count, lines, text, time,
};
use crate::model::Tally;

const DESCENDANTS: &str = "WITH RECURSIVE family(id) AS (
    SELECT id FROM session WHERE parent_id = ?1 UNION SELECT session.id FROM session, family WHERE parent_id = family.id
) SELECT id FROM family";

const MESSAGES: &str =
    "SELECT id, time_created, data FROM message WHERE session_id = ?1 AND time_created >= ?2 AND time_created < ?3
    ORDER BY time_created, id";

/// When the earliest of the last few messages before a time was made.
const STRETCH: &str = "SELECT min(time_created) FROM (
    SELECT time_created FROM message WHERE session_id = ?1 AND time_created < ?2 ORDER BY time_created DESC LIMIT 10
)";

/// A part that is longer is skipped, as a line of another CLI's transcript is.
const PARTS: &str =
    "SELECT data FROM part WHERE message_id = ?1 AND octet_length(data) < 4194304 ORDER BY id";

pub struct Transcripts;

impl Format for Transcripts {
    fn find(&self, whereabouts: &Whereabouts) -> Option<PathBuf> {
        // A build of another channel has that channel in its database's name.
        let has_session = |path: &PathBuf| {
            let is_known = |db: Connection| {
                db.prepare("SELECT 1 FROM session WHERE id = ?1")?.exists([whereabouts.session])
            };
            path.extension().is_some_and(|ending| ending == "db")
                && open(path).and_then(is_known).unwrap_or(false)
        };
        lines::entries(&whereabouts.folder("XDG_DATA_HOME", ".local/share")?.join("opencode"))
            .find(has_session)
    }

    fn subagents(&self, own: &Stream, _: &[String]) -> Vec<Stream> {
        let stream = |row: &rusqlite::Row| Ok(Stream { path: own.path.clone(), session: row.get(0)? });
        let all = |db: Connection| db.prepare(DESCENDANTS)?.query_map([&own.session], stream)?.collect();
        open(&own.path).and_then(all).unwrap_or_default()
    }

    fn read(
        &self,
        stream: &Stream,
        from: u64,
        allowance: &mut u64,
        take: &mut dyn FnMut(Record),
    ) -> io::Result<u64> {
        read(stream, from as i64..i64::MAX, allowance, take)
            .map(|position| position as u64)
            .map_err(io::Error::other)
    }

    fn read_before(
        &self,
        stream: &Stream,
        end: Option<u64>,
        take: &mut dyn FnMut(Record),
    ) -> io::Result<u64> {
        let end = end.and_then(|end| end.try_into().ok()).unwrap_or(i64::MAX);
        let mut stretch = || -> rusqlite::Result<i64> {
            let database = open(&stream.path)?;
            let start_before = |end: i64| {
                database.query_row(STRETCH, params![stream.session, end], |row| row.get::<_, Option<i64>>(0))
            };
            let Some(start) = start_before(end)? else { return Ok(0) };
            read(stream, start..end, &mut { u64::MAX }, take)?;
            Ok(start_before(start)?.map_or(0, |_| start))
        };
        stretch().map(|start| start as u64).map_err(io::Error::other)
    }
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    database.busy_timeout(Duration::ZERO)?;
    Ok(database)
}

/// The model's latest message may still change, so the next reading begins with it. That one is not charged to the
/// allowance, or a long one would keep the reading from ever getting past it.
fn read(
    stream: &Stream,
    made: Range<i64>,
    allowance: &mut u64,
    take: &mut dyn FnMut(Record),
) -> rusqlite::Result<i64> {
    let database = open(&stream.path)?;
    let (mut messages, mut parts) = (database.prepare(MESSAGES)?, database.prepare(PARTS)?);
    let mut rows = messages.query(params![stream.session, made.start, made.end])?;
    let json = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
    let mut position = made.start;
    while *allowance > 0
        && let Some(row) = rows.next()?
    {
        let (id, created, message): (String, i64, String) = (row.get(0)?, row.get(1)?, row.get(2)?);
        let texts: Vec<String> = parts.query_map([&id], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let message = json(&message);
        if message["role"] == "assistant" && created > position {
            position = created;
            *allowance = allowance.saturating_sub(texts.iter().map(|text| text.len() as u64 + 500).sum());
        }
        take(parse(id, &message, &texts.iter().map(|text| json(text)).collect::<Vec<_>>()));
    }
    Ok(position)
}

fn parse(id: String, message: &Value, parts: &[Value]) -> Record {
    let times =
        parts.iter().flat_map(|part| [&part["state"]["time"]["start"], &part["state"]["time"]["end"]]);
    let (created, completed) = (&message["time"]["created"], &message["time"]["completed"]);
    let at = times.chain([created, completed]).filter_map(time).max();
    let record = Record { at, dir: message["path"]["cwd"].as_str().map(Into::into), ..Record::default() };
    if message["role"] != "assistant" {
        let words =
            parts.iter().filter(|part| part["synthetic"] != true).filter_map(|part| part["text"].as_str());
        let words = words.collect::<Vec<_>>().join("\n");
        return Record {
            entries: vec![if words.is_empty() { Entry::Continuation } else { Entry::Prompt(words) }],
            ..record
        };
    }
    let mut entries: Vec<_> = parts.iter().flat_map(of_part).collect();
    if message["error"].is_object() {
        entries.push(Entry::CutShort);
    } else if message["finish"] == "stop" && message["summary"] != true {
        entries.push(Entry::Completed);
    }
    let usage = &message["tokens"];
    let tokens = Tally {
        input: count(&usage["input"]),
        output: count(&usage["output"]).saturating_add(count(&usage["reasoning"])),
        cache_read: count(&usage["cache"]["read"]),
        cache_write: count(&usage["cache"]["write"]),
        ..Tally::default()
    };
    // It gives a cost of 0 for a model that it has no price for.
    let (model, cost) = (text(&message["modelID"]), message["cost"].as_f64().filter(|cost| *cost > 0.));
    let request = time(created).filter(|_| tokens != Tally::default()).map(|at| Request {
        id,
        at,
        model,
        tokens,
        cost,
    });
    Record { entries, request, ..record }
}

fn of_part(part: &Value) -> Vec<Entry> {
    let (id, state) = (text(&part["callID"]), &part["state"]);
    match (part["type"].as_str(), state["status"].as_str()) {
        (Some("text"), _) => vec![Entry::Answer(text(&part["text"]))],
        // While it is pending, the model is still writing the call.
        (Some("tool"), Some(status @ ("running" | "completed" | "error"))) => {
            let call =
                Entry::Call { id: id.clone(), name: text(&part["tool"]), input: state["input"].clone() };
            let output = text(state.get("output").unwrap_or(&state["error"]));
            let result =
                (status != "running").then_some(Entry::Result { id, output, is_error: status == "error" });
            [call].into_iter().chain(result).collect()
        }
        _ => Vec::new(),
    }
}
