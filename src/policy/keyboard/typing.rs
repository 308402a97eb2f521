//! What sheepdog is typing at a run, and what it has to remember of that once the keys are done.

use jiff::Timestamp;

use super::Target;
use super::job::{Job, Purpose, Status};
use crate::model::{Settings, text};
use crate::policy::activity::Tracker;
use crate::policy::record::stored_as;
use crate::policy::remedy::{Change, Plan};
use crate::policy::step::Step;
use crate::policy::{Action, CannotType, Moment, Outlook};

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

stored_as!(struct Typing => Typing { job, ours_at_keys, has_loose_interrupt } without { said });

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

impl Typing {
    pub fn is_done(&self) -> bool {
        self.job.is_none()
    }

    pub fn is_sending(&self) -> bool {
        self.has_job(|job| *job.purpose() == Purpose::Send)
    }

    /// Whether a prompt that the CLI reports is sheepdog's own, and not a person's.
    pub fn has_said(&self, prompt: &str) -> bool {
        self.has_job(|job| *job.purpose() != Purpose::Send)
            || self.said.as_ref().is_some_and(|said| said.digest == text::digest(prompt.trim()))
    }

    /// When sheepdog last submitted a prompt of its own.
    pub fn submitted_at(&self) -> Option<Timestamp> {
        self.said.as_ref().map(|said| said.submitted_at)
    }

    pub fn is_remedy(&self) -> bool {
        self.has_job(|job| job.purpose().plan().is_some())
    }

    pub fn is_unlooping(&self) -> bool {
        self.has_unsent() && self.has_job(|job| job.purpose().yields_to(Change::LoopOver))
    }

    pub fn has_unsent(&self) -> bool {
        self.has_job(|job| !job.has_submitted())
    }

    /// Whether the Enter that submits a prompt is on its way to the keeper.
    pub fn is_submitting(&self) -> bool {
        self.has_job(Job::is_submitting)
    }

    /// Whether a keystroke is on its way to the keeper.
    pub fn is_writing(&self) -> bool {
        self.has_job(|job| job.ticket().is_some())
    }

    /// Whether the keys so far have only changed the mode of the input box, and have left the turn alone.
    pub fn is_leaving_insert_mode(&self) -> bool {
        self.has_job(Job::is_leaving_insert_mode)
    }

    pub fn has_interrupted(&self) -> bool {
        self.has_job(|job| job.interrupted_at().is_some())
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
        self.has_unsent() && self.has_job(|job| job.has_just_interrupted(now))
    }

    /// Whether text in the input box is sheepdog's own, given the count of a person's keys.
    pub fn owns_draft(&self, keys: u64) -> bool {
        self.ours_at_keys == Some(keys)
    }

    /// When the job next has something to do without a new snapshot.
    pub fn due(&self) -> Option<Moment> {
        self.job.as_ref()?.due()
    }

    fn has_job(&self, such_that: impl FnOnce(&Job) -> bool) -> bool {
        self.job.as_ref().is_some_and(such_that)
    }

    /// A person's interrupt, and the prompt that is to follow it. A run that is not busy gets only the prompt.
    pub fn begin_interrupt(&mut self, text: Option<String>, activity: &Tracker, step: &Step) {
        self.forget_loose_interrupt();
        let is_busy = activity.looks_busy() == Some(true) || activity.turns().is_engaged();
        self.job = Some(Job::new(text, Purpose::Send, is_busy, step));
    }

    /// A remedy interrupts a busy run first. At an idle prompt, that key would open a menu or cancel a wait.
    pub fn begin(&mut self, text: Option<String>, purpose: Purpose, activity: &Tracker, step: &Step) {
        self.forget_loose_interrupt();
        let interrupts = purpose.plan().is_some() && activity.looks_busy() == Some(true);
        self.job = Some(Job::new(text, purpose, interrupts, step));
    }

    /// The CLI has acted on an interrupt, which a busy one may do long after the key.
    pub fn note_interrupt(&mut self, now: Moment) {
        if let Some(job) = &mut self.job {
            job.note_interrupt(now);
        }
    }

    pub fn note_turn_begun(&mut self) {
        self.forget_loose_interrupt();
        if let Some(job) = &mut self.job {
            job.note_turn_begun();
        }
    }

    /// Drops a nudge that is no longer needed.
    pub fn note_progress(&mut self, now: Moment) {
        if self.has_job(|job| job.is_moot_after_progress(now)) {
            self.call_off();
        }
    }

