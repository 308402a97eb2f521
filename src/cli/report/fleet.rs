//! `report --fleet`: a report for each host.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::outline::Level::{Paragraph, Title};
use super::outline::Outline;
use super::prose;
use crate::cli::print::BAD;
use crate::cli::{Context, listing};
use crate::fleet::{Host, HostEvent, Presence, Viewer};
use crate::model::{Event, Name};
use crate::protocol::api::Code;
use crate::report::{Report, ReportBuilder};

/// Events from this long before the report begins are read too, to learn how things stood then.
const LEAD: Duration = Duration::from_hours(24);

#[derive(Serialize)]
struct HostReport {
    host: Name,
    status: Presence,
    last_heard: Timestamp,
    #[serde(skip)]
    caveat: Option<String>,
    #[serde(flatten)]
    report: Report,
}

pub fn report(cx: &Context, names: &[Name], span: Duration, render: fn(&Outline) -> String) -> Result<u8> {
    let mut viewer = Viewer::new(&cx.home, Viewer::PATIENCE)?;
    let hosts = listing::fleet::hosts(cx, &mut viewer)?;
    let now = Timestamp::now();
    let since = now - span;
    // Nothing is known of the time since a host was last heard, so none of it is counted.
    let until = |host: &Host| if host.status == Presence::Live { now } else { host.last_heard.max(since) };
    let mut builders: BTreeMap<_, _> =
        hosts.iter().map(|it| (&it.host, (it, ReportBuilder::new(since, until(it))))).collect();
    let mut fleet_seq = viewer.before_span(span + LEAD)?;
    while let Some(page) = viewer.events_after(&mut fleet_seq)? {
        for HostEvent { host, event, .. } in page {
            if let Some((host, builder)) = builders.get_mut(&host) {
                builder.take(&Event { time: host.local(event.time), ..event });
            }
        }
    }

    let finish = |(host, builder): (&Host, ReportBuilder)| {
        let report = builder.finish(&host.agents, names);
        let Host { status, last_heard, .. } = *host;
        HostReport { host: host.host.clone(), status, last_heard, caveat: host.caveat(now), report }
    };
    let mut reports: Vec<_> = builders.into_values().map(finish).collect();
    let is_known = |name: &Name| reports.iter().flat_map(|it| &it.report.agents).any(|it| it.name == *name);
    if let Some(unknown) = names.iter().find(|name| !is_known(name)) {
        let message = format!("no host has an agent named `{unknown}`; `sheepdog ls --fleet` lists them");
        return Err(Code::NotFound.because(message).into());
    }
    reports.retain(|it| !it.report.agents.is_empty() || (names.is_empty() && it.status != Presence::Left));
    reports.sort_by_key(|it| {
        (it.status != Presence::Unreachable, !it.report.agents.iter().any(|it| it.needs_you))
    });
    let period = prose::period(since, now).to_lowercase();
    cx.out.show(&reports, |reports| {
        reports.iter().map(|it| render(&write_report(it, &period))).collect::<Vec<_>>().join("\n")
    })?;
    Ok(0)
}

fn write_report(HostReport { host, status, caveat, report, .. }: &HostReport, period: &str) -> Outline {
    let mut outline = Outline::default();
    outline.line(Title).say(format!("{host}: {period}"));
    if let Some(caveat) = caveat {
        let rest =
            if *status == Presence::Unreachable { ", and this is how things stood then." } else { "." };
        outline.line(Paragraph).stress(BAD, format!("{caveat}{rest}"));
    }
    match (status, &report.agents[..]) {
        (Presence::Unreachable, []) => outline,
        _ => prose::append_report(outline, report),
    }
}
