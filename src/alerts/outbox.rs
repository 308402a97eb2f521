//! The alerts that have yet to arrive: a queue for each receiver, and the dead letters, which are the alerts
//! that were given up on.
//!
//! The outbox has no I/O or clock. The daemon stores what has changed, and makes the attempts that are due.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Alert, Failure, Receiver, Retryability};
use crate::model::{Name, Question, Topic, words};
use crate::state::home::Home;

/// The wait after a failure starts at a second and doubles up to this.
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
/// The longest wait that a receiver may ask for.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

/// A letter that fails when it is this old is dead.
const LIFETIME: Duration = Duration::from_hours(24);

/// A program that fails may still have told the person, so it gets only this many attempts.
const DOUBTFUL_ATTEMPTS: u32 = 8;

/// The most letters that wait for one receiver; beyond that, the oldest is dead. Also the most dead letters
/// that are kept.
const CAPACITY: usize = 500;

/// A hook can announce a dialog before the dialog is drawn. The alert waits this long for the question.
const QUESTION_WAIT: Duration = Duration::from_secs(2);

/// One alert on its way to one receiver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    pub alert: Alert,
    /// The receiver's name and key.
    pub receiver: String,
    pub key: String,
    pub posted: Timestamp,
    pub attempts: u32,
    /// When the next attempt is due. `None` for a dead letter.
    pub due: Option<Timestamp>,
    pub error: Option<String>,
}

impl Letter {
    pub fn is_dead(&self) -> bool {
        self.due.is_none()
    }

    fn lacks_question(&self) -> bool {
        self.alert.on == Topic::NeedsYou && self.alert.question.is_none() && self.attempts == 0
    }
}

words! {
    /// What a person wants done with the letters.
    Order {
        Retry = "retry",
        Clear = "clear",
    }
}

impl Order {
    /// The file whose presence gives the order. The daemon looks for the file when it is next pinged.
    pub fn marker(self, home: &Home) -> PathBuf {
        home.root().join(format!("alerts.{self}"))
    }
}

#[derive(Default)]
pub struct Outbox {
    /// Numbered in the order in which they were posted.
    letters: BTreeMap<i64, Letter>,
    /// For each receiver's key, the letter that is being attempted.
    in_flight: BTreeMap<String, i64>,
    changed: BTreeSet<i64>,
}

impl Outbox {
    pub fn holding(letters: BTreeMap<i64, Letter>) -> Self {
        Self { letters, ..Self::default() }
    }

    #[allow(dead_code, reason = "tests look into the outbox with it")]
    pub fn letters(&self) -> impl Iterator<Item = &Letter> {
        self.letters.values()
    }

    /// Adds a letter for each receiver that wants the alert.
    pub fn post(&mut self, alert: &Alert, receivers: &[Receiver], now: Timestamp) {
        let mut keys = HashSet::new();
        for receiver in receivers.iter().filter(|it| it.on.contains(&alert.on) && keys.insert(it.key())) {
            let (alert, receiver, key) = (alert.clone(), receiver.name(), receiver.key());
            let mut letter =
                Letter { alert, receiver, key, posted: now, attempts: 0, due: Some(now), error: None };
            if letter.lacks_question() {
                letter.due = Some(now + QUESTION_WAIT);
            }
            let number = self.letters.last_key_value().map_or(1, |(last, _)| last + 1);
            self.make_room(&letter.key);
            self.letters.insert(number, letter);
            self.changed.insert(number);
        }
    }

    fn make_room(&mut self, key: &str) {
        let queue = self.numbers_where(|letter| letter.key == key && !letter.is_dead());
        let waiting = queue.iter().filter(|number| self.in_flight.get(key) != Some(number));
        let oldest: Vec<_> = waiting.take((queue.len() + 1).saturating_sub(CAPACITY)).collect();
        for number in oldest {
            let why = format!("more than {CAPACITY} alerts were waiting");
            self.edit(*number, |letter| {
                letter.due = None;
                letter.error = Some(why);
            });
            self.trim_dead_letters();
        }
    }

    /// Gives each letter that still waits for a question the one that its agent shows now.
    pub fn add_questions(&mut self, question_of: impl Fn(&Name) -> Option<Question>, now: Timestamp) {
        for number in self.numbers_where(|letter| letter.lacks_question() && letter.due > Some(now)) {
            if let Some(question) = self.letters[&number].alert.agent.as_ref().and_then(&question_of) {
                self.edit(number, |letter| {
                    letter.alert.ask(question);
                    letter.due = Some(now);
                });
            }
        }
    }

