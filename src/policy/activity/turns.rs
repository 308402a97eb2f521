//! The turn that a run is in, and how its last turn ended.

use std::time::Duration;

use crate::model::Outcome;
use crate::policy::record::stored_as;
use crate::policy::{Failure, Moment};

/// How long the hooks and the display may disagree before the display is believed.
pub(super) const SETTLE: Duration = Duration::from_secs(3);

/// How long a screen gets to show the error that a turn has ended on, or that the turn has not ended at all.
pub(super) const LAST_LOOK: Duration = Duration::from_secs(1);

/// The same for a turn that was never seen at work, and so may still be about to begin.
const LONG_LOOK: Duration = Duration::from_secs(5);

/// With more tools open, the oldest is forgotten.
const MOST_TOOLS: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Turns {
    turn: Turn,
    /// How many turns hooks have begun, so that one can be told from the next.
    count: u64,
    closing: Option<Closing>,
    /// A CLI may also compact between turns.
    is_compacting: bool,
    /// Nobody asked for the latest compaction.
    is_compaction_automatic: bool,
    /// A dialog or a subagent shows the run to be in a tool, which no hook may have told of.
    has_unnamed_tool: bool,
    /// What the dialog asks that a hook has announced. Most CLIs have no hook for the answer.
    asking: Option<String>,
    failure: Option<Failure>,
    /// Why sheepdog has left the run for a person to look at.
    halted_for: Option<String>,
    agreement: Agreement,
    /// A turn has ended since the run was last shown as idle.
    has_new_end: bool,
    /// When a hook began the latest turn, if neither a person nor sheepdog has pressed a key since.
    untouched_since: Option<Moment>,
}

#[derive(Clone, Debug, Default)]
enum Turn {
    #[default]
    None,
    /// Sheepdog has submitted a prompt, and only the display can tell of its turn.
    Expected,
    /// No hook has come, but the display has shown a turn.
    Shown,
    /// A hook has begun a turn.
    Open { tools: Vec<Tool> },
}

#[derive(Clone, Debug)]
struct Tool {
    id: String,
    what: String,
}

/// A turn that seems to be over. The screen has yet to say how it went.
#[derive(Clone, Debug)]
pub struct Closing {
    due: Moment,
    /// How the turn ended, unless the screen shows an error.
    pub outcome: Outcome,
    pub message: Option<String>,
}

/// Whether the display agrees with the hooks on the run being at work.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Agreement {
    #[default]
    Agreed,
    Disputed {
        since: Moment,
    },
    /// The display has shown work for long enough, although no hook has begun a turn.
    DisplayBelieved,
}

stored_as!(struct Turns => Turns {
    turn, count, closing, is_compacting, is_compaction_automatic, has_unnamed_tool, asking, failure, halted_for,
    agreement, has_new_end,
} without { untouched_since });
stored_as!(enum Turn => Turn { None, Expected, Shown, Open { tools } });
stored_as!(struct Tool => Tool { id, what });
stored_as!(struct Closing => Closing { due, outcome, message });
stored_as!(enum Agreement => Agreement { Agreed, Disputed { since }, DisplayBelieved });

impl Turns {
    /// Whether a hook has begun a turn that has not ended.
    pub fn is_open(&self) -> bool {
        matches!(self.turn, Turn::Open { .. })
    }

    pub fn is_compacting(&self) -> bool {
        self.is_compacting
    }

    pub(super) fn is_compacting_by_itself(&self) -> bool {
        self.is_compacting && self.is_compaction_automatic
    }

    /// Whether the hooks show a turn or a compaction under way.
    pub fn is_engaged(&self) -> bool {
        self.is_open() || self.is_compacting
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// How many tools are running.
    pub fn tools(&self) -> usize {
        self.running().len()
    }

    pub(super) fn latest_tool(&self) -> Option<&str> {
        self.running().last().map(|tool| tool.what.as_str())
    }

    fn running(&self) -> &[Tool] {
        if let Turn::Open { tools } = &self.turn { tools } else { &[] }
    }

    pub(super) fn has_unnamed_tool(&self) -> bool {
        self.has_unnamed_tool
    }

    pub(super) fn asking(&self) -> Option<&str> {
        self.asking.as_deref()
    }

    /// The error that the last turn is known to have ended on.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    pub fn halted_for(&self) -> Option<&str> {
        self.halted_for.as_deref()
    }

    pub fn closing_due(&self) -> Option<Moment> {
        self.closing.as_ref().map(|closing| closing.due)
    }

    /// When a display that contradicts the hooks is to be believed.
    pub fn settle_due(&self) -> Option<Moment> {
        if let Agreement::Disputed { since } = self.agreement { Some(since + SETTLE) } else { None }
    }

    /// Whether the display shows work that no hook has told of.
    pub(super) fn is_unannounced(&self) -> bool {
        self.agreement == Agreement::DisplayBelieved
    }

    pub(super) fn is_only_shown(&self) -> bool {
        matches!(self.turn, Turn::Shown)
    }

    /// Whether the signals disagree, or have yet to say how a turn ended.
    pub fn is_unsettled(&self) -> bool {
        self.settle_due().is_some() || self.closing.is_some()
    }

    /// Hooks have come again, in the middle of a turn that may have been left to the display.
    pub(super) fn reopen_shown(&mut self) {
        if self.is_only_shown() && self.closing.is_none() {
            self.turn = Turn::Open { tools: Vec::new() };
        }
    }

    /// A hook has come, which outranks whatever was concluded from the display.
    pub(super) fn trust_hooks(&mut self) {
        self.agreement = Agreement::Agreed;
        if matches!(self.turn, Turn::Shown) {
            self.turn = Turn::None;
            self.closing = None;
        }
    }

