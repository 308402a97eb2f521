//! The HTTP API. `docs/http-api.md` is its manual.

mod access;
mod agents;
mod connections;
mod events;
mod extract;
mod failure;
mod hooks;
mod queries;
mod routes;

use std::sync::Arc;

use axum::Json;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::access::Site;
use self::failure::Failure;
use super::{Handle, log};
use crate::config::DaemonSettings;
use crate::home::Home;
use crate::protocol::api::Request;

/// What a route answers: JSON that the core has written already.
type Answer = Result<Json<Box<RawValue>>, Failure>;

/// What every route works with.
#[derive(Clone)]
struct Api {
    home: Home,
    core: Handle,
    site: Arc<Site>,
    /// A permit for each event stream that may be open.
    streams: Arc<Semaphore>,
}

impl Api {
    async fn relay(&self, request: Request) -> Answer {
        Ok(Json(self.core.try_request(request).await.ok_or_else(Failure::stopping)??))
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

/// Serves the API if `listen` is set, and returns the address.
pub(super) async fn start(home: &Home, settings: &DaemonSettings, handle: Handle) -> Option<String> {
    let listen = settings.listen.as_deref()?;
    let bound = TcpListener::bind(listen).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = bound
        .inspect_err(|error| log(format_args!("the HTTP API is off: cannot listen on {listen}: {error}")))
        .ok()?;
    let api = Api {
        home: home.clone(),
        core: handle,
        site: Arc::new(Site::new(listen, address.ip(), settings.public_url.as_deref())),
        streams: Arc::new(Semaphore::new(events::MOST_STREAMS)),
    };
    tokio::spawn(connections::accept(listener, routes::router(api)));
    Some(address.to_string())
}
