//! A run that takes too long: to start, to show progress, or to exit after its result.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Finding, escalate};
use crate::model::units::show_length;
use crate::model::{Activity, Phase, Trouble};
use crate::policy::Moment;
use crate::policy::activity::phase;
use crate::policy::record::stored_as;
use crate::policy::remedy::{Case, Plan};
use crate::policy::subject::Subject;

/// How long a headless run may take to exit after its result, unless `thinking_timeout` is shorter.
const EXIT_PATIENCE: Duration = Duration::from_mins(1);

/// An answer that is still arriving has brought data within this long.
const STREAM_GAP: RangeInclusive<Duration> = Duration::from_secs(5)..=Duration::from_secs(30);

/// A command that is still at work has shown that within this long.
const WORK_GAP: RangeInclusive<Duration> = Duration::from_secs(10)..=Duration::from_mins(10);

#[derive(Clone, Debug, Default)]
pub struct Stalls {
    /// A person has been warned of the present wait.
    has_warned: bool,
}

stored_as!(struct Stalls => Stalls { has_warned });

impl Stalls {
    pub fn warning_due(&self, run: &Subject) -> Option<Moment> {
        let (_, length) = warning(run).filter(|_| !self.has_warned)?;
        let since = run.activity.clock().since();
        let at = since + length;
        if may_hide_request(run) {
            let silent_at = run.activity.progress().received_at().unwrap_or_default() + length;
            return Some(at.max(silent_at).min(since + run.settings().tool_warn?));
        }
        if !run.phase().awaits_model() {
            return Some(at);
        }
        // An answer that is arriving calls for no warning, and nor does a stall that is due as soon.
        Some(at.max(receiving_until(run).unwrap_or_default())).filter(|at| due(run) > Some(*at))
    }

    pub fn warn(&mut self, run: &Subject) -> Vec<Finding> {
        self.has_warned = true;
        let mut why = describe_wait(run);
        if may_hide_request(run) {
            why += "; a request may have hung, but sheepdog cannot rule out a tool";
        } else if run.phase().awaits_model() {
            why += "; a request has hung, and the CLI's own retry is left to work";
        }
        vec![Finding::WorthSaving(Case::new("slow", &why)), Finding::WorthTelling(why)]
    }

    pub fn allow_warning(&mut self) {
        self.has_warned = false;
    }
}

/// The setting after which a person is told of the present wait, and its length.
pub fn warning(run: &Subject) -> Option<(&'static str, Duration)> {
    let settings = run.settings();
    match run.phase() {
        _ if may_hide_request(run) => {
            let tool_warn = ("tool_warn", settings.tool_warn?);
            let sooner = settings.thinking_timeout.filter(|length| *length < tool_warn.1);
            Some(sooner.map_or(tool_warn, |length| ("thinking_timeout", length)))
        }
        // The retry may be healthy, so it gets a deadline of its own. The time is lost all the same.
        phase if phase.awaits_model() => timeout(run).filter(|_| run.activity.clock().has_retried_hang()),
        Phase::Compacting => None,
        phase if phase.is_busy() && run.context.converses() => Some(("tool_warn", settings.tool_warn?)),
        _ => None,
    }
}

/// Whether a run with no hooks has a tool's deadline only because its other sources cannot rule a tool out.
fn may_hide_request(run: &Subject) -> bool {
    let is_in_doubt = match run.phase() {
        Phase::Working => true,
        Phase::Thinking => run.activity.may_be_in_tool(run.subagents),
        // A screen shows a call while the model is still writing it.
        Phase::Tool => run.display().reading().work.is_some() && run.activity.command().is_none(),
        _ => false,
    };
    is_in_doubt && run.context.converses() && !run.activity.hooks().have_come() && run.subagents == 0
}

