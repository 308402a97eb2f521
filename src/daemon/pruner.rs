//! Deleting old events, a few at a time, and the dead letters and unnamed runs that they told of.

use std::time::{Duration, Instant};

use super::alerts::Alerts;
use super::supervisor::Supervisor;
use crate::state::spool::Spool;
use crate::state::store::views;

const SHORTEST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_hours(1);
const EVENTS_AT_ONCE: u32 = 2000;

pub struct Pruner {
    due: Instant,
}

impl Pruner {
    pub fn new() -> Self {
        Self { due: Instant::now() }
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    pub fn prune_if_due(&mut self, supervisor: &mut Supervisor, alerts: &mut Alerts) {
        if Instant::now() < self.due {
            return;
        }
        let kept = supervisor.config().daemon.events_kept;
        self.due = Instant::now() + kept.map_or(LONGEST_GAP, |kept| kept.clamp(SHORTEST_GAP, LONGEST_GAP));
        Spool::at(supervisor.home().spool()).clear_abandoned();
        // These are what an earlier daemon left. A commit sees to the agents that have changed.
        let agents = supervisor.agents();
        for (name, _) in agents.iter().filter(|(name, _)| !agents.is_changed(name)) {
            agents.discard_environment_if_over(name);
        }

        let Some(horizon) = kept.and_then(|kept| supervisor.now().wall.checked_sub(kept).ok()) else {
            return;
        };
        alerts.drop_dead_letters(horizon);
        match supervisor.journal_mut().prune(horizon, EVENTS_AT_ONCE) {
            Ok(0) => {}
            Ok(_) => self.due = Instant::now(),
            Err(error) => tracing::error!("cannot prune old events: {error:#}"),
        }
        let entries = supervisor.agents().entries();
        let unlisted = entries.filter(|entry| entry.is_at_rest() && !views::is_listed(entry.agent()));
        let old = unlisted.map(|entry| entry.view(supervisor.home())).filter(|view| view.since < horizon);
        for view in old.collect::<Vec<_>>() {
            let _ = supervisor.remove(&view.name);
        }
    }
}
