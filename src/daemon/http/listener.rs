//! Where the API is served: starting, moving and stopping it, and finding the same port after a restart.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, lookup_host};
use tokio::task::JoinHandle;

use super::access::Site;
use super::{Api, connections, routes};
use crate::config::DaemonSettings;
use crate::daemon::{Handle, log};
use crate::state::home::{self, Home};

const FREE_PORT: &str = "127.0.0.1:0";

/// A daemon is a process, and listens in one place.
static SERVER: Mutex<Option<Server>> = Mutex::new(None);

/// Dropping it frees its port at once, and ends its connections.
struct Server {
    listener: Arc<TcpListener>,
    bound: SocketAddr,
    site: Arc<Site>,
    task: JoinHandle<()>,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Server {
    fn current() -> MutexGuard<'static, Option<Self>> {
        SERVER.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spawn(home: &Home, core: Handle, listener: Arc<TcpListener>, site: Arc<Site>) -> io::Result<Self> {
        let router = routes::router(Api::new(home.clone(), core, site.clone()));
        let bound = listener.local_addr()?;
        let task = tokio::spawn(connections::accept(Arc::downgrade(&listener), router));
        Ok(Self { listener, bound, site, task })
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

/// Where `web` listens unless it is told otherwise.
pub fn usual_address(home: &Home, settings: &DaemonSettings) -> String {
    wanted(home, settings).unwrap_or_else(|| FREE_PORT.into())
}

/// Serves the API if `listen` is set or `web` has asked for it, and returns the address.
pub(in crate::daemon) async fn start(home: &Home, settings: &DaemonSettings, core: Handle) -> Option<String> {
    let given = wanted(home, settings)?;
    let found = lookup_host(&given).await.with_context(|| format!("cannot listen on {given}"));
    let served = found.and_then(|found| serve(home, settings, core, &given, &found.collect::<Vec<_>>()));
    served
        .inspect_err(|error| log(format_args!("the HTTP API is off: {error:#}")))
        .ok()
        .map(|at| at.to_string())
}

pub fn address() -> Option<String> {
    Server::current().as_ref().map(|server| server.bound.to_string())
}

/// Serves the API at one of the addresses `found` for `given`, now and after a restart.
pub(in crate::daemon) fn listen(
    home: &Home,
    settings: &DaemonSettings,
    core: Handle,
    given: String,
    found: &[SocketAddr],
) -> Result<SocketAddr> {
    let bound = serve(home, settings, core, &given, found)?;
    let (choice, path) =
        (Choice { given, port: bound.port(), setting: settings.listen.clone() }, Choice::path(home));
    home::write_atomically(&path, &serde_json::to_vec(&choice)?)
        .with_context(|| format!("serving {bound} only until a restart: cannot write {}", path.display()))?;
    Ok(bound)
}

pub fn stop(home: &Home) -> Result<()> {
    Server::current().take();
    let path = Choice::path(home);
    match fs::remove_file(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => {
            removed.with_context(|| format!("off only until a restart: cannot delete {}", path.display()))
        }
    }
}

/// If it fails, the API stays where it was.
fn serve(
    home: &Home,
    settings: &DaemonSettings,
    core: Handle,
    given: &str,
    found: &[SocketAddr],
) -> Result<SocketAddr> {
    let mut current = Server::current();
    let site = |bound: SocketAddr| Arc::new(Site::new(given, bound.ip(), settings.public_url.as_deref()));
    let is_wanted =
        |at: SocketAddr| found.iter().any(|it| it.ip() == at.ip() && [0, at.port()].contains(&it.port()));
    let listener = match current.as_ref().filter(|server| is_wanted(server.bound)) {
        Some(server) if server.site == site(server.bound) => return Ok(server.bound),
        Some(server) => server.listener.clone(),
        None => {
            // Its own port would be in the way of the same port on every interface.
            let is_in_the_way = |server: &mut Server| found.iter().any(|it| it.port() == server.bound.port());
            let left = current.take_if(is_in_the_way).map(|server| (server.bound, server.site.clone()));
            let last_port = Choice::read(home, settings).map(|choice| choice.port);
            bind(found, last_port).map_err(|error| {
                if let Some((bound, site)) = left {
                    *current = bind(&[bound], None).and_then(|it| Server::spawn(home, core.clone(), it, site)).ok();
                }
                match error.kind() {
                    io::ErrorKind::AddrInUse => anyhow!(
                        "cannot listen on {given}: another program has that port; `sheepdog web --listen {FREE_PORT}` takes a free one"
                    ),
                    _ => anyhow!("cannot listen on {given}: {error}"),
                }
            })?
        }
    };
    let site = site(listener.local_addr()?);
    Ok(current.insert(Server::spawn(home, core, listener, site)?).bound)
}

fn bind(found: &[SocketAddr], last_port: Option<u16>) -> io::Result<Arc<TcpListener>> {
    let again = found.iter().filter(|at| at.port() == 0).filter_map(|at| Some((at.ip(), last_port?).into()));
    let candidates: Vec<SocketAddr> = again.chain(found.iter().copied()).collect();
    let listener = std::net::TcpListener::bind(&*candidates)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener).map(Arc::new)
}
