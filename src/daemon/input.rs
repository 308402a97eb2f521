//! What other tasks send to the loop.

use std::io;

use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};

use super::keeper::unreachable;
use super::requests::AfterHooks;
use crate::model::{Event, Identity, Leftover, Name};
use crate::policy::link::Withheld;
use crate::policy::{Candidate, Files, ScanPurpose};
use crate::protocol::api::{Refusal, Request};
use crate::protocol::keeper::{FromKeeper, Report};

/// JSON of the type that the request names.
pub type Reply = Result<Box<RawValue>, Refusal>;

/// The way back to whoever made a request.
pub type Asker = oneshot::Sender<Reply>;

pub enum Input {
    Request(Request, Asker),
    News(News),
    /// Time to look for keepers that a signal has stopped. The number counts these looks.
    ContinueKeepers(usize),
    /// A command has found no socket.
    Mend,
    /// An alert about another host of the fleet.
    FleetAlert(Event),
}

/// Whatever may lead to a verdict on an agent. It waits in the intake, behind the hooks that came before it.
#[allow(clippy::large_enum_variant, reason = "nearly all news is a keeper's, so a box would save nothing")]
pub enum News {
    Keeper(Name, FromKeeper),
    /// With a reason if a keeper was to be started and could not be.
    KeeperGone(Name, Option<String>),
    Unreachable(Name, unreachable::Question),
    /// The result of work that the daemon did in place of a keeper.
    Reported(Name, Report),
    Withheld(Name, Withheld),
    Surveyed(Name, u64, Files),
    Version(Name, String),
    Exited(Identity),
    Scanned(ScanPurpose, io::Result<Vec<Candidate>>),
    Reaped(Name, Vec<Identity>, Vec<Leftover>),
    Request(AfterHooks, Asker),
}

/// The way to the loop.
#[derive(Clone)]
pub struct Handle(mpsc::Sender<Input>);

impl Handle {
    pub(super) fn new(sender: mpsc::Sender<Input>) -> Self {
        Self(sender)
    }

    /// `None` if the daemon stopped first. Dropping the future withdraws a request that only waits.
    pub async fn request(&self, request: Request) -> Option<Reply> {
        let (asker, replied) = oneshot::channel();
        self.0.send(Input::Request(request, asker)).await.ok()?;
        replied.await.ok()
    }

    /// Returns false once the daemon is stopping.
    pub(super) async fn send(&self, input: Input) -> bool {
        self.0.send(input).await.is_ok()
    }

    pub(super) async fn tell(&self, news: News) {
        self.send(Input::News(news)).await;
    }

    /// Runs `work` as a task of its own, and sends its result to the loop.
    pub(super) fn spawn(&self, work: impl Future<Output = News> + Send + 'static) {
        let handle = self.clone();
        tokio::spawn(async move { handle.tell(work.await).await });
    }
}
