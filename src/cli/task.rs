//! `task add`, `task ls` and `task rm`.

use anstyle::Style;
use anyhow::Result;

use super::print::{self, BAD, BOLD, FAINT, GOOD, PLAIN};
use super::{Context, args, control};
use crate::model::{AgentView, Name, NewTask, Phase, Task, TaskState};
use crate::protocol::api::Request;

pub fn task(cx: &mut Context, verb: args::Task) -> Result<u8> {
    match verb {
        args::Task::Add { name, prompt, done_when } => add(cx, name, NewTask { prompt, done_when }),
        args::Task::Ls { name } => {
            let tasks: Vec<Task> = cx.daemon.ask(&Request::Tasks { name })?;
            if tasks.is_empty() {
                cx.out.note("no tasks; `sheepdog task add NAME PROMPT` queues one");
            }
            cx.out.show(&tasks, |tasks| match tasks.is_empty() {
                true => String::new(),
                false => print::table(
                    &["ID", "STATE", "ROUNDS", "SPENT", "CHECK", "PROMPT"],
                    tasks.iter().map(row),
                ),
            })?;
            Ok(0)
        }
        args::Task::Rm { ids } => control::for_each(cx, ids, |cx, id| {
            let task: Task = cx.daemon.order(&Request::CancelTask { id })?;
            cx.out.note(format_args!("cancelled {}", task.id));
            cx.out.show(&task, |_| String::new())
        }),
    }
}

/// The id goes to stdout, for a script to keep.
fn add(cx: &mut Context, name: Name, task: NewTask) -> Result<u8> {
    let task: Task = cx.daemon.order(&Request::AddTask { name: name.clone(), task })?;
    let agent: AgentView = cx.daemon.ask(&Request::Status { name: name.clone() })?;
    match agent.phase {
        Phase::Stopped => {
            cx.out.note(format_args!("{name} is stopped; `sheepdog start {name}` sets it going"))
        }
        Phase::Failed => {
            cx.out.note(format_args!("{name} did not start: {}", agent.detail.unwrap_or_default()))
        }
        _ => {}
    }
    cx.out.show(&task, |task| task.id.to_string())?;
    Ok(0)
}

pub fn style_of(state: TaskState) -> Style {
    match state {
        TaskState::Passed => GOOD,
        TaskState::Failed => BAD,
        TaskState::Cancelled => FAINT,
        TaskState::Queued | TaskState::Running | TaskState::Ended => PLAIN,
    }
}

fn row(task: &Task) -> Vec<(Style, String)> {
    vec![
        (BOLD, task.id.to_string()),
        (style_of(task.state), task.state.to_string()),
        (PLAIN, task.rounds.to_string()),
        (PLAIN, task.usage.map(|usage| usage.describe()).unwrap_or_default()),
        (FAINT, print::fit(task.done_when.as_deref().unwrap_or_default(), 30)),
        (PLAIN, task.brief().prompt),
    ]
}
