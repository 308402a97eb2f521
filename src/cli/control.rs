//! The verbs that act on running agents.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::args::{self, Send, Targets, Until};
use super::{Context, code_of, exit_code, launch};
use crate::client::Client;
use crate::client::permission;
use crate::model::units::show_length;
use crate::model::{AgentView, Name, Phase, Trouble};
use crate::protocol::api::{Answer, Code, Refusal, Request, Stopper};

/// Stops that are under way at once, each on its own connection.
const STOPS_AT_ONCE: usize = 128;

fn resolve(cx: &mut Context, targets: Targets) -> Result<Vec<Name>> {
    if !targets.all {
        return Ok(targets.names);
    }
    let agents: Vec<AgentView> = cx.daemon.ask(&Request::List { all: true })?;
    Ok(agents
        .into_iter()
        .filter(|agent| !agent.phase.is_final() && !agent.watched)
        .map(|agent| agent.name)
        .collect())
}

/// Calls `act` for every item, even if some fail. The exit code is that of the first error.
pub fn for_each<T>(
    cx: &mut Context,
    items: Vec<T>,
    mut act: impl FnMut(&mut Context, T) -> Result<()>,
) -> Result<u8> {
    let mut first_error = None;
    for item in items {
        if let Err(error) = act(cx, item) {
            first_error = first_error.or(cx.out.error(&error));
        }
    }
    Ok(exit_code(first_error, false))
}

pub fn stop(cx: &mut Context, targets: Targets) -> Result<u8> {
    let names = resolve(cx, targets)?;
    stop_together(cx, &names, Stopper::Person)
}

/// Stops the agents in parallel, so that one agent's slow exit does not hold up the next one's TERM.
pub fn stop_together(cx: &mut Context, names: &[Name], by: Stopper) -> Result<u8> {
    let stop = |name: &Name| {
        Client::new(cx.home.clone()).wait_for::<AgentView>(&Request::Stop { name: name.clone(), by }, None)
    };
    let mut results = Vec::new();
    for names in names.chunks(STOPS_AT_ONCE) {
        std::thread::scope(|scope| {
            let threads: Vec<_> = names.iter().map(|name| scope.spawn(|| stop(name))).collect();
            results
                .extend(threads.into_iter().map(|thread| thread.join().expect("a request does not panic")));
        });
    }
    for_each(cx, results, |cx, result| {
        let agent = result?;
        cx.out.note(format_args!("{} is {}", agent.name, agent.phase));
        cx.out.show(&agent, |_| String::new())
    })
}

pub fn restart(
    cx: &mut Context,
    names: Vec<Name>,
    fresh: bool,
    when_idle: bool,
    refresh_env: bool,
) -> Result<u8> {
    for_each(cx, names, |cx, name| {
        let environment = refresh_env
            .then(launch::environment)
            .or_else(|| launch::environment_if_none_saved(&cx.home, &name));
        let agent = cx.daemon.order(&Request::Restart { name, fresh, when_idle, environment })?;
        launch::announce(cx, &agent, "restarted")
    })
}

pub fn remove(cx: &mut Context, mut names: Vec<Name>, all: bool) -> Result<u8> {
    if all {
        let agents: Vec<AgentView> = cx.daemon.ask(&Request::List { all: true })?;
        names.extend(agents.into_iter().filter(|agent| agent.phase.is_final()).map(|agent| agent.name));
    }
    for_each(cx, names, |cx, name| {
        // An agent that has only just ended still has a keeper, which `stop` waits for.
        let agent: AgentView = cx.daemon.ask(&Request::Status { name: name.clone() })?;
        if agent.phase.is_final() && agent.keeper_pid.is_some() {
            cx.daemon.ask::<AgentView>(&Request::Stop { name: name.clone(), by: Stopper::Down })?;
        }
        cx.daemon.order::<()>(&Request::Remove { name: name.clone() })?;
        cx.out.note(format_args!("removed {name}"));
        Ok(())
    })
}

pub fn pause(cx: &mut Context, targets: Targets, length: Option<Duration>) -> Result<u8> {
    let names = resolve(cx, targets)?;
    let until = length.map(|length| format!(" for {}", show_length(length)));
    for_each(cx, names, |cx, name| {
        let agent: AgentView = cx.daemon.ask(&Request::Pause { name, length })?;
        cx.out.note(format_args!(
            "no remedy is applied to {}{}",
            agent.name,
            until.as_deref().unwrap_or(" until `unpause`")
        ));
        cx.out.show(&agent, |_| String::new())
    })
}

pub fn unpause(cx: &mut Context, targets: Targets) -> Result<u8> {
    let names = resolve(cx, targets)?;
    for_each(cx, names, |cx, name| {
        let agent: AgentView = cx.daemon.ask(&Request::Unpause { name })?;
        cx.out.note(format_args!("unpaused {}", agent.name));
        cx.out.show(&agent, |_| String::new())
    })
}

