//! `daemon run`, `start`, `stop`, `status` and `token`.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use super::args::Daemon;
use super::{Context, NO};
use crate::client::{Connection, PATIENCE};
use crate::home::{self, Home};
use crate::protocol::api::{DaemonInfo, Request};
use crate::sys::process::{self, Process, Signal};
use crate::sys::socket;

/// How long a daemon has to stop by itself before it is killed.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

pub fn daemon(cx: &mut Context, verb: Daemon) -> Result<u8> {
    match verb {
        Daemon::Run { on_demand } => crate::daemon::run(cx.home.clone(), on_demand)?,
        Daemon::Start => {
            let info: DaemonInfo = cx.daemon.ask(&Request::Ping)?;
            cx.out.note(format_args!("the daemon is running (pid {})", info.pid));
            cx.out.show(&info, |_| String::new())?;
        }
        Daemon::Stop => {
            stop(&cx.home)?;
            cx.out.note("the daemon is stopped; agents keep running, unsupervised until your next command");
        }
        Daemon::Status => return status(cx),
        Daemon::Token => {
            cx.home.prepare()?;
            let token = crate::token::of_user(&cx.home)?;
            cx.out.show(&json!({"token": token}), |_| token.clone())?;
        }
    }
    Ok(0)
}

fn status(cx: &Context) -> Result<u8> {
    let Ok(mut daemon) = Connection::open(&cx.home.socket()) else {
        cx.out.show(&json!({"pid": null, "version": null, "listen": null}), |_| "not running".into())?;
        return Ok(NO);
    };
    let info: DaemonInfo = daemon
        .call(&Request::Ping, Some(Instant::now() + PATIENCE))
        .context("the daemon does not answer")??;
    cx.out.show(&info, |info| {
        let listen = info.listen.as_ref().map(|address| format!(", serving http://{address}"));
        format!("running (pid {}, version {}){}", info.pid, info.version, listen.unwrap_or_default())
    })?;
    Ok(0)
}

/// Returns once no daemon is running and none will start by itself.
pub fn stop(home: &Home) -> Result<()> {
    if !home.root().exists() {
        return Ok(());
    }
    // First, so that neither the guard nor a hook brings it back.
    std::fs::write(home.stop_marker(), "")
        .with_context(|| format!("cannot write {}", home.stop_marker().display()))?;
    let (began, mut daemon) = (Instant::now(), None);
    while home::try_lock(&home.daemon_lock())?.is_none() || daemon.as_ref().and_then(Process::find).is_some()
    {
        if let Ok(mut connection) = Connection::open(&home.socket()) {
            daemon = socket::peer_pid(&connection.stream).and_then(Process::of).map(|found| found.identity);
            let _ = connection.call::<()>(&Request::Shutdown, Some(began + STOP_PATIENCE));
        }
        match (&daemon, began.elapsed()) {
            (_, waited) if waited > PATIENCE => {
                bail!("the daemon holds {} and will not stop", home.daemon_lock().display())
            }
            (Some(frozen), waited) if waited >= STOP_PATIENCE => _ = process::signal(frozen, Signal::KILL),
            _ => {}
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
