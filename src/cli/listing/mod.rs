//! The verbs that show what the daemon knows.

pub mod agent_display;
mod events;
pub mod fleet;
pub mod status;
pub mod table;

use anyhow::Result;
use jiff::Timestamp;

pub use self::events::{event_line, events, style_of};
pub use self::status::status;
use self::table::Table;
use super::Context;
use super::print::{self, BOLD, PLAIN};
use crate::kinds::transcript::Reader;
use crate::model::{AgentView, Name, Subagent};
use crate::protocol::api::Request;
use crate::protocol::api::TranscriptPlace;
use crate::state::store::views::stored_views;

/// The agents, from the daemon if it is to be asked and answers, or else from the store and the locks.
pub fn agents(cx: &mut Context, all: bool, ask_daemon: bool) -> Result<Vec<AgentView>> {
    if !ask_daemon {
        return stored_views(&cx.home, all);
    }
    cx.daemon.ask(&Request::List { all }).or_else(|error| {
        let Ok(stored) = stored_views(&cx.home, all) else { return Err(error) };
        cx.out.note(format_args!("{error:#}; phases are as they were last stored"));
        Ok(stored)
    })
}

pub fn ls(cx: &mut Context, all: bool) -> Result<u8> {
    let mut agents = agents(cx, all, true)?;
    if agents.is_empty() {
        cx.out.note(agent_display::NO_AGENTS);
    }
    if !cx.out.json {
        agent_display::sort(&mut agents);
    }
    cx.out.show(&agents, |agents| match agents.is_empty() {
        true => String::new(),
        false => Table::new(agents, Timestamp::now(), print::width()).to_string(),
    })?;
    Ok(0)
}

pub fn subagents(cx: &mut Context, name: Option<Name>) -> Result<u8> {
    let row = |it: &Subagent| {
        let state = format!("{}{}", it.state, if it.inferred { " (inferred)" } else { "" });
        vec![
            (BOLD, it.agent.to_string()),
            (PLAIN, it.id.clone()),
            (PLAIN, it.r#type.clone()),
            (PLAIN, state),
            (PLAIN, it.task.clone().unwrap_or_default()),
        ]
    };
    let mut subagents: Vec<Subagent> = cx.daemon.ask(&Request::Subagents { name })?;
    for own in subagents.chunk_by_mut(|one, next| one.agent == next.agent) {
        let place: Option<TranscriptPlace> =
            cx.daemon.ask(&Request::Transcript { name: own[0].agent.clone(), task: None })?;
        if let Some(reader) = place.and_then(Reader::at) {
            reader.name_tasks(own);
        }
    }
    cx.out.show(&subagents, |all| {
        print::table(&["AGENT", "ID", "TYPE", "STATE", "TASK"], all.iter().map(row))
    })?;
    Ok(0)
}
