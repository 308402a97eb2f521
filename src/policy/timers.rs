//! The one table of deadlines. Each is worked out from the state, so none can be left armed by mistake.

use std::time::Duration;

use super::Moment;
use super::detect::stall;
use super::lasting::Lasting;
use super::remedy::{Plan, holds};
use super::stage::Stage;
use super::step::{Context, Pause};
use super::subject::Subject;
use super::task::director;

/// The most of its `max_runtime` that an agent gets back when the machine loses power.
const CHECKPOINT: Duration = Duration::from_mins(1);

/// A watched agent with no process to wait for, as in a container, has ended after this much silence.
const FORGOTTEN: Duration = Duration::from_hours(24);

/// `Stage::fire` acts on these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timer {
    Unpause,
    MaxRuntime,
    /// The clock is stored only with a change, and the firing of a timer is one.
    Checkpoint,
    Backoff,
    /// The usage limit at which a headless run exited has reset, or is worth another try.
    Reset,
    ClockCheck,
    Alert,
    /// A watched agent with no known process has been silent for long enough.
    Forget,
    /// The transcript is worth reading, which the daemon does before every tick.
    Look,
    /// The tasks may call for a step: the agent has come to rest, a question is overdue, or the night is over.
    Tasks,
    /// The keeper has had long enough to report on a check.
    Check,
    Run(RunTimer),
}

/// `Run::fire` acts on these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunTimer {
    /// A new run has had long enough to show the settings that the last one had.
    Restored,
    /// A new run has stayed up for long enough to have opened its conversation.
    Opened,
    Start,
    Ready,
    Settle,
    Closing,
    Reply,
    Probe,
    Warn,
    Stall,
    Retry,
    /// The usage limit at which the run waits has reset, or is worth another try.
    GoOn,
    /// A headless run has had long enough to exit after its result.
    Exit,
    /// The keeper has had long enough to end the run.
    Keeper,
    Capture,
    /// Something that may be holding a remedy back passes by itself.
    Hold,
    Typing,
    SubagentStale,
    /// The hooks that the transcript shows to be owed have not come.
    Hooks,
    /// No rule has matched the screen for long enough.
    Mismatch,
    /// The screen has been unreadable for long enough to have it drawn afresh, or for that to have failed.
    Repaint,
    /// An agent has been unreachable for long enough.
    Close,
}

