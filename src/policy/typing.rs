//! Typing at an agent: the most dangerous thing that sheepdog does, because Enter approves dialogs.
//!
//! Every keystroke is judged on the latest glimpse, and the keeper refuses it if that has changed.
//! A prompt is pasted, looked at, and only then submitted, with one Enter and never a second.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ladder::Plan;
use super::life::{Life, Step};
use super::run::Run;
use super::{Action, Moment, Outlook, Scene, Stroke, Unsafe};
use crate::model::{Remedy, text};
use crate::protocol::keeper::Judged;

/// CLIs take an Enter that follows a paste more closely as part of it.
const PASTE_TO_ENTER: Duration = Duration::from_millis(350);

/// After an interrupt, a CLI may put the old prompt back in its input box.
const INTERRUPT_TO_PASTE: Duration = Duration::from_millis(600);

/// What an agent does this soon after an interrupt is put down to the interrupt.
const STIR: Duration = Duration::from_secs(5);

/// A prompt that has left the box and begun no turn in this time was a command of the CLI's.
const NO_TURN: Duration = Duration::from_secs(2);

/// How long a paste may take to show, and a submitted prompt to leave the box.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Typing {
    job: Option<Job>,
    /// Text in the box is sheepdog's own for as long as the count of a person's keys stays at this.
    ours_at_keys: Option<u64>,
    /// A glimpse has come since the daemon started, and since the keeper last refused a write.
    #[serde(skip)]
    pub is_informed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Job {
    text: String,
    /// Why it is a nudge; missing for a person's `send`.
    nudge: Option<String>,
    next: Next,
    /// When the last keystroke was accepted, or the agent was last seen busy after an interrupt.
    since: Moment,
    interrupted_at: Option<Moment>,
    /// The keystroke that the keeper has not yet reported on.
    writing: Option<u64>,
    /// The count of turns, and of a person's keys, when that keystroke was judged.
    turns: u64,
    keys: u64,
    /// The latest moment at which it was looked at, so that each wait ends in one timer.
    looked_at: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Next {
    Interrupt,
    Paste,
    /// Once the box no longer holds what it did before the paste.
    Submit {
        before: Option<u64>,
    },
    /// Nothing: it waits for the turn to begin.
    Confirm,
}

impl Unsafe {
    pub(super) fn new(why: impl Into<String>, outlook: Outlook) -> Self {
        Self { why: why.into(), outlook }
    }
}

impl Typing {
    pub fn is_nudging(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.nudge.is_some())
    }

    pub fn is_sending(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.nudge.is_none())
    }

    pub fn is_done(&self) -> bool {
        self.job.is_none()
    }

    pub fn is_writing(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.writing.is_some())
    }

    pub fn has_interrupted(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.interrupted_at.is_some())
    }

    /// Whether what looks like progress may be sheepdog's own doing.
    pub fn is_stirring(&self, now: Moment) -> bool {
        let is_unsent = |job: &&Job| job.next != Next::Confirm;
        self.job
            .as_ref()
            .filter(is_unsent)
            .and_then(|job| job.interrupted_at)
            .is_some_and(|at| now - at < STIR)
    }

    /// Calls a nudge off, unless it is in the box already and had better be sent than left there.
    pub fn drop_nudge(&mut self) {
        let is_unpasted =
            |job: &Job| job.next == Next::Interrupt || (job.next == Next::Paste && job.writing.is_none());
        self.job.take_if(|job| job.nudge.is_some() && is_unpasted(job));
    }

    /// When the job next has something to do without a new glimpse.
    pub fn due(&self) -> Option<Moment> {
        let job = self.job.as_ref().filter(|job| job.writing.is_none())?;
        let waits: &[Duration] = match job.next {
            Next::Interrupt => &[],
            Next::Paste => &[INTERRUPT_TO_PASTE],
            Next::Submit { .. } => &[PASTE_TO_ENTER, PATIENCE],
            Next::Confirm => &[NO_TURN, PATIENCE],
        };
        waits.iter().map(|wait| job.since + *wait).find(|at| *at > job.looked_at)
    }
}

