//! Asking a run whether it is alive, and counting the times that it does not answer.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ladder::Plan;
use super::life::{Life, Step};
use super::run::Run;
use super::{Action, Moment};
use crate::model::units::show_length;
use crate::model::{Check, Probe, Topic, Trouble, text};
use crate::protocol::keeper::{Command, Halt, Probed, Vitals};

/// A dump that fails is tried again, but not at every miss for ever.
const DUMP_ATTEMPTS: u32 = 3;

/// What is kept of probes across runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ProbeRecord {
    pub last_probe: Option<Timestamp>,
    pub last_reply: Option<Timestamp>,
    pub misses: u32,
    pub last_kill: Option<(Moment, Timestamp)>,
    pub kills: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Probing {
    /// When the latest probe was sent, or the watchdog's present window began.
    sent_at: Moment,
    ticket: u64,
    /// The latest probe has been neither answered nor counted as a miss.
    is_out: bool,
    /// It has answered in this run, so its silence means something.
    pub has_answered: bool,
    /// The program itself has said that it is stuck.
    triggered: bool,
    /// A `check` is waiting for the probe that is out.
    is_checked: bool,
    has_complained: bool,
    episode: Episode,
}

/// What has been done since the last reply.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Episode {
    dumped: bool,
    dump_attempts: u32,
    /// The count of misses at which it was sent CONT.
    continued_at: Option<u32>,
}

impl Probing {
    pub fn restart_clock(&mut self, now: Moment) {
        // The first probe of a run goes out at once, so that a program is known to answer before it can hang.
        if self.ticket != 0 || self.has_answered {
            self.sent_at = now;
        }
    }

    pub fn note_dump(&mut self) {
        self.episode.dumped = true;
    }
}

impl Life {
    pub fn cooldown_ends(&self) -> Option<Moment> {
        self.probes.last_kill.map(|(at, _)| at + self.settings().kill_cooldown)
    }

    fn cooldown_left(&self, now: Moment) -> Duration {
        self.cooldown_ends().map_or(Duration::ZERO, |ends| ends - now)
    }
}

impl Run {
    /// When to send the next probe.
    pub fn probe_due(&self, life: &Life) -> Option<Moment> {
        let (settings, probing) = (life.settings(), &self.probing);
        let spaced =
            if probing.ticket == 0 { self.launched } else { probing.sent_at + settings.probe_interval };
        match settings.probe {
            _ if probing.is_out => None,
            Probe::Off | Probe::Watchdog => None,
            Probe::Redraw if self.vitals.halt == Some(Halt::Signal) || life.probes.misses > 0 => Some(spaced),
            Probe::Redraw if life.phase.is_busy() || self.vitals.unechoed => {
                let stirred = self.keys_at.filter(|_| !life.phase.is_busy()).unwrap_or_default();
                Some(spaced.max(self.output_at.max(stirred) + settings.probe_interval))
            }
            Probe::Redraw => None,
            Probe::Exec(_) | Probe::Http(_) | Probe::Tcp(_) => Some(spaced),
        }
    }

    /// When silence becomes a miss.
    pub fn reply_due(&self, life: &Life) -> Option<Moment> {
        let (sent_at, timeout) = (self.probing.sent_at.max(self.launched), life.settings().probe_timeout);
        match (&life.settings().probe, self.vitals.notified.timeout_micros) {
            (Probe::Watchdog, Some(0)) => None,
            (Probe::Watchdog, asked) => {
                let timeout = asked.map_or(timeout, Duration::from_micros).max(Duration::from_millis(10));
                Some((sent_at + timeout).max(self.work.excused_until))
            }
            _ => self.probing.is_out.then(|| sent_at + timeout),
        }
    }

    /// Whether it may be frozen, in which case it is not to be called stalled.
    pub fn is_in_doubt(&self, life: &Life) -> bool {
        let is_unanswered =
            life.probes.misses > 0 || (self.probing.is_out && life.settings().probe == Probe::Redraw);
        self.probing.has_answered && is_unanswered
    }

