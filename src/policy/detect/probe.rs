//! Asking a run whether it is alive, and counting the times that it does not answer.

use std::time::Duration;

use jiff::Timestamp;

use super::Finding;
use crate::model::units::show_length;
use crate::model::{Check, Probe, Settings, Trouble, text};
use crate::policy::Moment;
use crate::policy::record::stored_as;
use crate::policy::remedy::{Case, Change, Plan};
use crate::policy::subject::Subject;
use crate::protocol::keeper::{Halt, Probed, Vitals};

/// A dump that fails is tried again, but not at every miss for ever.
const DUMP_ATTEMPTS: u32 = 3;

const LEAST_WATCHDOG_TIMEOUT: Duration = Duration::from_millis(10);

const NO_PING: &str = "no watchdog ping came in time";

#[derive(Clone, Debug, Default)]
pub struct Prober {
    history: History,
    present: PresentRun,
}

/// What is kept across runs, and shown in `status`.
#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    pub last_probe: Option<Timestamp>,
    pub last_reply: Option<Timestamp>,
    /// Probes in a row that went unanswered.
    pub misses: u32,
    pub last_kill: Option<(Moment, Timestamp)>,
    pub kills: u32,
}

#[derive(Clone, Debug, Default)]
struct PresentRun {
    /// When the latest probe was sent, or the watchdog's present window began.
    sent_at: Moment,
    /// 0 until the first probe.
    ticket: u64,
    /// The latest probe has been neither answered nor counted as a miss.
    is_out: bool,
    /// The run has answered at least once, so its silence means something.
    has_answered: bool,
    /// The program itself has said that it is stuck.
    is_triggered: bool,
    /// A person's `check` is waiting for the outcome of a probe.
    is_checked: bool,
    has_complained: bool,
    silence: Silence,
}

/// What has been done since the last reply.
#[derive(Clone, Debug, Default)]
struct Silence {
    has_dump: bool,
    dump_attempts: u32,
    /// The count of misses at which the process was sent CONT.
    continued_at: Option<u32>,
}

stored_as!(struct Prober => Prober { history, present });
stored_as!(struct History => ProbeHistory { last_probe, last_reply, misses, last_kill, kills });
stored_as!(struct PresentRun => ProbedRun {
    sent_at, ticket, is_out, has_answered, is_triggered, is_checked, has_complained, silence,
});
stored_as!(struct Silence => Silence { has_dump, dump_attempts, continued_at });

impl Prober {
    pub fn history(&self) -> History {
        self.history
    }

    pub fn has_answered(&self) -> bool {
        self.present.has_answered
    }

    /// Whether the run may be frozen, in which case it is not to be called stalled.
    pub fn is_in_doubt(&self, settings: &Settings) -> bool {
        let is_unanswered =
            self.history.misses > 0 || (self.present.is_out && settings.probe == Probe::Redraw);
        self.present.has_answered && is_unanswered
    }

    /// Whether the run has drawn nothing since the last key, and a probe will settle what that means.
    pub fn will_settle_echo(&self, run: &Subject) -> bool {
        let is_probed = run.settings().probe == Probe::Redraw && self.present.has_answered;
        run.display().vitals().unechoed && is_probed && run.context.restraint().is_none()
    }

    fn is_frozen(&self, settings: &Settings) -> bool {
        settings.probe != Probe::Off && self.present.has_answered && self.is_at_limit(settings)
    }

    fn is_at_limit(&self, settings: &Settings) -> bool {
        self.history.misses >= settings.kill_after.get()
    }

    pub fn cooldown_ends(&self, settings: &Settings) -> Option<Moment> {
        self.history.last_kill.map(|(at, _)| at + settings.kill_cooldown)
    }

    /// Why a forced kill has to wait, if it does.
    pub fn cooldown(&self, settings: &Settings, now: Moment) -> Option<String> {
        let left = self.cooldown_ends(settings).filter(|ends| *ends > now)? - now;
        Some(format!("it was killed recently, and the cooldown has {} to go", show_length(left)))
    }

    /// When to send the next probe.
    pub fn probe_due(&self, run: &Subject) -> Option<Moment> {
        let (interval, display, present) = (run.settings().probe_interval, run.display(), &self.present);
        let spaced = if present.ticket == 0 { run.lifecycle.launched() } else { present.sent_at + interval };
        match run.settings().probe {
            _ if present.is_out => None,
            Probe::Off | Probe::Watchdog => None,
            Probe::Redraw if display.vitals().halt == Some(Halt::Signal) || self.history.misses > 0 => {
                Some(spaced)
            }
            Probe::Redraw if run.phase().is_busy() || display.vitals().unechoed => {
                let typed_at = display.keys_at().filter(|_| !run.phase().is_busy()).unwrap_or_default();
                Some(spaced.max(display.output_at().max(typed_at) + interval))
            }
            Probe::Redraw => None,
            Probe::Exec(_) | Probe::Http(_) | Probe::Tcp(_) => Some(spaced),
        }
    }