impl Run {
    fn draft(&self) -> Option<u64> {
        self.reading.input.as_ref().and_then(|input| input.draft)
    }

    /// Anything that shows a person to be in the middle of something.
    pub fn sign_of_a_person(&self, life: &Life, now: Moment) -> Option<Unsafe> {
        let why = if let Some((question, _)) = self.question() {
            format!("it is waiting for a person: {question}")
        } else if self.draft().is_some() && self.typing.ours_at_keys != Some(self.vitals.keys) {
            "its input box holds a person's draft".into()
        } else if self.keys_at.is_some_and(|at| now - at < life.settings().typing_quiet) {
            "a person has been typing at it".into()
        } else {
            return None;
        };
        Some(Unsafe::new(why, Outlook::Lasting))
    }

    fn may_type(&self, life: &Life, now: Moment) -> Result<(), Unsafe> {
        let no = |why: &str, outlook| Err(Unsafe::new(why, outlook));
        match () {
            () if !life.settings().terminal || life.traits.headless => {
                no("it has no input box", Outlook::Final)
            }
            () if !self.is_up() => no("it is starting or stopping", Outlook::Fleeting),
            () if !self.typing.is_informed => no("its screen has not been seen yet", Outlook::Fleeting),
            () if let Some(sign) = self.sign_of_a_person(life, now) => Err(sign),
            () if self.vitals.halt.is_some() => no("its process is stopped", Outlook::Lasting),
            () if !life.traits.converses => Ok(()),
            () if self.reading.input.is_none() => no("its input box is not showing", Outlook::Fleeting),
            () if !self.work.started => no("it is still starting", Outlook::Fleeting),
            () => Ok(()),
        }
    }

    pub fn may_begin_typing(&self, life: &Life, now: Moment) -> Result<(), Unsafe> {
        self.may_type(life, now)?;
        match self.typing.is_done() && self.choosing.is_done() {
            true => Ok(()),
            false => Err(Unsafe::new("sheepdog is typing something else", Outlook::Fleeting)),
        }
    }

    pub fn begin_send(&mut self, text: String, step: &mut Step) {
        self.begin(text, None, Next::Paste, step);
    }

    pub fn begin_nudge(&mut self, why: String, step: &mut Step) {
        // At an idle prompt Esc would open a menu or cancel a wait.
        let is_busy = self.looks_busy() == Some(true);
        let first = if is_busy { Next::Interrupt } else { Next::Paste };
        self.begin(text::one_line(&step.settings().nudge), Some(why), first, step);
    }

    fn begin(&mut self, text: String, nudge: Option<String>, next: Next, step: &Step) {
        let (since, looked_at) = (step.now, step.now);
        self.typing.job = Some(Job {
            text,
            nudge,
            next,
            since,
            interrupted_at: None,
            writing: None,
            turns: 0,
            keys: 0,
            looked_at,
        });
    }

