//! Reading the fleet, for code that blocks. It needs no daemon.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use tokio::runtime::{Builder, Runtime};

use super::bus::{self, Bus, Lasting, Terms, Wanted};
use super::host::{Host, HostEvent, Now, SEQS_PER_MESSAGE};
use super::layout::{self, ALL_EVENTS, ALL_PULSES, CLOCK, EVENTS, STATUS};
use crate::config::{Config, FleetSettings};
use crate::state::home::Home;

/// How many messages of events are read for one page.
const PAGE: u64 = 256;

const RETRY: Duration = Duration::from_millis(250);

pub struct Viewer {
    settings: FleetSettings,
    /// For how long a server that has been reached is asked again.
    patience: Duration,
    bus: Option<Bus>,
    /// When the stream whose events have been read was made.
    stream: Option<Timestamp>,
    /// Missing only while it is being dropped.
    runtime: Option<Runtime>,
}

impl Viewer {
    /// Long enough for a cluster to choose a new leader.
    pub const PATIENCE: Duration = Duration::from_secs(20);

    /// It connects when it is first asked something.
    pub fn new(home: &Home, patience: Duration) -> Result<Self> {
        bus::require()?;
        let Some(settings) = Config::load(home)?.fleet else {
            let advice = r#"add one with `servers = ["nats://HOST:4222"]`"#;
            bail!(Lasting(format!("{} has no [fleet] section; {advice}", home.config().display())));
        };
        let runtime = Some(Builder::new_current_thread().enable_all().build()?);
        Ok(Self { settings, patience, bus: None, stream: None, runtime })
    }

    pub fn settings(&self) -> &FleetSettings {
        &self.settings
    }

    /// Every host, by name.
    pub fn hosts(&mut self) -> Result<Vec<Host>> {
        self.ask(async |bus| {
            let Some(bucket) = bus.describe(STATUS, Some(ALL_PULSES)).await? else { return Ok(Vec::new()) };
            let names: Vec<_> = bucket.subjects.iter().filter_map(|it| layout::host_in(it)).collect();
            let last_of = async |subject_of: fn(&_) -> String| {
                let subjects: Vec<_> = names.iter().map(subject_of).collect();
                bus.get_all(STATUS, subjects.iter().map(|it| Wanted::Last { last_by_subj: it })).await
            };
            // The time first: however slow the rest is, it then makes no pulse look older.
            let now = now(bus).await?;
            let (pulses, rosters) = (last_of(layout::pulse_of).await?, last_of(layout::roster_of).await?);
            let rosters: HashMap<_, _> =
                rosters.iter().map(|it| (layout::host_in(&it.subject), it)).collect();
            let host = |pulse: &bus::Message| {
                Host::of(pulse, rosters.get(&layout::host_in(&pulse.subject)).copied(), now)
            };
            Ok(pulses.iter().filter_map(host).collect())
        })
    }

    /// The `fleet_seq` that comes before the last so many messages.
    pub fn before_last(&mut self, messages: u64) -> Result<u64> {
        let last = self.ask(async |bus| Ok(bus.describe(EVENTS, None).await?.map_or(0, |it| it.last)))?;
        Ok(end_of(last.saturating_sub(messages)))
    }

    /// The `fleet_seq` that comes before all that has reached the servers within `span`.
    pub fn before_span(&mut self, span: Duration) -> Result<u64> {
        self.ask(async |bus| {
            let Some(stream) = bus.describe(EVENTS, None).await? else { return Ok(0) };
            let (now, mut early, mut late) = (now(bus).await?.server, stream.first - 1, stream.last);
            while early < late {
                let middle = (early + late).div_ceil(2);
                match bus.next(EVENTS, ALL_EVENTS, middle).await? {
                    Some(message) if message.age(now) > span => early = middle,
                    _ => late = middle - 1,
                }
            }
            Ok(end_of(early))
        })
    }

    /// Some events after `fleet_seq`, which is moved past them. Nothing once it is at the end.
    /// A stream that has been made anew since the last call is read from its start.
    pub fn events_after(&mut self, fleet_seq: &mut u64) -> Result<Option<Vec<HostEvent>>> {
        let (asked, known) = (*fleet_seq, self.stream);
        let page = self.ask(async |bus| {
            let Some(stream) = bus.describe(EVENTS, None).await? else { return Ok(None) };
            let after = if known.is_none_or(|known| known == stream.created) { asked } else { 0 };
            let first = (after.saturating_add(1) / SEQS_PER_MESSAGE).max(stream.first);
            let last = stream.last.min(first + PAGE - 1);
            let read = || bus.get_all(EVENTS, (first..=last).map(|seq| Wanted::At { seq }));
            let mut messages = read().await?;
            // A gap is a deleted message only if it is still there once the leader has as much as the
            // one that was asked before, which it may have replaced.
            if messages.len() < (first..=last).count() {
                let stream = bus.describe(EVENTS, None).await?;
                ensure!(stream.is_some_and(|it| it.last >= last), "JetStream is catching up");
                messages = read().await?;
            }
            Ok((first <= last).then_some((stream.created, after, messages, last)))
        })?;
        Ok(page.map(|(stream, after, messages, last)| {
            (self.stream, *fleet_seq) = (Some(stream), end_of(last));
            messages.iter().flat_map(HostEvent::all_in).filter(|event| event.fleet_seq > after).collect()
        }))
    }

    /// Asks again on a new connection. If no server takes one, there is nothing to wait for.
    pub fn ask<T>(&mut self, question: impl AsyncFn(&Bus) -> Result<T>) -> Result<T> {
        let runtime = self.runtime.as_ref().expect("it has not been dropped");
        runtime.block_on(async {
            let began = Instant::now();
            loop {
                // The server drops a connection that lies idle between two questions.
                let (was_idle, bus) = match self.bus.take() {
                    Some(bus) => (true, bus),
                    None => (false, Bus::connect(&self.settings).await?),
                };
                match question(&bus).await {
                    Ok(answer) => {
                        self.bus = Some(bus);
                        return Ok(answer);
                    }
                    Err(_) if was_idle => {}
                    Err(error) if Lasting::is(&error) || began.elapsed() >= self.patience => {
                        return Err(error);
                    }
                    Err(_) => tokio::time::sleep(RETRY).await,
                }
            }
        })
    }
}

/// It may be dropped by async code, and must not wait there for a slow look-up of a name.
impl Drop for Viewer {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn end_of(revision: u64) -> u64 {
    (revision + 1).saturating_mul(SEQS_PER_MESSAGE) - 1
}

/// By the clock that stamps the pulses. The stamp may be that of another reader, a moment later.
async fn now(bus: &Bus) -> Result<Now> {
    bus.put(CLOCK, Vec::new(), Terms::default()).await?;
    let stamped = bus.last(STATUS, CLOCK).await?.context("the server has lost what it just stored")?;
    Ok(Now { server: stamped.time, reader: Timestamp::now() })
}
