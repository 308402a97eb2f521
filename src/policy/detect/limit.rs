//! Waiting out a usage limit. Its reset is the one deadline that goes by the wall clock.

use std::time::Duration;

use jiff::Timestamp;

use super::Finding;
use crate::model::units::show_length;
use crate::model::{Phase, Settings, Topic};
use crate::policy::dice::Dice;
use crate::policy::record::stored_as;
use crate::policy::remedy::{Case, Change, Plan};
use crate::policy::step::Context;
use crate::policy::subject::Subject;
use crate::policy::{Failure, FailureKind, Moment, Now, Scene};

/// The wait before each try, in minutes, when no reset is stated or the stated one was wrong.
const BLIND_WAITS: [u64; 5] = [1, 5, 15, 30, 60];

/// Added to a reset, with jitter, since clocks differ and agents that share a limit should not rush it.
const MARGIN: Duration = Duration::from_secs(10);

/// The wall clock is read this often, because it runs on while the machine is suspended.
const CLOCK_CHECK: Duration = Duration::from_mins(1);

/// A wait that is longer than this costs the night, so it is for a person to know of.
const LONG_WAIT: Duration = Duration::from_hours(6);

#[derive(Clone, Debug, Default)]
pub struct UsageLimit {
    episode: Option<Episode>,
    /// The reset that a JSON line of the present run has stated, which is surer than the words of an error.
    stated_reset: Option<Timestamp>,
}

/// From the first refusal until the model answers again.
#[derive(Clone, Debug)]
struct Episode {
    began: Timestamp,
    /// The same words again state no new time: "4pm" would now be read as tomorrow's.
    message: String,
    reset_at: Option<Timestamp>,
    next_try: Timestamp,
    tries: usize,
    /// Tries since the last one at a stated reset.
    blind_tries: usize,
    /// The CLI will go on by itself, so it has `limit_grace` to do so first.
    goes_on_by_itself: bool,
    /// The next try lies beyond `limit_wait`.
    is_too_long: bool,
    /// A person has been told that the wait is a long one.
    is_told_of: bool,
    /// The two clocks, as they were last read together.
    clocks: (Moment, Timestamp),
}

stored_as!(struct UsageLimit => UsageLimit { episode, stated_reset });
stored_as!(struct Episode => LimitEpisode {
    began, message, reset_at, next_try, tries, blind_tries, goes_on_by_itself, is_too_long, is_told_of, clocks,
});

impl UsageLimit {
    pub fn is_met(&self) -> bool {
        self.episode.is_some()
    }

    pub fn is_too_long(&self) -> bool {
        self.episode.as_ref().is_some_and(|episode| episode.is_too_long)
    }

    /// Whether the next try comes later than this after the first refusal.
    pub fn outlasts(&self, length: Duration) -> bool {
        self.episode.as_ref().is_some_and(|episode| episode.next_try > after(episode.began, length))
    }

    pub fn next_try(&self) -> Option<Timestamp> {
        self.episode.as_ref().map(|episode| episode.next_try)
    }

    pub fn reset_at(&self) -> Option<Timestamp> {
        self.episode.as_ref()?.reset_at
    }

    /// When the limit is next worth a try.
    pub fn try_due(&self, context: &Context) -> Option<Moment> {
        let episode = self.awaited(context)?;
        let grace = if episode.goes_on_by_itself { context.settings().limit_grace } else { Duration::ZERO };
        let (moment, wall) = episode.clocks;
        let left = after(episode.next_try, grace).as_millisecond() - wall.as_millisecond();
        Some(moment + Duration::from_millis(left.try_into().unwrap_or(0)))
    }

    /// The same for a live run. A headless one is tried again only once it has exited.
    pub fn go_on_due(&self, run: &Subject) -> Option<Moment> {
        let is_trying = !run.remedies.is_free() || run.is_sheepdog_typing();
        self.try_due(run.context).filter(|_| !is_trying && !run.context.is_headless())
    }

    pub fn clock_check_due(&self, context: &Context) -> Option<Moment> {
        Some(self.awaited(context)?.clocks.0 + CLOCK_CHECK)
    }

    fn awaited(&self, context: &Context) -> Option<&Episode> {
        self.episode.as_ref().filter(|_| context.phase() == Phase::Limited)
    }

    pub fn begin_run(&mut self) {
        self.stated_reset = None;
    }

    pub fn forget(&mut self) {
        self.episode = None;
    }

    pub fn note_stated_reset(&mut self, at: Timestamp) {
        self.stated_reset = Some(at);
    }

    pub fn read_clocks(&mut self, now: Now) {
        if let Some(episode) = &mut self.episode {
            episode.clocks = (now.at, now.wall);
        }
    }

    /// Notices a new limit. A nudge for another trouble would be refused, or cancel the CLI's own wait.
    pub fn notice(&self, run: &Subject) -> Vec<Finding> {
        match refusal(run) {
            Some(_) if !self.is_met() => {
                vec![Finding::Changed(Change::LimitMet), Finding::Excused, Finding::TypingMoot]
            }
            _ => Vec::new(),
        }
    }

