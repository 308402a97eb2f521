//! Typing a prompt. It is pasted, looked at, and only then submitted, with one Enter and never a second.

use std::time::Duration;

use jiff::Timestamp;

use super::Target;
use crate::model::{Remedy, Settings, text};
use crate::policy::activity::Tracker;
use crate::policy::record::stored_as;
use crate::policy::remedy::{Change, Plan};
use crate::policy::step::Step;
use crate::policy::{Action, CannotType, Keystroke, Moment, Outlook, Reading, Scene};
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

#[derive(Clone, Debug, Default)]
pub struct Typing {
    job: Option<Job>,
    /// Text in the box is sheepdog's own for as long as the count of a person's keys stays at this.
    ours_at_keys: Option<u64>,
    /// A remedy was called off after its interrupt, which a run that stood still may yet read.
    has_loose_interrupt: bool,
    said: Option<Said>,
}

/// The latest prompt of sheepdog's own. Hooks about it, and about the turn before it, may outlast its job.
#[derive(Clone, Debug)]
struct Said {
    digest: u64,
    submitted_at: Timestamp,
}

#[derive(Clone, Debug)]
struct Job {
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
    fn plan(&self) -> Option<Plan> {
        if let Self::Remedy { plan, .. } = self { Some(*plan) } else { None }
    }

    /// Whether a new run can do what the keys have failed to.
    fn has_other_way(&self) -> bool {
        matches!(self, Self::Remedy { .. } | Self::FollowUp)
    }

