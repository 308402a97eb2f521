//! Codex's transcripts: `sessions/YEAR/MONTH/DAY/rollout-TIME-ID.jsonl`. A subagent has one of its own.

use std::io;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::kinds::transcript::{
    Entry, Format, Record, Request, Stream, Whereabouts, count, items, lines, text, texts, time,
};
use crate::model::Tally;

pub struct Transcripts;

impl Format for Transcripts {
    fn find(&self, whereabouts: &Whereabouts) -> Option<PathBuf> {
        let id = whereabouts.session;
        whereabouts.hint_ending_in(&format!("{id}.jsonl")).or_else(|| {
            let sessions = whereabouts.folder("CODEX_HOME", ".codex")?.join("sessions");
            Some(find_all(&sessions, &[id.into()]).pop()?.path)
        })
    }

    fn subagents(&self, own: &Stream, named: &[String]) -> Vec<Stream> {
        let named: Vec<_> = named.iter().filter(|id| **id != own.session).cloned().collect();
        own.path.ancestors().nth(4).map(|sessions| find_all(sessions, &named)).unwrap_or_default()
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

/// An id begins with its time, which gives the day's folder to within the time zone.
fn find_all(sessions: &Path, ids: &[String]) -> Vec<Stream> {
    let time_of = |id: &String| {
        Timestamp::from_millisecond(i64::from_str_radix(id.replace('-', "").get(..12)?, 16).ok()?).ok()
    };
    let day = |time: Timestamp, hours| {
        let time = time.checked_add(SignedDuration::from_hours(hours)).ok()?;
        Some(time.to_zoned_datetime(TimeZone::UTC).strftime("%Y/%m/%d").to_string())
    };
    let mut days: Vec<_> = ids
        .iter()
        .filter_map(time_of)
        .flat_map(|time| [-14, 0, 14].map(|hours| day(time, hours)))
        .flatten()
        .collect();
    days.sort();
    days.dedup();
    let stream = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.strip_suffix(".jsonl")?;
        let session = ids.iter().find(|id| name.ends_with(*id))?.clone();
        Some(Stream { path, session })
    };
    days.iter().flat_map(|day| lines::entries(&sessions.join(day))).filter_map(stream).collect()
}

fn parse(line: &Value) -> Option<Record> {
    let (at, payload) = (time(&line["timestamp"]), &line["payload"]);
    let record = Record { at, ..Record::default() };
    let item = &payload["item"];
    let entry = match (line["type"].as_str()?, payload["type"].as_str().unwrap_or_default()) {
        ("turn_context", _) => {
            return Some(Record { dir: payload["cwd"].as_str().map(Into::into), ..record });
        }
        ("token_usage_record", _) => return Some(Record { request: Some(request(payload, at?)), ..record }),
        ("event_msg", "item_completed") if item["type"] == "UserMessage" => {
            Entry::Prompt(texts(&item["content"]))
        }
        ("event_msg", "item_completed") if item["type"] == "HookPrompt" => Entry::Continuation,
        ("event_msg", "item_completed") => {
            return Some(Record {
                subagents: items(&item["receiver_thread_ids"]).map(text).collect(),
                ..record
            });
        }
        ("event_msg", "task_started") => Entry::Continuation,
        ("event_msg", "task_complete") if payload["error"].is_null() => Entry::Completed,
        ("event_msg", "task_complete" | "turn_aborted") => Entry::CutShort,
        ("response_item", "message") if payload["role"] == "assistant" => {
            Entry::Answer(texts(&payload["content"]))
        }
        ("response_item", "function_call" | "custom_tool_call") => {
            Entry::Call { id: text(&payload["call_id"]), name: text(&payload["name"]), input: input(payload) }
        }
        ("response_item", "function_call_output" | "custom_tool_call_output") => Entry::Result {
            id: text(&payload["call_id"]),
            output: texts(&payload["output"]),
            is_error: false,
        },
        _ => return None,
    };
    Some(Record { entries: vec![entry], ..record })
}

/// With a command under the name that the other CLIs and Codex's own hooks give it.
fn input(call: &Value) -> Value {
    let arguments = call["arguments"].as_str().and_then(|json| serde_json::from_str::<Value>(json).ok());
    let mut input = arguments.unwrap_or_else(|| json!({"input": call["input"]}));
    if let Some(fields) = input.as_object_mut()
        && let Some(command) = fields.remove("cmd")
    {
        fields.insert("command".into(), command);
    }
    input
}

fn request(payload: &Value, at: Timestamp) -> Request {
    let usage = &payload["usage"];
    let (cache_read, cache_write) =
        (count(&usage["cached_input_tokens"]), count(&usage["cache_write_input_tokens"]));
    let tokens = Tally {
        // Its count of the input includes what was cached.
        input: count(&usage["input_tokens"]).saturating_sub(cache_read).saturating_sub(cache_write),
        output: count(&usage["output_tokens"]),
        cache_read,
        cache_write,
        ..Tally::default()
    };
    let id = payload["response_id"].as_str().map_or_else(|| at.to_string(), String::from);
    Request { id, at, model: text(&payload["model"]), tokens, cost: None }
}
