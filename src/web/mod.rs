//! The HTTP API and the web page. `docs/reference/http-api.md` and `docs/guide/web.md` are their manuals.

mod access;
mod agents;
mod connections;
mod events;
mod extract;
mod failure;
mod fleet;
mod history;
mod hooks;
mod listener;
mod metrics;
mod page;
mod queries;
mod reading;
mod routes;
mod tasks;

use std::sync::{Arc, Mutex};

use axum::Json;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use self::access::Site;
use self::failure::Failure;
pub use self::listener::server;
use self::metrics::Tally;
use crate::daemon::Handle;
use crate::protocol::api::Request;
use crate::state::home::Home;

/// What a route answers: JSON that the daemon has written already.
type Answer = Result<Json<Box<RawValue>>, Failure>;

/// What every route works with.
#[derive(Clone)]
struct Api {
    home: Home,
    daemon: Handle,
    site: Arc<Site>,
    /// A permit for each event stream that may be open.
    streams: Arc<Semaphore>,
    tally: Arc<Mutex<Tally>>,
    window: Arc<fleet::Window>,
}

impl Api {
    fn new(home: Home, daemon: Handle, site: Arc<Site>) -> Self {
        let streams = Arc::new(Semaphore::new(events::MOST_STREAMS));
        Self {
            home,
            daemon,
            site,
            streams,
            tally: Arc::new(Mutex::new(Tally::begin())),
            window: Arc::default(),
        }
    }

    async fn relay(&self, request: Request) -> Answer {
        Ok(Json(self.daemon.request(request).await.ok_or_else(Failure::stopping)??))
    }

    async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T, Failure> {
        Ok(serde_json::from_str(self.relay(request).await?.get()).map_err(anyhow::Error::from)?)
    }

    /// Does what may block away from the daemon's one thread.
    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Home) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let home = self.home.clone();
        tokio::task::spawn_blocking(move || work(&home)).await.map_err(anyhow::Error::from)?
    }
}
