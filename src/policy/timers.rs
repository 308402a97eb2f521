//! The one table of deadlines. Each is worked out from the state, so none can be left armed by mistake.

use std::time::Duration;

use super::agent::{Agent, Stage};
use super::life::{Life, Step};
use super::run::Run;
use super::{Action, Moment, Now};
use crate::model::units::show_length;
use crate::protocol::keeper::Halt;

/// The most of its `max_runtime` that an agent gets back when the machine loses power.
const CHECKPOINT: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Timer {
    Unpause,
    MaxRuntime,
    /// The clock is stored only with a change, and the tick of a timer is one.
    Checkpoint,
    /// A new run has had long enough to show the settings that the last one had.
    Restored,
    /// A new run has stayed up for long enough to have opened its conversation.
    Opened,
    Backoff,
    Start,
    Ready,
    Settle,
    Closing,
    Reply,
    Probe,
    Warn,
    Stall,
    Retry,
    /// A usage limit has reset, or is worth another try.
    Reset,
    ClockCheck,
    /// A headless run has had long enough to exit after its result.
    Exit,
    /// Its keeper has had long enough to end a run.
    Keeper,
    Alert,
    Capture,
    /// A pending remedy's obstacle passes by itself.
    Hold,
    Typing,
    SubagentStale,
    /// An unreachable agent has been so for long enough.
    Close,
    /// A watched agent with no known process has been silent for long enough.
    Forget,
}

impl Agent {
    pub fn next_deadline(&self, now: Moment) -> Option<Moment> {
        self.timers(now).into_iter().map(|(_, at)| at).min()
    }

    /// Acts on every deadline that has passed.
    pub fn tick(&mut self, now: Now) -> Vec<Action> {
        // A hold that has passed is no longer listed; this step is what acts on it.
        let mut actions = self.step(now, |_, _| {});
        // Firing a timer moves or removes it. The bound keeps a mistake in that from hanging the daemon.
        for _ in 0..32 {
            let due = self.timers(now.at).into_iter().filter(|(_, at)| *at <= now.at);
            let Some((timer, _)) = due.min_by_key(|(_, at)| *at) else { break };
            actions.extend(self.step(now, |stage, step| stage.fire(timer, step)));
        }
        actions
    }

    pub(super) fn timers(&self, now: Moment) -> Vec<(Timer, Moment)> {
        let life = &self.life;
        let out_of_time = life.settings().max_runtime.map(|limit| life.started + limit);
        let mut timers = vec![
            (Timer::Unpause, life.paused.and_then(|pause| pause.until)),
            (Timer::ClockCheck, life.clock_check_due()),
            (Timer::Alert, life.alert_due(self.stage.is_drawing_dialog(life))),
        ];
        if out_of_time.is_some_and(|at| at > now) && !matches!(self.stage, Stage::Ended { .. }) {
            let passed = (now - life.started).as_secs() / CHECKPOINT.as_secs();
            timers.push((Timer::Checkpoint, Some(life.started + CHECKPOINT * (passed as u32 + 1))));
        }
        match &self.stage {
            Stage::Backoff { until, .. } => {
                let due = life.released_at().filter(|_| life.paused.is_none()).map(|at| at.max(*until));
                timers.extend([(Timer::MaxRuntime, out_of_time), (Timer::Backoff, due)]);
            }
            Stage::Limited { .. } => {
                let due = life.reset_due().filter(|_| life.paused.is_none());
                timers.extend([(Timer::MaxRuntime, out_of_time), (Timer::Reset, due)]);
            }
            Stage::Live(run) if run.is_up() && run.is_seen && life.linked => {
                let is_ending = run.ladder.pending.as_ref().is_some_and(|pending| pending.plan.is_ordered());
                timers.push((Timer::MaxRuntime, out_of_time.filter(|_| !is_ending)));
                timers.push((Timer::Restored, life.in_force.restored_due()));
                timers.push((Timer::Opened, run.opened_due(life)));
                timers.push((Timer::Capture, run.ladder.capture_due()));
                if run.vitals.halt != Some(Halt::Person) && !is_ending {
                    timers.extend(run.timers(life, now));
                }
            }
            Stage::Live(run) => timers.push((Timer::Keeper, run.keeper_due(life))),
            Stage::Ended { .. } => {}
        }
        timers.into_iter().filter_map(|(timer, at)| Some((timer, at?))).collect()
    }
}

