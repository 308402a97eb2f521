//! The stages of an agent, and the moves from one to the next. `task::director` decides what follows `Between`.

use std::time::Duration;

use super::activity::Startup;
use super::detect::error_wait;
use super::lasting::Lasting;
use super::lifecycle::{End, Intent, Lifecycle, Origin};
use super::record::stored_as;
use super::remedy::{Case, Plan};
use super::restart::{Blame, Budget, NextRun, Verdict, aftermath, verdict};
use super::run::Run;
use super::step::{Pause, Step};
use super::task::{director, handover, rest};
use super::timers::Timer;
use super::{Action, Failure, FailureKind, Moment};
use crate::model::units::show_length;
use crate::model::{Exit, Fact, Identity, Leftover, Phase, Remedy, Restart, RunId, Topic, Trouble};
use crate::protocol::keeper::{Command, Farewell, NotStarted, Report};

/// The exit code of `run` at a time limit.
const TIMED_OUT: i32 = 124;

/// The exit code of `run` when no run has left one.
const NO_CODE: i32 = 125;

#[derive(Clone, Debug)]
pub enum Stage {
    /// From the launch until the run's whole tree is gone.
    Live(Box<Run>),
    Backoff {
        until: Moment,
        next: NextRun,
        why: String,
    },
    /// A headless run has exited at a usage limit.
    Limited {
        why: String,
    },
    /// The last run has done its turn and is gone, for this reason. The tasks decide what follows.
    Between {
        why: String,
    },
    Ended {
        phase: Phase,
        why: String,
    },
}

stored_as!(enum Stage => Stage { Live(run), Backoff { until, next, why }, Limited { why }, Between { why }, Ended { phase, why } });

impl Stage {
    pub fn live(&self) -> Option<&Run> {
        if let Self::Live(run) = self { Some(run) } else { None }
    }

    pub fn live_mut(&mut self) -> Option<&mut Run> {
        if let Self::Live(run) = self { Some(run) } else { None }
    }

