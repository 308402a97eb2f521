//! A daemon's part in the fleet. It has a thread of its own, so no server can hold up supervision.
//!
//! A session lasts as long as its connection. Whatever goes wrong ends it, and the next one asks the
//! server how things stand, so a first start, an outage and a crash all take the same path.

mod journal;
mod lookout;
mod presence;

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::{sleep, sleep_until, timeout};

use self::journal::Journal;
use self::lookout::Lookout;
pub(super) use self::lookout::is_about_a_host;
use self::presence::{Hold, Rival};
use super::bus::{Bus, Lasting};
use super::censor::Censor;
use super::layout::Pulse;
use super::memo::{Memo, Trouble};
use crate::config::{Config, FleetSettings};
use crate::model::{AgentView, Event, Name, Topic};
use crate::state::home::Home;
use crate::sys;

/// The least time between two messages of events, and between two lists of the agents.
const EVENTS_GAP: Duration = Duration::from_millis(100);
const ROSTER_GAP: Duration = Duration::from_secs(1);

/// It doubles, up to the time between two pulses.
const FIRST_RETRY: Duration = Duration::from_millis(100);

/// How long a daemon that is stopping tries to send the rest. What is left goes with the next daemon.
pub const LAST_CALL: Duration = Duration::from_secs(3);

/// What the publisher needs of the daemon.
pub trait Daemon {
    /// It waits for the daemon's loop, so a frozen daemon has no pulse.
    fn agents(&self) -> impl Future<Output = Result<Vec<AgentView>>>;
    /// Logs an alert's event, unless it has been.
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
    tells_a_person: bool,
}

impl Brief {
    /// Nothing unless this machine is one of a fleet's hosts.
    pub fn of(config: &Config) -> Option<Self> {
        let settings = config.fleet.clone()?;
        Some(Self {
            host: settings.host.clone()?,
            events_kept: config.daemon.events_kept,
            tells_a_person: config.alerts.iter().any(|receiver| receiver.on.contains(&Topic::Incident)),
            settings,
        })
    }

    fn interval(&self) -> Duration {
        Pulse::interval(self.settings.unreachable_after)
    }
}

struct Publisher<'a, D> {
    home: &'a Home,
    daemon: &'a D,
    brief: Brief,
    /// Goes in its pulses.
    id: String,
    commits: watch::Receiver<()>,
    memo: RefCell<Memo>,
    censor: RefCell<Censor>,
    rival: RefCell<Option<Rival>>,
}

/// Publishes by the latest of `briefs` until their sender goes. `commits` tells of changes in the store.
pub async fn run(
    home: &Home,
    daemon: &impl Daemon,
    mut briefs: watch::Receiver<Option<Brief>>,
    commits: watch::Receiver<()>,
) {
    loop {
        let brief = briefs.borrow_and_update().clone();
        let publisher = brief.map(|brief| Publisher {
            id: format!("{:016x}", u64::from_ne_bytes(sys::random())),
            commits: commits.clone(),
            memo: RefCell::new(Memo { trouble: None, ..Memo::read(home) }),
            censor: RefCell::new(Censor::new(brief.settings.share_text)),
            rival: RefCell::default(),
            home,
            daemon,
            brief,
        });
        let publishing = async {
            match &publisher {
                Some(publisher) => publisher.persist().await,
                None => std::future::pending().await,
            }
        };
        let is_stopping = tokio::select! {
            changed = briefs.changed() => changed.is_err(),
            never = publishing => match never {},
        };
        if let Some(publisher) = publisher {
            let keeps_name = briefs.borrow().as_ref().is_some_and(|next| next.host == publisher.brief.host);
            if is_stopping || !keeps_name {
                let _ = timeout(LAST_CALL, publisher.finish(!keeps_name)).await;
            }
        }
        if is_stopping {
            return;
        }
    }
}

impl<D: Daemon> Publisher<'_, D> {
    async fn persist(&self) -> Infallible {
        let mut pause = FIRST_RETRY;
        loop {
            let began = Instant::now();
            let Err(error) = self.session().await;
            self.note(Some(Trouble { why: format!("{error:#}"), is_lasting: Lasting::is(&error) }));
            pause = if began.elapsed() > 3 * self.brief.interval() { FIRST_RETRY } else { pause * 2 };
            pause = pause.min(self.brief.interval());
            // Hosts that were cut off together do not come back together.
            sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    async fn session(&self) -> Result<Infallible> {
        let bus = Bus::connect(&self.brief.settings).await?;
        let (hold, journal) = self.join(&bus).await?;
        tokio::select! {
            ended = self.keep_present(&bus, hold) => ended,
            ended = self.keep_sending(&bus, journal) => ended,
        }
    }

    async fn join(&self, bus: &Bus) -> Result<(Hold, Journal)> {
        let stream = bus.make_streams(self.brief.settings.replicas, self.brief.events_kept).await?;
        let hold = self.take_name(bus).await?;
        Ok((hold, self.open_journal(bus, stream.created).await?))
    }

    async fn keep_sending(&self, bus: &Bus, mut journal: Journal) -> Result<Infallible> {
        let mut commits = self.commits.clone();
        loop {
            commits.mark_unchanged();
            while self.send_events(bus, &mut journal).await? {}
            self.note(None);
            sleep(EVENTS_GAP).await;
            next_commit(&mut commits).await;
        }
    }

    async fn keep_present(&self, bus: &Bus, mut hold: Hold) -> Result<Infallible> {
        let (mut commits, mut lookout) = (self.commits.clone(), Lookout::default());
        loop {
            let due = tokio::time::Instant::now() + self.brief.interval();
            self.look_out(bus, &mut lookout, &hold).await?;
            loop {
                let change = async {
                    sleep(ROSTER_GAP).await;
                    next_commit(&mut commits).await
                };
                tokio::select! { () = sleep_until(due) => break, () = change => {} }
                self.send_roster(bus, &mut hold).await?;
            }
            commits.mark_unchanged();
            self.send_roster(bus, &mut hold).await?;
            self.send_pulse(bus, &mut hold, false).await?;
        }
    }

    /// Sends the rest. Unless it has `resigned` from the fleet, a host whose agents go on without a
    /// daemon does not say that it has left, and so is missed.
    async fn finish(&self, resigned: bool) -> Result<()> {
        let bus = Bus::connect(&self.brief.settings).await?;
        let (mut hold, mut journal) = self.join(&bus).await?;
        while self.send_events(&bus, &mut journal).await? {}
        if resigned || self.daemon.agents().await?.iter().all(|agent| agent.phase.is_final()) {
            self.send_pulse(&bus, &mut hold, true).await?;
        }
        Ok(())
    }

    /// Logs a trouble once, and its end.
    fn note(&self, trouble: Option<Trouble>) {
        if self.memo.borrow().trouble != trouble {
            self.daemon.log(trouble.as_ref().map_or("publishing again", |trouble| &trouble.why));
            self.remember(|memo| memo.trouble = trouble);
        }
    }

    fn remember(&self, change: impl FnOnce(&mut Memo)) {
        let mut memo = self.memo.borrow_mut();
        change(&mut memo);
        memo.write(self.home);
    }
}

async fn next_commit(commits: &mut watch::Receiver<()>) {
    if commits.changed().await.is_err() {
        std::future::pending().await
    }
}
