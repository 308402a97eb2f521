//! `service install` and `service remove`.

use anyhow::Result;
use serde_json::json;

use crate::cli::{Context, args};
use crate::protocol::api::{Code, DaemonInfo, Request};
use crate::service::{Manager, Service};
use crate::sys::Feature;

pub fn service(cx: &mut Context, verb: args::Service) -> Result<u8> {
    if !matches!(verb, args::Service::Install { print: true, manager: Some(_) }) {
        Feature::Service.require()?;
    }
    match verb {
        args::Service::Install { print: true, manager } => {
            let service = Service::of(&cx.home, manager.unwrap_or(Manager::NATIVE))?;
            let text = service.text(&cx.home)?;
            cx.out.show(&describe(&service, "text", &text), |_| text.clone())?;
        }
        args::Service::Install { manager: Some(manager), .. } if manager != Manager::NATIVE => {
            return Err(Code::Usage.because(format!("this system has no {manager}; add --print")).into());
        }
        args::Service::Install { .. } => install(cx)?,
        args::Service::Remove { print: true } => {
            let service = current(cx)?;
            cx.out.show(&describe(&service, "installed", service.file.exists()), |_| {
                if service.file.exists() { service.file.display().to_string() } else { String::new() }
            })?;
        }
        args::Service::Remove { print: false } => remove(cx)?,
    }
    Ok(0)
}

/// The service that is installed, or else where one would be.
pub fn current(cx: &Context) -> Result<Service> {
    Service::installed(&cx.home).map_or_else(|| Service::of(&cx.home, Manager::NATIVE), Ok)
}

fn install(cx: &mut Context) -> Result<()> {
    let service = Service::of(&cx.home, Manager::NATIVE)?;
    service.install(&cx.home)?;
    let daemon: DaemonInfo = cx.daemon.ask(&Request::Ping)?;
    cx.out.note(format_args!("wrote {}", service.file.display()));
    cx.out.note(format_args!("the daemon is running as {} (pid {})", service.name, daemon.pid));
    if service.ends_at_logout() {
        cx.out.note(
            "warning: systemd ends your services, and the agents in them, when you log out; \
             `loginctl enable-linger` keeps them running, and starts this one at boot",
        );
    }
    cx.out.show(&describe(&service, "ends_at_logout", service.ends_at_logout()), |_| String::new())
}

fn remove(cx: &mut Context) -> Result<()> {
    let service = current(cx)?;
    let was_running = crate::guard::daemon_of(&cx.home).is_some();
    let removed = service.remove(&cx.home)?;
    match removed {
        true => {
            cx.out.note(format_args!("removed {}; the daemon starts on demand again", service.file.display()))
        }
        false => cx.out.note(format_args!("there is no {}", service.file.display())),
    }
    // Start another daemon, because the agents still need supervising.
    if removed && was_running {
        cx.daemon.ask::<DaemonInfo>(&Request::Ping)?;
    }
    cx.out.show(&describe(&service, "removed", removed), |_| String::new())
}

fn describe(service: &Service, key: &str, value: impl serde::Serialize) -> serde_json::Value {
    json!({"manager": service.manager, "name": service.name, "file": service.file.to_string_lossy(), key: value})
}
