//! The fleet's publisher, as the loop sees it: a thread that it tells things, and never waits for.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::{oneshot, watch};

use super::core::Core;
use super::{Handle, Input, log, stored_views};
use crate::fleet::publisher::{self, Brief, Daemon, LAST_CALL};
use crate::model::{AgentView, Event};
use crate::protocol::api::Request;
use crate::state::home::Home;

/// There is one from when `config.toml` first names a host.
pub struct Publishing {
    briefs: watch::Sender<Option<Brief>>,
    commits: watch::Sender<()>,
    ended: oneshot::Receiver<()>,
}

struct Liaison {
    home: Home,
    core: Handle,
}

impl Daemon for Liaison {
    async fn agents(&self) -> Result<Vec<AgentView>> {
        match self.core.try_request(Request::List { all: false }).await {
            Some(reply) => Ok(serde_json::from_str(reply?.get())?),
            // The loop has ended, and stored them as it did.
            None => stored_views(&self.home, false),
        }
    }

    async fn raise(&self, alert: Event) {
        self.core.tell(Input::Raised(alert)).await;
    }

    fn log(&self, message: &str) {
        log(format_args!("fleet: {message}"));
    }
}

impl Publishing {
    fn start(brief: Brief, liaison: Liaison) -> std::io::Result<Self> {
        let ((briefs, briefed), (commits, committed)) = (watch::channel(Some(brief)), watch::channel(()));
        let (end, ended) = oneshot::channel();
        std::thread::Builder::new().name("fleet".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    runtime.block_on(publisher::run(&liaison.home, &liaison, briefed, committed));
                    runtime.shutdown_background();
                }
                Err(error) => liaison.log(&format!("cannot begin to publish: {error}")),
            }
            drop(end);
        })?;
        Ok(Self { briefs, commits, ended })
    }

    pub fn note_commit(&self) {
        self.commits.send_replace(());
    }

    /// Once the loop has ended: lets it send the rest.
    pub async fn finish(self) {
        drop(self.briefs);
        let _ = tokio::time::timeout(LAST_CALL + Duration::from_millis(200), self.ended).await;
    }
}

impl Core {
    /// Takes up `[fleet]` as it has just been read.
    pub fn brief_publisher(&mut self) {
        match (&self.publishing, Brief::of(&self.config)) {
            (Some(publishing), brief) if *publishing.briefs.borrow() == brief => {}
            (Some(publishing), brief) => drop(publishing.briefs.send_replace(brief)),
            (None, None) => {}
            (None, Some(brief)) => {
                let started =
                    Publishing::start(brief, Liaison { home: self.home.clone(), core: self.handle.clone() });
                self.publishing = started.inspect_err(|error| log(format_args!("fleet: {error}"))).ok();
            }
        }
    }

    /// The publisher repeats an alert until it finds it in the store.
    pub fn log_once(&mut self, event: Event) {
        let is_waiting = self.batch.events.iter().any(|waiting| waiting.id == event.id);
        if !is_waiting && !self.store.has_event(&event.id).unwrap_or(true) {
            self.batch.events.push(event);
        }
    }
}
