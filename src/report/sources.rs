//! This machine's report, from its log and from how things stand.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Report, ReportBuilder};
use crate::model::{AgentView, LastTurn, Name, Task, TaskState};
use crate::process::secrets::Secrets;
use crate::state::home::Home;
use crate::state::store::history::History;

/// Covers the last `length` of time, and only the agents that are named, if any are.
pub fn compile(
    home: &Home,
    agents: Vec<AgentView>,
    tasks: &[Task],
    length: Duration,
    names: &[Name],
) -> Result<Report> {
    let agents: Vec<_> = agents.into_iter().map(|agent| masked(home, agent)).collect();
    // The log's times are whole milliseconds.
    let until = Timestamp::from_millisecond(Timestamp::now().as_millisecond())?;
    let (since, path) = (until - length, home.store());
    let mut builder = ReportBuilder::new(since, until);
    let read = History::open(&path)?.each_since(since, |event| builder.take(event));
    read.with_context(|| format!("cannot read {}; see `sheepdog doctor`", path.display()))?;
    for task in tasks.iter().filter(|task| task.state == TaskState::Queued) {
        builder.add_open_task(Secrets::of_agent(&home.agent(&task.agent), None).mask_task(task.brief()));
    }
    Ok(builder.finish(&agents, names))
}

/// A report gets passed on, so what it takes from an agent's status is masked as the log is.
fn masked(home: &Home, agent: AgentView) -> AgentView {
    let dir = home.agent(&agent.name);
    let secrets = Secrets::of_agent(&dir, agent.pid);
    // Once the agent's environment is deleted its secrets are unknown, so only the log's masked text is used.
    let can_mask = agent.watched || !agent.phase.is_final() || dir.environment().exists();
    let mask = |text: Option<String>| text.filter(|_| can_mask).map(|text| secrets.mask(&text));
    AgentView {
        detail: mask(agent.detail),
        question: agent.question.map(|question| secrets.mask_question(question)),
        last_turn: agent.last_turn.map(|turn| LastTurn { message: mask(turn.message), ..turn }),
        task: agent.task.filter(|_| can_mask).map(|task| secrets.mask_task(task)),
        ..agent
    }
}
