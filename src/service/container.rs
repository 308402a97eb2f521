//! Being a container's process 1.
//!
//! Process 1 inherits every orphan, gets only the signals that it asks for, and ends all other processes when
//! it exits. So it does nothing else: the command itself runs as its child.

use std::ffi::{OsStr, OsString};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::client::Client;
use crate::guard;
use crate::model::{AgentView, Identity, Name, Settings};
use crate::protocol::api::{Request, Stopper};
use crate::state::home::Home;
use crate::state::lock::Lock;
use crate::state::store::views::stored_views;
use crate::sys::process::{self, Change, Process, Signal};
use crate::sys::signals::Signals;
use crate::sys::{self, PollFd, PollFlags, spawn};

/// These end the container.
const ENDING_SIGNALS: [Signal; 2] = [Signal::TERM, Signal::INT];

/// These mean nothing to sheepdog, and so are meant for the command.
const FORWARDED_SIGNALS: [Signal; 3] = [Signal::QUIT, Signal::USR1, Signal::USR2];

pub fn is_process_one() -> bool {
    std::process::id() == 1
}

/// `run` as process 1. `arguments` is the command line, and names the agent `name`. Returns the command's
/// exit code.
pub fn run(home: &Home, name: &Name, arguments: &[OsString]) -> Result<u8> {
    let known = || stored_views(home, true).unwrap_or_default().into_iter().find(|it| it.name == *name);
    let stop = || {
        let stop = Request::Stop { name: name.clone(), by: Stopper::Run };
        Client::new(home.clone()).wait_for::<AgentView>(&stop, None)
    };
    // An earlier container on this home was killed, so its agent has to be marked as stopped first.
    if known().is_some_and(|agent| !agent.phase.is_final()) {
        stop()?;
    }
    let mut init = Init::new()?;
    let began = Timestamp::now();
    let agent = || known().filter(|agent| agent.since >= began);
    let is_going = || agent().is_some_and(|agent| !agent.phase.is_final());
    let forward = |signal, child: &Identity| match FORWARDED_SIGNALS.contains(&signal) {
        true => {
            if let Some(run) = live_run(home, name) {
                let _ = process::signal(&run, signal);
            }
        }
        false => _ = process::signal(child, signal),
    };
    let own_code = init.run_child(arguments, forward)?;
    let has_detached = !init.is_ending && is_going();
    if has_detached {
        init.run_child(&["wait", "--until", "done,failed,stopped", "--", name.as_str()], forward)?;
    }
    if init.is_ending && is_going() {
        stop()?;
    }
    // `run` answers a signal with that signal's code, but a container is judged by how its command ended.
    let code = (init.is_ending || has_detached).then(agent).flatten().and_then(|agent| agent.exit_code);
    let _ = guard::stop(home);
    Ok(code.map_or(own_code, |code| code as u8))
}

/// `daemon run` as process 1. It outlasts any one daemon, and exits when no process is left or it is told to.
pub fn serve(home: &Home) -> Result<u8> {
    let mut init = Init::new()?;
    let first = init.start(&["daemon", "run"])?;
    let mut code = 0;
    while !init.is_ending && process::has_children() {
        init.next(None)?;
        code = reap(&first).unwrap_or(code);
    }
    if !init.is_ending {
        // A daemon that a signal ended has been replaced since, so its code does not count.
        return Ok(if code > 128 { 0 } else { code });
    }
    // Stop the daemon first. It then sees no agent end, so the next container's daemon brings them all back.
    let _ = process::signal(&first, Signal::TERM);
    guard::stop(home)?;
    let runs: Vec<_> = home.agent_names().iter().filter_map(|name| live_run(home, name)).collect();
    runs.iter().for_each(|run| _ = process::signal(run, Signal::TERM));
    let deadline = Instant::now() + Settings::default().stop_timeout;
    while runs.iter().any(|run| Process::find(run).is_some()) && Instant::now() < deadline {
        init.next(Some(Duration::from_millis(20)))?;
        reap(&first);
    }
    Ok(0)
}

struct Init {
    signals: Signals,
    is_ending: bool,
}

impl Init {
    fn new() -> Result<Self> {
        process::own_identity().context("process 1 needs /proc to be mounted")?;
        let caught = [&ENDING_SIGNALS[..], &FORWARDED_SIGNALS, &[Signal::HUP, Signal::CHILD]].concat();
        Ok(Self { signals: Signals::catch(&caught)?, is_ending: false })
    }

    fn start(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Identity> {
        let child =
            spawn::this_program().args(arguments).spawn().context("process 1 cannot start a child")?;
        Ok(process::child_identity(child.id()))
    }

    /// Runs sheepdog with `arguments`, gives `forward` each signal meanwhile, and returns the exit code.
    fn run_child(
        &mut self,
        arguments: &[impl AsRef<OsStr>],
        forward: impl Fn(Signal, &Identity),
    ) -> Result<u8> {
        let child = self.start(arguments)?;
        loop {
            self.next(None)?.into_iter().for_each(|signal| forward(signal, &child));
            if let Some(code) = reap(&child) {
                return Ok(code);
            }
        }
    }

    /// Waits for a child to change, or for signals, which it returns.
    fn next(&mut self, timeout: Option<Duration>) -> Result<Vec<Signal>> {
        sys::poll(&mut [PollFd::new(&self.signals, PollFlags::IN)], timeout)?;
        let mut signals = self.signals.take();
        signals.retain(|signal| *signal != Signal::CHILD);
        self.is_ending |= signals.iter().any(|signal| ENDING_SIGNALS.contains(signal));
        Ok(signals)
    }
}

/// Collects every child that has exited, and returns the code of `awaited` if it is among them.
fn reap(awaited: &Identity) -> Option<u8> {
    let mut code = None;
    while let Some((pid, change)) = process::next_change() {
        if let Change::Exited(exit) = change
            && pid == awaited.pid
        {
            code = exit.shell_code().map(|code| code as u8);
        }
    }
    code
}

fn live_run(home: &Home, name: &Name) -> Option<Identity> {
    Lock::read(&home.agent(name).running_lock()).map(|lock| lock.process)
}
