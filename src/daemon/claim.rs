//! The lock and the socket that make this process its home's one daemon. Either may be deleted while it runs.

use std::fs::{self, File};
use std::io;

use anyhow::{Context, Result};
use tokio::task::AbortHandle;

use super::input::{Handle, Input};
use super::socket::accept;
use crate::process::own_processes::MEND;
use crate::protocol::api::Code;
use crate::state::home::{self, Home};
use crate::sys::{self, signals, socket};

pub struct Claim {
    home: Home,
    lock: File,
    listening: Option<Listening>,
}

struct Listening {
    socket: Option<(u64, u64)>,
    task: AbortHandle,
}

impl Claim {
    pub fn take(home: &Home) -> Result<Self> {
        let lock = home::try_lock(&home.daemon_lock()).context("cannot lock the home")?.ok_or_else(|| {
            Code::Running.because(format!("a daemon is running in {} already", home.root().display()))
        })?;
        Ok(Self { home: home.clone(), lock, listening: None })
    }

    pub fn listen(&mut self, handle: &Handle) -> io::Result<()> {
        let listener = socket::AsyncListener::from_std(socket::listen(&self.home.socket())?)?;
        let task = tokio::spawn(accept(listener, handle.clone())).abort_handle();
        let listening = Listening { socket: sys::file_id(&self.home.socket()), task };
        if let Some(earlier) = self.listening.replace(listening) {
            earlier.task.abort();
        }
        Ok(())
    }

    /// Puts back what has been removed. The error says why this process has ceased to be the home's daemon.
    /// What fails for another reason, such as a full disk, is left for the next call.
    pub fn mend(&mut self, handle: &Handle) -> Result<(), &'static str> {
        if !sys::is_at(&self.lock, &self.home.daemon_lock()) {
            // With no lock to go by, `daemon stop` has taken this daemon for gone.
            if self.home.stop_marker().exists() {
                return Err("the daemon's lock was removed, and a person has stopped the daemon");
            }
            let Ok(lock) = home::try_lock(&self.home.daemon_lock()) else { return Ok(()) };
            self.lock = lock.ok_or("the daemon's lock was removed, and another process has taken it")?;
            tracing::warn!("the daemon's lock was removed, and has been put back");
        }
        if !self.has_socket() && self.listen(handle).is_ok() {
            tracing::warn!("the daemon's socket was removed, and has been put back");
        }
        Ok(())
    }

    fn has_socket(&self) -> bool {
        self.listening.as_ref().is_some_and(|it| it.socket == sys::file_id(&self.home.socket()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // Under another lock, the socket is another daemon's.
        if sys::is_at(&self.lock, &self.home.daemon_lock()) {
            let _ = fs::remove_file(self.home.socket());
        }
    }
}

/// Wakes the loop whenever a command that finds no socket asks for one.
pub fn mend_on_request(handle: Handle) -> io::Result<()> {
    let mut requests = signals::Arrivals::of(MEND)?;
    tokio::spawn(async move { while requests.next().await && handle.send(Input::Mend).await {} });
    Ok(())
}
