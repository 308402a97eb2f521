//! The fleet's publisher, as the loop sees it: a thread that the loop tells things and never waits for.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::{oneshot, watch};

use super::input::{Handle, Input};
use super::supervisor::Supervisor;
use crate::fleet::publisher::{self, Brief, Daemon, SHUTDOWN_WAIT};
use crate::model::{AgentView, Event};
use crate::protocol::api::Request;
use crate::state::home::Home;
use crate::state::store::views::stored_views;

#[derive(Default)]
pub struct Publisher {
    /// There is one from when `config.toml` first names a host.
    thread: Option<Thread>,
    /// The reading of `config.toml` that the thread has been told of.
    config_reading: u64,
}

struct Thread {
    briefs: watch::Sender<Option<Brief>>,
    commits: watch::Sender<()>,
    ended: oneshot::Receiver<()>,
}

/// The daemon, as the thread sees it.
struct LocalDaemon {
    home: Home,
    handle: Handle,
}

impl Publisher {
    /// Follows a commit: passes on any new `[fleet]` settings, and that there may be new events.
    pub fn follow(&mut self, supervisor: &Supervisor, had_changes: bool) {
        let reading = supervisor.config().readings();
        if std::mem::replace(&mut self.config_reading, reading) != reading {
            self.configure(supervisor);
        }
        if had_changes && let Some(thread) = &self.thread {
            thread.commits.send_replace(());
        }
    }

    fn configure(&mut self, supervisor: &Supervisor) {
        match (&self.thread, Brief::of(supervisor.config())) {
            (Some(thread), brief) if *thread.briefs.borrow() == brief => {}
            (Some(thread), brief) => drop(thread.briefs.send_replace(brief)),
            (None, None) => {}
            (None, Some(brief)) => {
                let daemon =
                    LocalDaemon { home: supervisor.home().clone(), handle: supervisor.handle().clone() };
                self.thread =
                    Thread::start(brief, daemon).inspect_err(|error| tracing::error!("fleet: {error}")).ok();
            }
        }
    }

    /// Once the loop has ended: lets the thread send the rest.
    pub async fn finish(self) {
        if let Some(Thread { briefs, commits: _commits, ended }) = self.thread {
            drop(briefs);
            let _ = tokio::time::timeout(SHUTDOWN_WAIT + Duration::from_millis(200), ended).await;
        }
    }
}

impl Thread {
    fn start(brief: Brief, daemon: LocalDaemon) -> std::io::Result<Self> {
        let (briefs, briefed) = watch::channel(Some(brief));
        let (commits, committed) = watch::channel(());
        let (end, ended) = oneshot::channel();
        std::thread::Builder::new().name("fleet".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    runtime.block_on(publisher::run(&daemon.home, &daemon, briefed, committed));
                    runtime.shutdown_background();
                }
                Err(error) => daemon.log(&format!("cannot begin to publish: {error}")),
            }
            drop(end);
        })?;
        Ok(Self { briefs, commits, ended })
    }
}

impl Daemon for LocalDaemon {
    async fn agents(&self) -> Result<Vec<AgentView>> {
        match self.handle.request(Request::List { all: false }).await {
            Some(reply) => Ok(serde_json::from_str(reply?.get())?),
            // The loop has ended, and its last commit stored every agent.
            None => stored_views(&self.home, false),
        }
    }

    async fn raise(&self, alert: Event) {
        self.handle.send(Input::FleetAlert(alert)).await;
    }

    fn log(&self, message: &str) {
        tracing::warn!("fleet: {message}");
    }
}
