//! What a conversation is waiting for, going by its records so far.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Entry;
use crate::kinds::parse::{keep, request};
use crate::policy::Trace;

/// With more calls open, the oldest is forgotten.
const MOST_OPEN: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Steps {
    open: Vec<OpenCall>,
    ending: Option<Ending>,
    /// The model's latest words in this turn.
    answer: Option<String>,
    turn_began_at: Option<Timestamp>,
    stepped_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OpenCall {
    id: String,
    what: String,
    /// Only for a command, for which every CLI sends a hook.
    began_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Completed,
    CutShort,
}

impl Steps {
    pub fn trace(&self) -> Option<(Trace, Timestamp)> {
        let trace = match (self.ending, self.open.last()) {
            (Some(Ending::Completed), _) => Trace::Over(self.answer.clone()),
            (Some(Ending::CutShort), _) => Trace::CutShort,
            (None, Some(call)) => Trace::Tool(call.what.clone()),
            (None, None) => Trace::Model,
        };
        Some((trace, self.stepped_at?))
    }

    /// If the entry ends a command or completes a turn, returns when that began.
    pub fn take(&mut self, entry: Entry, at: Timestamp) -> Option<Timestamp> {
        if matches!(entry, Entry::Summary) && self.turn_began_at.is_none() {
            return None;
        }
        self.stepped_at = Some(at);
        match entry {
            Entry::Summary => {}
            Entry::Prompt(_) | Entry::Continuation => {
                self.ending = None;
                self.answer = None;
                self.turn_began_at.get_or_insert(at);
            }
            Entry::Answer(words) => {
                self.ending = None;
                self.answer = Some(keep::answer(&words));
            }
            Entry::Call { id, name, input } => {
                self.ending = None;
                self.answer = None;
                if self.open.iter().all(|call| call.id != id) {
                    let began_at = (request::is_shell(&name) || name == "exec_command").then_some(at);
                    self.open.drain(..self.open.len().saturating_sub(MOST_OPEN - 1));
                    self.open.push(OpenCall { id, what: keep::subject(&input).unwrap_or(name), began_at });
                }
            }
            Entry::Result { id, .. } => {
                return self.open.extract_if(.., |call| call.id == id).next()?.began_at;
            }
            Entry::Completed => return self.end(Ending::Completed),
            Entry::CutShort => _ = self.end(Ending::CutShort),
        }
        None
    }

    fn end(&mut self, ending: Ending) -> Option<Timestamp> {
        self.open.clear();
        self.ending = Some(ending);
        self.turn_began_at.take()
    }
}