    /// Calls sheepdog's own typing off, unless its text is in the box and had better be sent than left there.
    pub fn call_off(&mut self) {
        let is_unpasted =
            |job: &Job| !job.has_text_in_box() && !job.has_submitted() && job.ticket().is_none();
        let job = self.job.take_if(|job| *job.purpose() != Purpose::Send && is_unpasted(job));
        self.has_loose_interrupt |= job.is_some_and(|job| job.awaits_stop_to_prompt());
    }

    /// The keeper is in touch again. A remedy that has yet to reach the turn is begun anew if it is still due.
    pub fn note_linked(&mut self, now: Moment) {
        if self.is_leaving_insert_mode() {
            self.call_off();
        }
        if let Some(job) = &mut self.job {
            job.note_linked(now);
        }
    }

    /// Has a remedy that was only to ask the agent to go on use these words instead.
    pub fn reword_nudge(&mut self, words: &str, settings: &Settings) {
        if let Some(job) = &mut self.job {
            job.reword_nudge(words, settings);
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
    ) -> Option<Typed> {
        let job = self.job.as_mut()?;
        match job.advance(target, &safety, may_be_frozen, step) {
            Status::UnderWay => None,
            Status::Submitting => {
                let words = job.prompt().filter(|_| *job.purpose() != Purpose::Send);
                self.said = words.map(|words| Said { digest: text::digest(words), submitted_at: step.wall });
                None
            }
            Status::Finished => {
                let is_follow_up = *job.purpose() == Purpose::FollowUp;
                self.finish(Ok(()), step);
                is_follow_up.then_some(Typed::FollowedUp(Ok(())))
            }
            Status::Failed(failure) if job.purpose().has_other_way() => {
                Some(match self.job.take()?.purpose() {
                    Purpose::Remedy { plan, why } => {
                        Typed::Unheard { plan: *plan, why: format!("{why}; {failure}") }
                    }
                    _ => Typed::FollowedUp(Err(failure)),
                })
            }
            Status::Failed(failure) => self.abandon(failure, target, step),
            Status::Abandoned(why) => self.abandon(&why, target, step),
        }
    }

    /// Takes the keeper's report on a keystroke.
    pub fn take_report(
        &mut self,
        ticket: u64,
        refused: Option<String>,
        target: Target,
        step: &mut Step,
    ) -> Option<Typed> {
        let job = self.job.as_mut().filter(|job| job.ticket() == Some(ticket))?;
        let (was_interrupt, is_first_key) = (job.is_at_interrupt_key(), job.is_at_first_key());
        if let Some(why) = refused {
            // A later keystroke is judged again on the next snapshot, unless a person has cut in.
            match job.note_refused(step.now) {
                true => {}
                false if is_first_key => self.finish(Err(CannotType::new(why, Outlook::Fleeting)), step),
                false if job.keys() != target.keys() => self.call_off(),
                false => {}
            }
            return Some(Typed::Refused { was_interrupt });
        }
        job.note_written(target.activity, step.now);
        self.ours_at_keys = Some(job.keys());
        match job.purpose() {
            // This key has not reached the turn, so the remedy stays in hand.
            Purpose::Remedy { .. } if job.is_leaving_insert_mode() => None,
            Purpose::Remedy { plan, .. } => Some(Typed::Remedy { plan: *plan, is_first_key }),
            Purpose::Opening | Purpose::FollowUp if job.has_submitted() => Some(Typed::Prompted),
            Purpose::Opening => Some(Typed::Opening),
            Purpose::Send if job.has_submitted() => Some(Typed::Submitted(job.prompt()?.into())),
            Purpose::Send | Purpose::FollowUp => None,
        }
    }

    pub fn abandon(&mut self, why: &str, target: Target, step: &mut Step) -> Option<Typed> {
        // A nudge that fails is followed by the next remedy, and a person who has typed has taken over.
        let is_last_word = self.has_job(|job| {
            let has_sequel = matches!(job.purpose(), Purpose::Send | Purpose::FollowUp)
                || job.purpose().yields_to(Change::Progress);
            !has_sequel && job.keys() == target.keys()
        });
        self.finish(Err(CannotType::new(why, Outlook::Final)), step);
        is_last_word.then(|| Typed::GaveUp(format!("it could not be prompted: {why}")))
    }

    fn finish(&mut self, result: Result<(), CannotType>, step: &mut Step) {
        if self.job.take().is_some_and(|job| *job.purpose() == Purpose::Send) {
            step.act(Action::Sent(result));
        }
    }
}