/// Of two deadlines at the same moment, the one that is listed first fires first.
pub fn all(stage: &Stage, lasting: &Lasting, context: &Context, now: Moment) -> Vec<(Timer, Moment)> {
    let (started, limit) = (lasting.budget.started(), &lasting.detectors.limit);
    let out_of_time = context.settings().max_runtime.map(|length| started + length);
    let is_drawing_dialog = stage.live().is_some_and(|run| run.is_drawing_dialog(context));
    let mut timers = vec![
        (Timer::Unpause, if let Pause::Until(end) = context.pause() { Some(end) } else { None }),
        (Timer::ClockCheck, limit.clock_check_due(context)),
        (Timer::Alert, context.alert_due(is_drawing_dialog)),
        (
            Timer::Look,
            lasting
                .transcript_schedule
                .due(context, stage.live().is_some_and(|run| run.activity().hooks().have_come())),
        ),
        (Timer::Tasks, director::due(stage, lasting, context, now)),
        (Timer::Check, lasting.work.rounds.as_ref().and_then(|rounds| rounds.check_due(context.settings()))),
    ];
    if out_of_time.is_some_and(|at| at > now) && !stage.has_ended() {
        let passed = (now - started).as_secs() / CHECKPOINT.as_secs();
        timers.push((Timer::Checkpoint, Some(started + CHECKPOINT * (passed as u32 + 1))));
    }
    match stage {
        Stage::Backoff { until, .. } => {
            let due = lasting.api.released_at().filter(|_| !context.is_paused()).map(|at| at.max(*until));
            timers.extend([(Timer::MaxRuntime, out_of_time), (Timer::Backoff, due)]);
        }
        Stage::Limited { .. } => {
            let due = limit.try_due(context).filter(|_| !context.is_paused());
            timers.extend([(Timer::MaxRuntime, out_of_time), (Timer::Reset, due)]);
        }
        Stage::Live(run) if run.is_observed(context) => {
            let run = run.subject_at(lasting, context, now);
            let is_doomed = run.remedies.plan().is_some_and(Plan::is_ordered);
            let opened = lasting.attempt.as_ref().and_then(|it| it.proven_at(&run, &lasting.conversation));
            timers.extend([
                (Timer::MaxRuntime, out_of_time.filter(|_| !is_doomed)),
                (Timer::Run(RunTimer::Restored), lasting.in_force.restored_due()),
                (Timer::Run(RunTimer::Opened), opened),
                (Timer::Run(RunTimer::Capture), run.remedies.captures().due()),
            ]);
            if !run.display().is_suspended() && !is_doomed {
                timers.extend(of_working_run(&run, lasting).map(|(timer, at)| (Timer::Run(timer), at)));
                let heard_at = run.activity.hooks().heard_at().unwrap_or(run.lifecycle.launched());
                timers.push((Timer::Forget, (run.lifecycle.pid() == 0).then(|| heard_at + FORGOTTEN)));
            }
        }
        Stage::Live(run) => {
            let due = run.lifecycle().keeper_due(context.settings().stop_timeout);
            timers.push((Timer::Run(RunTimer::Keeper), due));
        }
        Stage::Between { .. } => timers.push((Timer::MaxRuntime, out_of_time)),
        Stage::Ended { .. } => {}
    }
    timers.into_iter().filter_map(|(timer, at)| Some((timer, at?))).collect()
}

/// The deadlines that stand still while a run is suspended or is about to be ended on a person's orders.
fn of_working_run(run: &Subject, lasting: &Lasting) -> impl Iterator<Item = (RunTimer, Option<Moment>)> {
    let detectors = &lasting.detectors;
    let waits_until = run.activity.waits().until(run.settings()).unwrap_or_default();
    let close_due = detectors.ownership.close_due(run.context).map(|due| due.max(waits_until));
    let may_judge = detectors.may_judge_waits(run) && !lasting.transcript_schedule.is_behind();
    [
        (RunTimer::Ready, run.activity.startup().ready_due(run.context)),
        (RunTimer::Start, stall::start_due(run)),
        (RunTimer::Settle, run.activity.turns().settle_due()),
        // How the turn has ended may depend on whether the keeper has typed an interrupt.
        (RunTimer::Closing, run.activity.turns().closing_due().filter(|_| !run.typing.is_writing())),
        (RunTimer::GoOn, detectors.limit.go_on_due(run)),
        (RunTimer::Exit, stall::exit_due(run)),
        (RunTimer::Reply, detectors.probe.reply_due(run)),
        (RunTimer::Probe, detectors.probe.probe_due(run)),
        (RunTimer::Warn, detectors.stall.warning_due(run)),
        (RunTimer::Stall, stall::due(run).filter(|_| may_judge)),
        (RunTimer::Retry, detectors.api_error.retry_due(run).filter(|_| may_judge)),
        (
            RunTimer::Hold,
            holds::next_release(run, lasting).filter(|_| !run.remedies.is_free() || run.is_owed_prompt),
        ),
        (RunTimer::Hold, detectors.loops.review_due(run)),
        (RunTimer::Typing, run.typing.due().into_iter().chain(run.choosing.due()).min()),
        (RunTimer::SubagentStale, lasting.subagents.stale_due(run.context.shared().subagent_stale)),
        (RunTimer::Hooks, run.activity.transcript().hooks_due()),
        (RunTimer::Mismatch, detectors.mismatch.due().filter(|due| *due > run.now)),
        (RunTimer::Repaint, detectors.repaint.due(run)),
        (RunTimer::Close, close_due.filter(|due| *due > run.now)),
    ]
    .into_iter()
}
