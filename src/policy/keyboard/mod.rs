//! Pressing keys at an agent. This is the most dangerous thing that sheepdog does, because Enter approves
//! dialogs.
//!
//! Every keystroke is judged on the latest snapshot, and the keeper refuses it if that has changed.

mod choosing;
mod dialogs;
mod job;
mod moves;
mod requests;
pub mod safety;
mod succession;
mod typing;

pub use choosing::Choosing;
pub use dialogs::Dialogs;
pub use job::Purpose;
pub use moves::Moves;
pub use typing::{Typed, Typing};

use super::activity::Tracker;
use super::lifecycle::Lifecycle;
use super::step::Step;
use super::{Action, Keystroke};
use crate::protocol::keeper::WritePrecondition;

/// The run that keys go to.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub lifecycle: &'a Lifecycle,
    pub activity: &'a Tracker,
}

impl Target<'_> {
    /// The count of a person's keys so far.
    fn keys(self) -> u64 {
        self.activity.display().vitals().keys
    }

    /// Has the keeper write a keystroke, provided that the screen still has those rows. Returns the ticket.
    fn press(self, stroke: Keystroke, rows: Vec<(usize, String)>, step: &mut Step) -> u64 {
        let precondition = WritePrecondition {
            run: self.lifecycle.id().clone(),
            keys: self.keys(),
            activity: self.activity.display().reported(),
            rows,
            shaded: self.activity.display().dialog().and_then(|dialog| dialog.form.shaded.clone()),
        };
        let ticket = step.ticket();
        step.act(Action::Type { ticket, stroke, precondition });
        ticket
    }
}
