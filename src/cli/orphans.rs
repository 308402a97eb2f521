//! `orphans`.

use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;

use super::Context;
use super::print::{self, BAD, BOLD, FAINT, GOOD, WARY};
use crate::model::units::show_length;
use crate::model::{Orphan, OrphanState, text};
use crate::protocol::api::{DaemonInfo, Request};

pub fn orphans(cx: &mut Context, reap: bool) -> Result<u8> {
    let orphans: Vec<Orphan> = cx.daemon.wait_for(&Request::Orphans { reap }, None)?;
    let counters = cx.daemon.ask::<DaemonInfo>(&Request::Ping)?.sweep;
    cx.out.show(&orphans, |orphans| {
        // Counted here, because the daemon's own counts leave out unreachable agents, and may be from a later
        // sweep.
        let candidates = text::count(orphans.len(), "candidate");
        let watching = orphans.iter().filter(|orphan| orphan.state == OrphanState::Watching).count();
let reaped = counters.reaped;
let failed = counters.failed;
        let totals = format!("{candidates}, {watching} being watched; {reaped} reaped and {failed} failed since the daemon started");
        orphans.iter().map(describe).chain([format!("{FAINT}{totals}{FAINT:#}")]).collect()
    })?;
    Ok(orphans.iter().any(|orphan| orphan.state == OrphanState::Failed).into())
}

fn describe(orphan: &Orphan) -> String {
    let Orphan { pid, agent, state, .. } = orphan;
    let style = match state {
        OrphanState::Spared => FAINT,
        OrphanState::Reaped => GOOD,
        OrphanState::Failed => BAD,
        OrphanState::Watching | OrphanState::Listed | OrphanState::Reaping => WARY,
    };
    let whole = |length: Duration| show_length(Duration::from_secs(length.as_secs()));
    let as_orphan =
        (*state != OrphanState::Spared).then(|| format!(", {} of that as an orphan", whole(orphan.age)));
    let advice = if *state == OrphanState::Listed { "; `sheepdog orphans --reap` ends it" } else { "" };
    let fields = print::fields([
        ("command", Some(orphan.command.clone())),
        ("because", Some(orphan.reason.clone())),
        ("age", Some(whole(orphan.running_for) + &as_orphan.unwrap_or_default())),
        ("memory", Some(ByteSize(orphan.memory).to_string())),
        (
            if *state == OrphanState::Spared { "spared" } else { "note" },
            orphan.note.as_ref().map(|note| format!("{note}{advice}")),
        ),
    ]);
    format!("{BOLD}{agent}{BOLD:#}  pid {pid}, {style}{state}{style:#}\n{fields}\n")
}