    /// When silence becomes a miss.
    pub fn reply_due(&self, run: &Subject) -> Option<Moment> {
        let timeout = run.settings().probe_timeout;
        match (&run.settings().probe, run.display().vitals().notified.timeout_micros) {
            (Probe::Watchdog, Some(0)) => None,
            (Probe::Watchdog, asked) => {
                let timeout = asked.map_or(timeout, Duration::from_micros).max(LEAST_WATCHDOG_TIMEOUT);
                Some((self.asked_at(run) + timeout).max(run.activity.clock().excused_until()))
            }
            _ => self.present.is_out.then(|| self.asked_at(run) + timeout),
        }
    }

    fn asked_at(&self, run: &Subject) -> Moment {
        self.present.sent_at.max(run.lifecycle.launched())
    }

    pub fn begin_run(&mut self) {
        self.forget_misses();
        self.present = PresentRun::default();
    }

    pub fn forget_misses(&mut self) {
        self.history.misses = 0;
    }

    pub fn restart_clock(&mut self, now: Moment) {
        // The first probe of a run goes out at once, so that a program is known to answer before it can hang.
        if self.present.ticket != 0 || self.present.has_answered {
            self.present.sent_at = now;
        }
    }

    pub fn note_sent(&mut self, ticket: u64, now: Moment, wall: Timestamp) {
        self.present.ticket = ticket;
        self.present.sent_at = now;
        self.present.is_out = true;
        self.history.last_probe = Some(wall);
    }

    pub fn note_dump(&mut self) {
        self.present.silence.has_dump |= self.history.misses > 0;
    }

    pub fn note_continued(&mut self, now: Moment) {
        self.present.silence.continued_at = Some(self.history.misses);
        // The probe that is out gets its full time from here.
        self.present.sent_at = now;
    }

    pub fn note_kill(&mut self, now: Moment, wall: Timestamp) {
        self.history.misses = 0;
        self.history.last_kill = Some((now, wall));
        self.history.kills += 1;
    }

    /// Takes a person's `check`. A watchdog cannot be asked, so it is judged on whether its last ping was in time.
    pub fn begin_check(&mut self, run: &Subject) -> Vec<Finding> {
        self.present.is_checked = true;
        match run.settings().probe {
            Probe::Watchdog if self.history.misses > 0 => self.end_check(Err(NO_PING.into()), run),
            Probe::Watchdog if self.present.has_answered => self.end_check(Ok(Duration::ZERO), run),
            _ => Vec::new(),
        }
    }

    /// Whether a `check` needs a probe sent.
    pub fn has_none_out(&self, settings: &Settings) -> bool {
        settings.probe != Probe::Watchdog && !self.present.is_out
    }

    /// Answers a `check`, if one is waiting.
    pub fn end_check(&mut self, result: Result<Duration, String>, run: &Subject) -> Vec<Finding> {
        if !std::mem::take(&mut self.present.is_checked) {
            return Vec::new();
        }
        let cooldown_remaining = self.cooldown_ends(run.settings()).unwrap_or_default() - run.now;
        vec![Finding::Checked(Check {
            agent_id: run.context.spec().name.clone(),
            responded: result.is_ok(),
            response_time: result.as_ref().ok().copied(),
            consecutive_failures: self.history.misses,
            at_limit: self.is_at_limit(run.settings()),
            should_force_kill: self.is_frozen(run.settings()),
            in_cooldown: !cooldown_remaining.is_zero(),
            cooldown_remaining,
            error: result.err(),
        })]
    }

    /// Takes the keeper's report on a probe.
    pub fn take_report(
        &mut self,
        ticket: u64,
        result: Probed,
        run: &Subject,
        wall: Timestamp,
    ) -> Vec<Finding> {
        let is_awaited = self.present.is_out && ticket == self.present.ticket;
        match result {
            Probed::Answered if ticket <= self.present.ticket => self.count_reply(run, wall),
            Probed::Failed(why) if is_awaited => self.count_miss(why, run),
            Probed::NotSent(why) if is_awaited => {
                self.present.is_out = false;
                let mut findings = Vec::new();
                if run.settings().probe != Probe::Redraw {
                    findings.extend(self.warn_of_probe(&why, run));
                }
                findings.extend(self.end_check(Err(format!("the probe could not be sent: {why}")), run));
                findings
            }
            _ => Vec::new(),
        }
    }

