//! `report`.

mod fleet;
mod outline;
mod prose;
mod tasks;

use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use self::outline::Outline;
use super::{Context, listing};
use crate::model::units::parse_length;
use crate::model::{AgentView, LastTurn, Name, Task, TaskState};
use crate::process::secrets::Secrets;
use crate::protocol::api::{Code, Refusal, Request};
use crate::report::Fold;
use crate::state::home::Home;
use crate::state::store::Store;

#[derive(clap::Args)]
pub struct Options {
    /// Only these agents
    #[arg(value_name = "NAME")]
    names: Vec<Name>,
    /// How far back to look
    #[arg(long, value_name = "DUR", value_parser = parse_length, default_value = "24h")]
    since: Duration,
    /// Print Markdown, for an issue or a chat
    #[arg(long)]
    markdown: bool,
    /// Report on every host of the fleet
    #[arg(long)]
    fleet: bool,
}

pub fn report(cx: &mut Context, Options { names, since, markdown, fleet }: Options) -> Result<u8> {
    if markdown && cx.out.json {
        return Err(Code::Usage.because("give `--markdown` or `--json`, not both").into());
    }
    let render = if markdown { Outline::markdown } else { Outline::text };
    if fleet {
        return fleet::report(cx, &names, since, render);
    }
    let agents = listing::agents(cx, true, true)?;
    let agents: Vec<_> = agents.into_iter().map(|agent| masked(&cx.home, agent)).collect();
    // The log's times are whole milliseconds.
    let until = Timestamp::from_millisecond(Timestamp::now().as_millisecond())?;
    let since = until - since;
    let path = cx.home.store();
    let mut fold = Fold::new(since, until);
    let read = Store::open_to_read(&path)?.each_since(since, |event| fold.take(event));
    read.with_context(|| format!("cannot read {}; see `sheepdog doctor`", path.display()))?;
    let tasks: Vec<Task> = cx.daemon.ask(&Request::Tasks { name: None }).unwrap_or_default();
    for task in tasks.iter().filter(|task| task.state == TaskState::Queued) {
        fold.meet_task(Secrets::of_agent(&cx.home.agent(&task.agent), None).mask_task(task.brief()));
    }
    let report = fold.finish(&agents, &names);
    if let Some(unknown) = names.iter().find(|name| report.agents.iter().all(|agent| agent.name != **name)) {
        return Err(Refusal::no_such_agent(unknown).into());
    }
    cx.out.show(&report, |report| render(&prose::write_report(report)))?;
    Ok(0)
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