/// The setting that bounds the present wait, and its length.
pub fn timeout(run: &Subject) -> Option<(&'static str, Duration)> {
    let settings = run.settings();
    let may_be_in_tool = || run.activity.may_be_in_tool(run.subagents);
    let is_compacting =
        run.phase() == Phase::Compacting || (run.phase().awaits_model() && run.display().shows_compaction());
    let (name, length) = match run.phase() {
        Phase::Working if !run.context.converses() => ("silence_timeout", settings.silence_timeout),
        _ if is_compacting && !may_be_in_tool() => ("compact_timeout", settings.compact_timeout),
        phase if phase.awaits_model() && !may_be_in_tool() => ("thinking_timeout", settings.thinking_timeout),
        phase if phase.is_busy() => ("tool_timeout", settings.tool_timeout),
        Phase::NeedsYou if is_at_input(run) && settings.answer_timeout.is_some() => {
            ("answer_timeout", settings.answer_timeout)
        }
        Phase::NeedsYou if is_at_input(run) => ("tool_timeout", settings.tool_timeout),
        phase if phase.is_idle() && owes_result(run) && may_await_command(run) => {
            ("tool_timeout", settings.tool_timeout)
        }
        phase if phase.is_idle() && owes_result(run) => ("thinking_timeout", settings.thinking_timeout),
        // A nudge that began no turn has not worked either.
        phase if phase.is_idle() && run.remedies.nudges() > 0 && run.trouble() == Some(Trouble::Stalled) => {
            ("thinking_timeout", settings.thinking_timeout)
        }
        _ => return None,
    };
    Some((name, length?))
}

/// Whether the run needs a person only because a command waits for input.
pub fn is_at_input(run: &Subject) -> bool {
    phase::awaited_input(run).is_some() && phase::question(run.activity).is_none()
}

/// Whether a headless run has sent the hook that ends its turn and has no result yet. A Stop hook may have
/// sent it on, which no hook tells of.
fn owes_result(run: &Subject) -> bool {
    run.activity.conclusion().is_some() && !has_answered(run) && !run.display().vitals().takes_input
}

/// Until when such a run is excused because it waits for what it has left going.
fn waiting_until(run: &Subject) -> Option<Moment> {
    let is_waiting = run.phase().is_idle() && owes_result(run) && !run.activity.was_sent_on();
    run.activity.waits().until(run.settings()).filter(|_| is_waiting)
}

fn may_await_command(run: &Subject) -> bool {
    run.activity.command().is_some() || run.activity.has_left_command()
}

fn has_answered(run: &Subject) -> bool {
    // Some CLIs print each reply as it comes, and not only the last.
    let has_printed_text = !run.activity.hooks().has_lines()
        && run.display().vitals().has_printed
        && !run.activity.was_sent_on();
    run.activity.conclusion().is_some_and(|result| result.is_printed || has_printed_text)
}

pub fn due(run: &Subject) -> Option<Moment> {
    let (_, length) = timeout(run)?;
    let clock = run.activity.clock();
    let due = clock.since().max(clock.excused_until()) + length;
    Some(due.max(receiving_until(run).max(command_until(run)).max(waiting_until(run)).unwrap_or_default()))
}

/// Until when a command is excused, because its processes are visibly at work or because it is young. A young
/// one may be a user's hook that has followed a tool whose end went unheard.
fn command_until(run: &Subject) -> Option<Moment> {
    let (settings, length) = (run.settings(), run.settings().tool_timeout?);
    let working =
        run.activity.command_worked_at().map(|at| at + length.clamp(*WORK_GAP.start(), *WORK_GAP.end()));
    let young = run.activity.command_began_at().filter(|_| run.phase() == Phase::Tool).map(|at| at + length);
    let until = working.max(young)?;
    Some(settings.busy_tool_timeout.map_or(until, |most| until.min(run.activity.clock().since() + most)))
}

/// Until when a long answer is excused that shows nowhere but on the run's connection. Keep-alives look the
/// same from outside, so `tool_timeout` bounds the excuse.
fn receiving_until(run: &Subject) -> Option<Moment> {
    let settings = run.settings();
    let at =
        run.activity.progress().received_at().filter(|_| run.phase().awaits_model() || owes_result(run))?;
    let until = at + settings.thinking_timeout?.clamp(*STREAM_GAP.start(), *STREAM_GAP.end());
    Some(settings.tool_timeout.map_or(until, |most| until.min(run.activity.clock().since() + most)))
}

