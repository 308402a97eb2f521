//! How runs begin and end: what is a quit, what is a crash, and when to give up.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::Stage;
use super::conversation::Wish;
use super::life::Step;
use super::run::Run;
use super::{Action, FailureKind, Moment, Opening};
use crate::model::units::show_length;
use crate::model::{Exit, Fact, Identity, Leftover, Phase, Remedy, Restart, RunId, Trouble, text};
use crate::protocol::keeper::{Command, Farewell, NotStarted};

/// An exit this soon after a person's key is that person's doing.
const QUIT_WINDOW: Duration = Duration::from_secs(5);

/// After this many restarts with no turn completed, the conversation itself is the suspect.
const FRUITLESS_RESTARTS: u32 = 2;

/// The exit code of `run` at a time limit.
const TIMED_OUT: i32 = 124;

/// Why sheepdog is ending a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Intent {
    Stop {
        why: String,
    },
    /// Start another at once, outside the budget: a person or a reboot is behind it.
    Replace {
        wish: Wish,
        why: String,
    },
    /// A remedy, which the restart setting and the budget decide on like a crash.
    Recover {
        wish: Wish,
        why: String,
    },
    /// It is unreachable.
    Close {
        why: String,
    },
    OutOfTime {
        why: String,
    },
}

/// How a run's main process ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct End {
    pub exit: Exit,
    pub after_keys: bool,
    pub fed: bool,
}

