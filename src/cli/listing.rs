//! The verbs that show what the daemon knows.

use anstyle::Style;
use anyhow::Result;

use super::print::{self, BAD, BOLD, FAINT, GOOD, PLAIN, WARY};
use super::{Context, NO};
use crate::daemon;
use crate::model::{AgentView, Event, Name, Phase, State, Subagent, text};
use crate::protocol::api::{Refusal, Request};

/// The agents, from the daemon if it is to be asked and answers, or else from the store and the locks.
pub fn agents(cx: &mut Context, all: bool, ask_daemon: bool) -> Result<Vec<AgentView>> {
    if !ask_daemon {
        return daemon::stored_views(&cx.home, all);
    }
    cx.daemon.ask(&Request::List { all }).or_else(|error| {
        let Ok(stored) = daemon::stored_views(&cx.home, all) else { return Err(error) };
        cx.out.note(format_args!("{error:#}; phases are as they were last stored"));
        Ok(stored)
    })
}

fn marker(state: State) -> &'static str {
    match state {
        State::Running => "🟢",
        State::Stale => "🟡",
        State::Stopped => "⚪",
    }
}

/// The phase with whatever else is worth a glance, and its colour.
fn standing(agent: &AgentView) -> (Style, String) {
    let style = match agent.phase {
        Phase::NeedsYou | Phase::Failed => BAD,
        Phase::Limited | Phase::Backoff | Phase::Unknown => WARY,
        _ if agent.trouble.is_some() => WARY,
        Phase::Done | Phase::Stopped => FAINT,
        phase if phase.is_busy() => GOOD,
        _ => PLAIN,
    };
    let marks = [
        agent.trouble.map(|it| it.word()),
        agent.watched.then_some("watched"),
        agent.paused.then_some("paused"),
        agent.outdated.then_some("outdated"),
    ];
    (style, [Some(agent.phase.word())].into_iter().chain(marks).flatten().collect::<Vec<_>>().join(", "))
}

pub fn ls(cx: &mut Context, all: bool) -> Result<u8> {
    let mut agents = agents(cx, all, true)?;
    if agents.is_empty() {
        cx.out.note("no agents; `sheepdog start NAME -- COMMAND` starts one");
    }
    if !cx.out.json {
        agents.sort_by_key(|agent| {
            (!matches!(agent.phase, Phase::NeedsYou | Phase::Failed), agent.phase.is_final())
        });
    }
    let row = |agent: &AgentView| {
        vec![
            (BOLD, agent.name.to_string()),
            (PLAIN, format!("{} {}", marker(agent.state), agent.state)),
            standing(agent),
            (PLAIN, print::age(agent.since)),
            (PLAIN, agent.restarts.to_string()),
            (PLAIN, agent.detail.clone().unwrap_or_default()),
        ]
    };
    cx.out.show(&agents, |agents| match agents.is_empty() {
        true => String::new(),
        false => {
            print::table(&["NAME", "STATE", "PHASE", "FOR", "RESTARTS", "DETAIL"], agents.iter().map(row))
        }
    })?;
    Ok(0)
}

pub fn status(cx: &mut Context, name: Name) -> Result<u8> {
    let agent = agents(cx, true, true)?.into_iter().find(|agent| agent.name == name);
    let agent = agent.ok_or_else(|| Refusal::no_such_agent(&name))?;
    cx.out.show(&agent, describe)?;
    Ok(if agent.state == State::Running { 0 } else { NO })
}

fn describe(agent: &AgentView) -> String {
    let ((style, standing), name) = (standing(agent), &agent.name);
    let (phase, marks) = standing.split_at(agent.phase.word().len());
    let (marker, state, age) = (marker(agent.state), agent.state, print::age(agent.since));
    let unless_zero = |count: u32| (count > 0).then(|| count.to_string());
    let last_turn = agent.last_turn.as_ref().map(|turn| {
        let message = turn.message.as_ref().map(|message| format!(": {}", text::cut(message, 200)));
        format!("{} {} ago{}", turn.outcome, print::age(turn.ended_at), message.unwrap_or_default())
    });
    let fields = print::fields([
        ("detail", agent.detail.clone()),
        ("command", shlex::try_join(agent.command.iter().map(String::as_str)).ok()),
        ("kind", Some(agent.kind.to_string())),
        ("directory", Some(agent.dir.display().to_string())),
        ("file", agent.file.as_ref().map(|file| file.display().to_string())),
        ("pid", agent.pid.map(|pid| pid.to_string())),
        ("conversation", agent.session_id.clone()),
        ("last turn", last_turn),
        ("restarts", unless_zero(agent.restarts)),
        ("missed probes", unless_zero(agent.consecutive_failures)),
        ("forced kills", unless_zero(agent.force_kill_count)),
        ("exit code", agent.exit_code.map(|code| code.to_string())),
    ]);
    format!(
        "{BOLD}{name}{BOLD:#}  {marker} {state}, {style}{phase}{style:#} for {age}{style}{marks}{style:#}\n{fields}"
    )
}

pub fn events(cx: &mut Context, agent: Option<Name>, mut after: u64, follow: bool) -> Result<u8> {
    loop {
        let page: Vec<Event> =
            cx.daemon.wait_for(&Request::Events { agent: agent.clone(), after, wait: follow }, None)?;
        let Some(last) = page.last() else {
            agent
                .iter()
                .filter(|_| after == 0)
                .for_each(|name| cx.out.note(format_args!("no event is about `{name}`")));
            return Ok(0);
        };
        after = last.seq;
        page.iter().try_for_each(|event| cx.out.show(event, event_line))?;
    }
}

fn event_line(event: &Event) -> String {
    let style = match event.r#type.as_str() {
        "trouble.found" | "alert" => BAD,
        "remedy" | "orphan.reaped" => WARY,
        "trouble.cleared" => GOOD,
        "hook" | "progress" => FAINT,
        _ => PLAIN,
    };
    let (seq, time, agent) =
        (event.seq, print::local_time(event.time), event.agent.as_ref().map_or("-", Name::as_str));
    format!(
        "{FAINT}{seq:>5} {time}{FAINT:#} {BOLD}{agent}{BOLD:#} {style}{:<15}{style:#} {}",
        event.r#type,
        event.describe()
    )
}

pub fn subagents(cx: &mut Context, name: Option<Name>) -> Result<u8> {
    let row = |it: &Subagent| {
        let state = format!("{}{}", it.state, if it.inferred { " (inferred)" } else { "" });
        vec![(BOLD, it.agent.to_string()), (PLAIN, it.id.clone()), (PLAIN, it.r#type.clone()), (PLAIN, state)]
    };
    let subagents: Vec<Subagent> = cx.daemon.ask(&Request::Subagents { name })?;
    cx.out.show(&subagents, |all| print::table(&["AGENT", "ID", "TYPE", "STATE"], all.iter().map(row)))?;
    Ok(0)
}
