//! `sheepdog hook`: takes one event from a CLI, puts it on disk, and tells the daemon.
//!
//! A CLI waits for its hooks, shows their stdout to the model, and blocks a tool on exit code 2.
//! So this is quick, prints only to stderr, and cannot fail.

mod input;

use std::ffi::OsString;
use std::io::Write;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::Value;

pub use input::{STDIN_PATIENCE, read_payload};

use crate::home::{AGENT_VARIABLE, Home, RUN_VARIABLE};
use crate::model::{Event, Hook, HookEvent, Kind, RunId};
use crate::spool::Spool;
use crate::sys::process::Signal;
use crate::sys::{self, signals};
use crate::{client, kinds};

/// Runs the hook with the arguments after `hook`.
pub fn main(arguments: impl Iterator<Item = OsString>) {
    // Its run may be ending, and this may be that run's last event.
    signals::ignore(&[Signal::TERM, Signal::HUP, Signal::INT, Signal::XFSZ]);
    let arguments: Vec<_> = arguments.map(|argument| argument.to_string_lossy().into_owned()).collect();
    if let Ok(Err(error)) = std::panic::catch_unwind(|| run(&Options::parse(&arguments))) {
        complain(format_args!("{error:#}"));
    }
}

fn complain(message: std::fmt::Arguments) {
    let _ = writeln!(std::io::stderr(), "sheepdog hook: {message}");
}

struct Options {
    kind: Kind,
}

impl Options {
    /// A mistake is reported and passed over: the event matters more.
    fn parse(arguments: &[String]) -> Self {
        let mut options = Self { kind: Kind::Claude };
        let mut words =
            arguments.iter().flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='));
        while let Some(word) = words.next() {
            match word {
                "--kind" => match words.next().unwrap_or_default().parse() {
                    Ok(kind) => options.kind = kind,
                    Err(error) => complain(format_args!("--kind: {error}")),
                },
                _ => complain(format_args!("ignoring {word:?}; see `sheepdog help hook`")),
            }
        }
        options
    }
}

fn run(options: &Options) -> Result<()> {
    let event = event(&read_payload()?, options.kind)?;
    let home = Home::locate()?;
    let spooled = Spool::at(home.spool()).put(&event);
    // Even if it could not be spooled: a daemon that empties the spool makes room for the next.
    let woken = client::wake_daemon(&home);
    spooled.with_context(|| {
        format!("the {} event is lost: cannot write to {}", event.hook.event, home.spool().display())
    })?;
    woken.context("the event is spooled, but the daemon cannot be started")
}

/// Makes an event of a payload that reached this process, marked with the run that it is part of.
pub fn event(payload: &Value, kind: Kind) -> Result<HookEvent> {
    let Some(hook) = kinds::reduce_payload(payload) else { bail!("the payload has no `hook_event_name`") };
    let variable = |key| std::env::var(key).ok().filter(|value| !value.is_empty());
    let time = Timestamp::now();
    Ok(HookEvent {
        id: Event::new_id(time, u64::from_ne_bytes(sys::random())),
        time,
        agent: variable(AGENT_VARIABLE).and_then(|name| name.parse().ok()),
        run: variable(RUN_VARIABLE).map(RunId),
        kind,
        hook: Hook { sender: variable("CLAUDE_PID").and_then(|pid| pid.parse().ok()), ..hook },
    })
}
