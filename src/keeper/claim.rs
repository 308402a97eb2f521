//! The lock and the socket that make this process its agent's one keeper. Either may be removed under it.

use std::fs::{self, File};
use std::io;

use anyhow::{Context, Result};

use crate::state::home::{self, AgentDir};
use crate::sys;
use crate::sys::socket::{self, Listener};

pub struct Claim {
    dir: AgentDir,
    // Declared before the lock, so that it is closed first.
    listener: Listener,
    socket: Option<(u64, u64)>,
    lock: File,
}

impl Claim {
    /// Nothing if the agent has a keeper already.
    pub fn take(dir: &AgentDir) -> Result<Option<Self>> {
        let lock = home::try_lock(&dir.keeper_lock()).context("cannot lock the agent's directory")?;
        let Some(lock) = lock else { return Ok(None) };
        let listener = socket::listen(&dir.socket()).context("cannot open the keeper's socket")?;
        Ok(Some(Self { dir: dir.clone(), listener, socket: sys::file_id(&dir.socket()), lock }))
    }

    pub fn listener(&self) -> &Listener {
        &self.listener
    }

    /// Puts back what has been removed. A keeper whose directory has been moved stays with that directory.
    pub fn mend(&mut self) -> io::Result<()> {
        if !self.has_lock() {
            if !sys::is_deleted(&self.lock) {
                return Err(io::ErrorKind::NotFound.into());
            }
            self.lock = home::try_lock(&self.dir.keeper_lock())?.ok_or(io::ErrorKind::WouldBlock)?;
        }
        if !self.has_socket() {
            self.listener = socket::listen(&self.dir.socket())?;
            self.socket = sys::file_id(&self.dir.socket());
        }
        Ok(())
    }

    pub fn has_lost_directory(&self) -> bool {
        sys::is_deleted(&self.lock) && !self.dir.path().exists()
    }

    pub fn give_up(self) {
        // Any other socket at that path is another keeper's.
        if self.has_socket() {
            let _ = fs::remove_file(self.dir.socket());
        }
    }

    fn has_lock(&self) -> bool {
        sys::is_at(&self.lock, &self.dir.keeper_lock())
    }

    fn has_socket(&self) -> bool {
        self.dir.socket().symlink_metadata().is_ok() && self.socket == sys::file_id(&self.dir.socket())
    }
}
