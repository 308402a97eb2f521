//! The rules that turn what is known of a run into the phase that people are shown.

use super::Tracker;
use crate::model::{Activity, Awaited, Phase, text};
use crate::policy::definition::Mode;
use crate::policy::subject::Subject;
use crate::policy::{FailureKind, Scene, Work};
use crate::protocol::keeper::Halt;

/// How much of a dialog goes into the event log.
const MOST_GIST_LINES: usize = 5;
const LONGEST_GIST_LINE: usize = 300;

const BLOCKED_PROMPT: &str = "its next prompt cannot be typed, because its input box holds a person's draft";

/// The phase and the reason for it, by the first rule that holds. Nothing while the shown phase should stand.
pub fn of(run: &Subject, is_limit_too_long: bool) -> Option<(Phase, &'static str)> {
    let Subject { lifecycle, activity, context, .. } = run;
    let (display, turns, startup) = (activity.display(), activity.turns(), activity.startup());
    let failure = run.failure().map(|failure| failure.kind);
    let limited = |why| match is_limit_too_long {
        true => (Phase::NeedsYou, "its usage limit lasts longer than limit_wait"),
        false => (Phase::Limited, why),
    };
    // Claude Code reports that a refused login blocks it, which is no question while a restart may cure it.
    let awaits_retry = failure == Some(FailureKind::Login)
        && run.may_retry_login
        && display.reading().scene != Scene::Dialog;
    let is_at_first_task = context.is_headless()
        && !display.vitals().takes_input
        && activity.conclusion().is_none()
        && turns.count() == 0;
    let is_at_unhooked_work = !activity.hooks().have_come()
        && run.subagents == 0
        && (activity.looks_busy() == Some(true) || context.is_headless());
    Some(match () {
        () if lifecycle.intent().is_some() => (Phase::Stopping, "sheepdog is ending the run"),
        () if lifecycle.end().is_some() => {
            (Phase::Stopping, "it has exited, and what it left is being ended")
        }
        () if lifecycle.process().is_none() => (Phase::Starting, "its command is about to be executed"),
        // The last reading was not stored, so nothing can be concluded until the next.
        () if !display.is_seen() && run.phase() != Phase::Stopped => return None,
        () if display.vitals().notified.stopping => (Phase::Stopping, "it has said that it is stopping"),
        () if activity.is_exiting_on_error(context) => (Phase::Stopping, "its task has ended on an error"),
        () if run.news_of_move.is_some() => (Phase::NeedsYou, "its conversation has moved to the background"),
        () if display.awaited_limit().is_some() => limited("its screen shows it waiting at a usage limit"),
        () if let Some((_, source)) = question(activity).filter(|_| !awaits_retry) => {
            (Phase::NeedsYou, source)
        }
        () if !context.converses() && display.reported() == Some(Activity::Error) => {
            (Phase::NeedsYou, "its status report says that it has met an error")
        }
        () if !startup.is_ready() => (Phase::Starting, "it has not shown that it is ready"),
        () if startup.awaits_typing() => (Phase::Starting, "its prompt has yet to be typed"),
        () if awaited_input(run).is_some() => (Phase::NeedsYou, "one of its commands is waiting for input"),
        () if turns.is_compacting() => (Phase::Compacting, "a hook began compaction, and none has ended it"),
        () if turns.tools() > 0 => (Phase::Tool, "a hook began a tool, and none has ended it"),
        () if turns.is_open() => (Phase::Thinking, "a hook began a turn, and no tool is running"),
        () if is_at_unhooked_work && activity.transcript().tool().is_some() => {
            (Phase::Tool, "its transcript shows a tool that has no result yet")
        }
        () if is_at_unhooked_work && activity.transcript().awaits_model() => {
            (Phase::Thinking, "its transcript shows it waiting for the model")
        }
        () if is_at_unhooked_work && let Some(work) = &display.reading().work => match work {
            Work::Tool(_) => (Phase::Tool, "its screen shows a tool that has no result yet"),
            Work::Request => (Phase::Thinking, "its screen shows it waiting for the model"),
        },
        // Between an interrupt and its nudge, or a hook and the redraw after it, the run is not yet idle.
        () if run.phase().is_busy() && (run.typing.is_remedy() || turns.is_unsettled()) => return None,
        () if turns.halted_for().is_some() => (Phase::NeedsYou, "sheepdog cannot get it going"),
        () if activity.is_continuing() && run.subagents == 0 => {
            (Phase::Thinking, "its display shows it going on after the hook that ended its turn")
        }
        () if activity.looks_busy() == Some(true)
            && (turns.settle_due().is_none() || display.is_at_goal()) =>
        {
            (Phase::Working, "its display shows it at work")
        }
        () if run.has_error_for_person() => (Phase::NeedsYou, "its turn ended on an error"),
        () if failure == Some(FailureKind::Limit) => limited("its turn ended on a usage limit"),
        () if run.is_prompt_blocked() => (Phase::NeedsYou, BLOCKED_PROMPT),
        () if run.subagents > 0 => (Phase::Working, "a subagent of its is still running"),
        () if is_at_first_task => (Phase::Working, "a headless run is at its task from the start"),
        () if activity.hooks().have_come() => (Phase::Idle, "its hooks show no open turn"),
        () if activity.looks_busy() == Some(false) => {
            (Phase::Idle, "its display shows it waiting for a prompt")
        }
        () => match context.mode() {
            Mode::Headless => (Phase::Working, "a headless run that says nothing is at its task"),
            Mode::Generic => (Phase::Working, "a generic agent is working for as long as it runs"),
            Mode::Interactive => {
                (Phase::Unknown, "no hook, status report or screen rule says what it is doing")
            }
        },
    })
}

