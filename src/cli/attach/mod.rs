//! Connecting this process to an agent: its terminal for `attach` and `run`, or else its pipes.

pub mod keys;
mod pipes;
mod scrollback;
mod terminal;

use std::io::{self, IsTerminal};

use anyhow::{Context as _, Result, bail};

use self::terminal::RelayOptions;
use super::{Context, OWN_ERROR};
use crate::client::permission;
use crate::client::{self, Client, Connection, PATIENCE};
use crate::model::{AgentView, Name};
use crate::protocol::api::{Code, Refusal, Request, Stopper};
use crate::protocol::keeper::{Farewell, FromKeeper, ToKeeper};
use crate::state::home::Home;
use crate::sys::process::Signal;
use crate::sys::signals::Signals;

const TYPING: &str = "type at an agent, where a key can answer a dialog";

/// Why a connection to a keeper ended.
pub enum Disconnect {
    Closed(Farewell),
    Detached,
    /// The keeper closed the connection without a farewell, so another keeper may replace it.
    Lost,
    /// This process has been told to end, or its terminal has gone.
    Signalled(Signal),
}

/// Starts an agent with `start`, stays with it to its end, and returns its exit code.
pub fn supervise(cx: &mut Context, name: &Name, on_terminal: bool, start: &Request) -> Result<u8> {
    let disconnect = if on_terminal {
        let mut signals = Signals::catch(&terminal::SIGNALS)?;
        let agent = cx.daemon.order(start)?;
        follow(cx, agent, |cx, keeper, note| {
            terminal::relay(cx, name, keeper, &mut signals, RelayOptions { note, ..RelayOptions::default() })
        })?
    } else {
        let mut pipes = pipes::Relay::new(&cx.home, name)?;
        let agent = cx.daemon.order(start)?;
        pipes.watch_signals();
        let disconnect = follow(cx, agent, |cx, keeper, _| pipes.relay(cx, keeper))?;
        pipes.signalled().map_or(disconnect, Disconnect::Signalled)
    };
    match disconnect {
        Disconnect::Closed(Farewell { code, .. }) => Ok(crate::cli::own_code(code)),
        Disconnect::Signalled(signal) if signal != Signal::HUP || !on_terminal => {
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
        permission::require_permission(&cx.home, TYPING)?;
    }
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        bail!("attaching needs a terminal; `sheepdog screen {name}` and `sheepdog logs {name}` do not");
    }
    let mut signals = Signals::catch(&terminal::SIGNALS)?;
    follow(cx, agent, |cx, keeper, note| {
        terminal::relay(
            cx,
            name,
            keeper,
            &mut signals,
            RelayOptions { read_only, note, ..RelayOptions::default() },
        )
    })?;
    Ok(0)
}

/// Connects to an agent's present keeper, for [`attach_once`].
pub fn connect(home: &Home, agent: &AgentView) -> Result<Connection> {
    require_attachable(agent)?;
    permission::require_permission(home, TYPING)?;
    let keeper = client::connect_to_keeper(home, &agent.name);
    keeper.with_context(|| format!("cannot reach the keeper of `{}`", agent.name))
}

/// Attaches for as long as this keeper lasts. Neither waits for the daemon nor starts it.
pub fn attach_once(
    cx: &Context,
    name: &Name,
    keeper: Connection,
    signals: &mut Signals,
) -> Result<Disconnect> {
    scrollback::save_screen();
    terminal::relay(cx, name, keeper, signals, RelayOptions { is_from_top: true, ..RelayOptions::default() })
}

fn require_attachable(agent: &AgentView) -> Result<()> {
    let name = &agent.name;
    let own_run = std::env::var(crate::state::home::RUN_VARIABLE);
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

/// Relays through one keeper after another, until there is a reason to disconnect. If a keeper replaces one
/// that was lost, `relay` is given the note that was just printed about that.
fn follow(
    cx: &mut Context,
    mut agent: AgentView,
    mut relay: impl FnMut(&Context, Connection, Option<&str>) -> Result<Disconnect>,
) -> Result<Disconnect> {
    let name = agent.name.clone();
    let restarting = format!("{name}: its keeper has gone; restarting");
    let mut has_lost_one = false;
    let disconnect = loop {
        if agent.phase.is_final() {
            let message = agent.detail.map(|why| format!("{name}: {why}"));
            break Disconnect::Closed(Farewell {
                code: agent.exit_code.unwrap_or(OWN_ERROR.into()),
                message,
            });
        }
        let relayed = client::connect_to_keeper(&cx.home, &name).map(|keeper| {
            let note = std::mem::replace(&mut has_lost_one, true).then_some(restarting.as_str());
            relay(cx, keeper, note.inspect(|note| cx.out.note(note)))
        });
        match relayed {
            Err(error) if error.kind() == io::ErrorKind::NotConnected => return Err(error.into()),
            // The daemon may not know yet that this keeper has gone.
            Ok(Ok(Disconnect::Lost)) | Err(_) => std::thread::sleep(std::time::Duration::from_millis(20)),
            Ok(disconnect) => break disconnect?,
        }
        agent = cx.daemon.wait_for(&Request::AwaitKeeper { name: name.clone() }, None)?;
    };
    match &disconnect {
        // A note is not printed as JSON, and a script needs the reason as much as a person does.
        Disconnect::Closed(Farewell { message: Some(message), code: code @ 1.. }) if cx.out.json => {
            let code = if *code == 124 { Code::TimedOut } else { Code::Ended };
            cx.out.error(&code.because(message).into());
        }
        Disconnect::Closed(Farewell { message: Some(message), .. }) => cx.out.note(message),
        Disconnect::Detached => {
            cx.out.note(format_args!("detached from {name}; `sheepdog attach {name}` returns to it"))
        }
        _ => {}
    }
    Ok(disconnect)
}

fn stop(home: &Home, name: &Name) {
    let stopped = Client::new(home.clone())
        .wait_for::<AgentView>(&Request::Stop { name: name.clone(), by: Stopper::Run }, None);
    if let Err(error) = stopped {
        super::print::Out { json: false }.error(&error);
    }
}

/// Starts the daemon if there is none. Only the daemon can say what follows a run, and a person is waiting
/// here to hear it.
fn ensure_daemon(home: &Home) {
    let _ = client::connect_or_start(home);
}
