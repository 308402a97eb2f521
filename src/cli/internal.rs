//! The entry points of the processes that sheepdog starts for itself.

use std::io::{self, Write};

use anyhow::{Result, anyhow, bail};

use super::Context;
use super::args::Internal;
use crate::cli::stand_in;
use crate::client::http::Address;
use crate::model::Probe;
use crate::process::evidence;
use crate::protocol::keeper::Evidence;
use crate::state::output::Tail;
use crate::sys::spawn;
use crate::{guard, keeper};

/// How much of the log goes into evidence.
const OUTPUT_IN_EVIDENCE: i64 = 64 * 1024;

pub fn run(cx: &mut Context, process: Internal) -> Result<u8> {
    match process {
        Internal::Keeper { name } => keeper::keep(cx.home.clone(), name).inspect_err(|error| {
            // The daemon reads stdout until the keeper is ready.
            let _ = write!(io::stdout(), "{error:#}");
        })?,
        Internal::Guard => guard::run(&cx.home)?,
        Internal::Capture => capture(cx)?,
        Internal::DoneWhen { name } => keeper::check::run(&cx.home, &name)?,
        Internal::Dumper => evidence::dumper()?,
        Internal::Probe { target } => probe(&target.try_into().map_err(|error: String| anyhow!(error))?)?,
        Internal::WithWatchdog { command } => return Err(exec_with_watchdog_pid(&command)),
        Internal::StandIn { arguments } => return stand_in::run(&arguments),
    }
    Ok(0)
}

/// `WATCHDOG_PID` has to name the agent's own pid, which only its own process can know in time.
fn exec_with_watchdog_pid(command: &[String]) -> anyhow::Error {
    let mut agent = std::process::Command::new(&command[0]);
    let error =
        spawn::replace_with(agent.args(&command[1..]).env("WATCHDOG_PID", std::process::id().to_string()));
    anyhow!("cannot execute `{}`: {error}", command[0])
}

fn capture(cx: &Context) -> Result<()> {
    let mut request: evidence::Request = serde_json::from_reader(io::stdin().lock())?;
    request.output =
        request.agent.as_ref().map(|name| Tail::last_text(&cx.home.agent(name), OUTPUT_IN_EVIDENCE));
    let evidence::Saved { path, cause, dumped, .. } = evidence::capture(&request)?;
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&Evidence { path, cause, dumped })?)?)
}

/// Runs a network probe. There is no timeout here: the keeper kills this process when the next probe is due.
fn probe(probe: &Probe) -> Result<()> {
    match probe {
        Probe::Tcp(address) => {
            drop(std::net::TcpStream::connect(address).map_err(|error| anyhow!("{address}: {error}"))?)
        }
        Probe::Http(url) => {
            let address = Address::parse(url)?;
            let client = address.direct()?.build().new_agent();
            address.request(|uri| client.get(uri)).call()?;
        }
        other => bail!("`{other}` is not a network probe"),
    }
    Ok(())
}
