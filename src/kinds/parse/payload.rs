//! A hook's JSON, shortened as it arrives.
//!
//! A tool's output can be of any size and shape, and the ids that matter may come after it. So what is
//! too long, too wide or too deep is cut, and the event is kept. [`CUT`] marks the place.

use anyhow::{Context, Result, ensure};
use encoding_rs::{CoderResult, Decoder, UTF_8};
use regex_lite::{Captures, Regex};
use serde_json::Value;

use crate::model::{CUT, text};

/// Each string is cut to about this many bytes,
const LONGEST_STRING: usize = 64 << 10;
/// each of the payload's own fields to this many values,
const WIDEST_FIELD: usize = 40_000;
/// and what is nested this deep is emptied. The parser stops at 128.
const DEEPEST: usize = 100;

/// What is left after cutting may be no larger than this,
const LARGEST: usize = 8 << 20;
/// and hold no more values: a few bytes of text can take several hundred once they are parsed.
const MOST_VALUES: usize = 100_000;

/// Reads a payload that has arrived whole.
pub fn parse_payload(bytes: &[u8]) -> Result<Value> {
    let mut payload = Payload::default();
    payload.decode(bytes, true)?;
    let goes_on = payload.goes_on;
    let value = payload.parse()?;
    ensure!(!goes_on, "the payload goes on after its first JSON value");
    Ok(value)
}

/// JSON text up to the end of its first value. How it is chunked makes no difference.
pub struct Payload {
    /// Reads UTF-8, or UTF-16 after a byte-order mark.
    decoder: Decoder,
    kept: Vec<u8>,
    depth: usize,
    /// Counted by the brackets and commas that come before them.
    values: usize,
    values_before_field: usize,
    /// The depth of the list or object whose remainder is being dropped.
    dropping: Option<usize>,
    /// Inside a string: where in `kept` it began.
    string_start: Option<usize>,
    is_escaped: bool,
    is_skipping: bool,
    is_whole: bool,
    /// More than white space has followed the last brace.
    goes_on: bool,
}

impl Default for Payload {
    fn default() -> Self {
        Self {
            decoder: UTF_8.new_decoder(),
            kept: Vec::new(),
            depth: 0,
            values: 0,
            values_before_field: 0,
            dropping: None,
            string_start: None,
            is_escaped: false,
            is_skipping: false,
            is_whole: false,
            goes_on: false,
        }
    }
}