    /// Hooks have stopped, so none will end what they have begun.
    pub(super) fn do_without_hooks(&mut self) {
        if self.is_open() {
            self.turn = Turn::Shown;
        }
        self.is_compacting = false;
        self.has_unnamed_tool = false;
        self.asking = None;
        self.agreement = Agreement::Agreed;
    }

    pub(super) fn untouched_since(&self) -> Option<Moment> {
        self.untouched_since
    }

    pub(super) fn note_keys(&mut self) {
        self.untouched_since = None;
    }

    pub(super) fn count_new(&mut self, now: Moment) {
        self.untouched_since = Some(now);
        self.count += 1;
        self.halted_for = None;
    }

    pub(super) fn open(&mut self) {
        if !self.is_open() {
            self.turn = Turn::Open { tools: Vec::new() };
        }
    }

    /// The display shows a turn, in a run from which no hook has come.
    pub(super) fn show(&mut self) {
        self.turn = Turn::Shown;
        self.closing = None;
    }

    pub(super) fn expect(&mut self) {
        if matches!(self.turn, Turn::None) {
            self.turn = Turn::Expected;
        }
    }

    pub(super) fn is_expected(&self) -> bool {
        matches!(self.turn, Turn::Expected)
    }

    /// The expected turn seems to have come and gone between two snapshots.
    pub(super) fn begin_closing_unseen(&mut self, now: Moment) {
        self.turn = Turn::Shown;
        self.closing = Some(Closing { due: now + LONG_LOOK, outcome: Outcome::Completed, message: None });
    }

    /// Work has begun, so how the last turn ended no longer matters.
    pub(super) fn forget_ending(&mut self) {
        self.failure = None;
        self.closing = None;
    }

    pub(super) fn start_tool(&mut self, id: String, what: String) {
        self.is_compacting = false;
        if let Turn::Open { tools } = &mut self.turn {
            tools.retain(|tool| tool.id != id || id.is_empty());
            tools.drain(..tools.len().saturating_sub(MOST_TOOLS - 1));
            tools.push(Tool { id, what });
        }
    }

    pub(super) fn end_tool(&mut self, id: &str) {
        if let Turn::Open { tools } = &mut self.turn {
            tools.retain(|tool| tool.id != id);
        }
        if self.tools() == 0 {
            self.asking = None;
        }
    }

    pub(super) fn end_all_tools(&mut self) {
        if let Turn::Open { tools } = &mut self.turn {
            tools.clear();
        }
    }

    pub(super) fn begin_compaction(&mut self, is_automatic: bool) {
        self.is_compacting = true;
        self.is_compaction_automatic = is_automatic;
        self.end_all_tools();
    }

    pub(super) fn end_compaction(&mut self) {
        self.is_compacting = false;
    }

    pub(super) fn set_unnamed_tool(&mut self, has_unnamed_tool: bool) {
        self.has_unnamed_tool = has_unnamed_tool;
    }

    pub(super) fn set_asking(&mut self, what: Option<String>) {
        self.asking = what;
    }

    pub(super) fn set_failure(&mut self, failure: Option<Failure>) {
        self.failure = failure;
    }

    pub(super) fn set_halted(&mut self, why: Option<String>) {
        self.halted_for = why;
    }

    pub(super) fn begin_closing(&mut self, outcome: Outcome, message: Option<String>, now: Moment) {
        self.closing = Some(Closing { due: now + LAST_LOOK, outcome, message });
    }

    /// Begins to close a turn that only the display told of, if there is one.
    pub(super) fn begin_closing_shown(&mut self, outcome: Outcome, now: Moment) {
        if matches!(self.turn, Turn::Shown) && self.closing.is_none() {
            self.begin_closing(outcome, None, now);
        }
    }

    /// An interrupt was never typed, so a turn that the display has shown to end meanwhile ended by itself.
    pub(super) fn take_back_interrupt(&mut self) {
        if let (Turn::Shown, Some(closing)) = (&self.turn, &mut self.closing) {
            closing.outcome = Outcome::Completed;
        }
    }

    /// The turn that was closing, and whether only the display told of it.
    pub(super) fn take_closing(&mut self) -> Option<(Closing, bool)> {
        let closing = self.closing.take()?;
        let was_only_shown = matches!(self.turn, Turn::Shown);
        if was_only_shown {
            self.end();
        }
        Some((closing, was_only_shown))
    }

    pub(super) fn close(&mut self) {
        if self.is_open() {
            self.end();
        }
        self.is_compacting = false;
        self.has_unnamed_tool = false;
        self.asking = None;
        self.forget_ending();
    }

    fn end(&mut self) {
        self.turn = Turn::None;
        self.has_new_end = true;
    }

    pub(super) fn take_new_end(&mut self) -> bool {
        std::mem::take(&mut self.has_new_end)
    }

    /// Compares the display with the hooks. True if a turn that only the display told of has just ended.
    pub(super) fn compare(&mut self, looks_busy: Option<bool>, now: Moment) -> bool {
        let contradicts = looks_busy.is_some_and(|busy| busy != self.is_engaged());
        let before = self.agreement;
        self.agreement = match before {
            Agreement::Agreed if contradicts => Agreement::Disputed { since: now },
            Agreement::DisplayBelieved if looks_busy.is_none() => before,
            _ if contradicts => before,
            _ => Agreement::Agreed,
        };
        before == Agreement::DisplayBelieved && self.agreement == Agreement::Agreed
    }

    pub(super) fn believe_display(&mut self) {
        self.agreement = if self.is_engaged() { Agreement::Agreed } else { Agreement::DisplayBelieved };
    }
}
