//! The fleet as `top` and the page follow it: the hosts, and the latest of their events.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;

use super::{Host, HostEvent, Viewer};
use crate::config::FleetSettings;
use crate::state::home::Home;

/// Reading begins this many messages back, and skips ahead whenever it falls further behind.
const MESSAGES_BACK: u64 = 1000;

/// Beyond this many, the oldest events are dropped. Hooks and progress are not kept: they would crowd out the
/// rest.
const MOST_EVENTS: usize = 20_000;

pub struct Watch {
    viewer: Viewer,
    fleet_seq: u64,
    events: VecDeque<HostEvent>,
}

impl Watch {
    /// The caller polls, so a failure is reported at once and not retried.
    pub fn new(home: &Home) -> Result<Self> {
        Ok(Self { viewer: Viewer::new(home, Duration::ZERO)?, fleet_seq: 0, events: VecDeque::new() })
    }

    pub fn hosts(&mut self) -> Result<Vec<Host>> {
        self.viewer.hosts()
    }

    pub fn settings(&self) -> &FleetSettings {
        self.viewer.settings()
    }

    /// The events as of the last [`Self::catch_up`], oldest first.
    pub fn events(&self) -> &VecDeque<HostEvent> {
        &self.events
    }

    pub fn catch_up(&mut self) -> Result<()> {
        let end = self.viewer.before_last(0)?;
        if self.fleet_seq != end {
            let start = self.viewer.before_last(MESSAGES_BACK)?;
            self.fleet_seq = if (start..end).contains(&self.fleet_seq) { self.fleet_seq } else { start };
        }
        while self.fleet_seq < end
            && let Some(page) = self.viewer.events_after(&mut self.fleet_seq)?
        {
            // The numbers go back only if the stream has been recreated, and the hosts then send everything
            // again.
            if page.first().zip(self.events.back()).is_some_and(|(new, old)| new.fleet_seq <= old.fleet_seq) {
                self.events.clear();
            }
            self.events
                .extend(page.into_iter().filter(|it| !matches!(&*it.event.r#type, "hook" | "progress")));
            self.events.drain(..self.events.len().saturating_sub(MOST_EVENTS));
        }
        Ok(())
    }
}
