//! One connection to the keeper. Nothing here ever waits for the other end.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::time::Duration;

use crate::protocol::frame::{self, Channel, Decoder, Frame};
use crate::protocol::keeper::FromKeeper;
use crate::sys::socket::Stream;

/// A peer this far behind is sent no more output until it has caught up.
const MOST_QUEUED: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It has not said yet, or only asks questions.
    Caller,
    Daemon,
    Terminal {
        read_only: bool,
    },
    /// A `run` that passes the agent's stdin, stdout and stderr on.
    Pipes,
}

pub struct Peer {
    pub id: u64,
    pub role: Role,
    pub stream: Stream,
    /// A terminal that has missed output, and is owed a repaint.
    pub behind: bool,
    pub gone: bool,
    inbox: Decoder,
    outbox: VecDeque<u8>,
}

impl Peer {
    pub fn new(id: u64, stream: Stream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let (inbox, outbox) = Default::default();
        Ok(Self { id, role: Role::Caller, stream, behind: false, gone: false, inbox, outbox })
    }

    pub fn is_viewer(&self) -> bool {
        matches!(self.role, Role::Terminal { .. } | Role::Pipes)
    }

    pub fn is_backed_up(&self) -> bool {
        self.outbox.len() >= MOST_QUEUED
    }

    pub fn has_unsent(&self) -> bool {
        !self.outbox.is_empty()
    }

    pub fn send(&mut self, message: &FromKeeper) {
        self.outbox.extend(frame::encode_message(message));
    }

    pub fn send_output(&mut self, channel: Channel, bytes: &[u8]) {
        self.behind |= self.role != Role::Pipes && self.is_backed_up();
        if !self.behind {
            self.outbox.extend(frame::encode(channel, bytes));
        }
    }

    /// Reads once, and returns the frames that are complete.
    pub fn receive(&mut self, buffer: &mut [u8]) -> Vec<Frame> {
        match self.stream.read(buffer) {
            Ok(0) => self.gone = true,
            Ok(count) => self.inbox.push(&buffer[..count]),
            Err(error) => self.gone |= !is_transient(&error),
        }
        std::iter::from_fn(|| self.inbox.pop().inspect_err(|_| self.gone = true).ok()?).collect()
    }

    pub fn flush(&mut self) {
        // A peer that has closed is found by reading, after whatever it sent last.
        if write_queue(&mut self.outbox, &mut self.stream).is_err() {
            self.outbox.clear();
        }
    }

    /// Sends the rest on the keeper's way out. A pipe is owed every byte; a terminal has a few seconds.
    pub fn finish(mut self) {
        let patience = (self.role != Role::Pipes).then_some(Duration::from_secs(5));
        if self.stream.set_nonblocking(false).and_then(|()| self.stream.set_write_timeout(patience)).is_ok() {
            let _ = self.stream.write_all(self.outbox.make_contiguous()).and_then(|()| self.stream.flush());
        }
    }
}

pub fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// Writes as much of `queue` as fits without waiting.
pub fn write_queue(queue: &mut VecDeque<u8>, mut sink: impl Write) -> io::Result<()> {
    while !queue.is_empty() {
        match sink.write(queue.as_slices().0) {
            Ok(0) => break,
            Ok(count) => drop(queue.drain(..count)),
            Err(error) if is_transient(&error) => break,
            Err(error) => return Err(error),
        }
    }
    if queue.is_empty() {
        queue.shrink_to(4096);
    }
    Ok(())
}
