//! `daemon run`, `start`, `stop`, `status` and `token`.

use std::time::Instant;

use anyhow::{Context as _, Result};
use serde_json::json;

use super::args::Daemon;
use super::{Context, NO};
use crate::client::{Connection, PATIENCE};
pub use crate::guard::stop;
use crate::protocol::api::{DaemonInfo, Request};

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
