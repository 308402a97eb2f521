//! Copilot CLI's transcripts: `session-state/ID/events.jsonl`, which has its subagents' events too.

use std::io;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::kinds::parse::request;
use crate::kinds::transcript::{
    Entry, Format, Record, Request, Stream, Whereabouts, count, items, lines, text, time,
};
use crate::model::{Tally, ToolRequest};

/// An open dialog is among the latest events, so only this many bytes are searched for it.
const TAIL: u64 = 1 << 20;

pub struct Transcripts;

impl Format for Transcripts {
    fn find(&self, whereabouts: &Whereabouts) -> Option<PathBuf> {
        let sessions = whereabouts.folder("COPILOT_HOME", ".copilot")?.join("session-state");
        Some(sessions.join(whereabouts.session).join("events.jsonl")).filter(|path| path.is_file())
    }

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
    let data = &line["data"];
    let record = Record { at: time(&line["timestamp"]), ..Record::default() };
    let entries = match line["type"].as_str()? {
        "session.usage_record" => return Some(Record { request: Some(usage(line)?), ..record }),
        _ if line["agentId"].is_string() => return None,
        "user.message" if data["source"].as_str().is_some_and(|from| from != "user") => {
            vec![Entry::Continuation]
        }
        "user.message" => vec![Entry::Prompt(text(&data["content"]))],
        "assistant.message" => of_model(data),
        "tool.execution_complete" => vec![Entry::Result {
            id: text(&data["toolCallId"]),
            output: text(data["result"].get("content").unwrap_or(&data["error"]["message"])),
            is_error: data["success"] == false,
        }],
        "abort" | "session.error" => vec![Entry::CutShort],
        _ => return None,
    };
    Some(Record { entries, ..record })
}

/// Its own `cost` is left out, as that is not in dollars.
fn usage(line: &Value) -> Option<Request> {
    let usage = &line["data"]["usage"];
    let [cache_read, cache_write] = ["cacheReadTokens", "cacheWriteTokens"].map(|key| count(&usage[key]));
    let tokens = Tally {
        input: count(&usage["inputTokens"]).saturating_sub(cache_read).saturating_sub(cache_write),
        output: count(&usage["outputTokens"]),
        cache_read,
        cache_write,
        ..Tally::default()
    };
    let at = time(&line["timestamp"])?;
    Some(Request { id: text(&line["id"]), at, model: text(&usage["model"]), tokens, cost: None })
}

fn of_model(message: &Value) -> Vec<Entry> {
    let calls = items(&message["toolRequests"]).map(|call| Entry::Call {
        id: text(&call["toolCallId"]),
        name: text(&call["name"]),
        input: call["arguments"].clone(),
    });
    let answer = Some(text(&message["content"])).filter(|words| !words.is_empty()).map(Entry::Answer);
    let mut entries: Vec<_> = answer.into_iter().chain(calls).collect();
    // Some models comment on their work in messages of their own.
    if matches!(entries[..], [Entry::Answer(_)]) && message["phase"] != "commentary" {
        entries.push(Entry::Completed);
    }
    entries
}

/// What a person has been asked to approve and has not answered.
pub fn waiting_calls(whereabouts: &Whereabouts) -> Option<Vec<ToolRequest>> {
    let path = Transcripts.find(whereabouts)?;
    let from = path.metadata().ok()?.len().saturating_sub(TAIL);
    let mut waiting: Vec<Value> = Vec::new();
    let read = lines::read(&path, from, &mut (2 * TAIL), |line| match line["type"].as_str() {
        Some("permission.requested") => waiting.push(line["data"].clone()),
        Some("permission.completed") => waiting.retain(|it| it["requestId"] != line["data"]["requestId"]),
        Some("abort" | "session.resume") if line["agentId"].is_null() => waiting.clear(),
        _ => {}
    });
    read.ok()?;
    Some(waiting.iter().filter_map(|it| request_of(&it["permissionRequest"])).collect())
}

fn request_of(asked: &Value) -> Option<ToolRequest> {
    match asked["kind"].as_str()? {
        "shell" => {
            let dir = asked["commandSegments"][0]["workingDirectory"].as_str().map(String::from);
            Some(
                request::of("bash", &json!({"command": asked["fullCommandText"].as_str()?}))?.running_in(dir),
            )
        }
        "write" => request::of("edit", &json!({"path": asked["fileName"], "diff": asked["diff"].as_str()?})),
        "read" => request::of("read", &json!({"path": asked["path"].as_str()?})),
        "url" => request::of("fetch", &json!({"url": asked["url"].as_str()?})),
        _ => request::of(asked["toolName"].as_str()?, &asked["args"]),
    }
}
