//! Typing at an agent: the most dangerous thing that sheepdog does, because Enter approves dialogs.
//!
//! Every keystroke is judged on the latest snapshot, and the keeper refuses it if that has changed.
//! A prompt is pasted, looked at, and only then submitted, with one Enter and never a second.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ladder::Plan;
use super::life::{Life, Step};
use super::run::Run;
use super::{Action, CannotType, Keystroke, Moment, Outlook, Scene};
use crate::model::{Probe, Remedy, Trouble, text};
use crate::protocol::keeper::WritePrecondition;

/// CLIs take an Enter that follows a paste more closely as part of it. A busy one may read the paste late,
/// so this counts from when the text shows.
const PASTE_TO_ENTER: Duration = Duration::from_millis(350);

/// After an interrupt, a CLI may put the old prompt back in its input box.
const INTERRUPT_TO_PASTE: Duration = Duration::from_millis(600);

/// What an agent does this soon after an interrupt is put down to the interrupt.
const STIR: Duration = Duration::from_secs(5);

/// An agent that makes progress this long after an interrupt has ignored it.
const IGNORED: Duration = Duration::from_mins(1);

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
    /// A snapshot has come since the daemon started, and since the keeper last refused a write.
    #[serde(skip)]
    pub is_informed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Job {
    /// Missing if it is only to interrupt.
    text: Option<String>,
    purpose: Purpose,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Purpose {
    /// A person's `send`.
    Send,
    /// The prompt that a run could not be resumed with.
    Opening,
    /// A remedy, and why.
    Nudge(String),
    /// A remedy that progress does not call off, since a loop looks like progress.
    Unloop(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Next {
    Interrupt,
    Paste,
    /// Nothing: it waits until the box no longer holds what it did before the paste.
    See {
        before: Option<u64>,
    },
    Submit,
    /// Nothing: it waits for the turn to begin.
    Confirm,
}

impl CannotType {
    pub(super) fn new(why: impl Into<String>, outlook: Outlook) -> Self {
        Self { why: why.into(), outlook }
    }
}

impl Typing {
    pub fn is_nudging(&self) -> bool {
        self.job.as_ref().is_some_and(|job| matches!(job.purpose, Purpose::Nudge(_) | Purpose::Unloop(_)))
    }

    pub fn is_unlooping(&self) -> bool {
        self.has_unsent() && self.job.as_ref().is_some_and(|job| matches!(job.purpose, Purpose::Unloop(_)))
    }

    pub fn speaks_for_sheepdog(&self) -> bool {
        !self.is_done() && !self.is_sending()
    }

    pub fn has_unsent(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.next != Next::Confirm)
    }

    pub fn is_sending(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.purpose == Purpose::Send)
    }

    pub fn is_done(&self) -> bool {
        self.job.is_none()
    }

    pub fn awaits_echo(&self) -> bool {
        self.job.as_ref().is_some_and(|job| matches!(job.next, Next::See { .. }))
    }

    pub fn is_writing(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.writing.is_some())
    }

    pub fn has_interrupted(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.interrupted_at.is_some())
    }

    /// Whether a turn that ends now is the one that was interrupted, and not the one that its nudge began.
    pub fn is_interrupting(&self) -> bool {
        self.has_interrupted() && self.has_unsent()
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

    /// The CLI has acted on an interrupt, which a busy one may do long after the key.
    pub fn note_interrupt(&mut self, now: Moment) {
        self.job.iter_mut().filter_map(|job| job.interrupted_at.as_mut()).for_each(|at| *at = now);
    }

    /// Drops a nudge of which nothing has been typed. Once a turn has been interrupted, it is owed one,
    /// unless it has gone on regardless.
    pub fn drop_nudge(&mut self, now: Moment) {
        let is_moot = |job: &Job| match job.interrupted_at {
            Some(at) => now - at >= IGNORED,
            None => matches!(job.purpose, Purpose::Nudge(_)),
        };
        if self.job.as_ref().is_some_and(is_moot) {
            self.call_off();
        }
    }

    /// Calls sheepdog's own typing off, unless its text is in the box and had better be sent than left there.
    pub fn call_off(&mut self) {
        let is_unpasted =
            |job: &Job| matches!(job.next, Next::Interrupt | Next::Paste) && job.writing.is_none();
        self.job.take_if(|job| job.purpose != Purpose::Send && is_unpasted(job));
    }

    /// When the job next has something to do without a new snapshot.
    pub fn due(&self) -> Option<Moment> {
        let job = self.job.as_ref().filter(|job| job.writing.is_none())?;
        let waits: &[Duration] = match job.next {
            Next::Interrupt => &[],
            Next::Paste => &[INTERRUPT_TO_PASTE],
            Next::See { .. } => &[PATIENCE],
            Next::Submit => &[PASTE_TO_ENTER, PATIENCE],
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
    pub fn sign_of_a_person(&self, life: &Life, now: Moment) -> Option<CannotType> {
        if let Some(news) = life.conversation.news_of_move() {
            return Some(CannotType::new(news, Outlook::Final));
        }
        let why = if let Some((question, _)) = self.question() {
            format!("it is waiting for a person: {question}")
        } else if self.draft().is_some() && self.typing.ours_at_keys != Some(self.vitals.keys) {
            "its input box holds a person's draft".into()
        } else {
            self.sign_of_typing(life, now)?.into()
        };
        Some(CannotType::new(why, Outlook::Lasting))
    }

    pub fn sign_of_typing(&self, life: &Life, now: Moment) -> Option<&'static str> {
        let is_recent = |at: &Moment| now - *at < life.settings().typing_quiet;
        self.keys_at.filter(is_recent).map(|_| "a person has been typing at it")
    }

    fn may_type(&self, life: &Life, now: Moment) -> Result<(), CannotType> {
        let no = |why: &str, outlook| Err(CannotType::new(why, outlook));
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

    pub fn may_begin_typing(&self, life: &Life, now: Moment) -> Result<(), CannotType> {
        self.may_type(life, now)?;
        match self.typing.is_done() && self.choosing.is_done() {
            true => Ok(()),
            false => Err(CannotType::new("sheepdog is typing something else", Outlook::Fleeting)),
        }
    }

    pub fn begin_send(&mut self, text: String, step: &mut Step) {
        self.begin(Some(text), Purpose::Send, Next::Paste, step);
    }

    pub fn give_owed_prompt(&mut self, step: &mut Step) {
        if self.owed_prompt.is_some() && self.may_begin_typing(step.life, step.now).is_ok() {
            self.begin(self.owed_prompt.clone(), Purpose::Opening, Next::Paste, step);
        }
    }

    pub fn begin_nudge(&mut self, why: String, step: &mut Step) {
        let text = text::one_line(&step.life.nudge());
        self.begin(Some(text), Purpose::Nudge(why), self.first_key(), step);
    }

    pub fn begin_unloop(&mut self, advice: Option<String>, why: String, step: &mut Step) {
        match (advice, self.first_key()) {
            (None, Next::Paste) => self.ladder.pending = None,
            (advice, first) => self.begin(advice, Purpose::Unloop(why), first, step),
        }
    }

    /// At an idle prompt Esc would open a menu or cancel a wait.
    fn first_key(&self) -> Next {
        if self.looks_busy() == Some(true) { Next::Interrupt } else { Next::Paste }
    }

    fn begin(&mut self, text: Option<String>, purpose: Purpose, next: Next, step: &Step) {
        let (since, looked_at) = (step.now, step.now);
        self.typing.job = Some(Job {
            text: text.map(|text| if step.life.traits.converses { padded(text) } else { text }),
            purpose,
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
                    return self.fail_typing("Enter was sent, but the text is still in its input box", step);
                }
                None
            }
            (Next::See { .. } | Next::Submit, Err(no))
                if no.outlook != Outlook::Fleeting || waited >= PATIENCE =>
            {
                return self
                    .abandon_typing(&format!("the text was pasted but not sent, because {}", no.why), step);
            }
            (Next::See { before }, Ok(())) if !can_see || (draft.is_some() && draft != before) => {
                (job.next, job.since) = (Next::Submit, step.now);
                None
            }
            (Next::Submit, Ok(())) if !can_see || draft.is_some() => {
                (waited >= PASTE_TO_ENTER).then_some(Keystroke::Submit)
            }
            (Next::See { .. }, _) if job.purpose != Purpose::Send && self.has_yet_to_read(step.life) => None,
            (Next::See { .. } | Next::Submit, _) if waited >= PATIENCE => {
                return self.fail_typing("the text was pasted but never showed, so it was not sent", step);
            }
            (Next::Paste, _) if job.text.is_none() => return self.finish_typing(Ok(()), step),
            (Next::Paste, _) if job.interrupted_at.is_some() && self.is_still_busy() => {
                job.since = step.now;
                None
            }
            (Next::Paste, Ok(())) if job.interrupted_at.is_none() || waited >= INTERRUPT_TO_PASTE => {
                let gap = if draft.is_some() { " " } else { "" };
                job.text.as_ref().map(|text| Keystroke::Paste(format!("{gap}{text}").into()))
            }
            (Next::Interrupt, Ok(())) => {
                job.interrupted_at = Some(step.now);
                Some(Keystroke::Interrupt)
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
    pub fn strike(&self, stroke: Keystroke, rows: Vec<(usize, String)>, step: &mut Step) -> u64 {
        let precondition = WritePrecondition {
            run: self.id.clone(),
            keys: self.vitals.keys,
            activity: self.activity(),
            rows,
        };
        let ticket = step.ticket();
        step.actions.push(Action::Type { ticket, stroke, precondition });
        ticket
    }

    /// Whether it has drawn nothing since the last key. Its probes will end that wait, one way or the other.
    fn has_yet_to_read(&self, life: &Life) -> bool {
        let is_probed = life.settings().probe == Probe::Redraw && self.probing.has_answered;
        self.vitals.unechoed && is_probed && life.restraint().is_none()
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
            // Nothing was typed, so if its turn has been interrupted meanwhile, that was a person.
            if job.next == Next::Interrupt && !self.work.turn && self.work.failure.is_none() {
                step.life.conversation.cut_short &= self.work.hooked_at.is_none();
            }
            // The keystroke can be judged again on the next snapshot.
            let has_person_typed = job.keys != self.vitals.keys;
            self.typing.is_informed = false;
            if is_first {
                self.finish_typing(Err(CannotType::new(why, Outlook::Fleeting)), step);
            } else if has_person_typed {
                self.typing.call_off();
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
                job.next = Next::See { before: draft };
                None
            }
            Next::See { .. } | Next::Submit | Next::Confirm => {
                job.next = Next::Confirm;
                Some(Remedy::Nudge)
            }
        };
        self.typing.ours_at_keys = Some(job.keys);
        match &job.purpose {
            Purpose::Nudge(why) | Purpose::Unloop(why) => {
                remedy.into_iter().for_each(|remedy| step.remedy(remedy, why));
                self.work.waiting_since = step.now;
                let is_typed =
                    |plan: &Plan| matches!(plan, Plan::Nudge | Plan::GoOn | Plan::Unloop | Plan::Halt);
                let applied = self.ladder.pending.take_if(|pending| is_first && is_typed(&pending.plan));
                self.ladder.rung += usize::from(applied.is_some_and(|pending| pending.plan == Plan::Nudge));
            }
            Purpose::Opening => self.owed_prompt = None,
            // Where no hook will tell of the prompt, this is how it is known.
            Purpose::Send if job.next == Next::Confirm && self.work.hooked_at.is_none() => {
                step.life.conversation.last_prompt = job.text.as_ref().map(|text| text.trim().into());
            }
            Purpose::Send => {}
        }
    }

    /// A turn that sheepdog interrupted and could not set going again is stalled, whatever stirred meanwhile.
    fn fail_typing(&mut self, why: &str, step: &mut Step) {
        if self.typing.has_interrupted() && step.life.trouble.is_none() {
            step.find_trouble(Trouble::Stalled, why);
            self.ladder.rung = 1;
        }
        self.abandon_typing(why, step);
    }

    pub fn abandon_typing(&mut self, why: &str, step: &mut Step) {
        // A nudge has its ladder, but no deadline would follow these.
        let is_last_word = |job: &Job| matches!(job.purpose, Purpose::Opening | Purpose::Unloop(_));
        if self.typing.job.as_ref().is_some_and(|job| is_last_word(job) && job.keys == self.vitals.keys) {
            self.work.halted_for = Some(format!("it could not be prompted: {why}"));
        }
        self.finish_typing(Err(CannotType::new(why, Outlook::Final)), step);
    }

    fn finish_typing(&mut self, result: Result<(), CannotType>, step: &mut Step) {
        if self.typing.job.take().is_some_and(|job| job.purpose == Purpose::Send) {
            step.actions.push(Action::Sent(result));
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
