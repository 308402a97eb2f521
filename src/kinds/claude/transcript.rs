//! Claude Code's transcripts: `projects/FOLDER/ID.jsonl`, and its subagents' in `ID/subagents` beside that.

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
        let name = format!("{}.jsonl", whereabouts.session);
        whereabouts.hint_ending_in(&name).or_else(|| {
            let projects = whereabouts.folder("CLAUDE_CONFIG_DIR", ".claude")?.join("projects");
            lines::entries(&projects).map(|project| project.join(&name)).find(|path| path.is_file())
        })
    }

    fn subagents(&self, own: &Stream, _: &[String]) -> Vec<Stream> {
        lines::streams_below(&own.path.with_extension("").join("subagents"))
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
    let at = time(&line["timestamp"]);
    let record = Record { at, dir: line["cwd"].as_str().map(Into::into), ..Record::default() };
    let message = &line["message"];
    Some(match line["type"].as_str()? {
        "user" => Record { entries: of_user(line), ..record },
        // An API error is recorded as if the model had said it.
        "assistant" if message["model"] == "<synthetic>" => Record {
            entries: Vec::from_iter((line["isApiErrorMessage"] == true).then_some(Entry::CutShort)),
            ..record
        },
        "assistant" => {
            let usage = &message["usage"];
            let tokens = Tally {
                input: count(&usage["input_tokens"]),
                output: count(&usage["output_tokens"]),
                cache_read: count(&usage["cache_read_input_tokens"]),
                cache_write: count(&usage["cache_creation_input_tokens"]),
                ..Tally::default()
            };
            let id = text(&message["id"]) + &text(&line["requestId"]);
            let request = Request { id, at: at?, model: text(&message["model"]), tokens, cost: None };
            Record { entries: of_model(message), request: Some(request), ..record }
        }
        "cost-state" if line["hasUnknownModelCost"] != true => {
            Record { stated_cost: line["totalCostUSD"].as_f64(), ..record }
        }
        _ => return None,
    })
}

fn of_user(line: &Value) -> Vec<Entry> {
    let content = &line["message"]["content"];
    let results = items(content).filter(|part| part["type"] == "tool_result").map(|part| Entry::Result {
        id: text(&part["tool_use_id"]),
        output: texts(&part["content"]),
        is_error: part["is_error"] == true,
    });
    let words = texts(content);
    let said = match () {
        // Its own commands, such as `/cost`, do not reach the model.
        () if words.is_empty()
            || words.starts_with("<local-command-")
            || words.starts_with("<command-name>") =>
        {
            None
        }
        () if words.starts_with("[Request interrupted by user") => Some(Entry::CutShort),
        () if line["isCompactSummary"] == true => Some(Entry::Summary),
        () if line["isMeta"] == true => Some(Entry::Continuation),
        () if words.starts_with("<task-notification>") => Some(Entry::Continuation),
        () => Some(Entry::Prompt(without_paste_marks(&words))),
    };
    results.chain(said).collect()
}

/// Claude Code puts a tag on a line of its own before and after what was pasted.
fn without_paste_marks(words: &str) -> String {
    let is_mark = |line: &&str| {
        line.trim_start_matches(['<', '/']).starts_with("pasted_content id=") && line.ends_with('>')
    };
    words.lines().filter(|line| !is_mark(line)).collect::<Vec<_>>().join("\n").trim().into()
}

/// Each part of a message has a line of its own.
fn of_model(message: &Value) -> Vec<Entry> {
    let entry = |part: &Value| match part["type"].as_str()? {
        "text" => Some(Entry::Answer(text(&part["text"]))),
        "tool_use" => Some(Entry::Call {
            id: text(&part["id"]),
            name: text(&part["name"]),
            input: part["input"].clone(),
        }),
        _ => None,
    };
    let mut entries: Vec<_> = items(&message["content"]).filter_map(entry).collect();
    if message["stop_reason"] == "end_turn" && !entries.is_empty() {
        entries.push(Entry::Completed);
    }
    entries
}
