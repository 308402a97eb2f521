//! Noticing that a CLI no longer shows or sends what its kind's rules expect, as after an update.

use std::time::Duration;

use super::Finding;
use crate::model::{Fact, Phase, Topic};
use crate::policy::Moment;
use crate::policy::record::stored_as;
use crate::policy::subject::Subject;

/// A screen that no rule matches may be a person's editor or pager for this long.
const PATIENCE: Duration = Duration::from_mins(2);

#[derive(Clone, Debug, Default)]
pub struct Mismatches {
    /// Since when the screen has been unreadable, with nobody typing.
    blind_since: Option<Moment>,
    /// What is lost, until the CLI's version is known and a person can be told.
    untold: Option<(Topic, String)>,
    has_told_of_screen: bool,
    has_told_of_hooks: bool,
    /// A new daemon asks again.
    has_asked: bool,
}

stored_as!(struct Mismatches => Mismatches { blind_since, untold, has_told_of_screen, has_told_of_hooks } without { has_asked });

impl Mismatches {
    pub fn due(&self) -> Option<Moment> {
        self.blind_since.filter(|_| self.untold.is_none()).map(|since| since + PATIENCE)
    }

    pub fn review(&mut self, run: &Subject) -> Vec<Finding> {
        let (is_read, phase) = (run.display().is_readable(), run.phase());
        let is_blind = run.context.has_screen()
            && !is_read
            && (phase == Phase::Unknown || phase.is_idle())
            && run.display().vitals().halt.is_none();
        // A screen that comes and goes is told of once, and again only after the agent has got on with its work.
        self.has_told_of_screen &= !(is_read && phase.is_busy());
        let since = self.blind_since.unwrap_or(run.now).max(run.display().keys_at().unwrap_or_default());
        self.blind_since = (is_blind && !self.has_told_of_screen).then_some(since);
        if self.due().is_some_and(|due| due <= run.now) {
            let lost = match phase {
                Phase::Unknown => {
                    "sheepdog cannot tell what it is doing, finds no stall, and types nothing at it"
                }
                _ => "sheepdog cannot type at it, so it gets no prompt, round or nudge",
            };
            let name = &run.context.spec().name;
            self.untold = Some((
                Topic::NeedsYou,
                format!("no rule matches its screen: {lost}; see `sheepdog screen {name}`"),
            ));
            self.has_told_of_screen = true;
            self.blind_since = None;
        } else if run.activity.lacks_hooks(run.context) && !self.has_told_of_hooks && self.untold.is_none() {
            let lost = "its hooks do not arrive: it is judged by its screen, transcript and processes, so loops and \
                        subagents go unseen";
            self.untold = Some((Topic::Trouble, lost.into()));
            self.has_told_of_hooks = true;
        }
        let asks = self.untold.is_some() && !std::mem::replace(&mut self.has_asked, true);
        Vec::from_iter(asks.then_some(Finding::VersionWanted))
    }

    /// Returns the alert that was waiting for this, such as `claude 2.1.400 (tested with 2.1.358)`.
    pub fn take_version(&mut self, version: &str) -> Option<Fact> {
        self.has_asked = false;
        self.untold.take().map(|(on, lost)| Fact::Alert { on, message: format!("{version}: {lost}") })
    }
}
