//! `report`.

mod fleet;
mod outline;
mod prose;
mod tasks;

use std::time::Duration;

use anyhow::Result;

use self::outline::Outline;
use super::{Context, listing};
use crate::model::units::parse_length;
use crate::model::{Name, Task};
use crate::protocol::api::{Code, Refusal, Request};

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
    let tasks: Vec<Task> = cx.daemon.ask(&Request::Tasks { name: None }).unwrap_or_default();
    let report = crate::report::compile(&cx.home, agents, &tasks, since, &names)?;
    if let Some(unknown) = names.iter().find(|name| report.agents.iter().all(|agent| agent.name != **name)) {
        return Err(Refusal::no_such_agent(unknown).into());
    }
    cx.out.show(&report, |report| render(&prose::write_report(report)))?;
    Ok(0)
}
