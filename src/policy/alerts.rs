//! When a person is told. One who is typing at the agent can see for themselves.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Moment;
use super::life::{Life, Step};
use crate::model::{Fact, Outcome, Phase, Topic};

/// How long an alert waits for a dialog that has been announced to be drawn, so as to carry its options.
const DRAWING: Duration = Duration::from_secs(1);

/// Keys that are heard of this soon after something may have been typed before it.
const CROSSING: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Alerts {
    /// When a person last typed at it.
    typed_at: Option<Moment>,
    /// The latest alert that has yet to be raised. It is dropped if the phase that it is about passes.
    owed: Option<Owed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Owed {
    on: Topic,
    message: String,
    /// Missing until the step that it was owed in has settled on a phase.
    about: Option<(Phase, Moment)>,
}

impl Life {
    pub fn owe_alert(&mut self, on: Topic, message: String) {
        let needs_person = self.alerts.owed.as_ref().is_some_and(|owed| owed.on == Topic::NeedsYou);
        if on == Topic::NeedsYou || !(needs_person && self.phase == Phase::NeedsYou) {
            self.alerts.owed = Some(Owed { on, message, about: None });
        }
    }

    pub fn note_typing(&mut self, now: Moment) {
        let may_be_unseen = |owed: &Owed| owed.about.is_some_and(|(_, since)| now - since < CROSSING);
        // A key at a dialog need not have answered it.
        let stands = |owed: &Owed| owed.on == Topic::NeedsYou || may_be_unseen(owed);
        self.alerts = Alerts { typed_at: Some(now), owed: self.alerts.owed.take().filter(stands) };
    }

    fn left_alone_at(&self) -> Moment {
        self.alerts.typed_at.map(|at| at + self.settings().typing_quiet).unwrap_or_default()
    }

    pub fn alert_due(&self, is_drawing: bool) -> Option<Moment> {
        let (_, since) = self.alerts.owed.as_ref()?.about?;
        Some(self.left_alone_at().max(if is_drawing { since + DRAWING } else { since }))
    }
}

impl Step<'_> {
    /// Whoever typed may have walked away since, so the alert is put off rather than dropped.
    pub fn alert(&mut self, on: Topic, message: impl Into<String>) {
        match self.now < self.life.left_alone_at() && on != Topic::Failed {
            true if self.life.alerts.owed.as_ref().is_some_and(|owed| owed.on != Topic::Trouble) => {}
            true => self.life.owe_alert(on, message.into()),
            false => self.record(Fact::Alert { on, message: message.into() }),
        }
    }

    /// Says what there is to say about a phase that has just been entered.
    pub fn announce(&mut self, left: Phase, detail: Option<String>) {
        let (phase, life) = (self.life.phase, &mut *self.life);
        let completed =
            life.conversation.last_turn.as_ref().filter(|turn| turn.outcome == Outcome::Completed);
        let answer =
            completed.map(|turn| turn.message.clone().unwrap_or_else(|| "its turn is complete".into()));
        let detail = detail.unwrap_or_else(|| phase.to_string());
        // An agent that converses is finished at the end of each turn, and any other when it exits.
        let exits_when_done = life.traits.headless || !life.traits.converses;
        match (phase, answer) {
            (Phase::NeedsYou, _) => life.owe_alert(Topic::NeedsYou, detail),
            (Phase::Failed, _) => self.alert(Topic::Failed, detail),
            _ if !life.house.tells_of_finishing => {}
            (Phase::Idle, Some(answer)) if left.is_busy() && !exits_when_done => {
                life.owe_alert(Topic::Finished, answer)
            }
            (Phase::Done, answer) if exits_when_done => {
                life.owe_alert(Topic::Finished, answer.unwrap_or(detail))
            }
            _ => {}
        }
    }

    pub fn raise_owed_alert(&mut self, is_drawing: bool) {
        let (phase, now) = (self.life.phase, self.now);
        self.life.alerts.owed.take_if(|owed| owed.about.get_or_insert((phase, now)).0 != phase);
        let is_due = self.life.alert_due(is_drawing).is_some_and(|due| due <= now);
        if let Some(Owed { on, message, .. }) = self.life.alerts.owed.take_if(|_| is_due) {
            self.record(Fact::Alert { on, message });
        }
    }
}
