//! Connecting this process to an agent: its terminal for `attach` and `run`, or else its pipes.

pub mod keys;
mod pipes;
mod succession;
mod terminal;

use std::io::{self, IsTerminal};

use anyhow::{Context as _, Result, bail};

use self::terminal::Manner;
use super::{Context, OWN_ERROR};
use crate::client::insider;
use crate::client::{self, Client, Connection, PATIENCE};
use crate::model::{AgentView, Name};
use crate::protocol::api::{Refusal, Request, Stopper};
use crate::protocol::keeper::{Farewell, FromKeeper, ToKeeper};
use crate::state::home::Home;
use crate::sys::process::Signal;
use crate::sys::signals::Signals;

const TYPING: &str = "type at an agent, where a key can answer a dialog";

/// Why a connection to a keeper is over.
pub enum Parting {
    Closed(Farewell),
    Detached,
    /// The keeper went without a word, so there may be another.
    Lost,
    /// This process has been told to end, or its terminal has gone.
    Signalled(Signal),
}

/// Starts an agent with `start`, stays with it to its end, and returns its exit code.
pub fn supervise(cx: &mut Context, name: &Name, on_terminal: bool, start: &Request) -> Result<u8> {
    let parting = if on_terminal {
        let mut signals = Signals::catch(&terminal::SIGNALS)?;
        let agent = cx.daemon.order(start)?;
        follow(cx, agent, |cx, keeper, news| {
            terminal::relay(cx, name, keeper, &mut signals, Manner { news, ..Manner::default() })
        })?
    } else {
        let mut pipes = pipes::Relay::new(&cx.home, name)?;
        let agent = cx.daemon.order(start)?;
        pipes.watch_signals();
        let parting = follow(cx, agent, |cx, keeper, _| pipes.relay(cx, keeper))?;
        pipes.signalled().map_or(parting, Parting::Signalled)
    };
    match parting {
        Parting::Closed(Farewell { code, .. }) => Ok(crate::cli::own_code(code)),
        Parting::Signalled(signal) if signal != Signal::HUP || !on_terminal => {
            stop(&cx.home, name);
            Ok(128 + signal.as_raw() as u8)
        }
        _ => Ok(OWN_ERROR),
    }
}

pub fn attach(cx: &mut Context, name: &Name, read_only: bool) -> Result<u8> {
    let agent: AgentView = cx.daemon.wait_for(&Request::AwaitKeeper { name: name.clone() }, None)?;
    require_attachable(&agent)?;
    if !read_only {
        insider::require_clearance(&cx.home, TYPING)?;
    }
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        bail!("attaching needs a terminal; `sheepdog screen {name}` and `sheepdog logs {name}` do not");
    }
    let mut signals = Signals::catch(&terminal::SIGNALS)?;
    follow(cx, agent, |cx, keeper, news| {
        terminal::relay(cx, name, keeper, &mut signals, Manner { read_only, news, ..Manner::default() })
    })?;
    Ok(0)
}

/// The way to an agent's present keeper for [`visit`], if there is one.
pub fn approach(home: &Home, agent: &AgentView) -> Result<Connection> {
    require_attachable(agent)?;
    insider::require_clearance(home, TYPING)?;
    let keeper = client::connect_to_keeper(home, &agent.name);
    keeper.with_context(|| format!("cannot reach the keeper of `{}`", agent.name))
}

/// Attaches for as long as this keeper lasts, and neither waits for the daemon nor starts it.
pub fn visit(cx: &Context, name: &Name, keeper: Connection, signals: &mut Signals) -> Result<Parting> {
    succession::turn_page();
    terminal::relay(cx, name, keeper, signals, Manner { is_visit: true, ..Manner::default() })
}

fn require_attachable(agent: &AgentView) -> Result<()> {
    let (name, own_run) = (&agent.name, std::env::var(crate::state::home::RUN_VARIABLE));
    if agent.watched {
        bail!(Refusal::only_watched(name));
    } else if agent.phase.is_final() {
        bail!(Refusal::not_running(name));
    } else if !agent.terminal {
        bail!("`{name}` runs on pipes, with no terminal to attach to; try `sheepdog logs -f {name}`");
    } else if own_run.is_ok_and(|run| agent.run.as_ref().is_some_and(|it| it.0 == run)) {
        bail!("`{name}` cannot be attached to from inside itself");
    }
    Ok(())
}

pub fn detach(cx: &mut Context, name: &Name) -> Result<u8> {
    super::require_files(&cx.home, name)?;
    match client::ask_keeper(&cx.home, name, &ToKeeper::Evict, PATIENCE)? {
        Some(FromKeeper::Evicted { viewers: 0 }) => {
            cx.out.note(format_args!("no terminal is attached to {name}"))
        }
        Some(_) => {}
        None => bail!(Refusal::not_running(name)),
    }
    Ok(0)
}

/// Relays through one keeper after another, until there is a reason to part. `relay` is given what the
/// person has just been told, if its keeper follows one that was lost.
fn follow(
    cx: &mut Context,
    mut agent: AgentView,
    mut relay: impl FnMut(&Context, Connection, Option<&str>) -> Result<Parting>,
) -> Result<Parting> {
    let name = agent.name.clone();
    let (restarting, mut has_lost_one) = (format!("{name}: its keeper has gone; restarting"), false);
    let parting = loop {
        if agent.phase.is_final() {
            let message = agent.detail.map(|why| format!("{name}: {why}"));
            break Parting::Closed(Farewell { code: agent.exit_code.unwrap_or(OWN_ERROR.into()), message });
        }
        let relayed = client::connect_to_keeper(&cx.home, &name).map(|keeper| {
            let news = std::mem::replace(&mut has_lost_one, true).then_some(restarting.as_str());
            relay(cx, keeper, news.inspect(|news| cx.out.note(news)))
        });
        match relayed {
            Err(error) if error.kind() == io::ErrorKind::NotConnected => return Err(error.into()),
            // The daemon may not know yet that this keeper has gone.
            Ok(Ok(Parting::Lost)) | Err(_) => std::thread::sleep(std::time::Duration::from_millis(20)),
            Ok(parting) => break parting?,
        }
        agent = cx.daemon.wait_for(&Request::AwaitKeeper { name: name.clone() }, None)?;
    };
    match &parting {
        Parting::Closed(Farewell { message: Some(message), .. }) => cx.out.note(message),
        Parting::Detached => {
            cx.out.note(format_args!("detached from {name}; `sheepdog attach {name}` returns to it"))
        }
        _ => {}
    }
    Ok(parting)
}

fn stop(home: &Home, name: &Name) {
    let stopped = Client::new(home.clone())
        .wait_for::<AgentView>(&Request::Stop { name: name.clone(), by: Stopper::Run }, None);
    if let Err(error) = stopped {
        super::print::Out { json: false }.error(&error);
    }
}

/// Only the daemon can say what follows a run, and this command is a person waiting to hear.
fn summon_daemon(home: &Home) {
    let _ = client::connect_or_start(home);
}
