//! Waiting out a usage limit. Its reset is the one deadline that goes by the wall clock.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ladder::Plan;
use super::life::{Life, Step};
use super::run::Run;
use super::{Failure, FailureKind, Moment, Scene};
use crate::model::{Phase, Topic};

/// The waits before each try, in minutes, when no reset is stated or the stated one was wrong.
const BLIND_WAITS: [u64; 5] = [1, 5, 15, 30, 60];

/// Added to a reset, with jitter, since clocks differ and agents that share a limit should not rush it.
/// A time that is given to the minute has lost its seconds, so the whole of that minute is added too.
const MARGIN: Duration = Duration::from_secs(10);

/// The wall clock is read this often, because it runs on through a suspend.
const CLOCK_CHECK: Duration = Duration::from_mins(1);

/// One episode: from the first refusal until the model answers again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Limit {
    began: Timestamp,
    /// The same words again state no new time: "4pm" would now be read as tomorrow's.
    message: String,
    pub reset_at: Option<Timestamp>,
    next_try: Timestamp,
    tries: usize,
    /// The CLI goes on by itself, so it has `limit_grace` to do so first.
    is_attended: bool,
    /// The next try lies beyond `limit_wait`.
    pub is_too_long: bool,
    /// The two clocks, as they were last read together.
    read: (Moment, Timestamp),
}

impl Life {
    fn awaited_limit(&self) -> Option<&Limit> {
        self.limit.as_ref().filter(|_| self.phase == Phase::Limited)
    }

    pub fn reset_due(&self) -> Option<Moment> {
        let limit = self.awaited_limit()?;
        let grace = if limit.is_attended { self.settings().limit_grace } else { Duration::ZERO };
        let (moment, wall) = limit.read;
        let left = after(limit.next_try, grace).as_millisecond() - wall.as_millisecond();
        Some(moment + Duration::from_millis(left.try_into().unwrap_or(0)))
    }

    pub fn clock_check_due(&self) -> Option<Moment> {
        Some(self.awaited_limit()?.read.0 + CLOCK_CHECK)
    }
}

impl Step<'_> {
    pub fn read_clocks(&mut self) {
        if let Some(limit) = &mut self.life.limit {
            limit.read = (self.now, self.wall);
        }
    }

    /// Takes note of a refusal, which may be one that is known already. False if the wait is too long.
    pub fn meet_limit(&mut self, failure: &Failure, stated: Option<Timestamp>, is_attended: bool) -> bool {
        let is_first = self.life.limit.is_none();
        let mut limit = self.life.limit.take().unwrap_or_else(|| Limit {
            began: self.wall,
            message: String::new(),
            reset_at: None,
            next_try: after(self.wall, Duration::from_mins(BLIND_WAITS[0])),
            tries: 0,
            is_attended,
            is_too_long: false,
            read: (self.now, self.wall),
        });
        let in_words = failure.reset_at.filter(|_| limit.message != failure.message);
        let is_news = |at: &Timestamp| Some(*at) != limit.reset_at && (*at > self.wall || limit.tries == 0);
        if let Some(at) = stated.or(in_words).filter(is_news) {
            let is_to_the_minute = stated.is_none() && at.as_second() % 60 == 0;
            let rest = if is_to_the_minute { Duration::from_mins(1) } else { Duration::ZERO };
            (limit.reset_at, limit.next_try) = (Some(at), after(at, rest + self.jitter(MARGIN)));
        }
        (limit.message, limit.is_attended) = (failure.message.clone(), is_attended);
        let longest = self.settings().limit_wait;
        limit.is_too_long = longest.is_some_and(|longest| limit.next_try > after(limit.began, longest));
        let is_awaited = !limit.is_too_long;
        self.life.limit = Some(limit);
        if is_first && is_awaited {
            self.life.owe_alert(Topic::Limited, failure.message.clone());
        }
        is_awaited
    }

    /// Plans the try after this one, and says why there is one now.
    pub fn try_limit(&mut self) -> String {
        let Some(limit) = &mut self.life.limit else { return String::new() };
        limit.tries += 1;
        let wait = BLIND_WAITS[limit.tries.min(BLIND_WAITS.len() - 1)];
        let has_reset = limit.reset_at.take().is_some();
        // A stated reset that has only just passed gets the shortest wait again.
        limit.next_try = after(self.wall, Duration::from_mins(if has_reset { BLIND_WAITS[0] } else { wait }));
        format!("its usage limit {} reset", if has_reset { "has" } else { "may have" })
    }
}

impl Run {
    pub fn mind_limit(&mut self, step: &mut Step) {
        let failure = self.failure(step.life).filter(|failure| failure.kind == FailureKind::Limit);
        let is_trying = self.ladder.pending.as_ref().is_some_and(|pending| pending.plan == Plan::GoOn);
        // A CLI that goes on by itself may show that before any hook says so.
        let failure = failure.filter(|_| self.reading.scene != Scene::Busy).cloned();
        if failure.is_some() && step.life.limit.is_none() {
            // A nudge that was meant for another trouble would be refused, or cancel the CLI's own wait.
            self.ladder.pending.take_if(|pending| matches!(pending.plan, Plan::Nudge | Plan::Unloop));
            self.work.waiting_since = step.now;
            self.typing.call_off();
        }
        match failure {
            Some(_) if self.is_exiting_on_error(step.life) => {}
            // A try that is under way has not failed yet.
            Some(_) if is_trying || self.is_at_keys() => {}
            Some(failure) => {
                // A half-drawn screen does not take back the CLI's word that it will go on.
                let was_attended = step.life.limit.as_ref().is_some_and(|limit| limit.is_attended);
                let is_attended =
                    self.reading.goes_on_by_itself || (was_attended && self.reading.scene == Scene::Unknown);
                step.meet_limit(&failure, self.limit_resets_at, is_attended);
            }
            None => _ = self.ladder.pending.take_if(|pending| pending.plan == Plan::GoOn),
        }
    }

    /// A headless run is tried again only once it has exited.
    pub fn reset_due(&self, life: &Life) -> Option<Moment> {
        let is_trying = self.ladder.pending.is_some() || self.typing.awaits_echo();
        life.reset_due().filter(|_| !is_trying && !life.traits.headless)
    }

    pub fn go_on_after_limit(&mut self, step: &mut Step) {
        let why = step.try_limit();
        self.propose(Plan::GoOn, "limited", why, false, step);
    }

    /// The option of a limit's dialog that goes on without spending more.
    pub fn way_on(&self) -> Option<usize> {
        self.reading.dialog.as_ref().filter(|dialog| dialog.selected.is_some())?.way_on
    }
}

fn after(time: Timestamp, length: Duration) -> Timestamp {
    time.checked_add(length).unwrap_or(Timestamp::MAX)
}