pub fn send(cx: &mut Context, Send { name, text, when_idle, wait, until, timeout }: Send) -> Result<u8> {
    let wait = wait.unwrap_or(if when_idle { Duration::MAX } else { Duration::ZERO });
    let request = Request::Send { name: name.clone(), text, when_idle };
    insist(wait, || cx.daemon.order(&request))?;
    match until.is_empty() {
        true => Ok(0),
        false => await_phase(cx, vec![name], until, timeout),
    }
}

pub fn interrupt(cx: &mut Context, name: Name, text: Option<String>) -> Result<u8> {
    let request = Request::Interrupt { name, text };
    insist(Duration::ZERO, || cx.daemon.order(&request))?;
    Ok(0)
}

/// Gives an order again while the obstacle to it may pass, as a half-drawn screen does.
pub fn insist(wait: Duration, mut order: impl FnMut() -> Result<()>) -> Result<()> {
    let began = Instant::now();
    while let Err(error) = order() {
        let pause = error.downcast_ref::<Refusal>().and_then(|it| it.retry_in(began.elapsed(), wait));
        std::thread::sleep(pause.ok_or(error)?);
    }
    Ok(())
}

pub fn answer(
    cx: &mut Context,
    args::Answer { name, id, options, text, dismiss, force }: args::Answer,
) -> Result<u8> {
    let by = permission::require_permission(&cx.home, "answer a dialog")?;
    cx.daemon
        .order::<()>(&Request::Answer { name, answer: Answer { id, options, text, dismiss, force, by } })?;
    Ok(0)
}

pub fn wait(cx: &mut Context, targets: Targets, until: Vec<Until>, timeout: Option<Duration>) -> Result<u8> {
    let names = match targets.all {
        // Agents that have ended count too: one may have failed a moment ago.
        true => cx
            .daemon
            .ask::<Vec<AgentView>>(&Request::List { all: false })?
            .into_iter()
            .filter(|it| !it.watched)
            .map(|it| it.name)
            .collect(),
        false => targets.names,
    };
    let phase = |until: &Until| if let Until::Phase(phase) = until { Some(*phase) } else { None };
    match until.iter().map(phase).collect() {
        Some(phases) => await_phase(cx, names, phases, timeout),
        None if until.len() == 1 => await_tasks(cx, names, timeout),
        None => Err(Code::Usage.because("--until takes phases, or `finished` by itself").into()),
    }
}

fn await_tasks(cx: &mut Context, names: Vec<Name>, timeout: Option<Duration>) -> Result<u8> {
    let request = Request::AwaitTasks { names: names.clone() };
    match cx.daemon.wait_for::<()>(&request, timeout.map(|timeout| Instant::now() + timeout)) {
        Err(error) if code_of(&error) == Code::TimedOut => {
            let agents = super::listing::agents(cx, true, false).unwrap_or_default();
            let late =
                agents.iter().filter(|it| names.contains(&it.name) && it.tasks.queued + it.tasks.running > 0);
            let late: String =
                late.map(|it| format!("; `{}` is {}: {}", it.name, it.phase, it.tasks.describe())).collect();
            bail!(
                Code::TimedOut
                    .because(format!("timed out after {}{late}", show_length(timeout.unwrap_or_default())))
            )
        }
        result => result.map(|()| 0),
    }
}

fn await_phase(
    cx: &mut Context,
    names: Vec<Name>,
    until: Vec<Phase>,
    timeout: Option<Duration>,
) -> Result<u8> {
    let request = Request::Wait { names: names.clone(), until: until.clone() };
    match cx.daemon.wait_for::<()>(&request, timeout.map(|timeout| Instant::now() + timeout)) {
        Err(error) if code_of(&error) == Code::TimedOut => {
            let agents = super::listing::agents(cx, true, false).unwrap_or_default();
            let describe = |agent: &AgentView| match (agent.phase, agent.trouble) {
                (Phase::Idle, Some(trouble @ (Trouble::Errored | Trouble::Stalled))) => {
                    Some(format!("; `{}` is {trouble}, and will be tried again", agent.name))
                }
                (Phase::Idle, _) if agent.tasks.queued + agent.tasks.running > 0 && !agent.needs_you => {
                    Some(format!("; `{}` has more to do for its tasks", agent.name))
                }
                (phase, _) => (!until.contains(&phase)).then(|| format!("; `{}` is {phase}", agent.name)),
            };
            let late: Vec<_> =
                agents.iter().filter(|it| names.contains(&it.name)).filter_map(describe).collect();
            if late.is_empty() && !agents.is_empty() {
                return Ok(0);
            }
            let waited = show_length(timeout.unwrap_or_default());
            bail!(Code::TimedOut.because(format!("timed out after {waited}{}", late.concat())))
        }
        result => result.map(|()| 0),
    }
}
