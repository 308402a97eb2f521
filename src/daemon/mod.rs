//! The daemon: it feeds the policy, stores what comes of it, and only then acts.
//!
//! One task, [`core::Core`], owns all state. The others hold a socket each and send it [`Input`]s.

mod actions;
mod agenda;
mod alerts;
mod background;
mod backup;
mod batch;
mod bin;
mod claim;
mod clock;
mod core;
mod fleet;
mod guardian;
mod http;
mod intake;
mod link;
mod orphans;
mod reading;
mod record;
mod recovery;
mod relocation;
mod requests;
mod rousing;
mod server;
mod slots;
mod strays;
mod tasks;
mod unreachable;
mod verdict;
mod waiters;
mod watched;

use std::io::Write;

use anyhow::{Context, Result};
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};

pub use self::actions::EVENTS_IN_EVIDENCE;
use self::claim::Claim;
pub use self::record::stored_views;
use crate::model::{Event, Identity, Leftover, Name, RunId};
use crate::policy::{Candidate, Purpose};
use crate::protocol::api::{Code, Refusal, Request};
use crate::protocol::keeper::{FromKeeper, Report};
use crate::state::home::Home;
use crate::sys::signals;
use crate::sys::spawn::FileLimit;

/// When this many inputs are waiting, their senders wait too.
const INBOX: usize = 1024;

/// JSON of the type that the request names.
type Reply = Result<Box<RawValue>, Refusal>;

enum Input {
    Request(Request, oneshot::Sender<Reply>),
    Keeper(Name, FromKeeper),
    /// With a reason if one was to be started and could not be.
    KeeperGone(Name, Option<String>),
    Unreachable(Name, unreachable::Unreachable),
    Swept(Name, RunId, Vec<Leftover>),
    Exited(Identity),
    /// It is time, for the Nth time, to look for stopped keepers.
    Rouse(usize),
    /// A command has found no socket.
    Mend,
    /// What a keeper would have said, for an agent that has none.
    Reported(Name, Report),
    Looked(Purpose, std::io::Result<Vec<Candidate>>),
    Reaped(Name, Vec<Identity>, Vec<Leftover>),
    /// An alert about another host of the fleet.
    Raised(Event),
}

/// The way to the core, for whatever serves requests.
#[derive(Clone)]
struct Handle(mpsc::Sender<Input>);

impl Handle {
    /// Nothing if the daemon stopped first. Dropping the future withdraws a request that only waits.
    async fn try_request(&self, request: Request) -> Option<Reply> {
        let (reply, replied) = oneshot::channel();
        self.0.send(Input::Request(request, reply)).await.ok()?;
        replied.await.ok()
    }

    async fn request(&self, request: Request) -> Reply {
        self.try_request(request).await.unwrap_or_else(|| Err(Code::Error.because("the daemon is stopping")))
    }

    /// False once the daemon is stopping.
    async fn tell(&self, input: Input) -> bool {
        self.0.send(input).await.is_ok()
    }
}

/// Runs the daemon until it is told to stop. `on_demand` says that no person asked for it directly,
/// so that it gives way to a `daemon stop`.
pub fn run(home: Home, on_demand: bool) -> Result<()> {
    home.prepare()?;
    let claim = Claim::take(&home)?;
    if on_demand && home.stop_marker().exists() {
        return Ok(());
    }
    let _ = std::fs::remove_file(home.stop_marker());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(&home, claim));
    // The claim goes last, so that the guard that is dismissed here cannot be the next daemon's.
    runtime.shutdown_background();
    served.map(drop)
}

async fn serve(home: &Home, claim: Claim) -> Result<Claim> {
    let (sender, inbox) = mpsc::channel(INBOX);
    let handle = Handle(sender);
    let mut core = core::Core::open(home.clone(), claim, handle.clone(), FileLimit::raise())?;
    core.claim.listen(&handle).context("cannot open the daemon's socket")?;
    claim::mend_on_request(handle.clone())?;
    core.listen = http::start(home, &core.config.daemon, handle.clone()).await;
    tokio::spawn(guardian::keep_guard(home.clone(), handle.clone()));

    let told_to_end = signals::termination()?;
    tokio::spawn(async move {
        told_to_end.await;
        let _ = handle.request(Request::Shutdown).await;
    });
    core.run(inbox).await;
    if let Some(publishing) = core.publishing.take() {
        publishing.finish().await;
    }
    Ok(core.claim)
}

/// Writes to the daemon's log, which is its stderr. A full disk must not make it panic.
fn log(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{:.0} {message}", jiff::Timestamp::now());
}