    /// Whether this is a remedy that the change would cancel.
    fn yields_to(&self, change: Change) -> bool {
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

stored_as!(struct Typing => Typing { job, ours_at_keys, has_loose_interrupt } without { said });
stored_as!(struct Job => TypingJob {
    text, purpose, next, since, interrupted_at, writing, turns, keys, looked_at,
} without { seemed_frozen });
stored_as!(enum Purpose => Purpose { Send, Opening, FollowUp, Remedy { plan, why } });
stored_as!(enum Next => NextKey { Interrupt, LeaveInsert, InterruptAgain, Stop, Paste, See { before }, Insert, Submit, Confirm });

/// What the other parts have to learn from typing.
pub enum Typed {
    /// The keeper has refused a keystroke, so the screen has changed.
    Refused { was_interrupt: bool },
    /// The keeper has written a keystroke of a remedy.
    Remedy { plan: Plan, is_first_key: bool },
    /// The keeper has pasted the opening prompt.
    Opening,
    /// The opening prompt, or that of a round, has been submitted.
    Prompted,
    /// A person's prompt has been submitted.
    Submitted(String),
    /// The keys of a remedy have had no effect, so it takes a new run.
    Unheard { plan: Plan, why: String },
    /// The prompt of the next round has been taken, or it takes a new run to give it.
    FollowedUp(Result<(), &'static str>),
    /// A prompt could not be typed, and no deadline would follow that up.
    GaveUp(String),
}

/// What a job does at this moment.
enum NextMove {
    Wait,
    Press(Keystroke),
    /// The interrupt has worked.
    NoteStop,
    Finish,
    /// The CLI has not done what a key should have made it do.
    Fail(&'static str),
    Abandon(String),
}

impl Typing {
    pub fn is_done(&self) -> bool {
        self.job.is_none()
    }

    pub fn is_sending(&self) -> bool {
        self.has_job(|job| job.purpose == Purpose::Send)
    }

    /// Whether a prompt that the CLI reports is sheepdog's own, and not a person's.
    pub fn has_said(&self, prompt: &str) -> bool {
        self.has_job(|job| job.purpose != Purpose::Send)
            || self.said.as_ref().is_some_and(|said| said.digest == text::digest(prompt.trim()))
    }

    /// When sheepdog last submitted a prompt of its own.
    pub fn submitted_at(&self) -> Option<Timestamp> {
        self.said.as_ref().map(|said| said.submitted_at)
    }

    pub fn is_remedy(&self) -> bool {
        self.has_job(|job| job.purpose.plan().is_some())
    }

    pub fn is_unlooping(&self) -> bool {
        self.has_unsent() && self.has_job(|job| job.purpose.yields_to(Change::LoopOver))
    }

    pub fn has_unsent(&self) -> bool {
        self.has_job(|job| job.next != Next::Confirm)
    }

    /// Whether a keystroke is on its way to the keeper.
    pub fn is_writing(&self) -> bool {
        self.has_job(|job| job.writing.is_some())
    }

    /// Whether the keys so far have only changed the mode of the input box, and have left the turn alone.
    pub fn is_leaving_insert_mode(&self) -> bool {
        self.has_job(|job| {
            matches!(job.next, Next::LeaveInsert | Next::InterruptAgain) && job.interrupted_at.is_none()
        })
    }

    pub fn has_interrupted(&self) -> bool {
        self.has_job(|job| job.interrupted_at.is_some())
    }

    /// Whether the interrupt was sheepdog's own idea, so that the turn is to go on.
    pub fn owes_nudge(&self) -> bool {
        self.has_interrupted() && !self.is_sending()
    }

    /// Whether a turn that ends now is the one that was interrupted, and not the one that the nudge began.
    pub fn is_interrupting(&self) -> bool {
        self.has_interrupted() && self.has_unsent()
    }

    pub fn has_just_interrupted(&self, now: Moment) -> bool {
        self.has_unsent() && self.has_job(|job| job.interrupted_at.is_some_and(|at| now - at < REACTION))
    }

    /// Whether text in the input box is sheepdog's own, given the count of a person's keys.
    pub fn owns_draft(&self, keys: u64) -> bool {
        self.ours_at_keys == Some(keys)
    }

    /// When the job next has something to do without a new snapshot.
    pub fn due(&self) -> Option<Moment> {
        let job = self.job.as_ref().filter(|job| job.writing.is_none())?;
        let waits: &[Duration] = match job.next {
            Next::Interrupt if job.purpose == Purpose::Send => &[PATIENCE],
            Next::Interrupt => &[],
            Next::LeaveInsert => &[REACTION],
            Next::InterruptAgain => &[DOUBLE_PRESS, REACTION],
            Next::Stop => &[DEAF, IGNORED],
            Next::Paste if job.purpose == Purpose::Send => &[INTERRUPT_TO_PASTE, PATIENCE],
            Next::Paste => &[INTERRUPT_TO_PASTE],
            Next::See { .. } | Next::Insert => &[PATIENCE],
            Next::Submit => &[PASTE_TO_ENTER, PATIENCE],
            Next::Confirm => &[NO_TURN, PATIENCE],
        };
        waits.iter().map(|wait| job.since + *wait).find(|at| *at > job.looked_at)
    }

    fn has_job(&self, such_that: impl FnOnce(&Job) -> bool) -> bool {
        self.job.as_ref().is_some_and(such_that)
    }

    /// A person's interrupt, and the prompt that is to follow it. A run that is not busy gets only the prompt.
    pub fn begin_interrupt(&mut self, text: Option<String>, activity: &Tracker, step: &Step) {
        self.begin(text, Purpose::Send, activity, step);
        if let Some(job) =
            self.job.as_mut().filter(|_| activity.looks_busy() == Some(true) || activity.turns().is_engaged())
        {
            job.next = Next::Interrupt;
        }
    }

    /// A remedy interrupts a busy run first. At an idle prompt, that key would open a menu or cancel a wait.
    pub fn begin(&mut self, text: Option<String>, purpose: Purpose, activity: &Tracker, step: &Step) {
        self.forget_loose_interrupt();
        let interrupts = purpose.plan().is_some() && activity.looks_busy() == Some(true);
        self.job = Some(Job {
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
        });
    }

    /// The CLI has acted on an interrupt, which a busy one may do long after the key.
    pub fn note_interrupt(&mut self, now: Moment) {
        if let Some(Job { interrupted_at: Some(at), .. }) = &mut self.job {
            *at = now;
        }
    }

    /// A turn's hooks may overtake the report on the Enter that began it. That turn is not the interrupted one.
    pub fn note_turn_begun(&mut self) {
        self.forget_loose_interrupt();
        if let Some(job) = self.job.as_mut().filter(|job| job.next == Next::Submit && job.writing.is_some()) {
            job.interrupted_at = None;
        }
    }

    /// Drops a nudge of which nothing has been typed. An interrupted turn is still owed its nudge, unless
    /// the turn has gone on regardless.
    pub fn note_progress(&mut self, now: Moment) {
        let is_moot = |job: &Job| match job.interrupted_at {
            Some(at) => now - at >= IGNORED,
            None => job.purpose.yields_to(Change::Progress),
        };
        if self.has_job(is_moot) {
            self.call_off();
        }
    }

    /// Calls sheepdog's own typing off, unless its text is in the box and had better be sent than left there.
    pub fn call_off(&mut self) {
        let is_unpasted = |job: &Job| {
            !matches!(job.next, Next::See { .. } | Next::Insert | Next::Submit | Next::Confirm)
                && job.writing.is_none()
        };
        let job = self.job.take_if(|job| job.purpose != Purpose::Send && is_unpasted(job));
        self.has_loose_interrupt |= job.is_some_and(|job| job.next == Next::Stop && job.text.is_some());
    }

    /// The keeper is in touch again. A remedy that has yet to reach the turn is begun anew if it is still due,
    /// and text in the box gets its full time to show.
    pub fn note_linked(&mut self, now: Moment) {
        if self.is_leaving_insert_mode() {
            self.call_off();
        }
        if let Some(job) =
            self.job.as_mut().filter(|job| matches!(job.next, Next::See { .. } | Next::Insert | Next::Submit))
        {
            job.since = now;
        }
    }

    /// Has a remedy that was only to ask the agent to go on use these words instead.
    pub fn reword_nudge(&mut self, words: &str, settings: &Settings) {
        let is_remedy = |job: &&mut Job| job.purpose.plan().is_some();
        let text = self.job.as_mut().filter(is_remedy).and_then(|job| job.text.as_mut());
        if let Some(text) = text.filter(|text| **text == padded(text::one_line(&settings.nudge))) {
            *text = words.into();
        }
    }

    pub fn has_loose_interrupt(&self) -> bool {
        self.has_loose_interrupt
    }

    /// Something else would explain an interrupted turn from now on.
    pub fn forget_loose_interrupt(&mut self) {
        self.has_loose_interrupt = false;
    }

    /// Sends the next keystroke if its moment has come. `may_be_frozen` says that the run has drawn nothing
    /// since the last key, and that its probes will end that wait one way or the other.
    pub fn advance(
        &mut self,
        target: Target,
        safety: Result<(), CannotType>,
        may_be_frozen: bool,
        step: &mut Step,
    ) -> Vec<Typed> {
        let Some(job) = self.job.as_mut().filter(|job| job.writing.is_none()) else { return Vec::new() };
        job.looked_at = step.now;
        // A run that has stood still for long needs a moment to act on the keys that it reads now.
        let stands_still = may_be_frozen || target.activity.display().vitals().halt.is_some();
        if std::mem::replace(&mut job.seemed_frozen, stands_still)
            && !stands_still
            && step.now - job.since > IGNORED
        {
            job.since = step.now;
        }
        let mut news = Vec::new();
        match job.next_move(target.activity, safety.clone(), may_be_frozen, step) {
            NextMove::Wait => {}
            NextMove::Press(stroke) => {
                if stroke == Keystroke::Submit {
                    let words = job.text.as_deref().filter(|_| job.purpose != Purpose::Send);
                    self.said = words
                        .map(|words| Said { digest: text::digest(words.trim()), submitted_at: step.wall });
                }
                let input = target.activity.display().reading().input.as_ref();
                let rows = input.map(|input| input.rows.clone()).unwrap_or_default();
                job.writing = Some(target.press(stroke, rows, step));
                job.turns = target.activity.turns().count();
                job.keys = target.keys();
            }
            NextMove::NoteStop => {
                job.log(Remedy::Interrupt, step);
                return self.advance(target, safety, may_be_frozen, step);
            }
            NextMove::Finish => {
                if job.text.is_some() {
                    job.log(Remedy::Nudge, step);
                }
                news.extend((job.purpose == Purpose::FollowUp).then_some(Typed::FollowedUp(Ok(()))));
                self.finish(Ok(()), step);
            }
            NextMove::Fail(failure) => match self.job.take_if(|job| job.purpose.has_other_way()) {
                Some(Job { purpose: Purpose::Remedy { plan, why }, .. }) => {
                    news.push(Typed::Unheard { plan, why: format!("{why}; {failure}") })
                }
                Some(_) => news.push(Typed::FollowedUp(Err(failure))),
                None => news.extend(self.abandon(failure, target, step)),
            },
            NextMove::Abandon(why) => news.extend(self.abandon(&why, target, step)),
        }
        news
    }

    /// Takes the keeper's report on a keystroke.
    pub fn take_report(
        &mut self,
        ticket: u64,
        refused: Option<String>,
        target: Target,
        step: &mut Step,
    ) -> Option<Typed> {
        let job = self.job.as_mut().filter(|job| job.writing == Some(ticket))?;
        let was_interrupt = matches!(job.next, Next::Interrupt | Next::LeaveInsert | Next::InterruptAgain);
        let is_first_key = was_interrupt || (job.next == Next::Paste && job.interrupted_at.is_none());
        job.writing = None;
        if let Some(why) = refused {
            // Output moves the input box, which is no reason to fail a person's interrupt.
            let may_try_again =
                was_interrupt && job.purpose == Purpose::Send && step.now - job.since < PATIENCE;
            if job.next == Next::Insert {
                job.next = Next::Submit;
            }
            // A later keystroke is judged again on the next snapshot, unless a person has cut in.
            if may_try_again {
                job.next = Next::Interrupt;
                job.interrupted_at = None;
            } else if is_first_key {
                self.finish(Err(CannotType::new(why, Outlook::Fleeting)), step);
            } else if job.keys != target.keys() {
                self.call_off();
            }
            return Some(Typed::Refused { was_interrupt });
        }
        let next = match job.next {
            Next::LeaveInsert => Next::LeaveInsert,
            Next::Interrupt | Next::InterruptAgain | Next::Stop => Next::Stop,
            Next::Paste => Next::See { before: target.activity.display().draft() },
            Next::Insert => Next::Insert,
            Next::See { .. } | Next::Submit | Next::Confirm => Next::Confirm,
        };
        // The CLI has reported sheepdog's interrupt and has its new prompt, so another interrupt is a person's.
        if next == Next::Confirm && target.activity.interrupted_at() >= job.interrupted_at {
            job.interrupted_at = None;
        }
        job.next = next;
        job.since = step.now;
        self.ours_at_keys = Some(job.keys);
        match &job.purpose {
            // This key has not reached the turn, so the remedy stays in hand.
            Purpose::Remedy { .. } if next == Next::LeaveInsert => None,
            Purpose::Remedy { plan, .. } => Some(Typed::Remedy { plan: *plan, is_first_key }),
            Purpose::Opening | Purpose::FollowUp if next == Next::Confirm => Some(Typed::Prompted),
            Purpose::Opening => Some(Typed::Opening),
            Purpose::Send if next == Next::Confirm => {
                Some(Typed::Submitted(job.text.as_ref()?.trim().into()))
            }
            Purpose::Send | Purpose::FollowUp => None,
        }
    }

    pub fn abandon(&mut self, why: &str, target: Target, step: &mut Step) -> Option<Typed> {
        // A nudge that fails is followed by the next remedy, and a person who has typed has taken over.
        let is_last_word = self.has_job(|job| {
            let has_sequel = matches!(job.purpose, Purpose::Send | Purpose::FollowUp)
                || job.purpose.yields_to(Change::Progress);
            !has_sequel && job.keys == target.keys()
        });
        self.finish(Err(CannotType::new(why, Outlook::Final)), step);
        is_last_word.then(|| Typed::GaveUp(format!("it could not be prompted: {why}")))
    }

    fn finish(&mut self, result: Result<(), CannotType>, step: &mut Step) {
        if self.job.take().is_some_and(|job| job.purpose == Purpose::Send) {
            step.act(Action::Sent(result));
        }
    }
}

impl Job {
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
        let pressed_at = self.interrupted_at.map(|at| step.wall - (step.now - at));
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
