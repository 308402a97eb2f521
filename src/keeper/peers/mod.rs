//! Whoever is connected to the keeper.
//!
//! A connection begins among the [`Callers`]. Its first message may move it to the [`DaemonLink`] or
//! to the [`Viewers`], where it stays.

mod callers;
mod connection;
mod daemon;
mod viewers;

use std::time::Instant;

use self::callers::Callers;
use self::connection::Connection;
pub use self::connection::{ConnectionId, is_transient, write_queue};
use self::daemon::DaemonLink;
pub use self::viewers::{ViewerKind, Viewers};
use super::emulator::Emulator;
use super::{CHUNK, earliest};
use crate::model::{Identity, RunId};
use crate::protocol::frame::Frame;
use crate::protocol::keeper::FromKeeper;
use crate::sys::PollFd;
use crate::sys::socket::Listener;

/// Further connections are refused.
const MOST_CONNECTIONS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Caller,
    Daemon,
    Viewer(ViewerKind),
}

pub struct Peers {
    pub callers: Callers,
    pub daemon: DaemonLink,
    pub viewers: Viewers,
    /// For reading into. A new one for each read would cost more to clear than a key costs to pass on.
    buffer: Vec<u8>,
}

impl Peers {
    pub fn new(keeper: Identity) -> Self {
        Self {
            callers: Callers::default(),
            daemon: DaemonLink::new(keeper),
            viewers: Viewers::default(),
            buffer: vec![0; CHUNK],
        }
    }

    pub fn accept(&mut self, listener: &Listener) {
        let room = MOST_CONNECTIONS.saturating_sub(self.ids().count());
        self.callers.accept(listener, room);
    }

    /// Every connection, with the daemon's last.
    pub fn ids(&self) -> impl Iterator<Item = ConnectionId> {
        self.viewers.connections().chain(self.others()).map(Connection::id)
    }

    /// What to wait for, in the order of [`Self::ids`].
    pub fn poll_fds(&self, reads_viewers: bool) -> impl Iterator<Item = PollFd<'_>> {
        let viewers = self.viewers.connections().map(move |connection| connection.poll_fd(reads_viewers));
        viewers.chain(self.others().map(|connection| connection.poll_fd(true)))
    }

    fn others(&self) -> impl Iterator<Item = &Connection> {
        self.callers.connections().chain(self.daemon.connection())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        earliest([self.callers.next_deadline(), self.daemon.snapshot_due()])
    }

    /// Reads once from a connection, and returns the frames that are complete.
    pub fn receive(&mut self, id: ConnectionId) -> Vec<Frame> {
        let others = self.callers.connections_mut().chain(self.daemon.connection_mut());
        let connection =
            self.viewers.connections_mut().chain(others).find(|connection| connection.id() == id);
        connection.map(|connection| connection.receive(&mut self.buffer)).unwrap_or_default()
    }

    pub fn role(&self, id: ConnectionId) -> Option<Role> {
        let has_id = |connection: &Connection| connection.id() == id;
        if self.daemon.connection().is_some_and(has_id) {
            Some(Role::Daemon)
        } else if self.callers.connections().any(has_id) {
            Some(Role::Caller)
        } else {
            self.viewers.kind_of(id).map(Role::Viewer)
        }
    }

    /// Makes a caller the daemon, in place of any earlier one.
    pub fn make_daemon(&mut self, caller: ConnectionId, run: Option<(RunId, Identity)>) {
        if let Some(connection) = self.callers.remove(caller) {
            self.daemon.connect(connection, run);
        }
    }

    pub fn make_viewer(
        &mut self,
        caller: ConnectionId,
        kind: ViewerKind,
        greeting: &FromKeeper,
        has_screen: bool,
    ) {
        if let Some(mut connection) = self.callers.remove(caller) {
            connection.send(greeting);
            self.viewers.add(connection, kind, has_screen);
            self.daemon.note_change();
        }
    }

    /// Sends every terminal away, and tells the caller how many there were.
    pub fn evict_terminals(&mut self, caller: ConnectionId, emulator: Option<&Emulator>) {
        let viewers = self.viewers.detach_terminals(emulator);
        self.daemon.note_change();
        self.callers.tell(caller, &FromKeeper::Evicted { viewers });
    }

    /// Forgets the connections that have closed. True if a typist's was among them.
    pub fn drop_closed(&mut self) -> bool {
        self.callers.drop_closed();
        self.daemon.drop_if_closed();
        let lost = self.viewers.drop_closed();
        if !lost.is_empty() {
            self.daemon.note_change();
        }
        lost.contains(&ViewerKind::Typist)
    }

    /// Writes as much as can be written without waiting.
    pub fn flush(&mut self) {
        let others = self.callers.connections_mut().chain(self.viewers.connections_mut());
        self.daemon.connection_mut().into_iter().chain(others).for_each(Connection::flush);
    }

    /// Waits for callers and viewers to take what is queued for them.
    pub fn finish(self) {
        self.callers.finish();
        self.viewers.finish();
    }
}