impl Run {
    fn timers(&self, life: &Life, now: Moment) -> [(Timer, Option<Moment>); 16] {
        let quiet = self.keys_at.map(|at| at + life.settings().typing_quiet);
        let holds = [quiet, life.cooldown_ends(), life.released_at(), self.ladder.debugged_until()]
            .into_iter()
            .flatten()
            .filter(|at| *at > now);
        [
            (Timer::Ready, self.work.ready_at(&life.traits)),
            (Timer::Start, self.start_due(life)),
            (Timer::Settle, self.work.settle_at()),
            (Timer::Closing, self.work.closing.as_ref().map(|closing| closing.due)),
            (Timer::Reset, self.reset_due(life)),
            (Timer::Exit, self.exit_due(life)),
            (Timer::Reply, self.reply_due(life)),
            (Timer::Probe, self.probe_due(life)),
            (Timer::Warn, self.warning_due(life)),
            (Timer::Stall, self.stall_due(life)),
            (Timer::Retry, self.retry_due(life)),
            (Timer::Hold, holds.min().filter(|_| self.ladder.pending.is_some())),
            (Timer::Typing, self.typing.due().into_iter().chain(self.choosing.due()).min()),
            (Timer::SubagentStale, life.subagents.stale_due(life.house.subagent_stale)),
            (Timer::Close, life.close_due().filter(|due| *due > now)),
            (Timer::Forget, self.forgotten_at()),
        ]
    }

    fn fire(&mut self, timer: Timer, step: &mut Step) {
        match timer {
            Timer::Ready => {
                // A headless run has no other prompt to pick up.
                self.work.expects_prompt &= step.life.traits.headless;
                self.work.started = true;
                self.presume_turn(step);
            }
            Timer::Closing => self.finish_closing(step),
            Timer::Reset => self.go_on_after_limit(step),
            Timer::Exit => self.dismiss(step),
            Timer::Keeper => self.give_up_on_keeper(step),
            Timer::Start => self.start_overdue(step),
            Timer::Settle => self.settle(step),
            Timer::Reply => self.time_out_probe(step),
            Timer::Probe => self.send_probe(step),
            Timer::Warn => self.warn(step),
            Timer::Stall => self.stall(step),
            Timer::Retry => self.retry(step),
            Timer::Capture => self.ladder.stop_waiting_for_captures(step.now),
            Timer::SubagentStale => step.end_stale_subagents(),
            Timer::Restored => step.report_lost_settings(),
            // These only call for another look, or are not the run's.
            Timer::Opened | Timer::Hold | Timer::Typing | Timer::Close | Timer::ClockCheck | Timer::Alert => {
            }
            Timer::Unpause | Timer::MaxRuntime | Timer::Checkpoint | Timer::Backoff | Timer::Forget => {}
        }
    }
}

impl Stage {
    fn fire(&mut self, timer: Timer, step: &mut Step) {
        match timer {
            Timer::Unpause => self.unpause(step),
            Timer::Backoff => self.end_backoff(step),
            Timer::Reset if matches!(self, Self::Limited { .. }) => self.end_limit(step),
            Timer::Forget => self.lose_sight(step),
            Timer::MaxRuntime => {
                let limit = show_length(step.settings().max_runtime.unwrap_or_default());
                self.out_of_time(format!("it reached its max_runtime of {limit}"), step);
            }
            _ => self.with_run(|run| run.fire(timer, step)),
        }
    }
}
