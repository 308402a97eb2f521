//! `--url`: which events are posted, in what order, and for how long.
//!
//! An event is posted only when those before it in its run have been taken or set aside. That alone
//! keeps the order when hooks run at once, because the daemon drops a repeat by its id.

use std::cell::RefCell;
use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::post::{Endpoint, Outcome};
use super::say;
use crate::kinds::parse;
use crate::model::{HookEvent, text};
use crate::state::spool::{CAPACITY, Entry, Spool};
use crate::state::token;

/// The longest attempt, from looking up the host to reading the answer.
pub const ATTEMPT: Duration = Duration::from_millis(680);

/// Between the attempts at a start or a stop.
pub const PAUSES: [Duration; 2] = [Duration::from_millis(150), Duration::from_millis(300)];

/// All that a hook spends on posting, whatever is waiting.
pub const BUDGET: Duration = Duration::from_millis(2500);

/// With less left than this, an attempt is not begun.
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(20);

/// Taking turns only saves repeats, so a hook that is stuck holds up the others no longer than this.
const TURN_PATIENCE: Duration = Duration::from_millis(300);

pub struct HttpDelivery {
    /// Missing when the address is malformed. The events are not at fault, so they stay in the spool.
    endpoint: Option<Endpoint>,
    /// Missing when the home cannot be located.
    spool: Option<Spool>,
    token: Option<String>,
    pauses: &'static [Duration],
    /// Missing for a flush, which goes on for as long as the server takes events.
    deadline: Option<Instant>,
    /// The ids of the events that the server has taken from this process.
    taken: RefCell<Vec<String>>,
}

/// An event stayed undelivered, and so must those after it.
struct Stuck;

impl HttpDelivery {
    pub fn new(endpoint: Option<Endpoint>, spool: Option<Spool>, token: Option<String>) -> Self {
        Self { endpoint, spool, token, pauses: &PAUSES, deadline: None, taken: RefCell::default() }
    }

    /// Posts everything that is waiting.
    pub fn flush(&self) {
        let Some(spool) = &self.spool else { return };
        let (_turn, aside) = (self.take_turn(), spool.count_aside());
        let _ = self.post_waiting(|_| true);
        spool.clear_abandoned();
        let left = match spool.entries().len() {
            0 => "nothing is".into(),
            left => text::count(left, "event"),
        };
        match spool.count_aside().saturating_sub(aside) {
            0 => say(format_args!("{left} left in the spool")),
            refused => say(format_args!(
                "{left} left in the spool; {refused} set aside in {}",
                spool.aside_dir().display()
            )),
        }
    }

    /// Posts a hook's own event, after the rest of its run and before other runs'.
    pub fn deliver(mut self, event: &HookEvent) {
        let is_vital = parse::is_vital(event);
        // A CLI waits for an advisory hook at every tool call.
        self.pauses = if is_vital { &PAUSES } else { &[] };
        let is_same_run = |other: &HookEvent| (&other.agent, &other.run) == (&event.agent, &event.run);
        let spool = self.spool.as_ref();
        let spooled = spool.map(|spool| (spool, spool.put_with_token(event, is_vital, self.token_to_keep())));
        let began = Instant::now();
        match spooled {
            Some((spool, Ok(entry))) => {
                self.deadline = Some(began + BUDGET);
                let _turn = self.take_turn();
                let _ = self.post_waiting(is_same_run);
                self.report_outcome(spool, event, &entry);
            }
            unspooled => {
                if let Some((_, Err(error))) = unspooled {
                    say(format_args!("cannot write to the spool: {error}"));
                }
                self.post_unspooled(event, began, is_same_run);
            }
        }
    }

    /// A run's token stays with its event, since a later run's could not post it. The user's never does.
    fn token_to_keep(&self) -> Option<&str> {
        self.token.as_deref().filter(|token| token::claim(token).is_some())
    }

    /// An event that is not in the spool gets no later attempt, so it is posted even if earlier events are stuck.
    fn post_unspooled(
        &mut self,
        event: &HookEvent,
        began: Instant,
        is_same_run: impl Fn(&HookEvent) -> bool,
    ) {
        self.deadline = Some(began + ATTEMPT);
        let _ = self.post_waiting(is_same_run);
        self.deadline = Some(began + BUDGET);
        let outcome = match self.attempt(event, self.token.as_deref()) {
            Some(Outcome::Taken(_)) => "was delivered",
            Some(Outcome::Refused(_)) => "was refused, and is lost",
            _ => "was not delivered, and is lost",
        };
        say(format_args!("{} {outcome}", name(event)));
    }

