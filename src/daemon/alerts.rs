//! From an alert's event to the outbox, and from there to its receivers, each on a thread of its own.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::JoinSet;

use super::agents::{Agents, Entry};
use super::supervisor::Supervisor;
use crate::alerts::{Alert, Failure, Order, Outbox, Retryability};
use crate::model::{Event, Name, State};
use crate::policy::Agent;
use crate::process::secrets::{self, Secrets};
use crate::state::home::Home;

/// How long a daemon that is stopping waits for attempts, each of which the next daemon would have to repeat.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(2);

pub struct Alerts {
    outbox: Outbox,
    /// Each attempt returns its letter's number and its result.
    attempts: JoinSet<(i64, Result<(), Failure>)>,
}

impl Alerts {
    pub fn new(outbox: Outbox) -> Self {
        Self { outbox, attempts: JoinSet::new() }
    }

    /// Masks the secrets in new events, and writes letters for the alerts among them. `listen` is the address of
    /// the web page.
    pub fn post(&mut self, supervisor: &mut Supervisor, listen: Option<String>) {
        let now = supervisor.now().wall;
        let (events, agents) = supervisor.take_unreviewed_events();
        mask(events, agents);
        let alerts: Vec<Alert> = events.iter().filter_map(Alert::of).collect();
        if !alerts.is_empty() || self.outbox.next_attempt_in(now) == Some(Duration::ZERO) {
            supervisor.reload_config();
        }
        let config = supervisor.config();
        let question_of = |name: &Name| {
            let agent = supervisor.agents().agent(name)?;
            let question = agent.view(State::Running, None).question?;
            Some(secrets_of(supervisor.home(), agent).mask_question(question))
        };
        for mut alert in alerts {
            alert.link(config.daemon.public_url.as_deref(), listen.as_deref());
            if let Some(question) = alert.agent.as_ref().and_then(question_of) {
                alert.ask(question);
            }
            self.outbox.post(&alert, &config.alerts, now);
        }
        self.outbox.add_questions(question_of, now);
    }

    /// Begins the attempts that are due, even if the store cannot be written: the alert may say just that.
    pub fn send_due(&mut self, supervisor: &Supervisor) {
        let config = supervisor.config();
        for (number, letter) in self.outbox.take_due(supervisor.now().wall) {
            let receiver = config.alerts.iter().find(|receiver| receiver.key() == letter.key).cloned();
            let receiver = receiver.ok_or_else(|| match config.readings() {
                0 => Retryability::Transient(None).because("config.toml has a mistake"),
                _ => Retryability::Final.because("its receiver is no longer in config.toml"),
            });
            let home = supervisor.home().clone();
            let sent = tokio::task::spawn_blocking(move || receiver?.send(&letter.alert, &home));
            self.attempts.spawn(async move {
                let broke_off = |_| Err(Retryability::Doubtful.because("the attempt broke off"));
                (number, sent.await.unwrap_or_else(broke_off))
            });
        }
    }

    pub fn next_attempt(&self, now: Timestamp) -> Option<Instant> {
        self.outbox.next_attempt_in(now).map(|wait| Instant::now() + wait)
    }

    /// Waits for an attempt to end and takes its result. `None` if none is under way. Cancelling loses nothing.
    pub async fn settle_next_attempt(&mut self) -> Option<()> {
        let (number, result) = self.attempts.join_next().await?.ok()?;
        if let Some(dead) = self.outbox.settle(number, result, Timestamp::now()) {
            let why = dead.error.unwrap_or_default();
            tracing::warn!("alert {} did not reach receiver {}: {why}", dead.alert.id, dead.receiver);
        }
        Some(())
    }

    /// Until when a daemon that stops now waits for attempts.
    pub fn shutdown_deadline() -> tokio::time::Instant {
        tokio::time::Instant::now() + SHUTDOWN_WAIT
    }

    /// Carries out `alerts retry` and `alerts clear`.
    pub fn take_orders(&mut self, supervisor: &mut Supervisor) {
        if std::fs::remove_file(Order::Clear.marker(supervisor.home())).is_ok() {
            self.outbox.drop_dead(Timestamp::MAX);
        }
        if std::fs::remove_file(Order::Retry.marker(supervisor.home())).is_ok() {
            supervisor.reload_config();
            self.outbox.retry(&supervisor.config().alerts, supervisor.now().wall);
        }
    }

    pub fn drop_dead_letters(&mut self, before: Timestamp) {
        self.outbox.drop_dead(before);
    }

    /// The JSON of each letter that has changed, or `None` for one that has been removed.
    pub fn changes(&self) -> Result<Vec<(i64, Option<String>)>> {
        let changes = self.outbox.changes().into_iter();
        changes.map(|(number, letter)| Ok((number, letter.map(serde_json::to_string).transpose()?))).collect()
    }

    pub fn is_stored(&self) -> bool {
        self.outbox.is_stored()
    }

    pub fn note_stored(&mut self) {
        self.outbox.note_stored();
    }

    pub fn mark_all_changed(&mut self) {
        self.outbox.touch_all();
    }
}

/// Secrets are read when they are needed and never kept, so the daemon holds none for long.
fn mask(events: &mut [Event], agents: &Agents) {
    let mut read = HashMap::new();
    for event in events.iter_mut().filter(|event| secrets::has_text(event)) {
        let sources: Vec<_> = match &event.agent {
            Some(name) => agents.get(name).into_iter().collect(),
            // A slot's holder has been masked by its own environment.
            None if event.r#type.starts_with("slot.") => Vec::new(),
            // An incident quotes one of its agents.
            None => agents.entries().filter(|entry| !entry.is_at_rest()).collect(),
        };
        for agent in sources.into_iter().map(Entry::agent) {
            read.entry(&agent.spec().name)
                .or_insert_with(|| secrets_of(agents.home(), agent))
                .mask_event(event);
        }
    }
}

fn secrets_of(home: &Home, agent: &Agent) -> Secrets {
    Secrets::of_agent(&home.agent(&agent.spec().name), agent.process().map(|process| process.pid))
}