/// The words that go with a phase, such as the tool that is running.
pub fn detail(run: &Subject, phase: Phase) -> Option<String> {
    let (vitals, turns) = (run.display().vitals(), run.activity.turns());
    let notified = || vitals.notified.status.clone();
    let failure = || run.failure().map(|failure| failure.message.clone());
    let awaited = run.activity.waits().list();
    let waits = || (!awaited.is_empty()).then(|| format!("waits for {}", Awaited::describe(awaited)));
    match (vitals.halt, phase) {
        (Some(Halt::Person), _) => Some("suspended with Ctrl-Z".into()),
        (Some(Halt::Signal), _) => Some("stopped by a signal".into()),
        (None, Phase::Tool) => running_tool(run.activity).map(String::from),
        (None, Phase::NeedsYou) => (run.news_of_move.clone())
            .or_else(|| question(run.activity).map(|(text, _)| text))
            .or_else(|| awaited_input(run))
            .or_else(|| turns.halted_for().map(String::from))
            .or_else(failure)
            .or_else(|| run.display().report_of(Activity::Error)?.message.clone())
            .or_else(|| run.is_prompt_blocked().then(|| BLOCKED_PROMPT.into())),
        (None, _) if phase.is_idle() || phase == Phase::Limited => failure().or_else(waits).or_else(notified),
        (None, Phase::Working) if run.subagents > 0 => Some(text::count(run.subagents, "subagent")),
        (None, Phase::Working) => notified().or_else(|| vitals.status.as_ref()?.message.clone()),
        (None, _) => notified(),
    }
}

fn running_tool(activity: &Tracker) -> Option<&str> {
    let shown = match &activity.display().reading().work {
        Some(Work::Tool(what)) => Some(what.as_str()),
        _ => None,
    };
    activity.turns().latest_tool().or(activity.transcript().tool()).or(shown)
}

/// Which command is waiting for a password, an editor or other input, if one is.
pub fn awaited_input(run: &Subject) -> Option<String> {
    let turns = run.activity.turns();
    let is_in_turn = turns.is_open()
        || run.activity.looks_busy() == Some(true)
        || run.activity.transcript().tool().is_some();
    let reader = run.activity.command()?.reader.as_ref().filter(|_| is_in_turn)?;
    Some(match running_tool(run.activity) {
        Some(tool) => format!("`{tool}` is waiting for input, in `{reader}`"),
        None => format!("`{reader}` is waiting for input"),
    })
}

/// What the run is asking a person, and which signal says so.
pub fn question(activity: &Tracker) -> Option<(String, &'static str)> {
    let (display, announced) = (activity.display(), activity.turns().asking());
    let reported = display.report_of(Activity::Blocked);
    let source = if reported.is_some() {
        "its status report says that it is blocked"
    } else if display.reading().scene == Scene::Dialog {
        "its screen shows a dialog"
    } else if announced.is_some() && display.reported().is_none() {
        // Another hook may have answered the dialog, which only a status report would show.
        "a hook announced a dialog"
    } else {
        return None;
    };
    let shown = display.dialog().map(|dialog| dialog.text.as_str());
    let text = reported.and_then(|status| status.message.as_deref()).or(shown).or(announced);
    Some((text.map_or_else(|| "a dialog is open".into(), gist), source))
}

/// A dialog's words, short enough to log. Between the first line and the last may be a file's contents.
fn gist(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| text::cut(line, LONGEST_GIST_LINE)).collect();
    match &lines[..] {
        [first, .., last] if lines.len() > MOST_GIST_LINES => format!("{first}\n…\n{last}"),
        _ => lines.join("\n"),
    }
}
