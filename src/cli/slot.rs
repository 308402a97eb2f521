//! `slot run`, `slot ls` and `slot gate`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};

use super::args::SlotRun;
use super::print::{self, BOLD, PLAIN};
use super::{Context, OWN_ERROR, code_of, own_code};
use crate::client::Connection;
use crate::config::Config;
use crate::hook;
use crate::kinds::{self, parse};
use crate::model::units::show_length;
use crate::model::{Kind, SlotView};
use crate::protocol::api::{Code, Request};
use crate::state::home::Home;
use crate::sys::process::{self, Change, Signal};
use crate::sys::signals::Signals;
use crate::sys::{self, PollFd, PollFlags, spawn};

/// How long a subagent waits for the gate's answer before it is let through.
const GATE_PATIENCE: Duration = Duration::from_secs(2);

/// Even `--timeout 0` gives the daemon this long to say that the slot is free.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);

/// The slot belongs to a child, which waits for it and then becomes the command. So it is held for
/// exactly as long as the command lives, whatever happens to this process.
pub fn run() -> Result<u8> {
    let mut signals = Signals::catch(&[Signal::CHILD, Signal::TERM, Signal::HUP, Signal::INT, Signal::QUIT])?;
    let arguments = std::env::args_os().skip_while(|word| word != "run").skip(1);
    let json = std::env::args_os().take_while(|word| word != "run").filter(|word| word == "--json");
    let child = spawn::this_program().args(json).args(["slot", "hold"]).args(arguments).spawn()?;
    let child = process::child_identity(process::track(child));
    loop {
        sys::poll(&mut [PollFd::new(&signals, PollFlags::IN)], None)?;
        for signal in signals.take().into_iter().filter(|signal| *signal != Signal::CHILD) {
            // A terminal sends these two to the whole job by itself.
            if !(sys::terminal::is_foreground() && [Signal::INT, Signal::QUIT].contains(&signal)) {
                let _ = process::signal(&child, signal);
            }
        }
        while let Some((pid, change)) = process::next_change() {
            if let (Change::Exited(exit), true) = (change, pid == child.pid) {
                return Ok(exit.shell_code().map_or(OWN_ERROR, own_code));
            }
        }
    }
}

pub fn hold(cx: &mut Context, SlotRun { name, capacity, timeout, command }: &SlotRun) -> Result<u8> {
    let program = command[0].to_string_lossy();
    let cannot_run = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Code::ProgramNotFound.because(format!("`{program}` was not found")),
        _ => Code::NotExecutable.because(format!("cannot execute `{program}`: {error}")),
    };
    let found =
        sys::find_program(&program, std::env::var_os("PATH").as_deref(), ".".as_ref()).map_err(cannot_run)?;
    Config::load(&cx.home)?;
    // A command that nobody is waiting for any more should not start.
    process::die_with_parent(true)?;
    cx.daemon.ask::<serde_json::Value>(&Request::Ping)?;
    let line = command.join(" ".as_ref()).to_string_lossy().into_owned();
    let request = Request::TakeSlot {
        slot: name.clone(),
        capacity: *capacity,
        process: process::own_identity()?,
        command: line,
    };
    match cx
        .daemon
        .wait_for::<()>(&request, timeout.map(|timeout| Instant::now() + timeout.max(LEAST_PATIENCE)))
    {
        Err(error) if code_of(&error) == Code::TimedOut => {
            let waited = show_length(timeout.unwrap_or_default());
            bail!(Code::TimedOut.because(format!("the slot `{name}` did not come free within {waited}")))
        }
        taken => taken?,
    }
    process::die_with_parent(false)?;
    let error = spawn::replace_with(&mut spawn::as_typed(&found, command));
    bail!(Code::NotExecutable.because(format!("cannot execute `{program}`: {error}")))
}

pub fn ls(cx: &mut Context) -> Result<u8> {
    let row = |slot: &SlotView| {
        let held = format!("{} of {}", slot.holders.len(), slot.capacity);
        vec![
            (BOLD, slot.name.to_string()),
            (PLAIN, held),
            (PLAIN, slot.waiting.len().to_string()),
            (PLAIN, slot.holders.join(", ")),
        ]
    };
    let slots: Vec<SlotView> = cx.daemon.ask(&Request::Slots)?;
    cx.out
        .show(&slots, |slots| print::table(&["SLOT", "HELD", "WAITING", "HOLDERS"], slots.iter().map(row)))?;
    Ok(0)
}

/// Prints a refusal in the form that the CLI passes on to the model, or nothing.
pub fn gate() {
    let named = std::env::args_os().skip_while(|word| word != "--kind").nth(1);
    let kind = named.and_then(|word| word.to_str()?.parse().ok()).unwrap_or_else(kinds::default_kind);
    match std::panic::catch_unwind(|| ask_gate(kind)) {
        Ok(Ok(Some(reason))) => {
            if let Some(refusal) = parse::hook_format(kind).refusal(&reason) {
                let _ = writeln!(io::stdout(), "{refusal}");
            }
        }
        Ok(Err(error)) => _ = writeln!(io::stderr(), "sheepdog slot gate: letting it through: {error:#}"),
        Ok(Ok(None)) | Err(_) => {}
    }
}

fn ask_gate(kind: Kind) -> Result<Option<String>> {
    let event = hook::event(&hook::read_payload()?, kind)?;
    let asked_for = parse::hook_format(event.kind).subagent_asked_for(&event.hook);
    let (Some(agent), Some(subagent_type)) = (event.agent, asked_for) else { return Ok(None) };
    let request = Request::Gate { agent, tool: event.hook.tool_use_id.unwrap_or_default(), subagent_type };
    let socket = Home::locate()?.socket();
    let answer = Connection::open(&socket)
        .and_then(|mut daemon| daemon.call(&request, Some(Instant::now() + GATE_PATIENCE)));
    Ok(answer.context("the daemon cannot be asked")??)
}