impl End {
    pub fn new(exit: Exit, since_keys: Option<Duration>, fed: bool) -> Self {
        Self { exit, after_keys: since_keys.is_some_and(|since| since <= QUIT_WINDOW), fed }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Budget {
    /// Since a person started it.
    pub total: u32,
    /// The restarts that are still within the window.
    recent: Vec<Moment>,
    /// Restarts since a turn was last completed,
    fruitless: u32,
    /// and whether one of those was a fresh start.
    salvaged: bool,
}

impl Budget {
    pub fn bore_fruit(&mut self) {
        (self.fruitless, self.salvaged) = (0, false);
    }
}

/// What an end calls for.
enum Verdict {
    Final(Phase, String),
    Again { wish: Wish, why: String, crashed: bool },
}

impl Stage {
    pub fn launch(&mut self, wish: Wish, first: bool, step: &mut Step) {
        let id = step.new_run_id();
        let (opening, prompted) = step.open(wish);
        let mut run = Run::new(id.clone(), step);
        (run.first, run.resumed) = (first, matches!(opening, Opening::Resume { .. }));
        run.work.expects_prompt = prompted;
        step.actions.push(Action::Launch { run: id, opening });
        *self = Self::Live(Box::new(run));
    }

    /// Takes over a run that the store has no record of.
    pub fn adopt(&mut self, id: RunId, process: Identity, step: &mut Step) {
        let mut run = Run::new(id, step);
        (run.process, step.life.executed) = (Some(process), true);
        // It is long past starting, whatever it shows.
        run.work.skip_start();
        let conversation = &mut step.life.conversation;
        (conversation.ever_began, conversation.ever_prompted) = (true, true);
        *self = Self::Live(Box::new(run));
    }

    pub fn not_started(&mut self, cause: NotStarted, step: &mut Step) {
        let Self::Live(run) = self else { return };
        match run.intent.clone() {
            Some(Intent::Stop { why }) => self.finish(Phase::Stopped, why, Some(cause.code), step),
            Some(Intent::Replace { wish, .. }) => self.launch(wish, false, step),
            _ if run.first || cause.lasting => {
                step.life.last_exit = Some(Exit { code: Some(cause.code), signal: None });
                self.finish(Phase::Failed, cause.why, Some(cause.code), step);
            }
            _ => self.restart(Wish::Resume(None), cause.why, step),
        }
    }

    pub fn lose_keeper(&mut self, step: &mut Step) {
        step.life.linked = false;
        let Self::Live(run) = self else { return };
        // What `run` had piped in went with the keeper.
        let fed = step.life.spec.foreground.is_some() && !step.settings().terminal;
        run.exited(End::new(Exit::default(), None, fed), step);
        step.actions.push(Action::Sweep { run: run.id.clone(), process: run.process.clone() });
    }

    /// Agents in the background come back, unless they had an owner. The rest have lost their terminal.
    pub fn reboot(&mut self, step: &mut Step) {
        let why = "the machine was restarted".to_owned();
        let is_tethered = step.life.spec.foreground.is_some() || step.life.spec.owner.is_some();
        match self {
            Self::Live(run) if run.intent.is_none() && run.end.is_none() => {
                let wish = Wish::Resume(None);
                run.intent =
                    Some(if is_tethered { Intent::Stop { why } } else { Intent::Replace { wish, why } });
            }
            Self::Backoff { .. } if is_tethered => self.finish(Phase::Stopped, why, None, step),
            _ => {}
        }
        self.lose_keeper(step);
    }

    /// The run's whole tree is gone, so the next may start.
    pub fn cleared(&mut self, leftovers: Vec<Leftover>, step: &mut Step) {
        let Self::Live(run) = self else { return };
        run.exited(End::new(Exit::default(), None, false), step);
        step.account_for(leftovers);
        step.end_subagents();
        match run.intent.clone() {
            Some(Intent::Stop { why }) => self.finish(Phase::Stopped, why, None, step),
            Some(Intent::Close { why }) => {
                step.record(Fact::OrphanReaped { pid: run.pid(), command: step.life.command_line() });
                let why = format!(
                    "it was closed because {why}; `sheepdog start {}` resumes it",
                    step.life.spec.name
                );
                self.finish(Phase::Stopped, why, None, step);
            }
            Some(Intent::OutOfTime { why }) => self.finish(Phase::Failed, why, Some(TIMED_OUT), step),
            Some(Intent::Replace { wish, why }) => {
                let total = step.life.budget.total;
                step.begin_anew();
                step.life.budget.total = total + 1;
                step.remedy(if wish == Wish::Over { Remedy::FreshStart } else { Remedy::Restart }, why);
                self.launch(wish, false, step);
            }
            Some(Intent::Recover { wish, why }) => {
                self.follow(Verdict::Again { wish, why, crashed: false }, step)
            }
            None => {
                let verdict = run.verdict(step);
                self.follow(verdict, step);
            }
        }
    }

    fn follow(&mut self, verdict: Verdict, step: &mut Step) {
        let Self::Live(run) = self else { return };
        let (wish, why, crashed) = match verdict {
            Verdict::Again { why, .. } if step.settings().restart == Restart::Never => {
                return self.finish(Phase::Failed, why, None, step);
            }
            Verdict::Again { wish, why, crashed } => (wish, why, crashed),
            Verdict::Final(phase, why) => return self.finish(phase, why, None, step),
        };
        if crashed {
            step.find_trouble(Trouble::Crashed, &why);
        }
        let write_up = (crashed && step.life.linked).then(|| (run.id.clone(), why.clone()));
        match run.weigh(wish, why, step) {
            Ok((wish, why)) => self.restart(wish, why, step),
            Err(why) => self.give_up(why, step),
        }
        // The write-up goes after a launch, so as not to delay it, but before the keeper is closed.
        if let Some((run, why)) = write_up {
            let ticket = step.ticket();
            step.life.write_up = Some((ticket, run));
            let close =
                step.actions.iter().position(|action| matches!(action, Action::Keeper(Command::Close(_))));
            let capture = Action::Capture { ticket, reason: "crashed", why, dump: false };
            step.actions.insert(close.unwrap_or(step.actions.len()), capture);
        }
    }

    /// Starts the next run now or after a backoff, if the budget allows one.
    fn restart(&mut self, wish: Wish, why: String, step: &mut Step) {
        let (now, settings) = (step.now, step.settings().clone());
        let recent = &mut step.life.budget.recent;
        recent.retain(|at| now - *at < settings.restart_window);
        // Past this many the delay no longer grows, so without a limit they need not be remembered.
        recent.drain(..recent.len().saturating_sub(settings.restart_limit.unwrap_or(32) as usize));
        let earlier = recent.len() as u32;
        if !settings.recover {
            return self.give_up(format!("{why}, and `recover` is off"), step);
        }
        if settings.restart_limit.is_some_and(|limit| earlier >= limit) {
            let (restarts, window) =
                (text::count(earlier as usize, "restart"), show_length(settings.restart_window));
            return self.give_up(format!("{why}, after {restarts} in {window}"), step);
        }
        let delay = match earlier {
            0 => Duration::ZERO,
            _ => step
                .jitter(settings.backoff.saturating_mul(1 << (earlier - 1).min(24)))
                .min(settings.backoff_max),
        };
        let when = match (step.life.paused, delay.is_zero()) {
            (Some(_), _) => " once it is unpaused".into(),
            (None, true) => String::new(),
            (None, false) => format!(" in {}", show_length(delay)),
        };
        step.command(Command::Notice(format!("{}: {why}; restarting{when}", step.life.spec.name)));
        *self = Self::Backoff { until: now + delay, wish, why };
        if when.is_empty() {
            self.end_backoff(step);
        }
    }

    pub fn end_backoff(&mut self, step: &mut Step) {
        let Self::Backoff { wish, why, .. } = self.clone() else { return };
        let budget = &mut step.life.budget;
        budget.total += 1;
        budget.recent.push(step.now);
        match wish {
            Wish::Salvage => step.remedy(Remedy::FreshStart, format!("{why}; its history is lost")),
            _ => step.remedy(Remedy::Restart, why),
        }
        self.launch(wish, false, step);
    }

    fn give_up(&mut self, why: String, step: &mut Step) {
        step.remedy(Remedy::GiveUp, &why);
        self.finish(Phase::Failed, why, None, step);
    }

    pub fn out_of_time(&mut self, why: String, step: &mut Step) {
        match self {
            Self::Live(run) => run.run_out(why, step),
            _ => self.finish(Phase::Failed, why, Some(TIMED_OUT), step),
        }
    }

    /// Enters a final phase. `run` returns `code`, or else the last run's.
    pub fn finish(&mut self, phase: Phase, why: String, code: Option<i32>, step: &mut Step) {
        if phase != Phase::Failed {
            step.clear_trouble(&why);
        }
        // A command that simply ran and ended is passed through without a word.
        let simply_ended = code.is_none()
            && matches!(self, Self::Live(run) if run.intent.is_none())
            && step.life.trouble.is_none();
        let message = (!simply_ended).then(|| format!("{}: {why}", step.life.spec.name));
        let code = code.or(step.life.last_exit.and_then(Exit::shell_code)).unwrap_or(125);
        step.command(Command::Close(Some(Farewell { code, message })));
        *self = Self::Ended { phase, why };
    }
}

impl Run {
    /// Has the keeper end the run. A person's stop overrides any other reason, and none overrides it
    /// but that person's own restart.
    pub fn end(&mut self, intent: Intent, step: &mut Step) {
        if self.intent.is_none() || matches!(intent, Intent::Stop { .. } | Intent::Replace { .. }) {
            self.intent = Some(intent);
            self.wind_down(step);
            step.command(Command::End { run: self.id.clone() });
        }
    }

    pub fn exited(&mut self, end: End, step: &mut Step) {
        if self.end.is_none() {
            step.record(Fact::RunExited { code: end.exit.code, signal: end.exit.signal });
            step.life.last_exit = Some(end.exit);
            self.end = Some(end);
            self.wind_down(step);
        }
    }

    /// Judges an end that sheepdog did not bring about.
    fn verdict(&self, step: &Step) -> Verdict {
        let Some(End { exit, after_keys, .. }) = self.end else { unreachable!("a cleared run has ended") };
        let (traits, why) = (step.life.traits, format!("it {exit}"));
        let again = |wish, why, crashed| Verdict::Again { wish, why, crashed };
        if self.quit {
            return Verdict::Final(Phase::Stopped, "a person quit it".into());
        }
        if after_keys && !exit.is_violent() {
            let phase = if exit.is_success() { Phase::Done } else { Phase::Stopped };
            return Verdict::Final(phase, format!("{why} at a person's keys"));
        }
        if exit.is_success() {
            return match step.settings().restart {
                Restart::Always if traits.headless => again(Wish::Over, why, false),
                Restart::Always => again(Wish::Resume(None), why, false),
                _ => Verdict::Final(Phase::Done, why),
            };
        }
        let may_pass = self.work.failure.as_ref().is_some_and(|it| it.kind == FailureKind::Transient);
        match (traits.converses && exit.is_own(), self.work.began) {
            (true, false) if self.resumed => again(Wish::Salvage, format!("{why} instead of resuming"), true),
            (true, false) if !step.life.conversation.ever_began => {
                Verdict::Final(Phase::Failed, format!("{why} before its first conversation began"))
            }
            // Its own result stands: a restart would renew a spending cap that it has just hit.
            (true, _) if traits.headless && !may_pass => Verdict::Final(Phase::Failed, why),
            _ => again(Wish::Resume(None), why, true),
        }
    }

    /// Decides whether a restart resumes or starts fresh, or says why there can be none.
    fn weigh(&self, wish: Wish, why: String, step: &mut Step) -> Result<(Wish, String), String> {
        let window = step.settings().restart_window;
        let life = &mut *step.life;
        // A long turn that was getting somewhere is not failing, however often it is cut short.
        if self.work.progressed_at.is_some_and(|at| at - self.launched >= window) {
            life.budget.bore_fruit();
        }
        let has_hung = self.intent.is_some() && life.trouble != Some(Trouble::OverMemory);
        let is_suspect = life.traits.converses && (life.conversation.cut_short || has_hung);
        let (wish, why) = match wish {
            Wish::Resume(_)
                if is_suspect && (life.budget.fruitless >= FRUITLESS_RESTARTS || life.budget.salvaged) =>
            {
                (Wish::Salvage, format!("{why}, with no turn completed since its last restart"))
            }
            wish => (wish, why),
        };
        let can_resume = wish != Wish::Salvage && life.traits.converses && life.conversation.is_resumable();
        if self.end.as_ref().is_some_and(|end| end.fed) && !can_resume {
            return Err(format!("{why}, and the input that was piped to it cannot be given again"));
        }
        if wish == Wish::Salvage && std::mem::replace(&mut life.budget.salvaged, true) {
            return Err(format!("{why}; a fresh start did not help"));
        }
        life.budget.fruitless += u32::from(is_suspect);
        Ok((wish, why))
    }
}

impl Step<'_> {
    pub fn new_run_id(&mut self) -> RunId {
        RunId(format!("{:012x}", self.random() >> 16))
    }

    fn account_for(&mut self, leftovers: Vec<Leftover>) {
        let mut reaped = Vec::new();
        for Leftover { pid, command, spared } in leftovers {
            self.record(Fact::OrphanFound { pid, command: command.clone(), spared: spared.clone() });
            if spared.is_none() {
                reaped.push(format!("{} (pid {pid})", text::cut(&command, 60)));
                self.record(Fact::OrphanReaped { pid, command });
            }
        }
        if !reaped.is_empty() {
            let count = text::count(reaped.len(), "leftover process");
            self.command(Command::Notice(text::cut(&format!("reaped {count}: {}", reaped.join(", ")), 1000)));
        }
    }
}