impl Payload {
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.decode(bytes, false)
    }

    fn decode(&mut self, mut bytes: &[u8], is_last: bool) -> Result<()> {
        let mut text = [0; 4096];
        loop {
            let (result, read, written, _) = self.decoder.decode_to_utf8(bytes, &mut text, is_last);
            self.shorten(&text[..written])?;
            bytes = &bytes[read..];
            if result == CoderResult::InputEmpty {
                return Ok(());
            }
        }
    }

    /// Takes some UTF-8, and keeps what fits the limits.
    fn shorten(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some((&byte, rest)) = bytes.split_first().filter(|_| !self.is_whole) {
            bytes = rest;
            match self.string_start {
                None => self.structure(byte),
                Some(start) => self.string(start, byte),
            }
            if let Some(start) = self.string_start.filter(|_| !self.is_escaped) {
                bytes = &bytes[self.plain_text(start, bytes)..];
            }
        }
        ensure!(self.kept.len() <= LARGEST, "the payload is over 8 MiB even with its long strings cut");
        ensure!(
            self.values <= MOST_VALUES,
            "the payload has over 100,000 values even with its long lists cut"
        );
        self.goes_on |= !bytes.trim_ascii().is_empty();
        Ok(())
    }

    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub fn parse(self) -> Result<Value> {
        ensure!(!self.kept.contains(&0), "the payload {}", text::HAS_ZERO_BYTES);
        // A string may have been cut inside a character.
        let text = String::from_utf8_lossy(&self.kept);
        let text = text.trim_start_matches('\u{feff}');
        ensure!(!text.trim().is_empty(), "the payload is empty; it should be one JSON object");
        serde_json::from_str(text)
            .or_else(|error| serde_json::from_str(&without_half_pairs(text)).map_err(|_| error))
            .context("the payload is not JSON")
    }

    /// Takes a byte outside any string.
    fn structure(&mut self, byte: u8) {
        let is_full = self.values - self.values_before_field >= WIDEST_FIELD;
        match byte {
            b',' if self.depth <= 1 => self.values_before_field = self.values,
            b',' if is_full => _ = self.dropping.get_or_insert(self.depth),
            b'}' | b']' if self.dropping == Some(self.depth) => self.stop_dropping(byte),
            _ => {}
        }
        if self.dropping.is_none() {
            self.kept.push(byte);
            self.values += usize::from(matches!(byte, b'{' | b'[' | b','));
        }
        match byte {
            b'"' => {
                self.string_start = Some(self.kept.len());
                self.is_skipping = self.dropping.is_some();
            }
            b'{' | b'[' => {
                self.depth += 1;
                self.dropping = self.dropping.or((self.depth >= DEEPEST).then_some(self.depth));
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.is_whole = self.depth == 0;
            }
            _ => {}
        }
    }

    /// Ends the list or object that `bracket` closes with a mark for what was dropped from it.
    fn stop_dropping(&mut self, bracket: u8) {
        self.dropping = None;
        let comma = if matches!(self.kept.last(), Some(b'{' | b'[')) { "" } else { "," };
        let value = if bracket == b'}' { ":null" } else { "" };
        self.kept.extend(format!("{comma}\"{CUT}\"{value}").bytes());
    }

    /// Takes a byte inside the string that began at `start`.
    fn string(&mut self, start: usize, byte: u8) {
        let closes = byte == b'"' && !self.is_escaped;
        self.is_escaped = byte == b'\\' && !self.is_escaped;
        if closes {
            self.string_start = None;
            self.is_skipping = false;
            self.kept.extend(self.dropping.is_none().then_some(byte));
        } else if !self.is_skipping {
            self.kept.push(byte);
            if self.kept.len() - start > LONGEST_STRING {
                self.cut(start);
            }
        }
    }

    /// Takes at once the bytes before the string's next quote or escape, as far as they fit. Returns how many.
    fn plain_text(&mut self, start: usize, bytes: &[u8]) -> usize {
        let plain = memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len());
        if self.is_skipping {
            return plain;
        }
        let fitting = plain.min(start + LONGEST_STRING - self.kept.len());
        self.kept.extend_from_slice(&bytes[..fitting]);
        fitting
    }

    /// Keeps no more of this string, and drops an escape that may be unfinished from its end.
    fn cut(&mut self, start: usize) {
        self.is_skipping = true;
        let near_end = self.kept.len() - 6;
        if let Some(backslash) = self.kept[near_end..].iter().position(|byte| *byte == b'\\') {
            let plain = self.kept[start..near_end + backslash].iter().rposition(|byte| *byte != b'\\');
            self.kept.truncate(start + plain.map_or(0, |last| last + 1));
        }
        self.kept.extend(CUT.to_string().bytes());
    }
}

/// JavaScript cuts strings between the halves of a surrogate pair, which Rust refuses.
fn without_half_pairs(json: &str) -> String {
    let escape = r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})";
    let mend = |found: &Captures| if found.get(1).is_some() { r"\ufffd" } else { &found[0] }.to_owned();
    Regex::new(escape).expect("it is valid").replace_all(json, mend).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shortened(json: &str, chunk: usize) -> Value {
        let mut payload = Payload::default();
        json.as_bytes().chunks(chunk).for_each(|chunk| payload.push(chunk).unwrap());
        assert!(payload.is_whole && payload.kept.len() < 2 * LONGEST_STRING);
        payload.parse().unwrap()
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
    fn half_a_surrogate_pair_costs_only_itself() {
        let payload = shortened(r#"{"text": "\ud83d\ude00 \\ud83d \ud83d"}"#, 3);
        assert_eq!(payload["text"], "😀 \\ud83d \u{fffd}");
    }
}