    /// Sends the job's next keystroke if its moment has come.
    pub fn type_on(&mut self, step: &mut Step) {
        let Some(mut job) = self.typing.job.clone().filter(|job| job.writing.is_none()) else { return };
        let (safety, waited, draft) =
            (self.may_type(step.life, step.now), step.now - job.since, self.draft());
        let can_see = step.life.traits.converses;
        let stroke = match (job.next, safety) {
            (Next::Confirm, _) => {
                let seems_begun = self.work.hooked_at.is_none() && self.is_still_busy();
                if !can_see
                    || self.work.turns > job.turns
                    || (draft.is_none() && (seems_begun || waited >= NO_TURN))
                {
                    return self.finish_typing(Ok(()), step);
                } else if waited >= PATIENCE {
                    return self
                        .abandon_typing("Enter was sent, but the text is still in its input box", step);
                }
                None
            }
            (Next::Submit { .. }, Err(no)) if no.outlook != Outlook::Fleeting || waited >= PATIENCE => {
                return self
                    .abandon_typing(&format!("the text was pasted but not sent, because {}", no.why), step);
            }
            (Next::Submit { before }, Ok(())) if !can_see || (draft.is_some() && draft != before) => {
                (waited >= PASTE_TO_ENTER).then_some(Stroke::Submit)
            }
            (Next::Submit { .. }, _) if waited >= PATIENCE => {
                return self.abandon_typing("the text was pasted but never showed, so it was not sent", step);
            }
            (Next::Paste, _) if job.interrupted_at.is_some() && self.is_still_busy() => {
                job.since = step.now;
                None
            }
            (Next::Paste, Ok(())) if job.interrupted_at.is_none() || waited >= INTERRUPT_TO_PASTE => {
                let gap = if draft.is_some() { " " } else { "" };
                Some(Stroke::Paste(format!("{gap}{}", job.text)))
            }
            (Next::Interrupt, Ok(())) => {
                job.interrupted_at = Some(step.now);
                Some(Stroke::Interrupt)
            }
            _ => None,
        };
        if let Some(stroke) = stroke {
            let rows = self.reading.input.as_ref().map(|input| input.rows.clone()).unwrap_or_default();
            let ticket = self.strike(stroke, rows, step);
            (job.writing, job.turns, job.keys) = (Some(ticket), self.work.turns, self.vitals.keys);
        }
        self.typing.job = Some(Job { looked_at: step.now, ..job });
    }

    /// Has the keeper write a keystroke, provided that those rows still stand. Returns its ticket.
    pub fn strike(&self, stroke: Stroke, rows: Vec<(usize, String)>, step: &mut Step) -> u64 {
        let judged = Judged { run: self.id.clone(), keys: self.vitals.keys, activity: self.activity(), rows };
        let ticket = step.ticket();
        step.actions.push(Action::Type { ticket, stroke, judged });
        ticket
    }

    fn is_still_busy(&self) -> bool {
        self.reading.scene == Scene::Busy || self.looks_busy() == Some(true)
    }

    pub fn written(&mut self, ticket: u64, refused: Option<String>, step: &mut Step) {
        let draft = self.draft();
        let Some(job) = self.typing.job.as_mut().filter(|job| job.writing == Some(ticket)) else { return };
        let is_first =
            job.next == Next::Interrupt || (job.next == Next::Paste && job.interrupted_at.is_none());
        job.writing = None;
        if let Some(why) = refused {
            // Nothing was typed, so the keystroke can be judged again on the next glimpse.
            self.typing.is_informed = false;
            if is_first {
                self.finish_typing(Err(Unsafe::new(why, Outlook::Fleeting)), step);
            }
            return;
        }
        job.since = step.now;
        let remedy = match job.next {
            Next::Interrupt => {
                job.next = Next::Paste;
                Some(Remedy::Interrupt)
            }
            Next::Paste => {
                job.next = Next::Submit { before: draft };
                None
            }
            Next::Submit { .. } | Next::Confirm => {
                job.next = Next::Confirm;
                Some(Remedy::Nudge)
            }
        };
        self.typing.ours_at_keys = Some(job.keys);
        if let Some(why) = job.nudge.clone() {
            remedy.into_iter().for_each(|remedy| step.remedy(remedy, &why));
            self.work.waiting_since = step.now;
            if is_first {
                self.ladder.pending.take_if(|pending| pending.plan == Plan::Nudge);
                self.ladder.rung += 1;
            }
        }
    }

    pub fn abandon_typing(&mut self, why: &str, step: &mut Step) {
        self.finish_typing(Err(Unsafe::new(why, Outlook::Final)), step);
    }

    fn finish_typing(&mut self, result: Result<(), Unsafe>, step: &mut Step) {
        if self.typing.job.take().is_some_and(|job| job.nudge.is_none()) {
            step.actions.push(Action::Sent(result));
        }
    }
}
