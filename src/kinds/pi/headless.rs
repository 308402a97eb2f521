//! What `pi -p` and `pi --mode json` print. No line says how a run has ended, so that is left to the extension.

use serde_json::Value;

use crate::kinds::parse::{failure, lines};
use crate::model::{Exit, Kind, LineEvent, LineSays};
use crate::policy::Failure;

pub fn reduce_line(line: &Value) -> Option<LineEvent> {
    let says = match line["type"].as_str()? {
        "session" => return Some(lines::event(&line["id"], LineSays::SessionOpened)),
        "message_update" => LineSays::Output,
        "auto_retry_start" => LineSays::Retrying { retry_in: line["delayMs"].as_f64().map(|it| it / 1000.) },
        _ => return None,
    };
    Some(lines::event(&Value::Null, says))
}

pub fn last_words(kind: Kind, exit: Exit, stderr: &str) -> Option<Failure> {
    failure::in_text(kind, stderr.trim_end().lines().next_back().filter(|_| exit.code == Some(1))?)
}
