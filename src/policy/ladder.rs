//! From a missed deadline to a remedy: evidence first, then the smallest fix not yet tried.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::conversation::Wish;
use super::ends::Intent;
use super::life::{Life, Step};
use super::run::Run;
use super::{Action, Failure, FailureKind, Moment};
use crate::model::units::show_length;
use crate::model::{Answerer, Fact, Phase, Remedy, Topic, Trouble};
use crate::protocol::keeper::{Evidence, Halt};

/// A remedy waits no longer than this for its evidence.
const CAPTURE_PATIENCE: Duration = Duration::from_secs(25);

/// A remedy that has been held for longer takes its evidence anew, which also finds a debugger.
const FRESH_EVIDENCE: Duration = Duration::from_secs(90);

/// How often a run that is being debugged is looked at again.
const DEBUGGER_PATIENCE: Duration = Duration::from_mins(5);

/// The waits before each nudge after an API error, in seconds. After the last comes a restart.
const ERROR_WAITS: [u64; 5] = [5, 15, 30, 60, 120];

pub(super) fn error_wait(tries: usize) -> Duration {
    Duration::from_secs(ERROR_WAITS[tries.min(ERROR_WAITS.len() - 1)])
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ladder {
    /// Nudges since the last progress.
    pub rung: usize,
    pub pending: Option<Pending>,
    /// The captures that are under way, and when to stop waiting for each.
    captures: Vec<(u64, Moment)>,
    /// How long to leave an API error alone.
    error_wait: Option<Duration>,
    /// The present wait has had its warning.
    pub warned: bool,
    /// When evidence last showed a debugger.
    traced_at: Option<Moment>,
}

/// A remedy that has been decided on, and waits for its evidence or for a safe moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Pending {
    pub plan: Plan,
    pub why: String,
    /// What a person has been told that it is held back by.
    held_by: Option<String>,
    /// When its evidence was asked for.
    #[serde(default)]
    captured_at: Moment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Plan {
    /// Interrupt it if it is busy, then ask it to go on.
    Nudge,
    /// Have it try again after a usage limit.
    GoOn,
    /// Interrupt it, and tell it what it repeats.
    Unloop,
    /// Interrupt it, and leave it to a person.
    Halt,
    /// End a headless run that has given its result.
    Dismiss,
    Restart(Wish),
    /// Restart it for the memory that it holds, which progress does not excuse.
    Shed,
    Continue,
    Kill,
    /// A kill that a person ordered.
    Recover,
    OutOfTime,
    /// Stop an agent that nobody can reach.
    Close,
}

impl Plan {
    /// Whether holding it back leaves the work at a standstill that only a person can end, and that they
    /// do not know of.
    fn awaits_person(&self, life: &Life) -> bool {
        let is_known = life.paused.is_some() || life.phase == Phase::NeedsYou;
        match self {
            _ if is_known || life.spec.watched => false,
            Self::Close | Self::Shed => false,
            // A cooldown passes.
            Self::Kill => !life.settings().recover,
            _ => true,
        }
    }

    /// Whether a person has decided on it, so that nothing holds it back.
    pub fn is_ordered(&self) -> bool {
        matches!(self, Self::Recover | Self::OutOfTime)
    }
}

impl Ladder {
    pub fn debugged_until(&self) -> Option<Moment> {
        self.traced_at.map(|at| at + DEBUGGER_PATIENCE)
    }

    pub fn capture_due(&self) -> Option<Moment> {
        self.captures.iter().map(|(_, due)| *due).min()
    }

    pub fn stop_waiting_for_captures(&mut self, now: Moment) {
        self.captures.retain(|(_, due)| *due > now);
    }
}

impl Run {
    /// The setting that bounds the present wait, and its length.
    pub fn timeout(&self, life: &Life) -> Option<(&'static str, Duration)> {
        let settings = life.settings();
        let (name, length) = match life.phase {
            Phase::Working if !life.traits.converses => ("silence_timeout", settings.silence_timeout),
            Phase::Thinking if self.may_be_in_tool(life) => ("tool_timeout", settings.tool_timeout),
            Phase::Thinking => ("thinking_timeout", settings.thinking_timeout),
            Phase::Compacting => ("compact_timeout", settings.compact_timeout),
            Phase::Tool | Phase::Working => ("tool_timeout", settings.tool_timeout),
            // A nudge that began no turn has not worked either.
            Phase::Idle if self.ladder.rung > 0 && life.trouble == Some(Trouble::Stalled) => {
                ("thinking_timeout", settings.thinking_timeout)
            }
            _ => return None,
        };
        Some((name, length?))
    }

    fn is_watched(&self, life: &Life) -> bool {
        self.ladder.pending.is_none() && !self.is_in_doubt(life) && !self.work.is_unsettled()
    }

    pub fn stall_due(&self, life: &Life) -> Option<Moment> {
        let (_, length) = self.timeout(life).filter(|_| self.is_watched(life))?;
        let due = self.work.waiting_since.max(self.work.excused_until) + length;
        Some(due.max(self.receiving_until(life).unwrap_or_default()))
    }

    pub fn warning_due(&self, life: &Life) -> Option<Moment> {
        let applies = life.traits.converses && matches!(life.phase, Phase::Tool | Phase::Working);
        let length = life.settings().tool_warn.filter(|_| applies && !self.ladder.warned)?;
        Some(self.work.waiting_since + length)
    }

    pub fn start_due(&self, life: &Life) -> Option<Moment> {
        let length = life.settings().start_timeout.filter(|_| life.phase == Phase::Starting)?;
        Some((self.work.waiting_since + length).max(self.work.excused_until))
    }

    pub fn retry_due(&self, life: &Life) -> Option<Moment> {
        let wait = self.ladder.error_wait.filter(|_| self.is_watched(life) && !self.typing.is_nudging())?;
        Some(self.work.waiting_since + wait)
    }

    /// What is tried when the present deadline passes.
    pub fn next_plan(&self, life: &Life) -> Plan {
        let (nudges, wish) = match self.failure(life).map(|failure| failure.kind) {
            // Some CLIs make room when they are next prompted, which would save the history.
            Some(FailureKind::ContextFull) => (1, Wish::Salvage),
            _ if life.trouble == Some(Trouble::Errored) => (ERROR_WAITS.len(), Wish::Resume(None)),
            _ => (1, Wish::Resume(None)),
        };
        if life.has_keyboard() && self.ladder.rung < nudges { Plan::Nudge } else { Plan::Restart(wish) }
    }

    /// Whether a remedy is waiting for something that a person has been told of.
    pub fn is_held_back(&self) -> bool {
        self.ladder.pending.as_ref().is_some_and(|pending| pending.held_by.is_some())
    }

    /// What is wrong, and why nothing is done about it.
    pub fn hindrance(&self) -> Option<String> {
        let Pending { why, held_by, .. } = self.ladder.pending.as_ref()?;
        Some(format!("{why}; no remedy is applied, because {}", held_by.as_ref()?))
    }

    fn waited(&self, step: &Step) -> String {
        let length = show_length(step.now - self.work.waiting_since);
        match (step.life.phase, self.detail(step.life.phase, step.life)) {
            (Phase::Tool, Some(tool)) => format!("`{tool}` has run for {length}"),
            (Phase::Working, _) if !step.life.traits.converses => format!("no output for {length}"),
            (phase, _) => format!("no progress for {length} while {phase}"),
        }
    }

    pub fn stall(&mut self, step: &mut Step) {
        let why = self.waited(step);
        step.find_trouble(Trouble::Stalled, &why);
        if step.life.phase == Phase::Thinking {
            step.note_outage(Trouble::Stalled, &why);
        }
        self.typing.call_off();
        self.escalate("stalled", why, step);
    }

    pub fn retry(&mut self, step: &mut Step) {
        let why = self.failure(step.life).map(Failure::clause).unwrap_or_default();
        self.ladder.error_wait = None;
        self.escalate("errored", why, step);
    }

    fn escalate(&mut self, reason: &'static str, why: String, step: &mut Step) {
        let plan = self.next_plan(step.life);
        // A dump pauses the process, so it is kept for when the process is about to be lost.
        let dump = plan != Plan::Nudge;
        self.propose(plan, reason, why, dump, step);
    }

    pub fn warn(&mut self, step: &mut Step) {
        let why = self.waited(step);
        self.ladder.warned = true;
        self.capture("slow", &why, false, step);
        step.alert(Topic::Trouble, why);
    }

    pub fn start_overdue(&mut self, step: &mut Step) {
        let why = format!("it has not come up in {}", show_length(step.now - self.work.waiting_since));
        (self.work.started, self.owed_prompt) = (true, None);
        step.alert(Topic::Trouble, &why);
        match self.resumed && !self.work.began {
            true => self.propose(Plan::Restart(Wish::Salvage), "slow_start", why, true, step),
            false => self.capture("slow_start", &why, false, step),
        }
    }

    pub fn run_out(&mut self, why: String, step: &mut Step) {
        self.propose(Plan::OutOfTime, "max_runtime", why, true, step);
    }

    pub fn recover(&mut self, step: &mut Step) {
        self.propose(Plan::Recover, "requested", "a person asked for it".into(), true, step);
    }

    pub fn propose(&mut self, plan: Plan, reason: &'static str, why: String, dump: bool, step: &mut Step) {
        // Evidence is not taken again and again of a run that a person is looking into.
        let traced_at = self.ladder.traced_at.filter(|_| self.is_debugged(step.now) && !plan.is_ordered());
        // One that is being taken is as fresh as a new one.
        if !self.is_capturing() && traced_at.is_none() {
            self.capture(reason, &why, dump, step);
        }
        let captured_at = traced_at.unwrap_or(step.now);
        self.ladder.pending = Some(Pending { plan, why, held_by: None, captured_at });
    }

    pub fn capture(&mut self, reason: &'static str, why: &str, dump: bool, step: &mut Step) {
        let ticket = step.ticket();
        self.ladder.captures.push((ticket, step.now + CAPTURE_PATIENCE));
        step.actions.push(Action::Capture { ticket, reason, why: why.into(), dump });
    }

    fn is_debugged(&self, now: Moment) -> bool {
        self.ladder.debugged_until().is_some_and(|until| now < until)
    }

    pub fn is_capturing(&self) -> bool {
        !self.ladder.captures.is_empty()
    }

    pub fn captured(&mut self, ticket: u64, dumped: bool, traced: bool, step: &mut Step) {
        let Some((_, due)) = self.ladder.captures.iter_mut().find(|(held, _)| *held == ticket) else {
            return;
        };
        // The remedy follows on a timer, so that news which is waiting behind this report is heard first.
        *due = step.now;
        self.ladder.traced_at = traced.then_some(step.now);
        if dumped && step.life.probes.misses > 0 {
            self.probing.note_dump();
        }
        if traced && self.ladder.pending.take_if(|pending| !pending.plan.is_ordered()).is_some() {
            self.acquit("a debugger is attached, so it is left alone", step);
        }
    }

    /// Starts afresh with a run that has shown progress: no trouble, no nudges spent, a full deadline.
    pub fn forgive(&mut self, why: &str, step: &mut Step) {
        self.work.waiting_since = step.now;
        (self.ladder.rung, self.ladder.warned, self.ladder.error_wait) = (0, false, None);
        self.ladder.pending.take_if(|pending| {
            matches!(pending.plan, Plan::Nudge | Plan::GoOn | Plan::Dismiss | Plan::Restart(_))
        });
        self.typing.drop_nudge(step.now);
        if matches!(step.life.trouble, Some(Trouble::Stalled | Trouble::Errored)) {
            step.clear_trouble(why);
        }
    }

    /// Like [`Self::forgive`], and forgets missed probes too.
    pub fn acquit(&mut self, why: &str, step: &mut Step) {
        self.forgive(why, step);
        self.restart_clocks(step);
        self.ladder.pending.take_if(|pending| matches!(pending.plan, Plan::Continue | Plan::Kill));
        step.life.probes.misses = 0;
        step.clear_trouble(why);
    }

    pub fn person_typed(&mut self, step: &mut Step) {
        self.owed_prompt = None;
        self.typing.call_off();
        if self.ladder.rung > 0 {
            self.forgive("a person has taken over", step);
        }
    }

    /// Notices trouble that has come or gone by itself, and applies the pending remedy if it may be.
    pub fn climb(&mut self, step: &mut Step) {
        self.review(step);
        let Some(Pending { plan, why, held_by, captured_at }) = self.ladder.pending.clone() else { return };
        let is_for_outage = matches!(plan, Plan::Nudge | Plan::Restart(_));
        let awaits_turn = is_for_outage && step.life.released_at().is_none_or(|at| step.now < at);
        if self.is_capturing() || self.typing.is_writing() || awaits_turn {
            return;
        }
        if self.is_debugged(step.now) && !plan.is_ordered() {
            return;
        }
        if let Some(obstacle) = self.obstacle(&plan, step.life, step.now) {
            // An alert that is put off lapses with the phase, and this one must not.
            if held_by.is_none()
                && self.typing.is_informed
                && self.sign_of_typing(step.life, step.now).is_none()
            {
                let on = if plan.awaits_person(step.life) { Topic::NeedsYou } else { Topic::Trouble };
                self.ladder.pending = Some(Pending { plan, why, held_by: Some(obstacle), captured_at });
                step.alert(on, self.hindrance().unwrap_or_default());
            }
            return;
        }
        if step.now - captured_at > FRESH_EVIDENCE {
            self.capture(step.life.trouble.map_or("held", Trouble::word), &why, false, step);
            self.ladder.pending = Some(Pending { plan, why, held_by, captured_at: step.now });
            return;
        }
        match plan {
            // It stays pending until its first keystroke has been accepted.
            Plan::Nudge => self.begin_nudge(why, step),
            Plan::GoOn if let Some(option) = self.way_on() => {
                self.ladder.pending = None;
                step.remedy(Remedy::Continue, why);
                self.begin_choice(option, Answerer::Sheepdog, step);
            }
            Plan::GoOn => self.begin_nudge(why, step),
            Plan::Unloop => self.unloop(why, step),
            Plan::Halt => self.halt(why, step),
            Plan::Dismiss => {
                step.remedy(Remedy::Kill, why);
                self.end(Intent::Dismiss, step);
            }
            Plan::Restart(wish) => self.end(Intent::Recover { wish, why }, step),
            Plan::Shed => self.end(Intent::Recover { wish: Wish::Resume(None), why }, step),
            Plan::OutOfTime => self.end(Intent::OutOfTime { why }, step),
            Plan::Close => self.end(Intent::Close { why }, step),
            Plan::Continue => {
                self.ladder.pending = None;
                step.remedy(Remedy::Continue, "a signal had stopped it");
                self.continue_process(step);
            }
            Plan::Kill | Plan::Recover => {
                step.note_forced_kill();
                step.remedy(Remedy::Kill, &why);
                let wish = Wish::Resume(None);
                self.end(
                    if plan == Plan::Kill {
                        Intent::Recover { wish, why }
                    } else {
                        Intent::Replace { wish, why }
                    },
                    step,
                );
            }
        }
    }

    fn review(&mut self, step: &mut Step) {
        let phase = step.life.phase;
        let may_pass = |kind| matches!(kind, FailureKind::Transient | FailureKind::ContextFull);
        let error = self.failure(step.life).filter(|failure| may_pass(failure.kind) && phase == Phase::Idle);
        let is_in_hand =
            self.ladder.error_wait.is_some() || self.ladder.pending.is_some() || self.typing.is_nudging();
        match (error, step.life.trouble) {
            (_, Some(Trouble::Frozen)) => {}
            // A headless CLI exits on such an error, and its end is judged instead.
            _ if step.life.traits.headless && self.result.is_some() => {}
            (Some(error), _) if !is_in_hand && !step.life.traits.headless => {
                step.find_trouble(Trouble::Errored, &error.message);
                // A screen may show the error only after the turn has been taken for complete.
                step.life.conversation.cut_short = true;
                if error.kind == FailureKind::Transient {
                    step.note_outage(Trouble::Errored, &error.message);
                }
                self.ladder.error_wait = Some(step.jitter(error_wait(self.ladder.rung)));
            }
            (None, Some(Trouble::Stalled | Trouble::Errored)) => {
                self.ladder.error_wait = None;
                // Somebody else has set it going, so what was meant for its error would cut a turn short.
                let is_going = phase.is_busy() && step.life.trouble == Some(Trouble::Errored);
                self.ladder
                    .pending
                    .take_if(|it| is_going && matches!(it.plan, Plan::Nudge | Plan::Restart(_)));
                let moved_on = !phase.is_busy() || step.life.trouble == Some(Trouble::Errored);
                if matches!(phase, Phase::NeedsYou | Phase::Limited)
                    || (moved_on && self.ladder.rung == 0 && !self.typing.is_nudging())
                {
                    self.typing.call_off();
                    self.forgive(&format!("it is {phase} now"), step);
                }
            }
            _ => {}
        }
    }

    /// Why a remedy has to wait, if it does.
    pub fn obstacle(&self, plan: &Plan, life: &Life, now: Moment) -> Option<String> {
        let restraint = life.restraint().map(String::from);
        match plan {
            Plan::Recover | Plan::OutOfTime => None,
            _ if self.vitals.halt == Some(Halt::Person) => Some("a person has suspended it".into()),
            Plan::Continue | Plan::Close | Plan::Dismiss => restraint,
            Plan::Kill => restraint.or_else(|| Self::cooldown(life, now)),
            Plan::GoOn if self.way_on().is_some() => {
                restraint.or_else(|| self.sign_of_typing(life, now).map(String::from))
            }
            Plan::Unloop | Plan::Halt if !life.has_keyboard() => restraint,
            Plan::Nudge | Plan::GoOn | Plan::Unloop | Plan::Halt => {
                restraint.or_else(|| self.may_begin_typing(life, now).err().map(|no| no.why))
            }
            // The menu at a usage limit waits for the reset, not for a person.
            Plan::Shed if life.phase == Phase::Limited && self.reading.dialog.is_some() => {
                restraint.or_else(|| self.sign_of_typing(life, now).map(String::from))
            }
            Plan::Restart(_) | Plan::Shed => {
                restraint.or_else(|| self.sign_of_a_person(life, now).map(|no| no.why))
            }
        }
    }
}

impl Step<'_> {
    /// Logs evidence against the run that it is of: a crash is written up after the next has started.
    pub fn log_evidence(&mut self, ticket: u64, result: &Result<Evidence, String>) {
        let crashed = self.life.write_up.take_if(|(awaited, _)| *awaited == ticket).map(|(_, run)| run);
        let fact = match result.clone() {
            Ok(Evidence { path, cause, .. }) => Fact::Evidence { path, cause },
            Err(error) => {
                Fact::Alert { on: Topic::Trouble, message: format!("evidence could not be saved: {error}") }
            }
        };
        self.actions.push(Action::Record { run: crashed.or(self.life.run.clone()), fact });
    }
}
