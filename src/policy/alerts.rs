//! When a person is told. Someone who is typing at the agent can see for themselves, so alerts wait for them
//! to stop.

use std::time::Duration;

use super::Moment;
use super::record::stored_as;
use crate::model::{Fact, Phase, Topic};

/// How long an alert waits for an announced dialog to be drawn, so that the alert can carry the options.
const DRAWING: Duration = Duration::from_secs(1);

/// Keys that are reported this soon after an alert fell due may have been typed before there was anything to see.
const CROSSING: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default)]
pub struct Alerts {
    typed_at: Option<Moment>,
    /// The latest alert that has yet to be raised. It is dropped if the agent leaves the phase that it is about.
    owed: Option<Owed>,
}

#[derive(Clone, Debug)]
struct Owed {
    on: Topic,
    message: String,
    /// The phase, and since when. Missing until the step has settled on a phase.
    about: Option<(Phase, Moment)>,
}

stored_as!(struct Alerts => Alerts { typed_at, owed });
stored_as!(struct Owed => OwedAlert { on, message, about });

impl Alerts {
    /// Returns the alert if it is to be raised now. Otherwise it is kept, since whoever typed may walk away.
    pub fn submit(&mut self, on: Topic, message: String, phase: Phase, is_attended: bool) -> Option<Fact> {
        if !is_attended || on == Topic::Failed {
            return Some(Fact::Alert { on, message });
        }
        let yields = |owed: &Owed| owed.on == Topic::Trouble || (on == Topic::NeedsYou && owed.on != on);
        if self.owed.as_ref().is_none_or(yields) {
            self.owe(on, message, phase);
        }
        None
    }

    /// Keeps an alert for the end of the step at the earliest. Nothing displaces one about an open question.
    pub fn owe(&mut self, on: Topic, message: String, phase: Phase) {
        let is_asking =
            phase == Phase::NeedsYou && self.owed.as_ref().is_some_and(|owed| owed.on == Topic::NeedsYou);
        if on == Topic::NeedsYou || !is_asking {
            self.owed = Some(Owed { on, message, about: None });
        }
    }

    /// Changes the words of the owed alert, if it is on that topic.
    pub fn reword(&mut self, on: Topic, message: String) {
        if let Some(owed) = self.owed.as_mut().filter(|owed| owed.on == on) {
            owed.message = message;
        }
    }

    pub fn note_typing(&mut self, now: Moment) {
        self.typed_at = Some(now);
        let may_be_unseen = |owed: &Owed| owed.about.is_some_and(|(_, since)| now - since < CROSSING);
        // A key at a dialog need not have answered it.
        self.owed.take_if(|owed| owed.on != Topic::NeedsYou && !may_be_unseen(owed));
    }

    /// From when nobody counts as being at the keyboard.
    pub fn unattended_from(&self, typing_quiet: Duration) -> Moment {
        self.typed_at.map(|at| at + typing_quiet).unwrap_or_default()
    }

    pub fn due(&self, typing_quiet: Duration, is_drawing: bool) -> Option<Moment> {
        let (_, since) = self.owed.as_ref()?.about?;
        Some(self.unattended_from(typing_quiet).max(if is_drawing { since + DRAWING } else { since }))
    }

    /// Ties a new owed alert to the phase that the step has settled on, and drops one about another phase.
    pub fn settle(&mut self, phase: Phase, now: Moment) {
        self.owed.take_if(|owed| owed.about.get_or_insert((phase, now)).0 != phase);
    }

    pub fn take_owed(&mut self) -> Option<Fact> {
        self.owed.take().map(|Owed { on, message, .. }| Fact::Alert { on, message })
    }
}
