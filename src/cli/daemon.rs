//! `daemon run`, `start`, `stop`, `status` and `token`.

use std::fs::File;
use std::time::Instant;

use anyhow::{Context as _, Result};
use serde_json::json;

use super::args::Daemon;
use super::{Context, NO};
use crate::client::{Connection, PATIENCE};
pub use crate::guard::stop;
use crate::protocol::api::{Code, DaemonInfo, Request};
use crate::service::{Service, container};
use crate::state::logging;
use crate::sys::{attributes, cgroup, spawn};
use crate::web;

pub fn daemon(cx: &mut Context, verb: Daemon) -> Result<u8> {
    if matches!(verb, Daemon::Run { .. }) {
        logging::start_for_daemon();
        attributes::lift_soft_limits();
    }
    match verb {
        Daemon::Run { .. } if container::is_process_one() => return container::serve(&cx.home),
        Daemon::Run { service: true, divide, .. } => run_as_service(cx, divide)?,
        Daemon::Run { on_demand: true, .. } if start_service(cx) => return Ok(NO),
        Daemon::Run { on_demand, .. } => crate::daemon::run(cx.home.clone(), on_demand, web::server)?,
        // A failure would have systemd restart a daemon that a person has stopped.
        Daemon::Rejoin => cgroup::rejoin_unit()
            .unwrap_or_else(|error| cx.out.note(format_args!("cannot rejoin the unit's cgroup: {error}"))),
        Daemon::Start => {
            let info: DaemonInfo = cx.daemon.ask(&Request::Ping)?;
            cx.out.note(format_args!("the daemon is running (pid {})", info.pid));
            cx.out.show(&info, |_| String::new())?;
        }
        // systemd also runs this after a daemon has stopped by itself, when the next may be starting.
        Daemon::Stop { service: true } if std::env::var_os("MAINPID").is_none() => {}
        Daemon::Stop { service: true } => stop(&cx.home)?,
        Daemon::Stop { service: false } => {
            stop(&cx.home)?;
            // A daemon that had to be killed looks to its manager like one to restart.
            if let Some(service) = Service::installed(&cx.home) {
                let _ = service.stop();
            }
            cx.out.note("the daemon is stopped; agents keep running, unsupervised until your next command");
        }
        Daemon::Status => return status(cx),
        Daemon::Token => {
            crate::client::permission::require_permission(&cx.home, "read the token")?;
            cx.home.prepare()?;
            let token = crate::state::token::of_user(&cx.home)?;
            cx.out.show(&json!({"token": token}), |_| token.clone())?;
        }
    }
    Ok(0)
}

/// Takes over from any daemon that was started without the manager.
fn run_as_service(cx: &Context, divide: bool) -> Result<()> {
    let home = &cx.home;
    home.prepare()?;
    if let Ok(log) = File::options().create(true).append(true).open(home.daemon_log()) {
        spawn::redirect_stderr(&log)?;
    }
    if divide && let Err(error) = cgroup::divide_unit() {
        cx.out
            .note(format_args!("runs have no memory controller, so systemd-oomd cannot choose one: {error}"));
    }
    match crate::daemon::run(home.clone(), false, web::server) {
        Err(error) if super::code_of(&error) == Code::Running => stop(home)?,
        ended => return ended,
    }
    crate::daemon::run(home.clone(), false, web::server)
}

/// Returns true if the home has a service, and that service now runs a daemon. A broken service must not
/// leave agents unsupervised, so a failure is only a note.
fn start_service(cx: &Context) -> bool {
    let service = Service::installed(&cx.home).filter(|_| !cx.home.stop_marker().exists());
    service.is_some_and(|service| {
        let started = service.start(&cx.home);
        started
            .inspect_err(|error| cx.out.note(format_args!("starting without the service: {error:#}")))
            .is_ok()
    })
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
