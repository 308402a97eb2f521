//! The task that starts one keeper or connects to it, and carries messages both ways.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use super::substitute::end_escaped;
use super::unreachable::{Absence, is_alive};
use crate::daemon::input::{Handle, News};
use crate::daemon::socket::read_frame;
use crate::model::{Identity, Name, RunId};
use crate::protocol::frame::{self, Decoder};
use crate::protocol::keeper::{Command, FromKeeper, KeeperSettings, ToKeeper, VERSION};
use crate::state::home::{self, HOME_VARIABLE, Home};
use crate::sys;
use crate::sys::socket::{self, AsyncStream};
use crate::sys::spawn::{self, FileLimit};

/// The pause before trying again what failed for a passing reason, such as a full queue.
const PAUSE: Duration = Duration::from_millis(100);

/// A keeper that is on its way out holds its lock for a moment, which makes a new one exit.
const START_ATTEMPTS: u32 = 20;

/// The launch for which a keeper is to be started.
pub struct Start {
    pub run: RunId,
    pub settings: KeeperSettings,
    pub file_limit: FileLimit,
}

/// What the task knows of its keeper. A missing socket does not show that a keeper has gone.
pub struct KnownKeeper {
    identity: Option<Identity>,
    /// The keeper has been sent `Close`. It then removes its socket, and may stay on for a slow viewer.
    is_closing: bool,
}

impl KnownKeeper {
    pub fn new(identity: Option<Identity>, is_closing: bool) -> Self {
        Self { identity, is_closing }
    }

    /// The keeper, if it is alive and ought to have a socket.
    fn expected_to_listen(&self) -> Option<&Identity> {
        self.identity.as_ref().filter(|identity| !self.is_closing && is_alive(identity))
    }
}

/// Carries messages between the loop and one keeper, until that keeper is gone.
pub async fn relay_messages(
    home: Home,
    name: Name,
    mut start: Option<Start>,
    mut keeper: KnownKeeper,
    mut outgoing: mpsc::UnboundedReceiver<Box<ToKeeper>>,
    handle: Handle,
) -> News {
    let mut attempts = 0;
    let mut absence = None;
    let failure = loop {
        let connected = socket::connect(&home.agent(&name).socket()).and_then(AsyncStream::from_std);
        if connected.as_ref().is_err_and(is_missing)
            && let Some(identity) = keeper.expected_to_listen()
        {
            absence.get_or_insert_with(Absence::begin).wait(&name, identity, &handle).await;
            continue;
        }
        absence = None;
        match (connected, &start) {
            // However that ends, only the next attempt to connect proves the keeper gone.
            (Ok(stream), _) => {
                start = None;
                let _ = exchange(stream, &name, &mut keeper, &mut outgoing, &handle).await;
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            (Err(error), _) if !is_missing(&error) => tokio::time::sleep(PAUSE).await,
            (Err(_), _) if is_only_busy(&home, &name) => tokio::time::sleep(PAUSE).await,
            (Err(_), None) => break None,
            (Err(_), Some(_)) if attempts == START_ATTEMPTS => {
                break Some("another process holds its keeper's lock".into());
            }
            (Err(error), Some(Start { run, settings, file_limit })) => {
                // A keeper has died and left its socket. It may have had a run that no daemon could store.
                if attempts == 0 && error.kind() == io::ErrorKind::ConnectionRefused {
                    let leftovers = end_escaped(&home, &name, run, None, settings.clone()).await;
                    if !leftovers.is_empty() {
                        handle.tell(News::Reaped(name.clone(), Vec::new(), leftovers)).await;
                    }
                }
                tokio::time::sleep(if attempts == 0 { Duration::ZERO } else { PAUSE }).await;
                attempts += 1;
                if let Err(error) = start_keeper(&home, &name, *file_limit).await {
                    break Some(format!("cannot start its keeper: {error}"));
                }
            }
        }
    };
    News::KeeperGone(name, failure)
}

fn is_missing(error: &io::Error) -> bool {
    socket::is_absent(error) || error.kind() == io::ErrorKind::NotADirectory
}

/// Where a full queue refuses a caller just as a dead keeper's socket does, only the lock tells them apart.
fn is_only_busy(home: &Home, name: &Name) -> bool {
    let dir = home.agent(name);
    sys::REFUSES_WHEN_FULL
        && sys::is_socket(&dir.socket())
        && matches!(home::try_lock(&dir.keeper_lock()), Ok(None))
}

async fn start_keeper(home: &Home, name: &Name, file_limit: FileLimit) -> io::Result<()> {
    let mut command = spawn::this_program();
    spawn::as_keeper(&mut command, file_limit).args(["keeper", "--", name.as_str()]);
    command.env(HOME_VARIABLE, home.root()).stdout(Stdio::piped());
    let mut keeper = tokio::process::Command::from(command).spawn()?;
    let mut complaint = String::new();
    // A keeper that is ready has said nothing, or an empty line.
    if let Some(mut stdout) = keeper.stdout.take().map(BufReader::new)
        && !matches!(stdout.fill_buf().await?, b"" | b"\n")
    {
        stdout.read_to_string(&mut complaint).await?;
    }
    tokio::spawn(async move { keeper.wait().await });
    if complaint.is_empty() { Ok(()) } else { Err(io::Error::other(complaint.trim())) }
}

async fn exchange(
    mut stream: AsyncStream,
    name: &Name,
    keeper: &mut KnownKeeper,
    outgoing: &mut mpsc::UnboundedReceiver<Box<ToKeeper>>,
    handle: &Handle,
) -> io::Result<()> {
    let (mut reader, mut writer) = stream.split();
    let mut decoder = Decoder::default();
    // What was meant for an earlier connection is sent again after the hello, from the outbox.
    while outgoing.try_recv().is_ok() {}
    writer.write_all(&frame::encode_message(&ToKeeper::Supervise { version: VERSION })).await?;
    loop {
        tokio::select! {
            frame = read_frame(&mut reader, &mut decoder) => {
                if let Some(message) = frame?.message() {
                    if let FromKeeper::Hello(hello) = &message {
                        keeper.identity = Some(hello.keeper.clone());
                    }
                    handle.tell(News::Keeper(name.clone(), message)).await;
                }
            }
            Some(message) = outgoing.recv() => {
                keeper.is_closing |= matches!(*message, ToKeeper::Command { command: Command::Close(_), .. });
                // A failed write ends nothing: what the keeper said last is still to be read.
                let _ = writer.write_all(&frame::encode_message(&message)).await;
            }
        }
    }
}
