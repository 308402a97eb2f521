//! The latest snapshot of a run: its screen, its status report, and the keeper's counts.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::{Activity, Settings, Status};
use crate::policy::record::stored_as;
use crate::policy::{Dialog, Failure, FailureKind, Goal, Moment, Reading, Scene};
use crate::protocol::keeper::{Halt, Vitals};

/// A change of the screen reaches the daemon within this long.
pub const SNAPSHOT_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Display {
    vitals: Vitals,
    /// Read afresh whenever the daemon reaches the keeper, so that no screen is kept in the store.
    reading: Reading,
    freshness: Freshness,
    output_at: Moment,
    keys_at: Option<Moment>,
    /// The screen has shown a dialog, and no input box since.
    showed_dialog: bool,
    /// When a dialog was last seen to close. A late hook that announces it is compared with this.
    answered_at: Option<Timestamp>,
    /// The latest screen that could be read showed compaction.
    shows_compaction: bool,
    /// The screen has shown a goal being pursued, and the status report has said `working` ever since. The screen
    /// alone will not do: it looks idle between two of the goal's turns, and a hint may hide its footer.
    is_at_goal: bool,
}

stored_as!(struct Display => Display {
    vitals, output_at, keys_at, showed_dialog, answered_at,
} without { reading, freshness, shows_compaction, is_at_goal });

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Freshness {
    /// The run comes from the store, and this daemon has had no snapshot of it. Nothing may be concluded.
    #[default]
    Unseen,
    /// The screen may have changed, so nothing may be typed before the next snapshot.
    Doubtful,
    Current,
}

impl Display {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            vitals: Vitals::default(),
            reading: Reading::default(),
            freshness: Freshness::Doubtful,
            output_at: now,
            keys_at: None,
            showed_dialog: false,
            answered_at: None,
            shows_compaction: false,
            is_at_goal: false,
        }
    }

    pub fn vitals(&self) -> &Vitals {
        &self.vitals
    }

    pub fn reading(&self) -> &Reading {
        &self.reading
    }

    /// Whether some rule has matched the screen.
    pub fn is_readable(&self) -> bool {
        self.reading.scene != Scene::Unknown || self.reading.input.is_some()
    }

    pub fn is_seen(&self) -> bool {
        self.freshness != Freshness::Unseen
    }

    pub fn is_current(&self) -> bool {
        self.freshness == Freshness::Current
    }

    pub fn output_at(&self) -> Moment {
        self.output_at
    }

    /// When a person last typed.
    pub fn keys_at(&self) -> Option<Moment> {
        self.keys_at
    }

    pub(super) fn has_keys_within(&self, length: Duration, now: Moment) -> bool {
        self.keys_at.is_some_and(|at| now - at < length)
    }

    pub fn is_person_typing(&self, settings: &Settings, now: Moment) -> bool {
        self.has_keys_within(settings.typing_quiet, now)
    }

    /// Whether a person has pressed Ctrl-Z.
    pub fn is_suspended(&self) -> bool {
        self.vitals.halt == Some(Halt::Person)
    }

    /// What the status report says that the run is doing.
    pub fn reported(&self) -> Option<Activity> {
        self.vitals.status.as_ref().map(|status| status.activity)
    }

    /// The status report, if it gives that activity.
    pub(super) fn report_of(&self, activity: Activity) -> Option<&Status> {
        self.vitals.status.as_ref().filter(|status| status.activity == activity)
    }

    pub(super) fn is_at_goal(&self) -> bool {
        self.is_at_goal
    }

    pub fn dialog(&self) -> Option<&Dialog> {
        self.reading.dialog.as_ref()
    }

    /// A digest of the text in the input box, if there is any.
    pub fn draft(&self) -> Option<u64> {
        self.reading.input.as_ref()?.draft
    }

    /// The option of a usage limit's dialog that goes on without spending more.
    pub fn way_on(&self) -> Option<usize> {
        self.dialog().filter(|dialog| dialog.selected.is_some())?.way_on
    }

    /// The error on the screen or in the status report. One that no rule knows is left to a person.
    pub(super) fn error(&self) -> Option<Failure> {
        self.reading.failure.clone().or_else(|| {
            let message = self.report_of(Activity::Error)?.message.as_deref();
            Some(Failure::new(FailureKind::NeedsPerson, message.unwrap_or("its turn ended on an error")))
        })
    }

    /// A usage limit at which the CLI itself waits, in a dialog or with a countdown, rather than end its turn.
    pub(super) fn awaited_limit(&self) -> Option<&Failure> {
        let is_waiting = self.reading.dialog.is_some() || self.reading.goes_on_by_itself;
        self.reading.failure.as_ref().filter(|failure| is_waiting && failure.kind == FailureKind::Limit)
    }

    pub(super) fn answered_at(&self) -> Option<Timestamp> {
        self.answered_at
    }

    /// Returns the vitals that these replace.
    pub(super) fn take_vitals(&mut self, vitals: Vitals, now: Moment) -> Vitals {
        self.freshness = Freshness::Current;
        if vitals.keys != self.vitals.keys {
            self.keys_at = Some(now);
        }
        if vitals.output != self.vitals.output {
            self.output_at = now;
        }
        let before = std::mem::replace(&mut self.vitals, vitals);
        self.is_at_goal &= self.reported() == Some(Activity::Working);
        before
    }

    pub fn shows_compaction(&self) -> bool {
        self.shows_compaction
    }

    /// Returns the reading that this replaces, and whether a dialog has closed.
    pub(super) fn take_reading(&mut self, reading: Reading, wall: Timestamp) -> (Reading, bool) {
        if reading.scene != Scene::Unknown {
            self.shows_compaction = reading.is_compacting;
        }
        if let Some(goal) = &reading.goal {
            self.is_at_goal = *goal == Goal::Pursued && self.reported() == Some(Activity::Working);
        }
        // A half-drawn screen may come between a dialog and the input box.
        self.showed_dialog |= reading.scene == Scene::Dialog;
        let has_closed = self.showed_dialog && reading.input.is_some();
        if has_closed {
            self.showed_dialog = false;
            self.answered_at = Some(wall);
        }
        (std::mem::replace(&mut self.reading, reading), has_closed)
    }

    pub(super) fn forget_error(&mut self) {
        self.reading.failure = None;
        self.reading.goes_on_by_itself = false;
    }

    pub(super) fn trust(&mut self) {
        self.freshness = Freshness::Current;
    }

    pub(super) fn doubt(&mut self) {
        if self.is_current() {
            self.freshness = Freshness::Doubtful;
        }
    }

    pub(super) fn restart_silence(&mut self, now: Moment) {
        self.output_at = now;
    }
}
