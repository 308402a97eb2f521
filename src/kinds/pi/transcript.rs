//! Pi's transcripts: `sessions/FOLDER/TIME_ID.jsonl`.

use std::io;
use std::path::PathBuf;

use serde_json::Value;

use crate::kinds::transcript::{
    Entry, Format, Record, Request, Stream, Whereabouts, count, items, lines, text, texts, time,
};
use crate::model::Tally;

pub struct Transcripts;

impl Format for Transcripts {
    fn find(&self, whereabouts: &Whereabouts) -> Option<PathBuf> {
        let ending = format!("_{}.jsonl", whereabouts.session);
        whereabouts.hint_ending_in(&ending).or_else(|| {
            let sessions = whereabouts.folder("PI_CODING_AGENT_DIR", ".pi/agent")?.join("sessions");
            let folders =
                whereabouts.named("PI_CODING_AGENT_SESSION_DIR").into_iter().chain(lines::entries(&sessions));
            folders.flat_map(|it| lines::entries(&it)).find(|path| path.to_string_lossy().ends_with(&ending))
        })
    }

    /// It has none of its own.
    fn subagents(&self, _: &Stream, _: &[String]) -> Vec<Stream> {
        Vec::new()
    }

    fn read(
        &self,
        stream: &Stream,
        from: u64,
        allowance: &mut u64,
        take: &mut dyn FnMut(Record),
    ) -> io::Result<u64> {
        lines::read_records(stream, from, allowance, parse, take)
    }
}

fn parse(line: &Value) -> Option<Record> {
    // A compaction has no message, and states its usage itself.
    let message = line.get("message").unwrap_or(line);
    let entries = match message["role"].as_str() {
        Some("user") => vec![Entry::Prompt(texts(&message["content"]))],
        Some("assistant") => of_model(message),
        Some("toolResult") => vec![Entry::Result {
            id: text(&message["toolCallId"]),
            output: texts(&message["content"]),
            is_error: message["isError"] == true,
        }],
        _ => Vec::new(),
    };
    Some(Record {
        at: time(&line["timestamp"]),
        entries,
        request: request(line, message),
        ..Record::default()
    })
}

fn request(line: &Value, message: &Value) -> Option<Request> {
    // A request that was refused is recorded with no tokens.
    let usage = Some(&message["usage"]).filter(|usage| count(&usage["totalTokens"]) > 0)?;
    let tokens = Tally {
        input: count(&usage["input"]),
        output: count(&usage["output"]),
        cache_read: count(&usage["cacheRead"]),
        cache_write: count(&usage["cacheWrite"]),
        ..Tally::default()
    };
    // It puts a model that it has no price for at 0.
    let cost = usage["cost"]["total"].as_f64().filter(|cost| *cost > 0.);
    let at = time(&line["timestamp"])?;
    Some(Request { id: text(&line["id"]), at, model: text(&message["model"]), tokens, cost })
}

fn of_model(message: &Value) -> Vec<Entry> {
    let entry = |part: &Value| match part["type"].as_str()? {
        "text" => Some(Entry::Answer(text(&part["text"]))),
        "toolCall" => Some(Entry::Call {
            id: text(&part["id"]),
            name: text(&part["name"]),
            input: part["arguments"].clone(),
        }),
        _ => None,
    };
    // An error ends nothing here, since Pi may try again.
    let ending = match message["stopReason"].as_str() {
        Some("stop") => Some(Entry::Completed),
        Some("aborted") => Some(Entry::CutShort),
        _ => None,
    };
    items(&message["content"]).filter_map(entry).chain(ending).collect()
}
