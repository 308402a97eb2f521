//! From an alert's event to the outbox, and from there to its receivers, each on a thread of its own.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::core::Core;
use super::log;
use super::record::Entry;
use crate::alerts::{Alert, Failure, Order, Outlook};
use crate::model::{Name, State};
use crate::policy::Agent;
use crate::process::secrets::{self, Secrets};
use crate::state::home::Home;

/// How long a daemon that is stopping waits for attempts, each of which the next would have to repeat.
const LAST_CALL: Duration = Duration::from_secs(2);

/// A letter's number, and what came of it.
pub type Attempt = (i64, Result<(), Failure>);

impl Core {
    /// Masks the batch's new events, and writes letters for its alerts, to be stored in the same transaction.
    pub fn post_alerts(&mut self) {
        let posted = std::mem::replace(&mut self.batch.posted, self.batch.events.len());
        self.mask_events(posted);
        let alerts: Vec<Alert> = self.batch.events[posted..].iter().filter_map(Alert::of).collect();
        if !alerts.is_empty() || self.outbox.next_attempt_in(self.now.wall) == Some(Duration::ZERO) {
            self.reload_config();
        }
        let question_of = |name: &Name| {
            let agent = self.agents.get(name)?.agent();
            let question = agent.view(State::Running, None).question?;
            Some(secrets_of(&self.home, agent).mask_question(question))
        };
        for mut alert in alerts {
            alert.link(self.config.daemon.public_url.as_deref(), self.listen.as_deref());
            if let Some(question) = alert.agent.as_ref().and_then(question_of) {
                alert.ask(question);
            }
            self.outbox.post(&alert, &self.config.alerts, self.now.wall);
        }
        self.outbox.add_questions(question_of, self.now.wall);
    }

    /// Values are read when they are needed and never kept, so the daemon holds none for long.
    fn mask_events(&mut self, first: usize) {
        let mut read = HashMap::new();
        for event in self.batch.events[first..].iter_mut().filter(|event| secrets::has_text(event)) {
            let sources: Vec<_> = match &event.agent {
                Some(name) => self.agents.get(name).into_iter().collect(),
                // A slot's holder has been masked by its own environment.
                None if event.r#type.starts_with("slot.") => Vec::new(),
                // An incident quotes one of its agents.
                None => self.agents.values().filter(|entry| !entry.is_at_rest()).collect(),
            };
            for agent in sources.into_iter().map(Entry::agent) {
                read.entry(&agent.spec().name)
                    .or_insert_with(|| secrets_of(&self.home, agent))
                    .mask_event(event);
            }
        }
    }

    /// Begins the attempts that are due, even if the store cannot be written: the alert may say just that.
    pub fn send_alerts(&mut self) {
        for (number, letter) in self.outbox.take_due(self.now.wall) {
            let receiver = self.config.alerts.iter().find(|it| it.key() == letter.key).cloned();
            let receiver = receiver.ok_or_else(|| match self.has_read_config {
                true => Outlook::Final.because("its receiver is no longer in config.toml"),
                false => Outlook::Transient(None).because("config.toml has a mistake"),
            });
            let home = self.home.clone();
            let sent = tokio::task::spawn_blocking(move || receiver?.send(&letter.alert, &home));
            self.attempts.spawn(async move {
                (
                    number,
                    sent.await.unwrap_or_else(|_| Err(Outlook::Doubtful.because("the attempt broke off"))),
                )
            });
        }
    }

    pub fn settle_attempt(&mut self, (number, result): Attempt) {
        if let Some(dead) = self.outbox.settle(number, result, Timestamp::now()) {
            let why = dead.error.unwrap_or_default();
            log(format_args!("alert {} did not reach receiver {}: {why}", dead.alert.id, dead.receiver));
        }
    }

    pub async fn finish_attempts(&mut self) {
        let deadline = tokio::time::Instant::now() + LAST_CALL;
        while let Ok(Some(Ok(attempt))) = tokio::time::timeout_at(deadline, self.attempts.join_next()).await {
            self.settle_attempt(attempt);
            self.commit();
        }
    }

    /// Carries out `alerts retry` and `alerts clear`.
    pub fn take_alert_orders(&mut self) {
        if std::fs::remove_file(Order::Clear.marker(&self.home)).is_ok() {
            self.outbox.drop_dead(Timestamp::MAX);
        }
        if std::fs::remove_file(Order::Retry.marker(&self.home)).is_ok() {
            self.reload_config();
            self.outbox.retry(&self.config.alerts, self.now.wall);
        }
    }
}

fn secrets_of(home: &Home, agent: &Agent) -> Secrets {
    Secrets::of_agent(&home.agent(&agent.spec().name), agent.process().map(|process| process.pid))
}