    /// A redraw and a watchdog's ping show only in a snapshot.
    pub fn take_snapshot(&mut self, before: &Vitals, run: &Subject, wall: Timestamp) -> Vec<Finding> {
        let (vitals, mut findings) = (run.display().vitals(), Vec::new());
        match run.settings().probe {
            Probe::Redraw if vitals.output != before.output => {
                self.present.has_answered = true;
                if self.present.is_out || self.history.misses > 0 {
                    findings = self.count_reply(run, wall);
                }
            }
            Probe::Watchdog if vitals.notified.triggers != before.notified.triggers => {
                self.present.is_triggered = true;
                self.present.has_answered = true;
                self.history.misses = self.history.misses.max(run.settings().kill_after.get());
            }
            Probe::Watchdog
                if vitals.notified.pings != before.notified.pings && !self.present.is_triggered =>
            {
                findings = self.count_reply(run, wall);
                self.present.sent_at = run.now;
            }
            _ => {}
        }
        findings
    }

    pub fn time_out(&mut self, run: &Subject, wall: Timestamp) -> Vec<Finding> {
        if run.settings().probe != Probe::Watchdog {
            return self
                .count_miss(format!("no reply within {}", show_length(run.settings().probe_timeout)), run);
        }
        self.present.sent_at = run.now;
        self.history.last_probe = Some(wall);
        self.count_miss(NO_PING.into(), run)
    }

    /// Finds a frozen run, and the next remedy for it.
    pub fn review(&self, run: &Subject) -> Vec<Finding> {
        let has_remedy = !run.remedies.is_free() && !run.remedies.would_cancel(Change::Frozen);
        if !self.is_frozen(run.settings()) || has_remedy {
            return Vec::new();
        }
        let plan = match self.present.silence.continued_at {
            None if run.display().vitals().halt == Some(Halt::Signal) => Some(Plan::Continue),
            // The run has had CONT, and has until its next miss to answer.
            Some(misses) if misses == self.history.misses => None,
            _ => Some(Plan::Kill),
        };
        let case = Case::new("frozen", self.describe_silence()).with_dump(!self.present.silence.has_dump);
        let mut findings = vec![Finding::Trouble(Trouble::Frozen, self.describe_silence())];
        findings.extend(plan.map(|plan| Finding::Needs(plan, case)));
        findings
    }

    fn count_reply(&mut self, run: &Subject, wall: Timestamp) -> Vec<Finding> {
        let mut findings = vec![
            Finding::Changed(Change::ProbeAnswered),
            Finding::TroubleOver(Trouble::Frozen, "it answered a probe"),
        ];
        if self.history.misses > 0 {
            findings.push(Finding::Excused);
        }
        self.present.is_out = false;
        self.present.has_answered = true;
        self.present.silence = Silence::default();
        self.history.misses = 0;
        self.history.last_reply = Some(wall);
        findings.extend(self.end_check(Ok(run.now - self.asked_at(run)), run));
        findings
    }

    fn count_miss(&mut self, why: String, run: &Subject) -> Vec<Finding> {
        self.present.is_out = false;
        self.history.misses = self.history.misses.saturating_add(1);
        let mut findings = Vec::new();
        let silence = &mut self.present.silence;
        let wants_dump = !silence.has_dump && silence.dump_attempts < DUMP_ATTEMPTS;
        let is_due_a_dump = self.history.misses >= run.settings().dump_after.get();
        if is_due_a_dump && wants_dump && !run.remedies.captures().is_busy() {
            silence.dump_attempts += 1;
            findings.push(Finding::WorthSaving(Case::new("frozen", self.describe_silence()).with_dump(true)));
        }
        if self.is_at_limit(run.settings()) && !self.present.has_answered {
            findings.extend(self.warn_of_probe(&why, run));
        }
        findings.extend(self.end_check(Err(why), run));
        findings
    }

    /// Says once in a run that the probe itself is at fault.
    fn warn_of_probe(&mut self, why: &str, run: &Subject) -> Option<Finding> {
        let probe = &run.settings().probe;
        let message = format!("the probe `{probe}` is not working ({why}), so nothing is killed on its word");
        (!std::mem::replace(&mut self.present.has_complained, true)).then_some(Finding::WorthTelling(message))
    }

    fn describe_silence(&self) -> String {
        if self.present.is_triggered {
            "it sent WATCHDOG=trigger".into()
        } else {
            format!("{} in a row went unanswered", text::count(self.history.misses as usize, "probe"))
        }
    }
}