    pub fn send_probe(&mut self, step: &mut Step) {
        let ticket = step.ticket();
        (self.probing.ticket, self.probing.sent_at, self.probing.is_out) = (ticket, step.now, true);
        step.life.probes.last_probe = Some(step.wall);
        step.command(Command::Probe { ticket, run: self.id.clone(), probe: step.settings().probe.clone() });
    }

    pub fn check(&mut self, step: &mut Step) {
        self.probing.is_checked = true;
        match (&step.settings().probe, self.probing.has_answered && step.life.probes.misses == 0) {
            // A watchdog cannot be asked. It is judged on whether its last ping came in time.
            (Probe::Watchdog, true) => self.conclude_check(Ok(Duration::ZERO), step),
            (Probe::Watchdog, false) if step.life.probes.misses > 0 => {
                self.conclude_check(Err("no watchdog ping came in time".into()), step);
            }
            (Probe::Watchdog, false) => {}
            _ if self.probing.is_out => {}
            _ => self.send_probe(step),
        }
    }

    pub fn conclude_check(&mut self, result: Result<Duration, String>, step: &mut Step) {
        if std::mem::take(&mut self.probing.is_checked) {
            let cooldown_remaining = step.life.cooldown_left(step.now);
            step.actions.push(Action::Checked(Check {
                agent_id: step.life.spec.name.clone(),
                responded: result.is_ok(),
                response_time: result.as_ref().ok().copied(),
                consecutive_failures: step.life.probes.misses,
                at_limit: step.life.probes.misses >= step.settings().kill_after.get(),
                should_force_kill: self.is_frozen(step.life),
                in_cooldown: !cooldown_remaining.is_zero(),
                cooldown_remaining,
                error: result.err(),
            }));
        }
    }

    pub fn probed(&mut self, ticket: u64, result: Probed, step: &mut Step) {
        let is_awaited = self.probing.is_out && ticket == self.probing.ticket;
        match result {
            Probed::Answered if ticket <= self.probing.ticket => self.replied(step),
            Probed::Failed(why) if is_awaited => self.missed(why, step),
            Probed::NotSent(why) if is_awaited => {
                self.probing.is_out = false;
                if step.settings().probe != Probe::Redraw {
                    self.complain(&why, step);
                }
                self.conclude_check(Err(format!("the probe could not be sent: {why}")), step);
            }
            _ => {}
        }
    }

    pub fn look_for_replies(&mut self, before: &Vitals, step: &mut Step) {
        let (now, earlier) = (self.vitals.notified.clone(), &before.notified);
        match step.settings().probe {
            Probe::Redraw if self.vitals.output != before.output => {
                self.probing.has_answered = true;
                if self.probing.is_out || step.life.probes.misses > 0 {
                    self.replied(step);
                }
            }
            Probe::Watchdog if now.triggers != earlier.triggers => {
                (self.probing.triggered, self.probing.has_answered) = (true, true);
                step.life.probes.misses = step.life.probes.misses.max(step.settings().kill_after.get());
            }
            Probe::Watchdog if now.pings != earlier.pings && !self.probing.triggered => {
                self.replied(step);
                self.probing.sent_at = step.now;
            }
            _ => {}
        }
        if now.extensions != earlier.extensions {
            self.work.excused_until = step.now + Duration::from_micros(now.extension_micros);
        }
    }

    fn replied(&mut self, step: &mut Step) {
        let took = step.now - self.probing.sent_at.max(self.launched);
        if step.life.probes.misses > 0 {
            // The time for which it was frozen is not held against its phase.
            self.work.waiting_since = step.now;
        }
        (self.probing.is_out, self.probing.has_answered, self.probing.episode) =
            (false, true, Episode::default());
        (step.life.probes.misses, step.life.probes.last_reply) = (0, Some(step.wall));
        self.ladder.pending.take_if(|pending| matches!(pending.plan, Plan::Continue | Plan::Kill));
        if step.life.trouble == Some(Trouble::Frozen) {
            step.clear_trouble("it answered a probe");
        }
        self.conclude_check(Ok(took), step);
    }