    /// Says what became of the event. The spool is consulted, because another hook may have posted the event.
    fn report_outcome(&self, spool: &Spool, event: &HookEvent, entry: &Entry) {
        let outcome = if self.taken.borrow().contains(&event.id) {
            "was delivered".into()
        } else if entry.path().exists() {
            "was not delivered; it stays in the spool for a later hook or `sheepdog hook --flush`".into()
        } else if spool.aside_path(entry).exists() {
            if let deleted @ 1.. = spool.trim_aside(CAPACITY) {
                say(format_args!("too many events are set aside; the oldest {deleted} were deleted"));
            }
            format!("was refused, and is set aside in {}", spool.aside_dir().display())
        } else {
            "was taken from the spool by another hook, or by the daemon of this home".into()
        };
        say(format_args!("{} {outcome}", name(event)));
    }

    fn take_turn(&self) -> Option<File> {
        let (dir, began) = (crate::sys::lock_of_dir(self.spool.as_ref()?.dir()).ok()?, Instant::now());
        while matches!(dir.try_lock(), Err(TryLockError::WouldBlock)) && began.elapsed() < TURN_PATIENCE {
            sleep(Duration::from_millis(5));
        }
        Some(dir)
    }

    /// Oldest first, except that those which `goes_first` picks go ahead of the others.
    fn post_waiting(&self, goes_first: impl Fn(&HookEvent) -> bool) -> Result<(), Stuck> {
        let Some(spool) = &self.spool else { return Ok(()) };
        let mut others = Vec::new();
        for entry in spool.entries() {
            match self.read(spool, &entry)? {
                Some((event, token)) if goes_first(&event) => {
                    self.post_entry(spool, &entry, &event, token)?
                }
                Some(_) => others.push(entry),
                None => {}
            }
        }
        others.iter().try_for_each(|entry| match self.read(spool, entry)? {
            Some((event, token)) => self.post_entry(spool, entry, &event, token),
            None => Ok(()),
        })
    }

    /// An event and the token to post it with. Nothing if this process is not to post the event.
    fn read(&self, spool: &Spool, entry: &Entry) -> Result<Option<(HookEvent, Option<String>)>, Stuck> {
        self.patience().ok_or(Stuck)?;
        match entry.read_with_token() {
            Ok((event, Some(token))) => Ok(Some((event, Some(token)))),
            // In a home that is shared with the daemon, other runs' events wait here for the daemon.
            Ok((event, None)) => Ok(self.may_post(&event).then(|| (event, self.token.clone()))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::PermissionDenied) => {
                say(format_args!("an event cannot be read ({error}); {}", set_aside(spool, entry)));
                Ok(None)
            }
            Err(error) => {
                say(format_args!("cannot read {}: {error}", entry.path().display()));
                Err(Stuck)
            }
        }
    }

    fn may_post(&self, event: &HookEvent) -> bool {
        let claim = self.token.as_deref().and_then(token::claim);
        claim.is_none_or(|(agent, run)| event.agent == Some(agent) && event.run == Some(run))
    }

    fn post_entry(
        &self,
        spool: &Spool,
        entry: &Entry,
        event: &HookEvent,
        token: Option<String>,
    ) -> Result<(), Stuck> {
        match self.attempt(event, token.as_deref()) {
            Some(Outcome::Taken(_)) => {
                entry.remove();
                self.taken.borrow_mut().push(event.id.clone());
            }
            Some(Outcome::Refused(_)) => {
                if let Err(error) = spool.set_aside(entry) {
                    say(format_args!("cannot set {} aside: {error}", entry.path().display()));
                }
            }
            Some(Outcome::Failed(_)) | None => return Err(Stuck),
        }
        Ok(())
    }

    /// The last attempt's outcome, unless there was no address or no time for any.
    fn attempt(&self, event: &HookEvent, token: Option<&str>) -> Option<Outcome> {
        let (mut pauses, mut number) = (self.pauses.iter(), 0);
        loop {
            let outcome = self.endpoint.as_ref()?.post(event, token, self.patience()?);
            number += 1;
            say(format_args!("{}, attempt {number} of {}: {outcome}", name(event), self.pauses.len() + 1));
            match (&outcome, pauses.next()) {
                (Outcome::Failed(_), Some(pause)) if self.left() > *pause => sleep(*pause),
                _ => return Some(outcome),
            }
        }
    }

    fn left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// How long the next attempt may take, if there is time for one.
    fn patience(&self) -> Option<Duration> {
        Some(self.left().min(ATTEMPT)).filter(|patience| *patience >= SHORTEST_ATTEMPT)
    }
}

fn set_aside(spool: &Spool, entry: &Entry) -> String {
    match spool.set_aside(entry) {
        Ok(path) => format!("it is now {}", path.display()),
        Err(error) => format!("cannot set {} aside: {error}", entry.path().display()),
    }
}

fn name(event: &HookEvent) -> String {
    text::one_line(&format!("{} {}", event.hook.event, event.id))
}