pub fn overdue(run: &Subject) -> Vec<Finding> {
    let why = describe_wait(run);
    // The hook that ends a subagent may have been lost, and a prompt would set a finished agent going.
    let is_reported_idle = matches!(run.display().reported(), Some(Activity::Idle | Activity::Done));
    if run.phase() == Phase::Working && run.subagents > 0 && is_reported_idle {
        let message = format!("{why}; it says that it is idle, so its subagents count as ended");
        return vec![Finding::WorthTelling(message), Finding::SubagentsGone];
    }
    let mut findings = vec![Finding::Trouble(Trouble::Stalled, why.clone())];
    if run.phase().awaits_model() {
        findings.push(Finding::ApiFault(Trouble::Stalled, why.clone()));
    }
    findings.extend([Finding::TypingMoot, escalate(run, Some(Trouble::Stalled), Case::new("stalled", why))]);
    findings
}

fn describe_wait(run: &Subject) -> String {
    let length = show_length(run.now - run.activity.clock().since());
    match (run.phase(), phase::detail(run, run.phase())) {
        (Phase::Tool, Some(tool)) => format!("`{tool}` has run for {length}"),
        (Phase::NeedsYou, Some(input)) => format!("{input}, and has had none for {length}"),
        (phase, _) if phase.is_idle() && owes_result(run) => {
            format!("no result for {length} after the end of its turn")
        }
        (Phase::Working, _) if !run.context.converses() => format!("no output for {length}"),
        (phase, _) => format!("no progress for {length} while {phase}"),
    }
}

pub fn start_due(run: &Subject) -> Option<Moment> {
    // The end of a pause drops the remedy in hand, so a resume that has still not come up is timed again.
    let is_still_down = run.phase() == Phase::Unknown && is_unopened_resume(run) && run.remedies.is_free();
    let length = run.settings().start_timeout.filter(|_| run.phase() == Phase::Starting || is_still_down)?;
    let clock = run.activity.clock();
    Some((clock.since() + length).max(clock.excused_until()))
}

/// A resume that never comes up may be choking on its conversation. Any other run is only reported.
pub fn start_overdue(run: &Subject) -> Vec<Finding> {
    let why = format!("it has not come up in {}", show_length(run.now - run.activity.clock().since()));
    let case = Case::new("slow_start", &why);
    let response = if is_unopened_resume(run) {
        Finding::Needs(Plan::RestartWithHandover, case.with_dump(true))
    } else {
        Finding::WorthSaving(case)
    };
    vec![Finding::WorthTelling(why), response]
}

fn is_unopened_resume(run: &Subject) -> bool {
    run.activity.startup().is_resumed() && !run.activity.startup().has_opened()
}

/// When a headless run that has given its result should have exited.
pub fn exit_due(run: &Subject) -> Option<Moment> {
    let (result, vitals) = (run.activity.conclusion()?, run.display().vitals());
    let may_go_on = vitals.takes_input || run.subagents > 0 || run.phase().is_busy();
    if !has_answered(run) || may_go_on || !run.remedies.is_free() {
        return None;
    }
    let patience = match result.has_background || may_await_command(run) {
        true => run.settings().tool_timeout?,
        false => run.settings().thinking_timeout?.min(EXIT_PATIENCE),
    };
    let due = result.at.max(run.display().output_at()) + patience;
    Some(due.max(run.activity.waits().woken_by().unwrap_or_default()))
}

pub fn exit_overdue() -> Vec<Finding> {
    let why = "it has given its result, and has not exited";
    vec![
        Finding::Trouble(Trouble::Stalled, why.into()),
        Finding::Needs(Plan::Dismiss, Case::new("lingering", why).with_dump(true)),
    ]
}
