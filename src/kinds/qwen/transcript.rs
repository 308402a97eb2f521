//! Qwen Code's transcripts: `projects/FOLDER/chats/ID.jsonl`.

use std::io;
use std::path::PathBuf;

use serde_json::Value;

use crate::kinds::transcript::{
    Entry, Format, Record, Request, Stream, Whereabouts, count, items, lines, text, time,
};
use crate::model::Tally;

pub struct Transcripts;

impl Format for Transcripts {
    fn find(&self, whereabouts: &Whereabouts) -> Option<PathBuf> {
        let name = format!("{}.jsonl", whereabouts.session);
        whereabouts.hint_ending_in(&name).or_else(|| {
            let root =
                whereabouts.named("QWEN_RUNTIME_DIR").or_else(|| whereabouts.folder("QWEN_HOME", ".qwen"))?;
            let mut chats = lines::entries(&root.join("projects")).map(|it| it.join("chats").join(&name));
            chats.find(|path| path.is_file())
        })
    }

    /// The conversation's own file has their requests.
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
    let record = Record {
        at: time(&line["timestamp"]),
        dir: line["cwd"].as_str().map(Into::into),
        ..Record::default()
    };
    let parts = &line["message"]["parts"];
    let entries = match line["type"].as_str()? {
        "user" if line["provenance"].as_str().is_some_and(|from| from != "real_user") => {
            vec![Entry::Continuation]
        }
        "user" => vec![Entry::Prompt(words(parts))],
        "assistant" => of_model(parts),
        "tool_result" => items(parts).filter_map(result).collect(),
        _ => return Some(Record { request: Some(request(line)?), ..record }),
    };
    Some(Record { entries, ..record })
}

/// Unlike the usage beside each answer, these records cover subagents and the CLI's own requests.
fn request(line: &Value) -> Option<Request> {
    let event =
        Some(&line["systemPayload"]["uiEvent"]).filter(|it| it["event.name"] == "qwen-code.api_response")?;
    let cache_read = count(&event["cached_content_token_count"]);
    let tokens = Tally {
        input: count(&event["input_token_count"]).saturating_sub(cache_read),
        output: count(&event["output_token_count"]),
        cache_read,
        ..Tally::default()
    };
    let at = time(&line["timestamp"])?;
    Some(Request { id: text(&line["uuid"]), at, model: text(&event["model"]), tokens, cost: None })
}

fn words(parts: &Value) -> String {
    let spoken = items(parts).filter(|part| part["thought"] != true);
    spoken.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
}

fn of_model(parts: &Value) -> Vec<Entry> {
    let calls = items(parts).filter_map(|part| part.get("functionCall")).map(|call| Entry::Call {
        id: text(&call["id"]),
        name: text(&call["name"]),
        input: call["args"].clone(),
    });
    let answer = Some(words(parts)).filter(|words| !words.is_empty()).map(Entry::Answer);
    let mut entries: Vec<_> = answer.into_iter().chain(calls).collect();
    if matches!(entries[..], [Entry::Answer(_)]) {
        entries.push(Entry::Completed);
    }
    entries
}

fn result(part: &Value) -> Option<Entry> {
    let result = part.get("functionResponse")?;
    let error = result["response"].get("error");
    let output = text(error.unwrap_or(&result["response"]["output"]));
    Some(Entry::Result { id: text(&result["id"]), output, is_error: error.is_some() })
}
