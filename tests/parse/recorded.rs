//! Reading the recordings, and telling what was heard in a few words.

use std::fs;

use serde::Deserialize;
use serde_json::Value;
use sheepdog::kinds::parse;
use sheepdog::model::{Exit, Hook, Kind};
use sheepdog::policy::{CliEvent, Failure, Signal};

fn fixture(path: String) -> String {
    let path = format!("{}/tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR"));
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

pub fn payloads(kind: Kind, name: &str) -> Vec<Value> {
    let lines = fixture(format!("{kind}/hooks/{name}.jsonl"));
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["payload"].take()).collect()
}

/// As the daemon hears it: after it has been stored.
fn hear_stored(kind: Kind, hook: &Hook) -> CliEvent {
    parse::hook(kind, &serde_json::from_str(&serde_json::to_string(hook).unwrap()).unwrap())
}

pub fn hear(kind: Kind, payload: &Value) -> CliEvent {
    hear_stored(kind, &parse::reduce_payload(kind, payload).unwrap())
}

pub fn hear_line(kind: Kind, line: &Value) -> Option<CliEvent> {
    let sent = serde_json::to_string(&parse::reduce_line(kind, line)?).unwrap();
    Some(parse::line(kind, &serde_json::from_str(&sent).unwrap()))
}

pub fn hooks(kind: Kind, name: &str) -> Vec<CliEvent> {
    payloads(kind, name).iter().map(|payload| hear(kind, payload)).collect()
}

/// The name of each signal, after `child:` if it is a subagent's.
pub fn story(heard: &[CliEvent]) -> String {
    let word = |heard: &CliEvent| {
        let name: String =
            format!("{:?}", heard.signal).chars().take_while(char::is_ascii_alphabetic).collect();
        let whose = if heard.subagent.is_some() { "child:" } else { "" };
        match &heard.signal {
            Signal::TurnFailed(failure) | Signal::Finished { failure: Some(failure), .. } => {
                format!("{whose}{name}({:?})", failure.kind)
            }
            _ => format!("{whose}{name}"),
        }
    };
    heard.iter().map(word).collect::<Vec<_>>().join(" ")
}

pub fn code(code: i32) -> Exit {
    Exit { code: Some(code), signal: None }
}

/// One headless run.
#[derive(Deserialize)]
pub struct Run {
    pub exit: i32,
    pub stdout: Vec<String>,
    pub stderr: Vec<String>,
}

impl Run {
    pub fn of(kind: Kind, name: &str) -> Self {
        serde_json::from_str(&fixture(format!("{kind}/headless/{name}.json"))).unwrap()
    }

    pub fn heard(&self, kind: Kind) -> Vec<CliEvent> {
        self.stdout.iter().filter_map(|line| hear_line(kind, &serde_json::from_str(line).ok()?)).collect()
    }

    pub fn last_words(&self, kind: Kind, exit: Exit) -> Option<Failure> {
        let tail = |lines: &[String]| {
            let all: String = lines.iter().map(|line| format!("{line}\n")).collect();
            String::from_utf8_lossy(&all.as_bytes()[all.len().saturating_sub(8 << 10)..]).into_owned()
        };
        parse::last_words(kind, exit, &tail(&self.stdout), &tail(&self.stderr))
    }
}
