//! The requests that hooks have announced, each kept until its dialog is known to have closed.

use std::path::Path;

use crate::model::{Match, ToolRequest};
use crate::policy::record::stored_as;
use crate::policy::{CliEvent, Signal};

/// With more waiting, the oldest is forgotten.
const MOST_WAITING: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Requests {
    waiting: Vec<Waiting>,
}

#[derive(Clone, Debug)]
struct Waiting {
    request: ToolRequest,
    /// The id that the hook at the end of the call will carry, if the CLI gives one.
    call: Option<String>,
    subagent: Option<String>,
    /// The latest dialog on the screen was about this request.
    is_shown: bool,
    /// Sheepdog has pressed Enter at that dialog.
    is_entered: bool,
}

stored_as!(struct Requests => Requests { waiting });
stored_as!(struct Waiting => Request { request, call, subagent, is_shown, is_entered });

impl Requests {
    pub fn hear(&mut self, event: &CliEvent, usual_dir: &Path) {
        let is_of_sender = |waiting: &Waiting| waiting.subagent == event.subagent;
        match (&event.signal, &event.request) {
            (Signal::Asked { .. }, Some(request)) => {
                let (call, subagent) = (event.call.clone(), event.subagent.clone());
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
                let has_ended = |it: &Waiting| is_of_sender(it) && it.call.is_some() && it.call == event.call;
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

    /// The request that a dialog with these words is about.
    pub fn shown_in(&self, dialog: &str) -> Match<'_> {
        ToolRequest::shown_in(dialog, self.waiting.iter().map(|it| &it.request))
    }

    pub fn count(&self) -> usize {
        self.waiting.len()
    }

    /// Notes which request the screen shows, to be dropped when that dialog closes.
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
