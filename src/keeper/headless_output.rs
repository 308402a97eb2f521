//! What a headless run prints: its JSON lines, its last words, and a document that is held back.

use std::collections::VecDeque;

use crate::kinds::parse;
use crate::model::{Exit, RunId};
use crate::protocol::frame::Channel;
use crate::protocol::keeper::{Headless, Line, Report};

/// A longer line is passed on, and not read.
const LONGEST_LINE: usize = 4 << 20;

/// While no daemon takes them, older lines are dropped.
const MOST_LINES: usize = 64;

const TAIL: usize = 8 << 10;

/// A longer document is passed on as it comes.
const LONGEST_DOCUMENT: usize = 64 << 20;

pub struct HeadlessOutput {
    headless: Headless,
    /// The line that has not ended yet; nothing while one is being skipped.
    partial: Option<Vec<u8>>,
    lines: VecDeque<Line>,
    stdout: VecDeque<u8>,
    stderr: VecDeque<u8>,
    document: Option<Vec<u8>>,
}

impl HeadlessOutput {
    pub fn new(headless: Headless) -> Self {
        Self {
            headless,
            partial: Some(Vec::new()),
            lines: VecDeque::new(),
            stdout: VecDeque::new(),
            stderr: VecDeque::new(),
            document: headless.is_one_document.then(Vec::new),
        }
    }

    /// Takes some output, and returns what is to be passed on now.
    pub fn take(&mut self, channel: Channel, bytes: &[u8]) -> Vec<u8> {
        let tail = if channel == Channel::Stdout { &mut self.stdout } else { &mut self.stderr };
        tail.extend(bytes);
        tail.drain(..tail.len().saturating_sub(TAIL));
        if channel != Channel::Stdout {
            return bytes.to_vec();
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.partial.take_if(|line| line.len() + piece.len() > LONGEST_LINE);
            if let Some(line) = &mut self.partial {
                line.extend(piece);
            }
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
        let Some(document) = &mut self.document else { return bytes.to_vec() };
        document.extend(bytes);
        self.document.take_if(|document| document.len() > LONGEST_DOCUMENT).unwrap_or_default()
    }

    fn end_line(&mut self) {
        let json = self.partial.replace(Vec::new()).and_then(|line| serde_json::from_slice(&line).ok());
        let Some(event) = json.and_then(|json| parse::reduce_line(self.headless.kind, &json)) else {
            return;
        };
        let number = self.lines.back().map_or(0, |last| last.number) + 1;
        // A stream of tokens says the same thing many times, and must not crowd the rest out.
        self.lines.pop_back_if(|last| last.event == event);
        self.lines.drain(..self.lines.len().saturating_sub(MOST_LINES - 1));
        self.lines.push_back(Line { number, event });
    }

    pub fn has_printed(&self) -> bool {
        !self.stdout.is_empty()
    }

    pub fn lines_after(&self, number: u64) -> Vec<Line> {
        self.lines.iter().filter(|line| line.number > number).cloned().collect()
    }

    pub fn last_words(&mut self, run: RunId, exit: Exit) -> Report {
        self.end_line();
        let text = |tail: &mut VecDeque<u8>| String::from_utf8_lossy(tail.make_contiguous()).into_owned();
        let (stdout, stderr) = (text(&mut self.stdout), text(&mut self.stderr));
        Report::LastWords { run, exit, lines: self.lines_after(0), stdout, stderr }
    }

    pub fn into_document(self) -> Vec<u8> {
        self.document.unwrap_or_default()
    }
}
