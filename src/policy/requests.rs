//! The requests that hooks have announced, each kept until its dialog is known to have closed.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{CliEvent, Signal};
use crate::model::{Match, ToolRequest};

/// With more waiting, the oldest is forgotten.
const MOST_WAITING: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Requests {
    waiting: Vec<Waiting>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Waiting {
    request: ToolRequest,
    /// What the hook at the end of its call will bear, where the CLI has such a thing.
    call: Option<String>,
    subagent: Option<String>,
    /// The latest dialog on the screen was about it.
    is_shown: bool,
    /// sheepdog has pressed Enter at that dialog.
    is_entered: bool,
}

impl Requests {
    pub fn hear(&mut self, heard: &CliEvent, usual_dir: &Path) {
        let is_of_sender = |waiting: &Waiting| waiting.subagent == heard.subagent;
        match (&heard.signal, &heard.request) {
            (Signal::Asked { .. }, Some(request)) => {
                let (call, subagent) = (heard.call.clone(), heard.subagent.clone());
                self.waiting.drain(..self.waiting.len().saturating_sub(MOST_WAITING - 1));
                self.waiting.push(Waiting {
                    request: request.clone().seen_from(usual_dir),
                    call,
                    subagent,
                    is_shown: false,
                    is_entered: false,
                });
            }
            (Signal::ToolEnded { .. }, _) => {
                let has_ended = |it: &Waiting| is_of_sender(it) && it.call.is_some() && it.call == heard.call;
                if let Some(place) = self.waiting.iter().position(has_ended) {
                    self.waiting.remove(place);
                }
            }
            (Signal::Answered, _) => self.waiting.clear(),
            (Signal::ToolsEnded | Signal::SubagentEnded { .. }, _) => {
                self.waiting.retain(|it| !is_of_sender(it))
            }
            _ => {}
        }
    }

    /// The one that a dialog with these words is about.
    pub fn shown_in(&self, dialog: &str) -> Match<'_> {
        ToolRequest::shown_in(dialog, self.waiting.iter().map(|it| &it.request))
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Notes which one the screen shows, so that it can be dropped when that dialog closes.
    pub fn note_dialog(&mut self, dialog: &str) {
        let Match::One(shown) = self.shown_in(dialog) else { return };
        let place = self.waiting.iter().position(|it| it.request == *shown);
        for (at, waiting) in self.waiting.iter_mut().enumerate() {
            waiting.is_shown = Some(at) == place;
        }
    }

    pub fn note_enter(&mut self) {
        for waiting in &mut self.waiting {
            waiting.is_entered = waiting.is_shown;
        }
    }

    /// The dialog at which Enter was pressed has gone, perhaps straight to the next.
    pub fn note_answered(&mut self) {
        self.waiting.retain(|it| !it.is_entered);
    }

    pub fn note_closed(&mut self) {
        self.waiting.retain(|it| !it.is_shown);
    }

    /// A subagent in the background goes on asking after the turn that started it.
    pub fn note_turn_ended(&mut self) {
        self.waiting.retain(|it| it.subagent.is_some());
    }
}
