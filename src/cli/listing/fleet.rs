//! `ls --fleet` and `events --fleet`.

use std::time::Duration;

use anstyle::Style;
use anyhow::Result;
use jiff::Timestamp;

use super::agent_display;
use super::events::line;
use super::table::Table;
use crate::cli::Context;
use crate::cli::print::{self, BAD, WARY};
use crate::fleet::bus::PermanentError;
use crate::fleet::{Checkpoint, Host, Presence, Viewer};
use crate::model::{Name, text};

pub const NO_HOSTS: &str = "no host has published yet; a daemon does once `host` is set under [fleet]";

/// The pause between two looks at the end of the stream, and between two attempts to reach it.
const FOLLOW_GAP: Duration = Duration::from_millis(500);

/// Reads the hosts, and warns if this machine should be one of them but cannot publish.
pub fn hosts(cx: &Context, viewer: &mut Viewer) -> Result<Vec<Host>> {
    let hosts = viewer.hosts()?;
    let trouble =
        Checkpoint::read(&cx.home).trouble.filter(|it| it.is_lasting && viewer.settings().host.is_some());
    if let Some(trouble) = trouble {
        cx.out.note(trouble.why);
    }
    if hosts.is_empty() {
        cx.out.note(NO_HOSTS);
    }
    Ok(hosts)
}

/// The warnings about hosts, the worst first.
pub fn caveats(hosts: &[Host], now: Timestamp) -> Vec<(Style, String)> {
    let style = |host: &Host| if host.status == Presence::Unreachable { BAD } else { WARY };
    let mut all: Vec<_> = hosts.iter().filter_map(|host| Some((style(host), host.caveat(now)?))).collect();
    all.sort_by_key(|(style, _)| *style != BAD);
    all
}

pub fn ls(cx: &mut Context) -> Result<u8> {
    let hosts = hosts(cx, &mut Viewer::new(&cx.home, Viewer::PATIENCE)?)?;
    cx.out.show(&hosts, |hosts| {
        let mut out = String::new();
        let now = Timestamp::now();
        let mut agents: Vec<_> = hosts.iter().flat_map(|host| host.agents.clone()).collect();
        agent_display::sort(&mut agents);
        if !agents.is_empty() {
            out += &Table::new(&agents, now, print::width()).to_string();
        }
        // Below the table, where they are still in sight after thousands of rows.
        let is_idle =
            |it: &&Host| it.status == Presence::Live && it.agents.is_empty() && it.left_out == Some(0);
        let idle: Vec<_> = hosts.iter().filter(is_idle).map(|host| host.host.as_str()).collect();
        if !idle.is_empty() {
            out += &format!("{} with no agents: {}\n", text::count(idle.len(), "host"), idle.join(", "));
        }
        out.extend(caveats(hosts, now).iter().map(|(style, words)| format!("{style}{words}{style:#}\n")));
        out
    })?;
    Ok(0)
}

pub fn events(cx: &mut Context, agent: Option<Name>, mut after: u64, follow: bool) -> Result<u8> {
    let mut viewer = Viewer::new(&cx.home, Viewer::PATIENCE)?;
    // Name the unreachable hosts, or the lack of their events would look like a quiet night.
    for host in hosts(cx, &mut viewer)?.iter().filter(|host| host.status == Presence::Unreachable) {
        if let Some(caveat) = host.caveat(Timestamp::now()) {
            cx.out.note(caveat);
        }
    }
    let mut is_cut_off = false;
    loop {
        let page = match viewer.events_after(&mut after) {
            Err(error) if follow && !PermanentError::is(&error) => {
                if !std::mem::replace(&mut is_cut_off, true) {
                    cx.out.note(format_args!("{error:#}; trying again"));
                }
                None
            }
            page => page.inspect(|_| is_cut_off = false)?,
        };
        match page {
            Some(page) => {
                for it in page.iter().filter(|it| agent.is_none() || it.event.agent == agent) {
                    cx.out.show(it, |it| line(it.fleet_seq, Some(&it.host), &it.event))?;
                }
            }
            None if follow => std::thread::sleep(FOLLOW_GAP),
            None => return Ok(0),
        }
    }
}
