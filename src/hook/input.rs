//! Reading a payload from a stdin that may be huge, broken, or never closed.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::model::text;
use crate::sys::{self, PollFd, PollFlags, terminal};

pub const STDIN_PATIENCE: Duration = Duration::from_millis(500);

/// Each string is cut to about this many bytes as it is read. A tool's output can be any size, and
/// the ids that matter may come after it.
const LONGEST_STRING: usize = 64 << 10;

/// What is left after cutting may be no larger than this.
const LARGEST: usize = 8 << 20;

/// Once time is up, what is there already is still read, up to what the largest pipe holds. A hook
/// that was starved or suspended would otherwise drop a payload that had come in good time.
const READ_LATE: usize = 1 << 20;

pub fn read_payload() -> Result<Value> {
    let deadline = Instant::now() + STDIN_PATIENCE;
    let (stdin, mut buffer, mut json) = (std::io::stdin(), vec![0; 64 << 10], Shortener::default());
    let mut late = 0;
    // A payload is whole at its last brace, whether or not stdin is ever closed.
    while !json.is_whole {
        let left = deadline.saturating_duration_since(Instant::now());
        let mut fds = [PollFd::new(&stdin, PollFlags::IN)];
        sys::poll(&mut fds, Some(left))?;
        let is_ready = !fds[0].revents().is_empty();
        if left.is_zero() && (!is_ready || late > READ_LATE) {
            bail!("no whole payload came on stdin within {} ms", STDIN_PATIENCE.as_millis());
        }
        if !is_ready {
            continue;
        }
        let count = terminal::read_stdin(&mut buffer).context("cannot read stdin")?;
        if count == 0 {
            break;
        }
        json.push(&buffer[..count]);
        late += if left.is_zero() { count } else { 0 };
        if json.kept.len() > LARGEST {
            bail!("the payload is over 8 MiB even with its long strings cut");
        }
    }
    parse_payload(&json.kept)
}

pub fn parse_payload(bytes: &[u8]) -> Result<Value> {
    let text = text::decode(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned());
    if text.trim().is_empty() {
        bail!("the payload is empty; it should be one JSON object");
    }
    serde_json::from_str(&text)
        .or_else(|error| {
            // JavaScript cuts strings between the halves of a surrogate pair, which Rust refuses.
            let surrogate = regex_lite::Regex::new(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}").expect("it is valid");
            serde_json::from_str(&surrogate.replace_all(&text, r"\ufffd")).map_err(|_| error)
        })
        .context("the payload is not JSON")
}

/// Copies JSON text up to the end of its first value, less the tails of long strings.
#[derive(Default)]
struct Shortener {
    kept: Vec<u8>,
    depth: usize,
    /// Inside a string: where in `kept` it began.
    string_start: Option<usize>,
    is_escaped: bool,
    is_skipping: bool,
    is_whole: bool,
}

impl Shortener {
    fn push(&mut self, mut bytes: &[u8]) {
        while let Some((&byte, rest)) = bytes.split_first() {
            bytes = rest;
            let Some(start) = self.string_start else {
                if self.structure(byte) {
                    return;
                }
                continue;
            };
            let closes = byte == b'"' && !self.is_escaped;
            self.is_escaped = byte == b'\\' && !self.is_escaped;
            if closes {
                (self.string_start, self.is_skipping) = (None, false);
            }
            if !self.is_skipping {
                self.kept.push(byte);
                if !closes && self.kept.len() - start > LONGEST_STRING {
                    self.cut(start);
                }
            } else if !self.is_escaped {
                bytes = &bytes[memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len())..];
            }
        }
    }

    /// Takes a byte outside any string. True if it ends the value.
    fn structure(&mut self, byte: u8) -> bool {
        self.kept.push(byte);
        match byte {
            b'"' => self.string_start = Some(self.kept.len()),
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                // UTF-16 has a byte more to come, and is read to its end.
                self.is_whole = self.depth == 0 && !self.kept.starts_with(&[0xff, 0xfe]);
            }
            _ => {}
        }
        self.is_whole
    }

    /// Keeps no more of this string, and drops an escape that may be unfinished from its end.
    fn cut(&mut self, start: usize) {
        self.is_skipping = true;
        let near_end = self.kept.len() - 6;
        if let Some(backslash) = self.kept[near_end..].iter().position(|byte| *byte == b'\\') {
            let plain = self.kept[start..near_end + backslash].iter().rposition(|byte| *byte != b'\\');
            self.kept.truncate(start + plain.map_or(0, |last| last + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shortened(json: &str, chunk: usize) -> Value {
        let mut shortener = Shortener::default();
        json.as_bytes().chunks(chunk).for_each(|chunk| shortener.push(chunk));
        assert!(shortener.is_whole && shortener.kept.len() < 2 * LONGEST_STRING);
        parse_payload(&shortener.kept).unwrap()
    }

    #[test]
    fn what_follows_a_huge_string_is_kept_wherever_the_cut_falls() {
        for filler in ["x", r"\\", r#"\""#, r"\u00e9", r"\ud83d\ude00", "é", r"}\n"] {
            for shift in 0..12 {
                let long = "y".repeat(shift) + &filler.repeat(LONGEST_STRING * 2 / filler.len());
                assert_eq!(
                    shortened(&format!(r#"{{"out": "{long}", "id": "t1"}}"#), 4093)["id"],
                    "t1",
                    "{filler}"
                );
            }
        }
    }

    #[test]
    fn half_a_surrogate_pair_does_not_cost_the_event() {
        assert_eq!(shortened(r#"{"text": "cut \ud83d", "id": 7}"#, 3)["id"], 7);
    }
}
