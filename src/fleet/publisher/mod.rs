//! A daemon's part in the fleet. It has a thread of its own, so no server can hold up supervision.
//!
//! A session lasts as long as its connection. Whatever goes wrong ends it, and the next one asks the
//! server how things stand, so a first start, an outage and a crash all take the same path.

mod event_stream;
mod host;
mod presence;
mod silent_hosts;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::{sleep, sleep_until, timeout};

use self::event_stream::EventStream;
use self::host::Host;
use self::presence::{Claimant, NameClaim};
use self::silent_hosts::SilentHosts;
use super::bus::{Bus, PermanentError};
use super::checkpoint::Trouble;
use super::layout::Pulse;
use crate::config::{Config, FleetSettings};
use crate::model::{AgentView, Event, Name, Topic};
use crate::state::home::Home;

/// The least time between two messages of events, and between two lists of the agents.
const EVENTS_GAP: Duration = Duration::from_millis(100);
const ROSTER_GAP: Duration = Duration::from_secs(1);

/// The first wait before reconnecting. It doubles, up to the time between two pulses.
const FIRST_RETRY: Duration = Duration::from_millis(100);

/// How long a daemon that is stopping tries to send the rest. What is left goes with the next daemon.
pub const SHUTDOWN_WAIT: Duration = Duration::from_secs(3);

/// What the publisher needs of the daemon.
pub trait Daemon {
    /// Lists the agents. This waits for the daemon's loop, so a frozen daemon sends no pulse.
    fn agents(&self) -> impl Future<Output = Result<Vec<AgentView>>>;
    /// Logs an alert's event, unless that event is in the log already.
    fn raise(&self, alert: Event) -> impl Future<Output = ()>;
    fn log(&self, message: &str);
}

/// The settings that publishing goes by.
#[derive(Clone, PartialEq)]
pub struct Brief {
    settings: FleetSettings,
    host: Name,
    events_kept: Option<Duration>,
    /// An alert that is raised here reaches a person.
    has_incident_receiver: bool,
}

impl Brief {
    /// `None` unless this machine is one of a fleet's hosts.
    pub fn of(config: &Config) -> Option<Self> {
        let settings = config.fleet.clone()?;
        Some(Self {
            host: settings.host.clone()?,
            events_kept: config.daemon.events_kept,
            has_incident_receiver: config
                .alerts
                .iter()
                .any(|receiver| receiver.on.contains(&Topic::Incident)),
            settings,
        })
    }

    fn interval(&self) -> Duration {
        Pulse::interval(self.settings.unreachable_after)
    }
}

struct Publisher<'a, D> {
    host: Host<'a, D>,
    claimant: Claimant,
    commits: watch::Receiver<()>,
}

/// Publishes with the latest settings from `updates`, until their sender is dropped. `commits` announces
/// changes in the store.
pub async fn run(
    home: &Home,
    daemon: &impl Daemon,
    mut updates: watch::Receiver<Option<Brief>>,
    commits: watch::Receiver<()>,
) {
    loop {
        let config = updates.borrow_and_update().clone();
        let publisher = config.map(|config| Publisher {
            host: Host::new(home, daemon, config),
            claimant: Claimant::new(),
            commits: commits.clone(),
        });
        let publishing = async {
            match &publisher {
                Some(publisher) => publisher.publish_forever().await,
                None => std::future::pending().await,
            }
        };
        let is_stopping = tokio::select! {
            changed = updates.changed() => changed.is_err(),
            never = publishing => match never {},
        };
        if let Some(publisher) = publisher {
            let keeps_name =
                updates.borrow().as_ref().is_some_and(|next| next.host == publisher.host.config.host);
            if is_stopping || !keeps_name {
                let _ = timeout(SHUTDOWN_WAIT, publisher.finish(!keeps_name)).await;
            }
        }
        if is_stopping {
            return;
        }
    }
}

impl<D: Daemon> Publisher<'_, D> {
    async fn publish_forever(&self) -> Infallible {
        let mut pause = FIRST_RETRY;
        loop {
            let began = Instant::now();
            let Err(error) = self.session().await;
            self.host.set_trouble(Some(Trouble {
                why: format!("{error:#}"),
                is_lasting: PermanentError::is(&error),
            }));
            pause = if began.elapsed() > 3 * self.host.config.interval() { FIRST_RETRY } else { pause * 2 };
            pause = pause.min(self.host.config.interval());
            // Jitter, so that hosts that were cut off together do not all reconnect together.
            sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    async fn session(&self) -> Result<Infallible> {
        let bus = Bus::connect(&self.host.config.settings).await?;
        let (claim, event_stream) = self.join(&bus).await?;
        tokio::select! {
            ended = self.keep_sending_status(&bus, claim) => ended,
            ended = self.keep_sending(&bus, event_stream) => ended,
        }
    }

    async fn join(&self, bus: &Bus) -> Result<(NameClaim, EventStream)> {
        let stream =
            bus.make_streams(self.host.config.settings.replicas, self.host.config.events_kept).await?;
        let claim = self.claimant.take_name(&self.host, bus).await?;
        Ok((claim, EventStream::open(&self.host, bus, stream.created).await?))
    }

    async fn keep_sending(&self, bus: &Bus, mut event_stream: EventStream) -> Result<Infallible> {
        let mut commits = self.commits.clone();
        loop {
            commits.mark_unchanged();
            while event_stream.send(&self.host, bus).await? {}
            self.host.set_trouble(None);
            sleep(EVENTS_GAP).await;
            next_commit(&mut commits).await;
        }
    }

    async fn keep_sending_status(&self, bus: &Bus, mut claim: NameClaim) -> Result<Infallible> {
        let mut commits = self.commits.clone();
        let mut silent_hosts = SilentHosts::default();
        loop {
            let due = tokio::time::Instant::now() + self.host.config.interval();
            silent_hosts.check(&self.host, bus, claim.last_pulse()).await?;
            loop {
                let change = async {
                    sleep(ROSTER_GAP).await;
                    next_commit(&mut commits).await
                };
                tokio::select! { () = sleep_until(due) => break, () = change => {} }
                claim.send_roster(&self.host, bus).await?;
            }
            commits.mark_unchanged();
            claim.send_roster(&self.host, bus).await?;
            claim.send_pulse(&self.host, bus, false).await?;
        }
    }

    /// Sends the remaining events. The host then says that it has left, if it is `leaving_fleet` or no agent
    /// still runs. Otherwise it just goes silent, and the other hosts raise an alert.
    async fn finish(&self, leaving_fleet: bool) -> Result<()> {
        let bus = Bus::connect(&self.host.config.settings).await?;
        let (mut claim, mut event_stream) = self.join(&bus).await?;
        while event_stream.send(&self.host, &bus).await? {}
        if leaving_fleet || self.host.daemon.agents().await?.iter().all(|agent| agent.phase.is_final()) {
            claim.send_pulse(&self.host, &bus, true).await?;
        }
        Ok(())
    }
}

async fn next_commit(commits: &mut watch::Receiver<()>) {
    if commits.changed().await.is_err() {
        std::future::pending().await
    }
}
