//! Reading the fleet, for code that blocks. It needs no daemon.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use tokio::runtime::{Builder, Runtime};

use super::bus::{self, Bus, PermanentError, PutConditions, Wanted};
use super::host::{Host, HostEvent, Now, SEQS_PER_MESSAGE};
use super::layout::{self, ALL_EVENTS, ALL_PULSES, CLOCK, EVENTS, STATUS};
use crate::config::{Config, FleetSettings};
use crate::state::home::Home;

/// How many messages of events are read for one page.
const PAGE: u64 = 256;

const RETRY: Duration = Duration::from_millis(250);

pub struct Viewer {
    settings: FleetSettings,
    /// How long to keep retrying a server that has accepted a connection.
    retry_for: Duration,
    bus: Option<Bus>,
    /// The creation time of the stream whose events have been read.
    stream: Option<Timestamp>,
    /// `None` only while the viewer is being dropped.
    runtime: Option<Runtime>,
}

impl Viewer {
    /// Long enough for a cluster to choose a new leader.
    pub const PATIENCE: Duration = Duration::from_secs(20);

    /// The viewer connects at its first request.
    pub fn new(home: &Home, retry_for: Duration) -> Result<Self> {
        bus::require()?;
        let Some(settings) = Config::load(home)?.fleet else {
            let advice = r#"add one with `servers = ["nats://HOST:4222"]`"#;
            bail!(PermanentError(format!("{} has no [fleet] section; {advice}", home.config().display())));
        };
        let runtime = Some(Builder::new_current_thread().enable_all().build()?);
        Ok(Self { settings, retry_for, bus: None, stream: None, runtime })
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
            // Read the time first, so that slow requests after it make no pulse look older.
            let now = now(bus).await?;
            let pulses = last_of(layout::pulse_of).await?;
            let rosters = last_of(layout::roster_of).await?;
            let rosters: HashMap<_, _> =
                rosters.iter().map(|it| (layout::host_in(&it.subject), it)).collect();
            let host = |pulse: &bus::Message| {
                Host::of(pulse, rosters.get(&layout::host_in(&pulse.subject)).copied(), now)
            };
            Ok(pulses.iter().filter_map(host).collect())
        })
    }

    /// The `fleet_seq` just before the last `messages` messages.
    pub fn before_last(&mut self, messages: u64) -> Result<u64> {
        let last = self.ask(async |bus| Ok(bus.describe(EVENTS, None).await?.map_or(0, |it| it.last)))?;
        Ok(end_of(last.saturating_sub(messages)))
    }

    /// The `fleet_seq` that comes before all that has reached the servers within `span`.
    pub fn before_span(&mut self, span: Duration) -> Result<u64> {
        self.ask(async |bus| {
            let Some(stream) = bus.describe(EVENTS, None).await? else { return Ok(0) };
            let now = now(bus).await?.server;
            let mut early = stream.first - 1;
            let mut late = stream.last;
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

    /// Returns a page of events after `fleet_seq`, and moves `fleet_seq` past them. `None` at the end of the
    /// stream. A stream that has been recreated since the last call is read from its start.
    pub fn events_after(&mut self, fleet_seq: &mut u64) -> Result<Option<Vec<HostEvent>>> {
        let asked = *fleet_seq;
        let known = self.stream;
        let page = self.ask(async |bus| {
            let Some(stream) = bus.describe(EVENTS, None).await? else { return Ok(None) };
            let after = if known.is_none_or(|known| known == stream.created) { asked } else { 0 };
            let first = (after.saturating_add(1) / SEQS_PER_MESSAGE).max(stream.first);
            let last = stream.last.min(first + PAGE - 1);
            let read = || bus.get_all(EVENTS, (first..=last).map(|seq| Wanted::At { seq }));
            let mut messages = read().await?;
            // A gap may only mean that a new leader has not caught up. It is a deleted message if it remains
            // once the leader has all the messages that the earlier one had.
            if messages.len() < (first..=last).count() {
                let stream = bus.describe(EVENTS, None).await?;
                ensure!(stream.is_some_and(|it| it.last >= last), "JetStream is catching up");
                messages = read().await?;
            }
            Ok((first <= last).then_some((stream.created, after, messages, last)))
        })?;
        Ok(page.map(|(stream, after, messages, last)| {
            self.stream = Some(stream);
            *fleet_seq = end_of(last);
            messages.iter().flat_map(HostEvent::all_in).filter(|event| event.fleet_seq > after).collect()
        }))
    }

    /// Runs a request, and retries it on a new connection. Fails at once if no server accepts a connection.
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
                    Err(error) if PermanentError::is(&error) || began.elapsed() >= self.retry_for => {
                        return Err(error);
                    }
                    Err(_) => tokio::time::sleep(RETRY).await,
                }
            }
        })
    }
}

/// A viewer may be dropped by async code, which must not wait for a slow DNS look-up.
impl Drop for Viewer {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn end_of(revision: u64) -> u64 {
    (revision + 1).saturating_mul(SEQS_PER_MESSAGE) - 1
}

/// The present time by the server's clock, which also stamps the pulses. The timestamp read may be that of
/// another reader's write, a moment later.
async fn now(bus: &Bus) -> Result<Now> {
    bus.put(CLOCK, Vec::new(), PutConditions::default()).await?;
    let stamped = bus.last(STATUS, CLOCK).await?.context("the server has lost what it just stored")?;
    Ok(Now { server: stamped.time, reader: Timestamp::now() })
}
