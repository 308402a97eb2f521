//! `web`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use anyhow::{Context as _, Result};
use serde_json::json;

use super::{Context, listing};
use crate::client::permission;
use crate::config::Config;
use crate::fleet::Viewer;
use crate::model::text;
use crate::protocol::api::Request;
use crate::state::token;

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen, from now on [default: `listen` in config.toml, or a free port on loopback]
    #[arg(long, value_name = "HOST:PORT", value_parser = host_and_port)]
    listen: Option<String>,
    /// Stop serving the page and the HTTP API
    #[arg(long, conflicts_with = "listen")]
    off: bool,
    /// Print the address of the page that shows every host of the fleet
    #[arg(long, conflicts_with = "off")]
    fleet: bool,
}

fn host_and_port(given: &str) -> Result<String, &'static str> {
    text::is_host_and_port(given).then(|| given.into()).ok_or("it is not like 127.0.0.1:7070")
}

pub fn web(cx: &mut Context, Options { listen, off, fleet }: Options) -> Result<u8> {
    let settings = Config::load(&cx.home)?.daemon;
    if off {
        cx.daemon.ask::<()>(&Request::StopListening)?;
        cx.out.note("the page and the HTTP API are off");
        if settings.listen.is_some() {
            let config = cx.home.config();
            cx.out.note(format_args!("{} sets `listen`, so the next daemon serves them", config.display()));
        }
        cx.out.show(&json!({"url": null, "listen": null}), |_| String::new())?;
        return Ok(0);
    }

    permission::require_permission(&cx.home, "read the token")?;
    if fleet {
        listing::fleet::hosts(cx, &mut Viewer::new(&cx.home, Viewer::PATIENCE)?)?;
    }
    let given = listen.map_or_else(|| cx.daemon.ask(&Request::UsualAddress), Ok)?;
    let found = given.to_socket_addrs().with_context(|| format!("cannot listen on {given}"))?.collect();
    cx.home.prepare()?;
    let token = token::of_user(&cx.home)?;
    let bound: SocketAddr = cx.daemon.ask(&Request::Listen { given, found })?;
    if !bound.ip().is_loopback() {
        cx.out.note(format_args!(
            "warning: other machines can reach {bound}, and without TLS the token can be read on the way; \
             use a private network or a tunnel"
        ));
    }
    let base = settings.public_url.unwrap_or_else(|| format!("http://{}", local_address(bound)));
    let url = format!("{}/{}#token={token}", base.trim_end_matches('/'), if fleet { "?fleet" } else { "" });
    cx.out.show(&json!({"url": url, "listen": bound}), |_| url.clone())?;
    cx.out.note("whoever has this address controls your agents; `sheepdog web --off` stops serving it");
    Ok(0)
}

/// The address to open on this machine. Browsers refuse the address that stands for every interface.
fn local_address(bound: SocketAddr) -> SocketAddr {
    match bound {
        _ if !bound.ip().is_unspecified() => bound,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
    }
}
