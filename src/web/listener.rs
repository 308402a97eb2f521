//! Where the API is served: starting, moving and stopping it, and finding the same port after a restart.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::access::Site;
use super::{Api, connections, routes};
use crate::config::DaemonSettings;
use crate::daemon::{Handle, HttpServer};
use crate::state::home::{self, Home};

const FREE_PORT: &str = "127.0.0.1:0";

/// Makes the server, which listens nowhere until the daemon tells it to.
pub fn server(home: Home, daemon: Handle) -> Box<dyn HttpServer> {
    Box::new(Server { home, daemon, current: None })
}

struct Server {
    home: Home,
    daemon: Handle,
    current: Option<Listening>,
}

/// Dropping it frees its port at once, and ends its connections.
struct Listening {
    listener: Arc<TcpListener>,
    bound: SocketAddr,
    site: Arc<Site>,
    task: JoinHandle<()>,
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// What `web` last asked for.
#[derive(Serialize, Deserialize)]
struct Choice {
    given: String,
    /// The port that it got, which is tried first if any would do.
    port: u16,
    /// The `listen` setting at the time. Changing that is the later word.
    setting: Option<String>,
}

impl Choice {
    fn path(home: &Home) -> PathBuf {
        home.root().join("web.json")
    }

    fn read(home: &Home, settings: &DaemonSettings) -> Option<Self> {
        let choice: Self = serde_json::from_slice(&fs::read(Self::path(home)).ok()?).ok()?;
        (choice.setting == settings.listen).then_some(choice)
    }
}

fn wanted(home: &Home, settings: &DaemonSettings) -> Option<String> {
    Choice::read(home, settings).map(|choice| choice.given).or_else(|| settings.listen.clone())
}

impl HttpServer for Server {
    fn resume(&mut self, settings: &DaemonSettings) -> Result<()> {
        let Some(given) = wanted(&self.home, settings) else { return Ok(()) };
        let found = given.to_socket_addrs().with_context(|| format!("cannot listen on {given}"))?;
        self.serve(settings, &given, &found.collect::<Vec<_>>()).map(drop)
    }

    fn listen(
        &mut self,
        settings: &DaemonSettings,
        given: String,
        found: &[SocketAddr],
    ) -> Result<SocketAddr> {
        let bound = self.serve(settings, &given, found)?;
        let choice = Choice { given, port: bound.port(), setting: settings.listen.clone() };
        let path = Choice::path(&self.home);
        home::write_atomically(&path, &serde_json::to_vec(&choice)?).with_context(|| {
            format!("serving {bound} only until a restart: cannot write {}", path.display())
        })?;
        Ok(bound)
    }

    fn stop(&mut self) -> Result<()> {
        self.current = None;
        let path = Choice::path(&self.home);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => {
                removed.with_context(|| format!("off only until a restart: cannot delete {}", path.display()))
            }
        }
    }

    fn address(&self) -> Option<String> {
        self.current.as_ref().map(|current| current.bound.to_string())
    }

    fn usual_address(&self, settings: &DaemonSettings) -> String {
        wanted(&self.home, settings).unwrap_or_else(|| FREE_PORT.into())
    }
}

impl Server {
    /// If this fails, the API stays where it was.
    fn serve(&mut self, settings: &DaemonSettings, given: &str, found: &[SocketAddr]) -> Result<SocketAddr> {
        let site = |bound: SocketAddr| Arc::new(Site::new(given, bound.ip(), settings.public_url.as_deref()));
        let is_wanted =
            |at: SocketAddr| found.iter().any(|it| it.ip() == at.ip() && [0, at.port()].contains(&it.port()));
        let listener = match self.current.as_ref().filter(|current| is_wanted(current.bound)) {
            Some(current) if current.site == site(current.bound) => return Ok(current.bound),
            Some(current) => current.listener.clone(),
            None => self.bind_elsewhere(settings, found).map_err(|error| match error.kind() {
                io::ErrorKind::AddrInUse => anyhow!(
                    "cannot listen on {given}: another program has that port; \
                     `sheepdog web --listen {FREE_PORT}` takes a free one"
                ),
                _ => anyhow!("cannot listen on {given}: {error}"),
            })?,
        };
        let site = site(listener.local_addr()?);
        let listening = self.spawn(listener, site)?;
        Ok(self.current.insert(listening).bound)
    }

    fn bind_elsewhere(
        &mut self,
        settings: &DaemonSettings,
        found: &[SocketAddr],
    ) -> io::Result<Arc<TcpListener>> {
        // The present port would be in the way of the same port on every interface.
        let is_in_the_way =
            |current: &mut Listening| found.iter().any(|it| it.port() == current.bound.port());
        let left = self.current.take_if(is_in_the_way).map(|current| (current.bound, current.site.clone()));
        let listener = bind(found, Choice::read(&self.home, settings).map(|choice| choice.port));
        if listener.is_err()
            && let Some((bound, site)) = left
        {
            self.current = bind(&[bound], None).and_then(|listener| self.spawn(listener, site)).ok();
        }
        listener
    }

    fn spawn(&self, listener: Arc<TcpListener>, site: Arc<Site>) -> io::Result<Listening> {
        let router = routes::router(Api::new(self.home.clone(), self.daemon.clone(), site.clone()));
        let bound = listener.local_addr()?;
        let task = tokio::spawn(connections::accept(Arc::downgrade(&listener), router));
        Ok(Listening { listener, bound, site, task })
    }
}

fn bind(found: &[SocketAddr], last_port: Option<u16>) -> io::Result<Arc<TcpListener>> {
    let again = found.iter().filter(|at| at.port() == 0).filter_map(|at| Some((at.ip(), last_port?).into()));
    let candidates: Vec<SocketAddr> = again.chain(found.iter().copied()).collect();
    let listener = std::net::TcpListener::bind(&*candidates)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener).map(Arc::new)
}
