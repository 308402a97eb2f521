//! How runs begin and end.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::agent::Stage;
use super::attempt::Attempt;
use super::conversation::Wish;
use super::life::{Life, Step};
use super::restarts::{Blame, Verdict};
use super::run::Run;
use super::{Action, InForce, Moment, Opening};
use crate::model::{Exit, Fact, Identity, Leftover, Phase, Remedy, RunId, Topic, text};
use crate::protocol::keeper::{Command, Farewell, NotStarted};

/// An exit this soon after a person's key is that person's doing.
const QUIT_WINDOW: Duration = Duration::from_secs(5);

/// How much longer than `stop_timeout` a keeper may take to end a run.
const KEEPER_PATIENCE: Duration = Duration::from_mins(1);

/// The exit code of `run` at a time limit.
const TIMED_OUT: i32 = 124;

/// Why sheepdog is ending a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Intent {
    Stop {
        why: String,
    },
    /// Start another at once, outside the budget: a person is behind it.
    Replace {
        wish: Wish,
        why: String,
    },
    /// The machine was restarted. Start another at once, with what is left of its time and its budget.
    Revive {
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
    GiveUp {
        why: String,
    },
    /// It has given its result, and is judged as if it had exited by itself.
    Dismiss,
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

impl Stage {
    pub fn launch(&mut self, wish: Wish, first: bool, step: &mut Step) {
        let id = step.new_run_id();
        step.life.conversation.bring_into_run(step.wall);
        let before =
            step.life.can_resume().then(|| (step.life.conversation.clone(), step.life.in_force.clone()));
        if wish == Wish::Over {
            step.life.in_force = InForce::default();
        }
        let (mut opening, prompted) = step.open(wish.clone());
        let replaced = before.filter(|_| matches!(opening, Opening::Fresh { .. }));
        step.life.attempt = Some(Attempt::new(wish, replaced));
        let mut run = Run::new(id.clone(), step);
        (run.first, run.resumed) = (first, matches!(opening, Opening::Resume { .. }));
        if let Opening::Resume { prompt, .. } = &mut opening
            && step.life.traits.resumes_unprompted
            && step.life.has_keyboard()
        {
            run.owed_prompt = prompt.take();
        }
        run.work.expects_prompt = prompted && run.owed_prompt.is_none();
        step.actions.push(Action::Launch { run: id, opening });
        *self = Self::Live(Box::new(run));
    }

    /// Takes over a run that the store has no record of.
    pub fn adopt(&mut self, id: RunId, process: Identity, step: &mut Step) {
        step.clear_trouble("a new run is up");
        step.life.budget.total += u32::from(matches!(self, Self::Backoff { .. }));
        let mut run = Run::new(id, step);
        (run.process, step.life.executed) = (Some(process), true);
        step.life.budget.note_launch();
        step.confirm_attempt();
        // It is long past starting, whatever it shows.
        run.work.skip_start();
        let conversation = &mut step.life.conversation;
        (conversation.ever_began, conversation.ever_prompted) = (true, true);
        *self = Self::Live(Box::new(run));
    }

    pub fn not_started(&mut self, cause: NotStarted, step: &mut Step) {
        let Self::Live(run) = self else { return };
        step.undo_attempt();
        let has_launched = step.life.budget.has_launched;
        match run.intent.clone() {
            Some(Intent::Stop { why }) => self.finish(Phase::Stopped, why, Some(cause.code), step),
            Some(Intent::Replace { wish, .. }) => self.launch(wish, false, step),
            _ if run.first || cause.lasting => {
                step.life.last_exit = Some(Exit { code: Some(cause.code), signal: None });
                self.finish(Phase::Failed, cause.why, Some(cause.code), step);
            }
            _ if has_launched && cause.is_ours() => self.retry_launch(cause.why, Blame::Sheepdog, step),
            _ if has_launched && step.life.traits.converses => self.retry_launch(cause.why, Blame::Cli, step),
            _ => self.restart(step.life.wish_to_repeat(), cause.why, step),
        }
    }

    pub fn lose_keeper(&mut self, step: &mut Step) {
        step.life.linked = false;
        let Self::Live(run) = self else { return };
        // What `run` had piped in went with the keeper.
        let fed = step.life.spec.foreground.is_some() && !step.settings().terminal;
        run.exited(End::new(Exit::default(), None, fed), step);
        run.ending_since = None;
        step.actions.push(Action::Sweep { run: run.id.clone(), process: run.process.clone() });
    }

    /// Agents in the background come back, unless they had an owner. The rest have lost their terminal.
    pub fn reboot(&mut self, step: &mut Step) {
        let why = "the machine was restarted".to_owned();
        let is_tethered = step.life.spec.foreground.is_some() || step.life.spec.owner.is_some();
        match self {
            Self::Live(run) if run.intent.is_none() && run.end.is_none() && !run.quit => {
                run.intent = Some(if is_tethered { Intent::Stop { why } } else { Intent::Revive { why } });
            }
            Self::Backoff { .. } | Self::Limited { .. } if is_tethered => {
                self.finish(Phase::Stopped, why, None, step)
            }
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
        // A quit may cross a remedy on its way. The keys of one who was hammering at a hang are no quit.
        let is_by_keys = run.end.as_ref().is_some_and(|end| end.after_keys && !end.exit.is_violent());
        let has_quit = run.quit || (run.was_alone && is_by_keys);
        if has_quit || (is_by_keys && run.intent.is_none()) {
            step.life.in_force.note_quit();
        }
        run.close_attempt(run.end.as_ref().map(|end| end.exit).unwrap_or_default(), step);
        run.intent.take_if(|intent| has_quit && matches!(intent, Intent::Recover { .. }));
        // Only a person's restart may follow a move, and the daemon has made sure that it opens no twin.
        if !matches!(run.intent, Some(Intent::Replace { .. }))
            && let Some(news) = step.life.conversation.news_of_move()
        {
            return self.finish(Phase::Stopped, news, None, step);
        }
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
            Some(Intent::Revive { why }) => {
                step.life.budget.total += 1;
                step.remedy(Remedy::Restart, why);
                self.launch(Wish::Resume(None), false, step);
            }
            Some(Intent::Recover { wish, why }) => {
                self.follow(Verdict::Again { wish, why, trouble: None }, step)
            }
            Some(Intent::GiveUp { why }) => self.give_up(why, step),
            Some(Intent::Dismiss) => {
                let exit = Exit { code: Some(run.work.failure.is_some().into()), signal: None };
                run.end.iter_mut().for_each(|end| end.exit = exit);
                step.life.last_exit = Some(exit);
                match run.verdict(step) {
                    Verdict::Final(Phase::Done, _) => self.finish(
                        Phase::Done,
                        "it gave its result, and had to be made to exit".into(),
                        None,
                        step,
                    ),
                    verdict => self.follow(verdict, step),
                }
            }
            None => {
                let verdict = run.verdict(step);
                self.follow(verdict, step);
            }
        }
    }

    pub fn give_up(&mut self, why: String, step: &mut Step) {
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
        let last_code = step.life.last_exit.and_then(Exit::shell_code);
        // Some CLIs exit 0 after an error, or when they are told to end.
        let code = code.or(last_code.map(|code| code.max((phase == Phase::Failed).into()))).unwrap_or(125);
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
            self.was_alone = self.sign_of_typing(step.life, step.now).is_none();
            self.wind_down(step);
            step.command(Command::End { run: self.id.clone() });
        }
    }

    pub fn keeper_due(&self, life: &Life) -> Option<Moment> {
        Some(self.ending_since? + life.settings().stop_timeout + KEEPER_PATIENCE)
    }

    pub fn give_up_on_keeper(&mut self, step: &mut Step) {
        self.ending_since = None;
        step.alert(Topic::Trouble, "its keeper has not ended the run, and is replaced");
        step.actions.push(Action::KillKeeper);
    }

    pub fn exited(&mut self, end: End, step: &mut Step) {
        if self.end.is_none() {
            let Exit { code, signal } = end.exit;
            step.record(Fact::RunExited { code, signal, ordered: self.intent.is_some() });
            step.life.last_exit = Some(end.exit);
            step.life.was_fed |= end.fed;
            self.end = Some(end);
            self.wind_down(step);
        }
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