    /// The first letter of each queue that has no attempt under way, and the time until it is due.
    fn queue_heads(&self, now: Timestamp) -> impl Iterator<Item = (i64, Duration)> {
        let mut taken: HashSet<&String> = self.in_flight.keys().collect();
        self.letters.iter().filter_map(move |(number, letter)| {
            let wait = letter.due?.duration_since(now).try_into().unwrap_or_default();
            // No wait is that long, unless the clock has been set back.
            let wait = if wait > LONGEST_WAIT { Duration::ZERO } else { wait };
            taken.insert(&letter.key).then_some((*number, wait))
        })
    }

    pub fn next_attempt_in(&self, now: Timestamp) -> Option<Duration> {
        self.queue_heads(now).map(|(_, wait)| wait).min()
    }

    /// The letters to attempt now. Each blocks its queue until [`Self::settle`] is called for it.
    pub fn take_due(&mut self, now: Timestamp) -> Vec<(i64, Letter)> {
        let due = self.queue_heads(now).filter(|(_, wait)| wait.is_zero());
        let due: Vec<_> = due.map(|(number, _)| (number, self.letters[&number].clone())).collect();
        self.in_flight.extend(due.iter().map(|(number, letter)| (letter.key.clone(), *number)));
        due
    }

    /// Takes the result of an attempt. Returns the letter if it is now dead.
    pub fn settle(&mut self, number: i64, result: Result<(), Failure>, now: Timestamp) -> Option<Letter> {
        self.in_flight.retain(|_, held| *held != number);
        let Err(Failure { why, retryability }) = result else {
            self.remove(number);
            return None;
        };
        self.edit(number, |letter| {
            let backoff = Duration::from_secs(1 << letter.attempts.min(16)).min(LONGEST_BACKOFF);
            letter.attempts += 1;
            let wait = match retryability {
                Retryability::Transient(asked) => {
                    Some(asked.unwrap_or_default().clamp(backoff, LONGEST_WAIT))
                }
                Retryability::Doubtful => (letter.attempts < DOUBTFUL_ATTEMPTS).then_some(backoff),
                Retryability::Final => None,
            };
            letter.due = wait.filter(|_| now < letter.posted + LIFETIME).map(|wait| now + wait);
            letter.error = Some(why);
        });
        let dead = self.letters.get(&number).filter(|letter| letter.is_dead()).cloned();
        self.trim_dead_letters();
        dead
    }

    /// Makes every letter due now, and resets its age and its attempts. If a letter's receiver has been
    /// edited, as when an address is corrected, the letter goes to the receiver that has the same name now.
    pub fn retry(&mut self, receivers: &[Receiver], now: Timestamp) {
        let known: Vec<_> = receivers.iter().map(|it| (it.name(), it.key())).collect();
        for number in self.numbers_where(|_| true) {
            if self.in_flight.values().any(|held| *held == number) {
                continue;
            }
            self.edit(number, |letter| {
                let same = known.iter().find(|(_, key)| *key == letter.key);
                if let Some((name, key)) = same.or(known.iter().find(|(name, _)| *name == letter.receiver)) {
                    letter.receiver = name.clone();
                    letter.key = key.clone();
                }
                letter.posted = now;
                letter.attempts = 0;
                letter.due = Some(now);
            });
        }
    }

    /// Drops the dead letters that were posted before `cutoff`.
    pub fn drop_dead(&mut self, cutoff: Timestamp) {
        for number in self.numbers_where(|letter| letter.is_dead() && letter.posted < cutoff) {
            self.remove(number);
        }
    }

    fn trim_dead_letters(&mut self) {
        for number in self.numbers_where(Letter::is_dead).into_iter().rev().skip(CAPACITY) {
            self.remove(number);
        }
    }

    fn numbers_where(&self, wanted: impl Fn(&Letter) -> bool) -> Vec<i64> {
        self.letters.iter().filter(|(_, letter)| wanted(letter)).map(|(number, _)| *number).collect()
    }

    fn edit(&mut self, number: i64, change: impl FnOnce(&mut Letter)) {
        let Some(letter) = self.letters.get_mut(&number) else { return };
        change(letter);
        if letter.is_dead() {
            letter.alert.forget_request();
        }
        self.changed.insert(number);
    }

    fn remove(&mut self, number: i64) {
        self.letters.remove(&number);
        self.changed.insert(number);
    }

    /// The changes that are not stored yet. `None` means that the letter was removed.
    pub fn changes(&self) -> Vec<(i64, Option<&Letter>)> {
        self.changed.iter().map(|number| (*number, self.letters.get(number))).collect()
    }

    pub fn is_stored(&self) -> bool {
        self.changed.is_empty()
    }

    pub fn note_stored(&mut self) {
        self.changed.clear();
    }

    /// Marks every letter as changed, for a store that has lost them.
    pub fn touch_all(&mut self) {
        self.changed.extend(self.letters.keys());
    }
}
