//! The keys of one interrupt, prompt or both. A prompt is pasted, looked at, and only then submitted, with one Enter
//! and never a second.

use std::time::Duration;

use super::Target;
use crate::model::{Remedy, Settings, text};
use crate::policy::activity::Tracker;
use crate::policy::record::stored_as;
use crate::policy::remedy::{Change, Plan};
use crate::policy::step::Step;
use crate::policy::{CannotType, Keystroke, Moment, Outlook, Reading, Scene};
use crate::protocol::keeper::Halt;

/// CLIs take an Enter that follows a paste more closely as part of the paste. A busy CLI may read the paste
/// late, so this counts from when the text shows.
const PASTE_TO_ENTER: Duration = Duration::from_millis(350);

/// After an interrupt, a CLI may put the old prompt back in its input box.
const INTERRUPT_TO_PASTE: Duration = Duration::from_millis(600);

/// A CLI takes two presses of Esc that are closer than this for another command.
const DOUBLE_PRESS: Duration = Duration::from_millis(600);

/// What an agent does this soon after an interrupt is put down to the interrupt.
const REACTION: Duration = Duration::from_secs(5);

/// An agent that makes progress this long after an interrupt has ignored the interrupt.
const IGNORED: Duration = Duration::from_mins(1);

/// A turn that goes on for this long after an interrupt has not heard the key.
const DEAF: Duration = Duration::from_secs(20);

/// A prompt that has left the box and begun no turn in this time was a command of the CLI's.
const NO_TURN: Duration = Duration::from_secs(2);

/// How long a paste may take to show, and a submitted prompt to leave the box.
const PATIENCE: Duration = Duration::from_secs(15);

const UNHEARD: &str = "the key that interrupts had no effect";

#[derive(Clone, Debug)]
pub(super) struct Job {
    /// Missing if the job is only to interrupt.
    text: Option<String>,
    purpose: Purpose,
    next: Next,
    /// When the last keystroke was accepted, or the agent was last seen busy after an interrupt.
    since: Moment,
    interrupted_at: Option<Moment>,
    /// The ticket of the keystroke that the keeper has not yet reported on.
    writing: Option<u64>,
    /// The count of turns when the latest keystroke was judged.
    turns: u64,
    /// The count of a person's keys at that time.
    keys: u64,
    /// When the job was last looked at, so that each wait ends in one timer.
    looked_at: Moment,
    /// The run seemed to be standing still at that look.
    seemed_frozen: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    /// A person's `send`.
    Send,
    /// The prompt that a run could not be resumed with.
    Opening,
    /// The prompt of a task's next round.
    FollowUp,
    Remedy {
        plan: Plan,
        why: String,
    },
}

impl Purpose {
    pub(super) fn plan(&self) -> Option<Plan> {
        if let Self::Remedy { plan, .. } = self { Some(*plan) } else { None }
    }

    /// Whether a new run can do what the keys have failed to.
    pub(super) fn has_other_way(&self) -> bool {
        matches!(self, Self::Remedy { .. } | Self::FollowUp)
    }