    /// The live run, if it is that one. What belongs to an earlier run must not touch it.
    pub fn run_with_id(&mut self, id: &RunId) -> Option<&mut Run> {
        self.live_mut().filter(|run| run.lifecycle().id() == id)
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Ended { .. })
    }

    pub fn advance(&mut self, lasting: &mut Lasting, step: &mut Step) {
        self.settle(lasting, step);
        while director::advance(self, lasting, step) {
            self.settle(lasting, step);
        }
        if !lasting.work.handover.is_due()
            && let Some(message) = lasting.detectors.limit.take_long_wait()
        {
            step.record(Fact::Alert { on: Topic::NeedsYou, message });
        }
    }

    fn settle(&mut self, lasting: &mut Lasting, step: &mut Step) {
        match self {
            Self::Live(run) => run.advance(lasting, step),
            Self::Backoff { why, .. } => lasting.show(Phase::Backoff, Some(why.clone()), step),
            Self::Limited { why } => lasting.show(Phase::Limited, Some(why.clone()), step),
            Self::Between { .. } => {
                // A survey takes a moment, and is not worth a phase.
                if let Some(detail) = lasting.work.describe() {
                    let is_asking = lasting.work.questions.open().is_some();
                    lasting.show(if is_asking { Phase::Idle } else { Phase::Working }, Some(detail), step);
                }
            }
            Self::Ended { phase, why } => lasting.show(*phase, Some(why.clone()), step),
        }
    }

    pub fn fire(&mut self, timer: Timer, lasting: &mut Lasting, step: &mut Step) {
        match timer {
            Timer::Run(timer) => {
                if let Self::Live(run) = self {
                    run.fire(timer, lasting, step);
                }
            }
            Timer::Unpause => self.unpause(lasting, step),
            Timer::MaxRuntime => self.run_out_of_time(lasting, step),
            Timer::Backoff => self.end_backoff(lasting, step),
            Timer::Reset => {
                step.record_remedy(Remedy::Restart, lasting.detectors.limit.count_try(step.wall));
                self.launch(NextRun::RESUME, Origin::Restart, lasting, step);
            }
            Timer::Forget => self.lose_sight(lasting, step),
            Timer::Look => {
                lasting.transcript_schedule.note_look(lasting.transcript_schedule.is_behind(), step.now)
            }
            Timer::Check => lasting.lose_check(step),
            // Every step reads the clocks, asks the tasks, raises an owed alert and is stored. These call for no more.
            Timer::ClockCheck | Timer::Tasks | Timer::Alert | Timer::Checkpoint => {}
        }
    }

    pub fn unpause(&mut self, lasting: &mut Lasting, step: &mut Step) {
        if step.is_paused() {
            step.set_pause(Pause::Off);
            if let Self::Live(run) = self {
                run.reset_all("the pause has ended", lasting, step);
            }
        }
    }

    pub fn take_report(&mut self, report: Report, lasting: &mut Lasting, step: &mut Step) {
        if let Report::Captured { ticket, result, .. } = &report {
            lasting.last_run.log_evidence(*ticket, result.clone(), step);
        }
        match report {
            Report::NotStarted { run, cause } if self.run_with_id(&run).is_some() => {
                self.take_failed_launch(cause, lasting, step)
            }
            Report::Cleared { run, leftovers } if self.run_with_id(&run).is_some() => {
                self.clear(leftovers, lasting, step)
            }
            Report::Checked { ticket, outcome } => {
                director::take_outcome(ticket, outcome, &mut lasting.work, step)
            }
            report => {
                if let Self::Live(run) = self {
                    run.take_report(report, lasting, step);
                }
            }
        }
    }

    /// Brings the stage into line with the run that the keeper holds.
    pub fn link(&mut self, held: Option<(RunId, Identity)>, lasting: &mut Lasting, step: &mut Step) {
        step.set_linked(true);
        match held {
            Some((id, process)) if self.run_with_id(&id).is_none() => {
                self.join_run(id, process, lasting, step)
            }
            // The run's end was reported to a daemon that could not store it.
            None if self.live().is_some_and(|run| run.lifecycle().process().is_some()) => {
                self.clear(Vec::new(), lasting, step)
            }
            _ => {}
        }
        if let Self::Live(run) = self {
            run.note_linked(lasting, step.now);
        }
    }

    /// Starts an agent that has ended, unless it has nothing left to spend.
    pub fn start(
        &mut self,
        lasting: &mut Lasting,
        step: &mut Step,
        first_run: impl FnOnce(&mut Lasting, &mut Step) -> NextRun,
    ) {
        lasting.begin_anew(step);
        lasting.detectors.ownership.forget();
        step.set_pause(Pause::Off);
        if let Some(excess) = lasting.work.spending.excess(step.settings()) {
            *self = Self::Ended { phase: Phase::Failed, why: format!("{excess}; raise that to go on") };
            return;
        }
        let next = first_run(lasting, step);
        self.launch(next, Origin::Command, lasting, step);
    }

    pub fn launch(&mut self, next: NextRun, origin: Origin, lasting: &mut Lasting, step: &mut Step) {
        let id = lasting.dice.run_id();
        let (mut opening, is_prompted) = lasting.begin_attempt(next, step);
        let startup = Startup::of_launch(&mut opening, is_prompted, step);
        let run = Run::begin(Lifecycle::new(id.clone(), origin, step.now), startup, lasting, step);
        step.act(Action::Launch { run: id, opening });
        *self = Self::Live(Box::new(run));
    }

    /// Takes over a run that the store has no record of.
    pub fn join_run(&mut self, id: RunId, process: Identity, lasting: &mut Lasting, step: &mut Step) {
        step.clear_trouble("a new run is up");
        lasting.budget.count_free_restarts(matches!(self, Self::Backoff { .. }).into());
        let mut lifecycle = Lifecycle::new(id, Origin::Restart, step.now);
        lifecycle.note_executed(process);
        *self = Self::Live(Box::new(Run::begin(lifecycle, Startup::of_joined_run(), lasting, step)));
        lasting.budget.note_launch();
        lasting.confirm_attempt(step);
        lasting.conversation.presume_begun();
    }

    fn take_failed_launch(&mut self, cause: NotStarted, lasting: &mut Lasting, step: &mut Step) {
        let Self::Live(run) = self else { return };
        lasting.undo_attempt();
        let has_launched = lasting.budget.has_launched();
        match run.lifecycle().intent().cloned() {
            Some(Intent::Stop { why }) => {
                self.finish_with(Phase::Stopped, why, Some(cause.code), lasting, step)
            }
            Some(Intent::Replace { next, .. }) => self.launch(next, Origin::Restart, lasting, step),
            // The first command can at least wait its limit out.
            _ if step.is_on_fallback() && matches!(lasting.next_run(), NextRun::Task(_)) => {
                step.alert(Topic::NeedsYou, format!("its fallback cannot be started: {}", cause.why));
                handover::switch(lasting, step);
                step.definition_mut().set_fallback(None);
                self.launch(lasting.next_run(), Origin::Restart, lasting, step);
            }
            _ if run.lifecycle().origin() == Origin::Command || cause.lasting => {
                lasting.last_run.set_exit(Exit { code: Some(cause.code), signal: None });
                self.finish_with(Phase::Failed, cause.why, Some(cause.code), lasting, step);
            }
            _ if has_launched && cause.is_ours() => {
                self.retry_launch(cause.why, Blame::Sheepdog, lasting, step)
            }
            _ if has_launched && step.converses() => self.retry_launch(cause.why, Blame::Cli, lasting, step),
            _ => self.restart(lasting.next_run(), cause.why, lasting, step),
        }
    }

    pub fn lose_keeper(&mut self, lasting: &mut Lasting, step: &mut Step) {
        step.set_linked(false);
        lasting.lose_check(step);
        if let Self::Live(run) = self {
            run.lose_keeper(lasting, step);
        }
    }

    /// Agents in the background come back, unless they had an owner. The rest have lost their terminal.
    pub fn reboot(&mut self, lasting: &mut Lasting, step: &mut Step) {
        let why = "the machine was restarted".to_owned();
        let was_owned = step.spec().foreground.is_some() || step.spec().owner.is_some();
        match self {
            Self::Live(run) if !run.lifecycle().is_ending() && !run.activity().has_quit() => {
                let intent = if was_owned { Intent::Stop { why } } else { Intent::Revive { why } };
                run.note_reboot(intent, step.now);
            }
            Self::Backoff { .. } | Self::Limited { .. } | Self::Between { .. } if was_owned => {
                self.finish(Phase::Stopped, why, lasting, step)
            }
            _ => {}
        }
        self.lose_keeper(lasting, step);
    }

    /// A watched agent's conversation or process has ended.
    pub fn lose_sight(&mut self, lasting: &mut Lasting, step: &mut Step) {
        if let Some(run) = self.live_mut().filter(|_| step.spec().watched) {
            run.note_end(End::default(), lasting, step);
            lasting.subagents.cancel_all(step);
            self.finish(Phase::Done, "it has ended".into(), lasting, step);
        }
    }

    /// The run's whole tree is gone, so the next run may start.
    fn clear(&mut self, leftovers: Vec<Leftover>, lasting: &mut Lasting, step: &mut Step) {
        let Self::Live(run) = self else { return };
        run.note_cleared(lasting, step);
        aftermath::settle(run, leftovers, lasting, step);
        let end = run.lifecycle().end().unwrap_or_default();
        match (run.lifecycle().intent().cloned(), lasting.conversation.news_of_move()) {
            // Only a person's restart may follow a move, and the daemon has made sure that it opens no twin.
            (Some(intent @ Intent::Replace { .. }), _) | (Some(intent), None) => {
                self.fulfil(intent, lasting, step)
            }
            (_, Some(news)) => self.finish(Phase::Stopped, news, lasting, step),
            (None, None) => {
                let verdict = verdict::of_exit(&run.subject(lasting, step), end.exit, lasting);
                self.follow(verdict, lasting, step);
            }
        }
    }

    /// Does what sheepdog has ended the run for.
    fn fulfil(&mut self, intent: Intent, lasting: &mut Lasting, step: &mut Step) {
        let Self::Live(run) = self else { return };
        match intent {
            Intent::Stop { why } => self.finish(Phase::Stopped, why, lasting, step),
            Intent::Close { why } => {
                step.record(Fact::OrphanReaped { pid: run.lifecycle().pid(), command: step.command_line() });
                let why =
                    format!("it was closed because {why}; `sheepdog start {}` resumes it", step.spec().name);
                self.finish(Phase::Stopped, why, lasting, step);
            }
            Intent::OutOfTime { why } => self.finish_with(Phase::Failed, why, Some(TIMED_OUT), lasting, step),
            Intent::Replace { next, why } => {
                let restarts = lasting.budget.restarts();
                lasting.begin_anew(step);
                lasting.budget.count_free_restarts(restarts + 1);
                step.record_remedy(
                    if next == NextRun::FromScratch { Remedy::FreshStart } else { Remedy::Restart },
                    why,
                );
                let next =
                    if next == NextRun::FromScratch { director::start_over(lasting, step) } else { next };
                self.launch(next, Origin::Restart, lasting, step);
            }
            Intent::Revive { why } => {
                lasting.budget.count_free_restarts(1);
                step.record_remedy(Remedy::Restart, why);
                self.launch(NextRun::RESUME, Origin::Restart, lasting, step);
            }
            Intent::Recover { next, why } => {
                self.follow(Verdict::Again { next, why, trouble: None }, lasting, step)
            }
            Intent::GiveUp { why } => self.give_up(why, lasting, step),
            Intent::Retire => *self = Self::Between { why: "its last task has ended".into() },
            Intent::Finish { phase, why } => {
                self.finish_with(phase, why, Some((phase == Phase::Failed).into()), lasting, step)
            }
            Intent::Dismiss => {
                let exit =
                    Exit { code: Some(run.activity().turns().failure().is_some().into()), signal: None };
                lasting.last_run.set_exit(exit);
                let verdict = match verdict::of_exit(&run.subject(lasting, step), exit, lasting) {
                    Verdict::Final(Phase::Done, _) => {
                        Verdict::Final(Phase::Done, "it gave its result, and had to be made to exit".into())
                    }
                    verdict => verdict,
                };
                self.follow(verdict, lasting, step);
            }
        }
    }

    fn follow(&mut self, verdict: Verdict, lasting: &mut Lasting, step: &mut Step) {
        let is_by_keys = self.live().and_then(|run| run.lifecycle().end()).is_some_and(End::is_by_keys);
        let has_exited_0 = lasting.last_run.exit_code() == Some(0)
            && self
                .live()
                .is_some_and(|run| matches!(run.lifecycle().intent(), None | Some(Intent::Dismiss)));
        match verdict {
            Verdict::Final(Phase::Done, why) | Verdict::Again { why, trouble: None, .. }
                if has_exited_0 && !is_by_keys && lasting.work.outlasts_run() =>
            {
                lasting.conversation.presume_finished();
                step.clear_trouble(&why);
                *self = Self::Between { why };
            }
            Verdict::Final(Phase::Failed, why) => self.fail(why, lasting, step),
            Verdict::Final(phase, why) => self.finish(phase, why, lasting, step),
            Verdict::Again { why, .. }
            | Verdict::CannotStart { why, .. }
            | Verdict::Limited(Failure { message: why, .. })
                if step.settings().restart == Restart::Never =>
            {
                self.fail(why, lasting, step)
            }
            Verdict::Again { next, why, trouble } => self.try_again(next, why, trouble, lasting, step),
            Verdict::Limited(failure) => self.await_reset(&failure, lasting, step),
            Verdict::CannotStart { why, may_be_refusal } => {
                self.await_cli(why, may_be_refusal, lasting, step)
            }
        }
    }

    fn try_again(
        &mut self,
        next: NextRun,
        why: String,
        trouble: Option<Trouble>,
        lasting: &mut Lasting,
        step: &mut Step,
    ) {
        let Self::Live(run) = self else { return };
        if let Some(trouble) = trouble {
            step.find_trouble(trouble, &why);
        }
        if trouble == Some(Trouble::Errored) && next != NextRun::WithHandover {
            lasting.api.note_fault(Trouble::Errored, why.clone(), step.now);
        }
        let ended = run.lifecycle().id().clone();
        match verdict::weigh_restart(&run.subject(lasting, step), next, why.clone(), lasting) {
            Ok((next, why)) => self.restart(next, why, lasting, step),
            Err(why) => self.give_up(why, lasting, step),
        }
        if trouble.is_some() && step.is_linked() {
            lasting.last_run.write_up(ended, why, step);
        }
    }

    /// Waits for a CLI to be able to start again. If that takes long, a fresh start follows each failure at
    /// once, so that the CLI has next to no time to be mended between the two.
    fn await_cli(&mut self, why: String, may_be_refusal: bool, lasting: &mut Lasting, step: &mut Step) {
        let Self::Live(run) = self else { return };
        let run = run.subject(lasting, step);
        if let Some(objection) = verdict::objection(&run, &lasting.next_run(), lasting) {
            return self.give_up(format!("{why}, and {objection}"), lasting, step);
        }
        let may_start_fresh = !lasting.budget.has_started_fresh()
            && step.restraint().is_none()
            && verdict::objection(&run, &NextRun::WithHandover, lasting).is_none();
        if may_be_refusal && may_start_fresh && lasting.budget.has_outlasted_an_update(step.now) {
            self.launch(NextRun::Trial, Origin::Restart, lasting, step);
        } else {
            self.retry_launch(why, Blame::Cli, lasting, step);
        }
    }

    /// Waits for a usage limit with no run, which spends no restart.
    fn await_reset(&mut self, failure: &Failure, lasting: &mut Lasting, step: &mut Step) {
        let Self::Live(run) = self else { return };
        let objection = verdict::objection(&run.subject(lasting, step), &NextRun::RESUME, lasting)
            .or((!step.settings().recover).then_some("`recover` is off"));
        if let Some(objection) = objection {
            return self.give_up(format!("{}; {objection}", failure.clause()), lasting, step);
        }
        let (why, now) = (failure.message.clone(), step.clocks());
        let is_news = lasting.detectors.limit.meet(failure, false, step.settings(), now, &mut lasting.dice);
        if handover::is_called_for(lasting, step) && !step.is_paused() {
            step.clear_trouble("it is limited now");
            *self = Self::Limited { why };
            return;
        }
        if is_news {
            step.owe_alert(Topic::Limited, why.clone());
        }
        if lasting.detectors.limit.is_too_long() {
            return self.give_up(format!("{}; that is beyond limit_wait", failure.clause()), lasting, step);
        }
        step.clear_trouble("it is limited now");
        lasting.show(Phase::Limited, Some(why.clone()), step);
        let wait = show_length(lasting.detectors.limit.try_due(step).unwrap_or_default() - step.now);
        step.notice(&format!("{why}; resuming in {wait}"));
        *self = Self::Limited { why };
    }

    /// Starts the next run now or after a backoff, if the budget allows one.
    fn restart(&mut self, next: NextRun, why: String, lasting: &mut Lasting, step: &mut Step) {
        let earlier = match lasting.budget.allow_restart(step.settings(), step.now) {
            Ok(earlier) => earlier,
            Err(reason) => return self.give_up(format!("{why}, {reason}"), lasting, step),
        };
        let is_api_down = step.is_headless() && step.trouble() == Some(Trouble::Errored);
        let delay = if is_api_down && next != NextRun::WithHandover {
            lasting.dice.jitter(error_wait(earlier as usize))
        } else {
            Budget::backoff(earlier, step.settings(), &mut lasting.dice)
        };
        let when = match delay {
            _ if step.is_paused() => " once it is unpaused".into(),
            Duration::ZERO => String::new(),
            _ => format!(" in {}", show_length(delay)),
        };
        if step.is_paused() {
            step.alert(Topic::Trouble, format!("{why}; it is restarted{when}"));
        }
        step.notice(&format!("{why}; restarting{when}"));
        *self = Self::Backoff { until: step.now + delay, next, why };
        if delay.is_zero() && !step.is_paused() {
            self.end_backoff(lasting, step);
        }
    }

    /// Tries a launch again that failed through no fault of the agent's, and so spends no restart.
    fn retry_launch(&mut self, why: String, blame: Blame, lasting: &mut Lasting, step: &mut Step) {
        let retry = match lasting.budget.allow_retry(blame, step.settings(), &mut lasting.dice, step.now) {
            Ok(retry) => retry,
            Err(reason) => return self.give_up(format!("{why}, {reason}"), lasting, step),
        };
        if retry.is_first {
            step.notice(&format!("{why}; trying again"));
        }
        if retry.is_worth_an_alert {
            step.alert(Topic::Trouble, format!("{why}; trying again"));
        }
        *self = Self::Backoff { until: step.now + retry.delay, next: lasting.next_run(), why };
    }

    fn end_backoff(&mut self, lasting: &mut Lasting, step: &mut Step) {
        let Self::Backoff { next, why, .. } = self.clone() else { return };
        if !lasting.budget.is_held_up() {
            lasting.budget.spend_restart(step.now);
            let is_unsaved = step.traits().saves_nothing && lasting.conversation.has_history();
            let (remedy, why) = match next {
                NextRun::WithHandover => (Remedy::FreshStart, format!("{why}; its history is lost")),
                NextRun::Resume(_) | NextRun::ResumeWithAdvice(_) if is_unsaved => {
                    (Remedy::FreshStart, format!("{why}; its flags keep it from saving a history"))
                }
                _ => (Remedy::Restart, why),
            };
            step.record_remedy(remedy, why);
        }
        self.launch(next, Origin::Restart, lasting, step);
    }

    fn run_out_of_time(&mut self, lasting: &mut Lasting, step: &mut Step) {
        let limit = show_length(step.settings().max_runtime.unwrap_or_default());
        let why = format!("it reached its max_runtime of {limit}");
        let has_finished = lasting.conversation.last_turn().is_some()
            && !lasting.conversation.is_cut_short()
            && !lasting.work.is_unfinished()
            && !lasting.work.queue.has_failure();
        match self {
            Self::Live(run)
                if has_finished
                    && rest::from(&run.subject(lasting, step)).is_some()
                    && run.waits_for(lasting).is_empty() =>
            {
                let why = format!("it had finished when it reached its max_runtime of {limit}");
                run.end(Intent::Finish { phase: Phase::Done, why }, lasting, step)
            }
            Self::Live(run) => {
                run.propose(Plan::OutOfTime, Case::new("max_runtime", why).with_dump(true), step)
            }
            _ => self.finish_with(Phase::Failed, why, Some(TIMED_OUT), lasting, step),
        }
    }

    fn give_up(&mut self, why: String, lasting: &mut Lasting, step: &mut Step) {
        step.record_remedy(Remedy::GiveUp, &why);
        self.fail(why, lasting, step);
    }

    /// Fails only the running task, if another is queued. A fault of the CLI's or of its account would fail that
    /// one too, so it ends the agent.
    fn fail(&mut self, why: String, lasting: &mut Lasting, step: &mut Step) {
        let failure = self.live().and_then(|run| run.activity().turns().failure());
        let is_of_task = lasting.attempt.is_none()
            && self.live().is_some_and(|run| run.lifecycle().end().is_some())
            && failure.is_none_or(|failure| failure.kind == FailureKind::ContextFull);
        if is_of_task && lasting.work.rounds.is_some() && lasting.work.queue.has_queued() {
            step.clear_trouble("its task has failed");
            lasting.work.fail(why.clone(), step);
            lasting.conversation.drop_follow_up();
            *self = Self::Between { why };
        } else {
            self.finish(Phase::Failed, why, lasting, step);
        }
    }

    /// Enters a final phase. `run` returns the last run's exit code.
    pub fn finish(&mut self, phase: Phase, why: String, lasting: &mut Lasting, step: &mut Step) {
        self.finish_with(phase, why, None, lasting, step);
    }

    fn finish_with(
        &mut self,
        phase: Phase,
        why: String,
        code: Option<i32>,
        lasting: &mut Lasting,
        step: &mut Step,
    ) {
        // Done means checked.
        let is_unchecked = lasting.work.queue.ends_agent() && !lasting.work.queue.have_all_passed();
        let phase = if is_unchecked && phase == Phase::Done { Phase::Stopped } else { phase };
        lasting.work.note_agent_ended(phase, &why, step);
        step.set_caller(lasting.detectors.ownership.has_caller(step));
        if phase != Phase::Failed {
            step.clear_trouble(&why);
        }
        // A command that simply ran and ended is passed through without a word.
        let has_ended_by_itself = self.live().is_some_and(|run| run.lifecycle().intent().is_none());
        let is_plain = has_ended_by_itself && code.is_none() && step.trouble().is_none();
        let message = (!is_plain).then(|| format!("{}: {why}", step.spec().name));
        // Some CLIs exit 0 after an error, or when they are told to end.
        let last_code = lasting.last_run.exit_code().map(|code| code.max((phase == Phase::Failed).into()));
        let code = code.or(last_code).unwrap_or(NO_CODE);
        let code = if is_unchecked && code == 0 { 1 } else { code };
        step.command(Command::Close(Some(Farewell { code, message })));
        *self = Self::Ended { phase, why };
    }
}
