//! `sheepdog hook`: takes one event from a CLI, puts it on disk, and tells the daemon.
//!
//! A CLI waits for its hooks, shows their stdout to the model, and blocks a tool on exit code 2.
//! So this is quick, prints only to stderr, and cannot fail.

mod caller;
mod http_delivery;
mod input;
pub mod install;
mod post;

use std::ffi::OsString;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::Value;

pub use http_delivery::{ATTEMPT, BUDGET, PAUSES};
pub use input::{STDIN_PATIENCE, read_payload};
pub use post::CONNECT;

use self::http_delivery::HttpDelivery;
use self::post::Endpoint;
use crate::client;
use crate::kinds::{self, Sender, parse};
use crate::model::{Event, Hook, HookEvent, Kind, RunId};
use crate::process::secrets::Secrets;
use crate::state::home::{AGENT_VARIABLE, Home, RUN_VARIABLE};
use crate::state::spool::Spool;
use crate::state::token;
use crate::sys::process::{Process, Signal};
use crate::sys::{self, PollFd, PollFlags, signals};

/// Runs the hook with the arguments after `hook`.
pub fn main(arguments: impl Iterator<Item = OsString>) {
    let arguments: Vec<_> = arguments.map(|argument| argument.to_string_lossy().into_owned()).collect();
    signals::ignore(&[Signal::XFSZ]);
    // The hook's run may be ending, and this may be that run's last event. A flush loses nothing by ending.
    if !arguments.iter().any(|word| word == "--flush") {
        signals::ignore(&[Signal::TERM, Signal::HUP, Signal::INT]);
    }
    if let Ok(Err(error)) = std::panic::catch_unwind(|| run(&Options::parse(&arguments))) {
        say(format_args!("{error:#}"));
    }
}

/// Writes a line in one piece, or drops it if stderr is a pipe that nobody empties.
fn say(message: std::fmt::Arguments) {
    let stderr = std::io::stderr();
    let mut fds = [PollFd::new(&stderr, PollFlags::OUT)];
    if sys::poll(&mut fds, Some(Duration::ZERO)).is_err() || fds[0].revents().contains(PollFlags::OUT) {
        let _ = (&stderr).write_all(format!("sheepdog hook: {message}\n").as_bytes());
    }
}

fn variable(key: &str) -> Option<String> {
    Some(std::env::var(key).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

struct Options {
    kind: Kind,
    url: Option<String>,
    flush: bool,
}

impl Options {
    /// A mistake is reported and passed over: the event matters more.
    fn parse(arguments: &[String]) -> Self {
        let mut options = Self { kind: kinds::default_kind(), url: None, flush: false };
        let mut words = arguments
            .iter()
            .flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='))
            .peekable();
        while let Some(word) = words.next() {
            let mut value = || words.next_if(|next| !next.starts_with("--")).unwrap_or_default();
            match word {
                "--kind" => match value().parse() {
                    Ok(kind) => options.kind = kind,
                    Err(error) => say(format_args!("--kind: {error}")),
                },
                "--url" => options.url = Some(value().into()),
                "--flush" => options.flush = true,
                // Only a flag is named: any other word may be a token or hold a password.
                _ if word.starts_with("--") => {
                    say(format_args!("ignoring {word:?}; see `sheepdog help hook`"))
                }
                _ => say(format_args!("ignoring an argument; see `sheepdog help hook`")),
            }
        }
        options
    }
}

fn run(options: &Options) -> Result<()> {
    let mut event = (!options.flush).then(|| event(&read_payload()?, options.kind)).transpose()?;
    // The daemon has no copy of the environment of a CLI that it did not start.
    if let Some(event) = event.as_mut().filter(|event| event.agent.is_none()) {
        Secrets::own().mask_hook(&mut event.hook);
    }
    match &options.url {
        Some(url) => send(event, url),
        None => hand_over(event)?,
    }
    Ok(())
}

/// To the daemon of this home.
fn hand_over(event: Option<HookEvent>) -> Result<()> {
    let home = Home::locate()?;
    if event.is_none() && Spool::at(home.spool()).entries().is_empty() {
        return Ok(());
    }
    let spooled = event.map_or(Ok(()), |event| spool(&home, &event));
    // Even if the event could not be spooled: a daemon that empties the spool makes room for the next.
    let woken = client::wake_daemon(&home);
    spooled?;
    woken.context("events are spooled, but the daemon cannot be started")
}

/// To a daemon somewhere else. No local daemon is started, since it would take the events for itself.
fn send(event: Option<HookEvent>, url: &str) {
    let spool = Home::locate().inspect_err(|error| say(format_args!("there is no spool: {error:#}")));
    let endpoint =
        Endpoint::at(url).inspect_err(|error| say(format_args!("{error}, so nothing is posted"))).ok();
    let delivery = HttpDelivery::new(
        endpoint,
        spool.ok().map(|home| Spool::at(home.spool())),
        variable(token::VARIABLE),
    );
    match event {
        Some(event) => delivery.deliver(&event),
        None => delivery.flush(),
    }
}

fn spool(home: &Home, event: &HookEvent) -> Result<()> {
    Spool::at(home.spool()).put(event, parse::is_vital(event)).map(drop).with_context(|| {
        format!("the {} event is lost: cannot write to {}", event.hook.event, home.spool().display())
    })
}

/// Makes an event of a payload that reached this process, marked with the run that it is part of.
pub fn event(payload: &Value, kind: Kind) -> Result<HookEvent> {
    let format = parse::hook_format(kind);
    let Some(hook) = parse::reduce_payload(kind, payload) else {
        bail!("the payload has no `{}`, as those of `--kind {kind}` do", format.event_field())
    };
    let (time, run) = (Timestamp::now(), variable(RUN_VARIABLE).map(RunId));
    let claimed = match format.sender() {
        Sender::Variable(name) => variable(name).and_then(|pid| pid.parse().ok()),
        Sender::Payload | Sender::Ancestor => hook.sender,
    };
    let is_silent = format.sender() == Sender::Ancestor;
    let caller = (run.is_none() || is_silent).then(|| caller::find(kind, claimed)).flatten();
    let sender = if is_silent { caller.as_ref().map(Process::pid) } else { claimed };
    Ok(HookEvent {
        id: Event::new_id(time, u64::from_ne_bytes(sys::random())),
        time,
        agent: variable(AGENT_VARIABLE).and_then(|name| name.parse().ok()),
        process: caller.filter(|_| run.is_none()).map(|found| found.identity),
        hook: Hook { sender, ..hook },
        run,
        kind,
    })
}