    /// Whether this is a remedy that the change would cancel.
    pub(super) fn yields_to(&self, change: Change) -> bool {
        self.plan().is_some_and(|plan| plan.is_cancelled_by(change))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Next {
    Interrupt,
    /// Wait for the first press of the interrupt key to take the box out of insert mode.
    LeaveInsert,
    /// The second press, which reaches the turn.
    InterruptAgain,
    /// Wait for the turn to stop.
    Stop,
    Paste,
    /// Wait until the box no longer holds what it did before the paste.
    See {
        before: Option<u64>,
    },
    /// Wait for vim's insert mode, because Enter would not send the whole text otherwise.
    Insert,
    Submit,
    /// Wait for the turn to begin.
    Confirm,
}

stored_as!(struct Job => TypingJob {
    text, purpose, next, since, interrupted_at, writing, turns, keys, looked_at,
} without { seemed_frozen });
stored_as!(enum Purpose => Purpose { Send, Opening, FollowUp, Remedy { plan, why } });
stored_as!(enum Next => NextKey { Interrupt, LeaveInsert, InterruptAgain, Stop, Paste, See { before }, Insert, Submit, Confirm });

/// How far a job has come.
pub(super) enum Status {
    UnderWay,
    /// Enter is on its way to the keeper.
    Submitting,
    Finished,
    /// The CLI has not done what a key should have made it do.
    Failed(&'static str),
    Abandoned(String),
}

/// What a job does at this moment.
enum NextMove {
    Wait,
    Press(Keystroke),
    /// The interrupt has worked.
    NoteStop,
    Finish,
    Fail(&'static str),
    Abandon(String),
}

impl Job {
    pub(super) fn new(text: Option<String>, purpose: Purpose, interrupts: bool, step: &Step) -> Self {
        Self {
            text: text.map(|text| if step.converses() { padded(text) } else { text }),
            purpose,
            next: if interrupts { Next::Interrupt } else { Next::Paste },
            since: step.now,
            interrupted_at: None,
            writing: None,
            turns: 0,
            keys: 0,
            looked_at: step.now,
            seemed_frozen: false,
        }
    }

    pub(super) fn purpose(&self) -> &Purpose {
        &self.purpose
    }

    /// The prompt, as the CLI will report it.
    pub(super) fn prompt(&self) -> Option<&str> {
        self.text.as_deref().map(str::trim)
    }

    /// The count of a person's keys when the latest keystroke was judged.
    pub(super) fn keys(&self) -> u64 {
        self.keys
    }

    /// The ticket of the keystroke that the keeper has not yet reported on.
    pub(super) fn ticket(&self) -> Option<u64> {
        self.writing
    }

    pub(super) fn interrupted_at(&self) -> Option<Moment> {
        self.interrupted_at
    }

    pub(super) fn has_just_interrupted(&self, now: Moment) -> bool {
        self.interrupted_at.is_some_and(|at| now - at < REACTION)
    }

    pub(super) fn is_at_interrupt_key(&self) -> bool {
        matches!(self.next, Next::Interrupt | Next::LeaveInsert | Next::InterruptAgain)
    }

    /// Whether no key so far has reached the turn or the input box.
    pub(super) fn is_at_first_key(&self) -> bool {
        self.is_at_interrupt_key() || (self.next == Next::Paste && self.interrupted_at.is_none())
    }

    pub(super) fn is_leaving_insert_mode(&self) -> bool {
        matches!(self.next, Next::LeaveInsert | Next::InterruptAgain) && self.interrupted_at.is_none()
    }

    /// Whether the turn has yet to stop, and a prompt is to follow.
    pub(super) fn awaits_stop_to_prompt(&self) -> bool {
        self.next == Next::Stop && self.text.is_some()
    }

    pub(super) fn has_text_in_box(&self) -> bool {
        matches!(self.next, Next::See { .. } | Next::Insert | Next::Submit)
    }

    pub(super) fn is_submitting(&self) -> bool {
        self.next == Next::Submit && self.writing.is_some()
    }

    pub(super) fn has_submitted(&self) -> bool {
        self.next == Next::Confirm
    }

    /// Whether progress leaves the job with no point. An interrupted turn is still owed its nudge, unless the turn
    /// has gone on regardless.
    pub(super) fn is_moot_after_progress(&self, now: Moment) -> bool {
        match self.interrupted_at {
            Some(at) => now - at >= IGNORED,
            None => self.purpose.yields_to(Change::Progress),
        }
    }

    pub(super) fn due(&self) -> Option<Moment> {
        let waits: &[Duration] = match self.next {
            _ if self.writing.is_some() => &[],
            Next::Interrupt if self.purpose == Purpose::Send => &[PATIENCE],
            Next::Interrupt => &[],
            Next::LeaveInsert => &[REACTION],
            Next::InterruptAgain => &[DOUBLE_PRESS, REACTION],
            Next::Stop => &[DEAF, IGNORED],
            Next::Paste if self.purpose == Purpose::Send => &[INTERRUPT_TO_PASTE, PATIENCE],
            Next::Paste => &[INTERRUPT_TO_PASTE],
            Next::See { .. } | Next::Insert => &[PATIENCE],
            Next::Submit => &[PASTE_TO_ENTER, PATIENCE],
            Next::Confirm => &[NO_TURN, PATIENCE],
        };
        waits.iter().map(|wait| self.since + *wait).find(|at| *at > self.looked_at)
    }

    pub(super) fn note_interrupt(&mut self, now: Moment) {
        if let Some(at) = &mut self.interrupted_at {
            *at = now;
        }
    }

    /// A turn's hooks may overtake the report on the Enter that began it. That turn is not the interrupted one.
    pub(super) fn note_turn_begun(&mut self) {
        if self.is_submitting() {
            self.interrupted_at = None;
        }
    }

    /// Text in the box gets its full time to show.
    pub(super) fn note_linked(&mut self, now: Moment) {
        if self.has_text_in_box() {
            self.since = now;
        }
    }

    pub(super) fn reword_nudge(&mut self, words: &str, settings: &Settings) {
        if self.purpose.plan().is_some() && self.text == Some(padded(text::one_line(&settings.nudge))) {
            self.text = Some(words.into());
        }
    }

    /// The keeper has refused the keystroke. True if the job begins again: output moves the input box, which is no
    /// reason to fail a person's interrupt.
    pub(super) fn note_refused(&mut self, now: Moment) -> bool {
        self.writing = None;
        let begins_again =
            self.is_at_interrupt_key() && self.purpose == Purpose::Send && now - self.since < PATIENCE;
        if begins_again {
            self.next = Next::Interrupt;
            self.interrupted_at = None;
        } else if self.next == Next::Insert {
            self.next = Next::Submit;
        }
        begins_again
    }

    /// The keeper has written the keystroke.
    pub(super) fn note_written(&mut self, activity: &Tracker, now: Moment) {
        self.writing = None;
        self.since = now;
        self.next = match self.next {
            Next::LeaveInsert => Next::LeaveInsert,
            Next::Interrupt | Next::InterruptAgain | Next::Stop => Next::Stop,
            Next::Paste => Next::See { before: activity.display().draft() },
            Next::Insert => Next::Insert,
            Next::See { .. } | Next::Submit | Next::Confirm => Next::Confirm,
        };
        // The CLI has reported sheepdog's interrupt and has its new prompt, so another interrupt is a person's.
        if self.has_submitted() && activity.interrupted_at() >= self.interrupted_at {
            self.interrupted_at = None;
        }
    }

    /// Sends the next keystroke if its moment has come.
    pub(super) fn advance(
        &mut self,
        target: Target,
        safety: &Result<(), CannotType>,
        may_be_frozen: bool,
        step: &mut Step,
    ) -> Status {
        if self.writing.is_some() {
            return Status::UnderWay;
        }
        self.note_look(may_be_frozen || target.activity.display().vitals().halt.is_some(), step.now);
        loop {
            match self.next_move(target.activity, safety.clone(), may_be_frozen, step) {
                NextMove::Wait => return Status::UnderWay,
                NextMove::Press(stroke) => return self.press(stroke, target, step),
                NextMove::NoteStop => self.log(Remedy::Interrupt, step),
                NextMove::Finish => {
                    if self.text.is_some() {
                        self.log(Remedy::Nudge, step);
                    }
                    return Status::Finished;
                }
                NextMove::Fail(failure) => return Status::Failed(failure),
                NextMove::Abandon(why) => return Status::Abandoned(why),
            }
        }
    }

    /// A run that has stood still needs a moment to act on the keys that it reads now, and to draw a paste.
    fn note_look(&mut self, stands_still: bool, now: Moment) {
        if self.seemed_frozen && !stands_still && (self.has_text_in_box() || now - self.since > IGNORED) {
            self.since = now;
        }
        self.seemed_frozen = stands_still;
        self.looked_at = now;
    }

    fn press(&mut self, stroke: Keystroke, target: Target, step: &mut Step) -> Status {
        let status = if stroke == Keystroke::Submit { Status::Submitting } else { Status::UnderWay };
        let input = target.activity.display().reading().input.as_ref();
        let rows = input.map(|input| input.rows.clone()).unwrap_or_default();
        self.writing = Some(target.press(stroke, rows, step));
        self.turns = target.activity.turns().count();
        self.keys = target.keys();
        status
    }

    /// A remedy is logged only once it has had its effect.
    fn log(&self, remedy: Remedy, step: &mut Step) {
        if let Purpose::Remedy { why, .. } = &self.purpose {
            step.record_remedy(remedy, why);
        }
    }

    /// Whether a turn that goes on has not heard the interrupt. A stalled turn that has come to life needs none,
    /// a CLI may be slow to wind a turn down, and a frozen one is for the probes to find.
    fn is_unheard(&self, activity: &Tracker, may_be_frozen: bool, now: Moment) -> bool {
        // The keeper's report of the key may have come after that progress.
        let pressed_at = self.interrupted_at.unwrap_or(self.since);
        let has_recovered =
            self.purpose.yields_to(Change::Progress) && activity.progress().at() > Some(pressed_at);
        let is_winding_down =
            activity.interrupted_at() >= Some(self.since) || activity.display().reading().runs_hook;
        now - self.since >= DEAF && !has_recovered && !is_winding_down && !may_be_frozen
    }

    /// Whether a loop's turns are still being completed long after the interrupt. The key fell between two of
    /// them, and that gap passed for its effect. It is not pressed again, because two such keys open a menu.
    fn has_loop_gone_on(&self, activity: &Tracker, step: &Step) -> bool {
        let pressed_at = self.interrupted_at.map(|at| step.clocks().wall_at(at));
        self.purpose.yields_to(Change::LoopOver)
            && activity.turns().count() == self.turns
            && pressed_at.is_some_and(|at| activity.hooks().completed_at() >= Some(at + DEAF))
    }

    fn wait_for(&mut self, next: Next, now: Moment) -> NextMove {
        self.next = next;
        self.since = now;
        NextMove::Wait
    }

    fn next_move(
        &mut self,
        activity: &Tracker,
        safety: Result<(), CannotType>,
        may_be_frozen: bool,
        step: &Step,
    ) -> NextMove {
        let waited = step.now - self.since;
        let draft = activity.display().draft();
        // No rule finds the input box of a generic program, so its keys are sent unchecked.
        let is_blind = !step.converses();
        let is_busy =
            activity.display().reading().scene == Scene::Busy || activity.looks_busy() == Some(true);
        let Reading { is_inserting, needs_insert, .. } = *activity.display().reading();
        // A person who waits for an answer is told of an obstacle, unless the interrupt has worked already.
        let is_under_way = match self.next {
            Next::Interrupt => true,
            Next::InterruptAgain => is_busy,
            Next::Stop => is_busy || activity.looks_busy().is_none(),
            Next::Paste => self.text.is_some(),
            Next::LeaveInsert | Next::See { .. } | Next::Insert | Next::Submit | Next::Confirm => false,
        };
        match (self.next, safety) {
            (_, Err(no))
                if self.purpose == Purpose::Send
                    && is_under_way
                    && (no.outlook != Outlook::Fleeting || waited >= PATIENCE) =>
            {
                NextMove::Abandon(no.why)
            }
            // A queued prompt or a goal may have followed the turn with no gap to type in.
            (Next::Stop | Next::Paste, _)
                if self.purpose == Purpose::Send
                    && is_busy
                    && self.interrupted_at.is_some_and(|at| step.now - at.min(self.since) >= IGNORED) =>
            {
                NextMove::Fail("it is still at work a minute after the interrupt")
            }
            // A hook may tell of a turn before the screen does, and at an idle prompt the key would open a menu.
            (Next::Interrupt, _) if self.purpose == Purpose::Send && !is_busy => {
                if activity.turns().is_engaged() && waited < PATIENCE {
                    NextMove::Wait
                } else {
                    self.wait_for(Next::Paste, step.now)
                }
            }
            (Next::Interrupt, Ok(())) if is_inserting => {
                self.next = Next::LeaveInsert;
                NextMove::Press(Keystroke::Interrupt)
            }
            (Next::LeaveInsert, _) if is_inserting && waited < REACTION => NextMove::Wait,
            (Next::LeaveInsert, _) => self.wait_for(Next::InterruptAgain, step.now),
            // The screen may be half drawn.
            (Next::InterruptAgain, _) if !is_busy && activity.looks_busy().is_none() && waited < REACTION => {
                NextMove::Wait
            }
            // At an idle prompt, a second press would open a menu.
            (Next::InterruptAgain, _) if !is_busy => self.wait_for(Next::Paste, step.now),
            (Next::InterruptAgain, _) if waited < DOUBLE_PRESS => NextMove::Wait,
            (Next::Interrupt | Next::InterruptAgain, Ok(())) => {
                self.interrupted_at = Some(step.now);
                NextMove::Press(Keystroke::Interrupt)
            }
            (Next::Interrupt | Next::InterruptAgain, Err(_)) => NextMove::Wait,

            (Next::Stop, _) if !is_busy && activity.looks_busy().is_some() => {
                self.wait_for(Next::Paste, step.now);
                NextMove::NoteStop
            }
            (Next::Stop, Ok(())) if self.is_unheard(activity, may_be_frozen, step.now) => {
                let is_compacting = activity.turns().is_compacting() || activity.display().shows_compaction();
                // A stalled turn may have come to life, and `compact_timeout` will tell.
                if is_compacting && self.purpose.yields_to(Change::Progress) {
                    NextMove::Abandon(UNHEARD.into())
                } else {
                    NextMove::Fail(UNHEARD)
                }
            }
            (Next::Stop, _) => NextMove::Wait,

            (Next::Paste, safety) => match &self.text {
                None => NextMove::Finish,
                Some(_) if is_busy && self.has_loop_gone_on(activity, step) => NextMove::Fail(UNHEARD),
                Some(_) if self.interrupted_at.is_some() && is_busy => {
                    self.since = step.now;
                    NextMove::Wait
                }
                // The turn may have ended on an error that rules a nudge out.
                Some(_) if self.purpose.plan().is_some() && activity.is_error_unsettled() => NextMove::Wait,
                Some(text)
                    if safety.is_ok() && (self.interrupted_at.is_none() || waited >= INTERRUPT_TO_PASTE) =>
                {
                    let gap = if draft.is_some() { " " } else { "" };
                    NextMove::Press(Keystroke::Paste(format!("{gap}{text}").into()))
                }
                Some(_) => NextMove::Wait,
            },

            // The probes will continue it or replace it.
            (Next::See { .. } | Next::Insert | Next::Submit, Err(_))
                if self.purpose != Purpose::Send
                    && activity.display().vitals().halt == Some(Halt::Signal) =>
            {
                NextMove::Wait
            }
            (Next::See { .. } | Next::Insert | Next::Submit, Err(no))
                if no.outlook == Outlook::Fleeting && waited >= PATIENCE && self.purpose.has_other_way() =>
            {
                NextMove::Fail("its input box could not be read once the text was pasted")
            }
            (Next::See { .. } | Next::Insert | Next::Submit, Err(no))
                if no.outlook != Outlook::Fleeting || waited >= PATIENCE =>
            {
                NextMove::Abandon(format!("the text was pasted but not sent, because {}", no.why))
            }
            (Next::See { before }, Ok(())) if is_blind || (draft.is_some() && draft != before) => {
                self.wait_for(Next::Submit, step.now)
            }
            (Next::Insert, Ok(())) if is_inserting => self.wait_for(Next::Submit, step.now),
            (Next::Submit, Ok(())) if is_blind || draft.is_some() => {
                if waited < PASTE_TO_ENTER {
                    NextMove::Wait
                } else if needs_insert && !is_inserting {
                    self.next = Next::Insert;
                    NextMove::Press(Keystroke::Insert)
                } else {
                    NextMove::Press(Keystroke::Submit)
                }
            }
            (Next::See { .. }, _) if self.purpose != Purpose::Send && may_be_frozen => NextMove::Wait,
            (Next::See { .. } | Next::Insert | Next::Submit, _) if waited >= PATIENCE => {
                NextMove::Fail("the text was pasted but never showed, so it was not sent")
            }
            (Next::See { .. } | Next::Insert | Next::Submit, _) => NextMove::Wait,

            (Next::Confirm, _) => {
                let seems_begun = !activity.hooks().have_come() && is_busy;
                let has_left_box = draft.is_none() && (seems_begun || waited >= NO_TURN);
                if is_blind || activity.turns().count() > self.turns || has_left_box {
                    NextMove::Finish
                } else if waited >= PATIENCE && (self.purpose == Purpose::Send || !may_be_frozen) {
                    NextMove::Fail("Enter was sent, but the text is still in its input box")
                } else {
                    NextMove::Wait
                }
            }
        }
    }
}

/// Adds the spaces that keep a CLI from taking a prompt's ends for something else: a shell command, a
/// line that is continued, or a name to complete from a pop-up that would take the Enter.
fn padded(text: String) -> String {
    let last_word = text.rsplit(char::is_whitespace).next().unwrap_or_default();
    let is_open = last_word.ends_with('\\') || last_word.starts_with(['@', '$']);
    format!("{}{text}{}", if text.starts_with('!') { " " } else { "" }, if is_open { " " } else { "" })
}
