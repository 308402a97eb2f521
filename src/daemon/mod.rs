//! The daemon: it feeds the policy, stores what comes of it, and only then acts.
//!
//! One task owns all state. Every other task holds a socket or waits for something, and sends it an input.
//!
//! | To learn | Read |
//! |---|---|
//! | The order of one turn of the loop, and of a commit | `turn` |
//! | Why hooks are always read before a verdict | `intake` |
//! | How an agent is changed, and what follows | `supervisor`, which holds `agents`, `journal`, `slots` and `waiters` |
//! | What each input does | `requests`, `hooks`, `keeper`, `sweeper` |
//! | How a new daemon takes over | `recovery` |

mod agenda;
mod agents;
mod alerts;
mod awake;
mod background;
mod backup;
mod claim;
mod clock;
mod config;
mod crash_point;
mod exits;
mod fleet;
mod guard;
mod hooks;
mod input;
mod intake;
mod journal;
mod keeper;
mod launch;
mod lock_cache;
mod observations;
mod pruner;
mod recovery;
mod requests;
mod slots;
mod socket;
mod spool_cleaner;
mod supervisor;
mod sweeper;
mod transcripts;
mod turn;
mod waiters;
mod watched;

use std::net::SocketAddr;

use anyhow::Result;
use tokio::sync::mpsc;

use self::claim::Claim;
pub use self::input::Handle;
pub use self::journal::EVENTS_IN_EVIDENCE;
use self::turn::Daemon;
use crate::config::DaemonSettings;
use crate::protocol::api::Request;
use crate::state::home::Home;
use crate::sys::signals;

/// When this many inputs are waiting, their senders wait too.
const INBOX: usize = 1024;

/// The HTTP server, which runs in the daemon's process and reaches the loop as any client does.
pub trait HttpServer {
    /// Serves again where it last did, or where the settings say. Does nothing if neither names an address.
    fn resume(&mut self, settings: &DaemonSettings) -> Result<()>;

    /// Serves at one of the addresses `found` for `given`, now and after a restart.
    fn listen(
        &mut self,
        settings: &DaemonSettings,
        given: String,
        found: &[SocketAddr],
    ) -> Result<SocketAddr>;

    fn stop(&mut self) -> Result<()>;

    /// Where it is serving now.
    fn address(&self) -> Option<String>;

    /// Where `sheepdog web` listens unless it is told otherwise.
    fn usual_address(&self, settings: &DaemonSettings) -> String;
}

pub type MakeHttpServer = fn(Home, Handle) -> Box<dyn HttpServer>;

/// Runs the daemon until it is told to stop. `on_demand` says that no person asked for it directly,
/// so that it gives way to a `daemon stop`.
pub fn run(home: Home, on_demand: bool, http: MakeHttpServer) -> Result<()> {
    home.prepare()?;
    let claim = Claim::take(&home)?;
    if on_demand && home.stop_marker().exists() {
        return Ok(());
    }
    let _ = std::fs::remove_file(home.stop_marker());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(&home, claim, http));
    // The claim is dropped last, so that the guard that is dismissed here cannot be the next daemon's.
    runtime.shutdown_background();
    served.map(drop)
}

async fn serve(home: &Home, claim: Claim, http: MakeHttpServer) -> Result<Claim> {
    let (sender, inbox) = mpsc::channel(INBOX);
    let handle = Handle::new(sender);
    let daemon = Daemon::start(home, claim, &handle, http(home.clone(), handle.clone()))?;
    tokio::spawn(guard::keep_running(home.clone(), handle.clone()));

    let told_to_end = signals::termination()?;
    tokio::spawn(async move {
        told_to_end.await;
        handle.request(Request::Shutdown).await;
    });
    Ok(daemon.run(inbox).await)
}