    pub fn time_out_probe(&mut self, step: &mut Step) {
        let why = match step.settings().probe {
            Probe::Watchdog => {
                self.probing.sent_at = step.now;
                step.life.probes.last_probe = Some(step.wall);
                "no watchdog ping came in time".into()
            }
            _ => format!("no reply within {}", show_length(step.settings().probe_timeout)),
        };
        self.missed(why, step);
    }

    fn missed(&mut self, why: String, step: &mut Step) {
        self.probing.is_out = false;
        step.life.probes.misses = step.life.probes.misses.saturating_add(1);
        let (misses, settings) = (step.life.probes.misses, step.settings());
        let (is_due_a_dump, is_at_limit) =
            (misses >= settings.dump_after.get(), misses >= settings.kill_after.get());
        if is_due_a_dump && self.wants_dump() && !self.is_capturing() {
            self.probing.episode.dump_attempts += 1;
            self.capture("frozen", &self.unanswered(step.life), true, step);
        }
        if is_at_limit && !self.probing.has_answered {
            self.complain(&why, step);
        }
        self.conclude_check(Err(why), step);
    }

    fn complain(&mut self, why: &str, step: &mut Step) {
        if !std::mem::replace(&mut self.probing.has_complained, true) {
            let probe = &step.settings().probe;
            let message =
                format!("the probe `{probe}` is not working ({why}), so nothing is killed on its word");
            step.alert(Topic::Trouble, message);
        }
    }

    fn wants_dump(&self) -> bool {
        !self.probing.episode.dumped && self.probing.episode.dump_attempts < DUMP_ATTEMPTS
    }

    fn unanswered(&self, life: &Life) -> String {
        match self.probing.triggered {
            true => "it sent WATCHDOG=trigger".into(),
            false => {
                format!("{} in a row went unanswered", text::count(life.probes.misses as usize, "probe"))
            }
        }
    }

    pub fn is_frozen(&self, life: &Life) -> bool {
        let is_probed = life.settings().probe != Probe::Off;
        is_probed && self.probing.has_answered && life.probes.misses >= life.settings().kill_after.get()
    }

    /// Proposes the next remedy for a frozen run.
    pub fn judge_probes(&mut self, step: &mut Step) {
        // Any other remedy may be waiting for something that a frozen run will never do.
        let is_in_hand = self.ladder.pending.as_ref().is_some_and(|it| {
            matches!(it.plan, Plan::Continue | Plan::Kill | Plan::Recover | Plan::OutOfTime | Plan::Dismiss)
        });
        if !self.is_frozen(step.life) || is_in_hand {
            return;
        }
        let why = self.unanswered(step.life);
        step.find_trouble(Trouble::Frozen, &why);
        let plan = match self.probing.episode.continued_at {
            None if self.vitals.halt == Some(Halt::Signal) => Plan::Continue,
            Some(misses) if misses == step.life.probes.misses => return,
            _ => Plan::Kill,
        };
        self.propose(plan, "frozen", why, !self.probing.episode.dumped, step);
    }

    pub fn continue_process(&mut self, step: &mut Step) {
        self.probing.episode.continued_at = Some(step.life.probes.misses);
        // The probe that is out gets its full time from here.
        self.probing.sent_at = step.now;
        step.command(Command::Continue { run: self.id.clone() });
    }

    /// Why a forced kill has to wait, if it does.
    pub fn cooldown(life: &Life, now: Moment) -> Option<String> {
        let left = Some(life.cooldown_left(now)).filter(|left| !left.is_zero());
        left.map(|left| format!("it was killed recently, and the cooldown has {} to go", show_length(left)))
    }
}

impl Step<'_> {
    pub fn note_forced_kill(&mut self) {
        let probes = &mut self.life.probes;
        (probes.misses, probes.last_kill, probes.kills) = (0, Some((self.now, self.wall)), probes.kills + 1);
    }
}
