//! Connections that have not yet said who they are, or that only ask a question.

use std::time::{Duration, Instant};

use super::connection::{Connection, ConnectionId, PATIENCE_AT_EXIT, is_transient};
use crate::keeper::take_if_due;
use crate::protocol::keeper::FromKeeper;
use crate::sys::socket::{self, Listener};

/// How long callers are left waiting when there is no descriptor to accept one with.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Callers {
    connections: Vec<Connection>,
    last_id: ConnectionId,
    paused_until: Option<Instant>,
}

impl Callers {
    /// False during the pause after a failure, when a readable listener would make the loop spin.
    pub fn are_accepted(&self) -> bool {
        self.paused_until.is_none()
    }

    /// Takes up to `room` of the user's own waiting connections, and closes the rest.
    pub fn accept(&mut self, listener: &Listener, room: usize) {
        let most = self.connections.len() + room;
        loop {
            match listener.accept() {
                Ok((stream, _)) if socket::is_own_user(&stream) && self.connections.len() < most => {
                    self.last_id = self.last_id.next();
                    self.connections.extend(Connection::new(self.last_id, stream));
                }
                Ok(_) => tracing::debug!("refused a connection: another user's, or one too many"),
                Err(error) if is_transient(&error) => return,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    self.paused_until = Some(Instant::now() + ACCEPT_PAUSE);
                    return;
                }
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.paused_until
    }

    pub fn run_timer(&mut self, now: Instant) {
        take_if_due(&mut self.paused_until, now);
    }

    pub fn tell(&mut self, id: ConnectionId, message: &FromKeeper) {
        if let Some(connection) = self.connections_mut().find(|connection| connection.id() == id) {
            connection.send(message);
        }
    }

    pub(super) fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.connections.iter()
    }

    pub(super) fn connections_mut(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.connections.iter_mut()
    }

    pub(super) fn remove(&mut self, id: ConnectionId) -> Option<Connection> {
        let index = self.connections().position(|connection| connection.id() == id)?;
        Some(self.connections.remove(index))
    }

    pub(super) fn drop_closed(&mut self) {
        self.connections.retain(|connection| !connection.is_closed());
    }

    pub(super) fn finish(self) {
        for connection in self.connections {
            connection.finish(Some(PATIENCE_AT_EXIT));
        }
    }
}
