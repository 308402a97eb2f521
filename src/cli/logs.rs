//! `logs` and `screen`, which read what the keeper holds and need no daemon.

use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::{Context, print};
use crate::model::Name;
use crate::state::output::{Readable, Tail};
use crate::sys::socket;
use crate::{client, model::Size};

/// How often `logs -f` looks for more.
const FOLLOW_GAP: Duration = Duration::from_millis(200);

/// Output that was never on a terminal is replayed on one wide enough not to matter.
const PIPE_SCREEN: Size = Size { rows: 4, cols: 500 };

pub fn logs(cx: &mut Context, name: &Name, follow: bool, raw: bool) -> Result<u8> {
    let dir = cx.home.agent(name);
    super::require_files(&cx.home, name)?;
    let mut tail = Tail::from_start(&dir);
    let size = tail.size();
    let mut readable = (!raw).then(|| Readable::new(size.unwrap_or(PIPE_SCREEN)));
    let mut buffer = vec![0; 64 * 1024];
    let mut text = String::new();
    let mut is_last_look = !follow;
    loop {
        match (tail.read(&mut buffer)?, &mut readable) {
            (0, _) if is_last_look => break,
            (0, readable) => {
                if let Some(readable) = readable {
                    readable.settle(&mut text);
                }
                emit(cx, &mut text)?;
                std::thread::sleep(FOLLOW_GAP);
                // The keeper lasts until the agent's final phase.
                is_last_look = socket::connect(&dir.socket()).is_err_and(|error| socket::is_absent(&error));
            }
            (count, None) if cx.out.json => {
                cx.out.show(&json!({"raw": String::from_utf8_lossy(&buffer[..count])}), |_| String::new())?
            }
            (count, None) => io::stdout().write_all(&buffer[..count]).and_then(|()| io::stdout().flush())?,
            (count, Some(readable)) if size.is_some() => readable.feed(&buffer[..count], &mut text),
            // Add the carriage returns that a terminal's driver would have added.
            (count, Some(readable)) => readable.feed(
                &buffer[..count].split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]),
                &mut text,
            ),
        }
        emit(cx, &mut text)?;
    }
    if let Some(readable) = readable {
        readable.finish(&mut text);
    }
    emit(cx, &mut text)?;
    Ok(0)
}

fn emit(cx: &Context, text: &mut String) -> Result<()> {
    let text = std::mem::take(text);
    match cx.out.json {
        true => text.lines().try_for_each(|line| cx.out.show(&json!({"line": line}), |_| String::new())),
        false => Ok(io::stdout().write_all(text.as_bytes())?),
    }
}

pub fn screen(cx: &mut Context, name: &Name) -> Result<u8> {
    super::require_files(&cx.home, name)?;
    let text = client::screen(&cx.home, name)?.text();
    cx.out.show(&json!({"name": name, "text": text}), |_| print::harmless(&text))?;
    Ok(0)
}
