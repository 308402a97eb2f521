//! The start of a report: what came of each task, and why.

use super::outline::Level::{Heading, Item, Paragraph};
use super::outline::Outline;
use super::prose::{LONG, between};
use crate::cli::print::{BAD, GOOD, PLAIN, WARY};
use crate::cli::task::style_of;
use crate::model::text::count;
use crate::model::{Changes, Task, TaskCounts, TaskState};
use crate::report::{Account, Report};

/// Of the tasks that need no attention, only the latest this many are shown.
const MOST_UNEVENTFUL: usize = 50;

/// How many lines of a failed check are shown, and how many commits or files.
const CHECK_LINES: usize = 8;
const MOST_NAMED: usize = 5;

const PROMPT: usize = 100;

pub fn summary(outline: &mut Outline, report: &Report) {
    let counts = TaskCounts::of(report.tasks.iter().map(|task| task.state));
    // Another host tells only how many tasks are waiting.
    let queued = counts.queued.max(report.agents.iter().map(|agent| agent.queued).sum());
    let counts = TaskCounts { queued, ..counts };
    if counts.total() == 0 {
        return;
    }
    let parts = [
        (counts.passed, GOOD, "passed"),
        (counts.failed, BAD, "failed"),
        (counts.ended, PLAIN, "ended with no check"),
        (counts.running, WARY, "unfinished"),
        (counts.queued, WARY, "not reached"),
    ];
    let line = outline.line(Paragraph).say(format!("{}: ", count(counts.total(), "task")));
    for (place, (number, style, words)) in parts.into_iter().filter(|(number, ..)| *number > 0).enumerate() {
        line.say(if place > 0 { ", " } else { "" }).stress(style, format!("{number} {words}"));
    }
    line.say(".");
}

pub fn section(outline: &mut Outline, report: &Report) {
    let is_uneventful = |task: &&Task| task.state.is_final() && task.state != TaskState::Failed;
    let (mut uneventful, mut tasks): (Vec<_>, Vec<_>) = report.tasks.iter().partition(is_uneventful);
    let left_out = uneventful.len().saturating_sub(MOST_UNEVENTFUL);
    if left_out > 0 {
        uneventful.sort_by_key(|task| task.ended_at);
    }
    tasks.sort_by_key(|task| (task.state != TaskState::Failed, task.state == TaskState::Queued));
    tasks.extend(&uneventful[left_out..]);
    if !tasks.is_empty() {
        outline.line(Heading).say("Tasks");
    }
    for task in tasks {
        write_task(outline, task, report.agents.iter().find(|agent| agent.name == task.agent), report);
    }
    if left_out > 0 {
        outline.line(Item(0)).aside(format!("and {}", count(left_out, "earlier task")));
    }
}

fn write_task(outline: &mut Outline, task: &Task, agent: Option<&Account>, report: &Report) {
    let has_agent_ended = agent.is_none_or(|agent| agent.phase.is_final());
    let (style, state) = match task.state {
        TaskState::Queued => (WARY, "not reached"),
        TaskState::Running if has_agent_ended => (WARY, "unfinished"),
        TaskState::Ended => (PLAIN, "ended, with no check"),
        state => (style_of(state), state.word()),
    };
    let line = outline.line(Item(0)).name(&task.agent, 0).aside(format!(" task {} ", task.id.number));
    line.stress(style, state).say(": ").quote(&task.prompt, PROMPT);
    let is_cut_off = !task.state.is_final() && has_agent_ended;
    let why = task.why.as_ref().or(agent.filter(|_| is_cut_off).and_then(|agent| agent.detail.as_ref()));
    if let Some(why) = why {
        outline.line(Item(1)).aside("why: ").quote(why, LONG);
    }
    if let Some(kind) = &task.taken_over_by {
        outline.line(Item(1)).aside("taken over at a usage limit by: ").quote(kind, PROMPT);
    }
    let failure = task.check.as_ref().filter(|_| task.state != TaskState::Passed);
    if let Some((line, check)) = task.done_when.as_ref().zip(failure) {
        outline.line(Item(1)).aside("check: ").quote(line, LONG);
        let lines: Vec<_> = check.output.lines().filter(|line| !line.trim().is_empty()).collect();
        for line in &lines[lines.len().saturating_sub(CHECK_LINES)..] {
            outline.line(Item(2)).quote(line, LONG);
        }
    }
    if let Some(changes) = &task.changes {
        write_changes(outline, changes);
    }
    if let Some(started_at) = task.started_at {
        let stopped_at = agent.filter(|_| is_cut_off).map(|agent| agent.phase_since);
        let time = between(started_at, task.ended_at.or(stopped_at).unwrap_or(report.until));
        let spent = task.usage.map(|usage| format!(", {}", usage.describe())).unwrap_or_default();
        outline
            .line(Item(1))
            .aside("took: ")
            .say(format!("{}, {time}{spent}", count(task.rounds as usize, "round")));
    }
}

fn write_changes(outline: &mut Outline, changes: &Changes) {
    let line =
        outline.line(Item(1)).aside("branch: ").quote(changes.branch.as_deref().unwrap_or("(none)"), PROMPT);
    let (commits, files) = (count(changes.commit_count, "commit"), count(changes.changed_count, "file"));
    line.say(format!("; {commits}, {files} changed, {} uncommitted", changes.uncommitted_count));
    for commit in changes.commits.iter().take(MOST_NAMED) {
        outline.line(Item(2)).quote(&format!("{} {}", commit.id, commit.subject), PROMPT);
    }
    let committed: Vec<_> =
        changes.changed.iter().filter(|path| !changes.uncommitted.contains(path)).cloned().collect();
    let lists = [
        ("committed: ", &committed, changes.changed_count.saturating_sub(changes.uncommitted_count)),
        ("uncommitted: ", &changes.uncommitted, changes.uncommitted_count),
    ];
    for (label, paths, total) in lists.into_iter().filter(|(_, paths, _)| !paths.is_empty()) {
        let line =
            outline.line(Item(2)).aside(label).quote(&paths[..paths.len().min(MOST_NAMED)].join(", "), LONG);
        line.say(if total > MOST_NAMED { ", …" } else { "" });
    }
}
