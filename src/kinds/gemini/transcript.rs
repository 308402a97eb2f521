//! Gemini CLI's transcripts: `tmp/PROJECT/chats/session-TIME-ID.jsonl`, where `ID` is the start of the id, and its
//! subagents' in a folder beside that. A message is written again whenever it changes.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use serde_json::Value;

use crate::kinds::parse;
use crate::kinds::transcript::{
    Entry, Format, Record, Request, Stream, Whereabouts, count, items, lines, text, texts, time,
};
use crate::model::{Tally, ToolRequest};

/// How much of the end of the file is searched for waiting calls. A call that is longer than this is not found.
const TAIL: u64 = 1 << 20;

pub struct Transcripts;

impl Format for Transcripts {
    fn find(&self, whereabouts: &Whereabouts) -> Option<PathBuf> {
        let ending = format!("-{}.jsonl", whereabouts.session.get(..8)?);
        whereabouts.hint_ending_in(&ending).or_else(|| {
            lines::entries(&whereabouts.folder("GEMINI_CLI_HOME", "")?.join(".gemini/tmp"))
                .flat_map(|project| lines::entries(&project.join("chats")))
                .filter(|path| path.to_string_lossy().ends_with(&ending))
                .max_by_key(|path| path.metadata().and_then(|it| it.modified()).ok())
        })
    }

    fn subagents(&self, own: &Stream, _: &[String]) -> Vec<Stream> {
        lines::streams_below(&own.path.with_file_name(&own.session))
    }

    fn read(
        &self,
        stream: &Stream,
        from: u64,
        allowance: &mut u64,
        take: &mut dyn FnMut(Record),
    ) -> io::Result<u64> {
        // No record says where it works, but the project's folder does.
        let project = stream.path.ancestors().nth(2).map(|project| project.join(".project_root"));
        let dir = project.filter(|path| path.is_file()).and_then(|path| fs::read_to_string(path).ok());
        let dir = dir.map(|dir| PathBuf::from(dir.trim_end()));
        lines::read_records(stream, from, allowance, parse, &mut |record| {
            take(Record { dir: dir.clone(), ..record })
        })
    }
}

fn parse(line: &Value) -> Option<Record> {
    let (written_at, words) = (time(&line["timestamp"])?, texts(&line["content"]));
    let at =
        items(&line["toolCalls"]).filter_map(|call| time(&call["timestamp"])).max().max(Some(written_at));
    let record = Record { at, ..Record::default() };
    let entry = match line["type"].as_str()? {
        "user" if words.is_empty() || words.starts_with("<session_context>") => return None,
        "user" => Entry::Prompt(words),
        "error" => Entry::CutShort,
        "info" if words.starts_with("Request cancelled") => Entry::CutShort,
        "gemini" => {
            let usage = &line["tokens"];
            let cache_read = count(&usage["cached"]);
            let tokens = Tally {
                // Its count of the input includes what was cached.
                input: count(&usage["input"])
                    .saturating_add(count(&usage["tool"]))
                    .saturating_sub(cache_read),
                output: count(&usage["output"]).saturating_add(count(&usage["thoughts"])),
                cache_read,
                ..Tally::default()
            };
            let request = Request {
                id: text(&line["id"]),
                at: written_at,
                model: text(&line["model"]),
                tokens,
                cost: None,
            };
            let request = Some(request).filter(|_| usage.is_object());
            return Some(Record { entries: of_model(words, &line["toolCalls"]), request, ..record });
        }
        _ => return None,
    };
    Some(Record { entries: vec![entry], ..record })
}

fn of_model(words: String, calls: &Value) -> Vec<Entry> {
    let mut entries = Vec::from_iter((!words.trim().is_empty()).then_some(Entry::Answer(words)));
    if calls[0].is_null() && !entries.is_empty() {
        entries.push(Entry::Completed);
    }
    for call in items(calls) {
        let id = text(&call["id"]);
        entries.push(Entry::Call { id: id.clone(), name: text(&call["name"]), input: call["args"].clone() });
        if has_ended(call) {
            let response = &call["result"][0]["functionResponse"]["response"];
            let output = text(response.get("output").unwrap_or(&response["error"]));
            entries.push(Entry::Result { id, output, is_error: call["status"] != "success" });
        }
    }
    entries
}

fn has_ended(call: &Value) -> bool {
    matches!(call["status"].as_str(), Some("success" | "error" | "cancelled"))
}

/// The calls of the model's latest message that have not ended. With no hooks installed, only these say what a
/// dialog is about.
pub fn waiting_calls(whereabouts: &Whereabouts) -> Vec<ToolRequest> {
    let message = latest(whereabouts, "gemini").unwrap_or_default();
    items(&message["toolCalls"])
        .filter(|call| !has_ended(call))
        .filter_map(|call| parse::request::of(call["name"].as_str()?, &call["args"]))
        .collect()
}

pub fn latest_error(whereabouts: &Whereabouts) -> Option<String> {
    Some(texts(&latest(whereabouts, "error")?["content"]))
}

/// The last message of that type.
fn latest(whereabouts: &Whereabouts, r#type: &str) -> Option<Value> {
    let (mut file, mut tail) = (File::open(Transcripts.find(whereabouts)?).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL))).ok()?;
    file.take(TAIL).read_to_end(&mut tail).ok()?;
    let mut lines =
        tail.rsplit(|byte| *byte == b'\n').filter_map(|it| serde_json::from_slice::<Value>(it).ok());
    lines.find(|line| line["type"] == r#type)
}