    /// Plans the next try while the run shows a limit.
    pub fn review(&mut self, run: &Subject, wall: Timestamp, dice: &mut Dice) -> Vec<Finding> {
        let Some(failure) = refusal(run) else { return vec![Finding::Changed(Change::LimitGone)] };
        // A try that is under way has not failed yet.
        let is_trying = run.remedies.plan() == Some(Plan::GoOn) || run.is_sheepdog_typing();
        if is_trying || run.activity.is_exiting_on_error(run.context) {
            return Vec::new();
        }
        // A half-drawn screen does not take back the CLI's word that it will go on.
        let reading = run.display().reading();
        let has_said_so = self.episode.as_ref().is_some_and(|episode| episode.goes_on_by_itself);
        let goes_on_by_itself = reading.goes_on_by_itself || (has_said_so && reading.scene == Scene::Unknown);
        let is_news = self.meet(failure, goes_on_by_itself, run.settings(), Now { at: run.now, wall }, dice);
        Vec::from_iter(is_news.then(|| Finding::Limited(failure.message.clone())))
    }

    /// Takes a refusal, which may be one that is known already. True if it begins a wait.
    pub fn meet(
        &mut self,
        failure: &Failure,
        goes_on_by_itself: bool,
        settings: &Settings,
        now: Now,
        dice: &mut Dice,
    ) -> bool {
        let is_first = !self.is_met();
        let episode = self.episode.get_or_insert_with(|| Episode::new(now));
        let in_words = failure.reset_at.filter(|_| episode.message != failure.message);
        let is_news =
            |at: &Timestamp| Some(*at) != episode.reset_at && (*at > now.wall || episode.tries == 0);
        if let Some(at) = self.stated_reset.or(in_words).filter(is_news) {
            // A time that is given to the minute has lost its seconds, so the whole of that minute is added.
            let is_to_the_minute = self.stated_reset.is_none() && at.as_second() % 60 == 0;
            let rest = if is_to_the_minute { Duration::from_mins(1) } else { Duration::ZERO };
            episode.reset_at = Some(at);
            episode.next_try = after(at, rest + dice.jitter(MARGIN));
        }
        episode.message.clone_from(&failure.message);
        episode.goes_on_by_itself = goes_on_by_itself;
        episode.is_too_long =
            settings.limit_wait.is_some_and(|most| episode.next_try > after(episode.began, most));
        is_first && !episode.is_too_long
    }

    /// The alert for a wait that has turned out to be long. It is returned once.
    pub fn take_long_wait(&mut self) -> Option<String> {
        let episode = self.episode.as_mut().filter(|it| !it.is_told_of && !it.is_too_long)?;
        episode.is_told_of = episode.next_try > after(episode.began, LONG_WAIT);
        episode.is_told_of.then(|| format!("its usage limit lasts over six hours: {}", episode.message))
    }

    /// Counts a try and plans the next. Returns why there is a try now.
    pub fn count_try(&mut self, wall: Timestamp) -> String {
        let Some(episode) = &mut self.episode else { return String::new() };
        episode.tries += 1;
        let has_reset = episode.reset_at.take().is_some();
        // A stated reset that has only just passed gets the shortest wait again.
        episode.blind_tries = if has_reset { 0 } else { episode.blind_tries + 1 };
        let wait = BLIND_WAITS[episode.blind_tries.min(BLIND_WAITS.len() - 1)];
        episode.next_try = after(wall, Duration::from_mins(wait));
        format!("its usage limit {} reset", if has_reset { "has" } else { "may have" })
    }

    pub fn go_on(&mut self, wall: Timestamp) -> Vec<Finding> {
        vec![Finding::Needs(Plan::GoOn, Case::new("limited", self.count_try(wall)))]
    }
}

impl Episode {
    fn new(now: Now) -> Self {
        Self {
            began: now.wall,
            message: String::new(),
            reset_at: None,
            next_try: after(now.wall, Duration::from_mins(BLIND_WAITS[0])),
            tries: 0,
            blind_tries: 0,
            goes_on_by_itself: false,
            is_too_long: false,
            is_told_of: false,
            clocks: (now.at, now.wall),
        }
    }
}

/// Some CLIs wait a limit out within their turn, and only count down to their next try.
pub fn distant_retry(wait: Duration) -> Finding {
    let message = format!("it has put its next request off by {}, as at a usage limit", show_length(wait));
    Finding::WorthTellingAs(if wait > LONG_WAIT { Topic::NeedsYou } else { Topic::Limited }, message)
}

/// The limit that the run is at. A CLI that goes on by itself may look busy before any hook says so.
fn refusal<'a>(run: &Subject<'a>) -> Option<&'a Failure> {
    run.failure().filter(|it| it.kind == FailureKind::Limit && run.display().reading().scene != Scene::Busy)
}

fn after(time: Timestamp, length: Duration) -> Timestamp {
    time.checked_add(length).unwrap_or(Timestamp::MAX)
}
