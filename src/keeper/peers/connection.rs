//! One connection to the keeper. Until the keeper exits, nothing here waits for the other end.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::time::Duration;

use crate::protocol::frame::{self, Channel, Decoder, Frame};
use crate::protocol::keeper::FromKeeper;
use crate::sys::socket::Stream;
use crate::sys::{PollFd, PollFlags};

/// A connection with this much queued is backed up.
const MOST_QUEUED: usize = 4 << 20;

/// How long an exiting keeper waits for a peer that does not read.
pub const PATIENCE_AT_EXIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default, PartialEq)]
pub struct ConnectionId(u64);

impl ConnectionId {
    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

pub struct Connection {
    id: ConnectionId,
    stream: Stream,
    /// The other end has closed the connection, or has sent something that is not a frame.
    is_closed: bool,
    inbox: Decoder,
    outbox: VecDeque<u8>,
}

impl Connection {
    pub fn new(id: ConnectionId, stream: Stream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self { id, stream, is_closed: false, inbox: Decoder::default(), outbox: VecDeque::new() })
    }

    pub fn id(&self) -> ConnectionId {
        self.id
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn is_backed_up(&self) -> bool {
        self.outbox.len() >= MOST_QUEUED
    }

    pub fn has_unsent(&self) -> bool {
        !self.outbox.is_empty()
    }

    pub fn poll_fd(&self, is_read: bool) -> PollFd<'_> {
        let when = |is_wanted: bool, flag: PollFlags| if is_wanted { flag } else { PollFlags::empty() };
        PollFd::new(&self.stream, when(is_read, PollFlags::IN) | when(self.has_unsent(), PollFlags::OUT))
    }

    pub fn send(&mut self, message: &FromKeeper) {
        self.outbox.extend(frame::encode_message(message));
    }

    pub fn send_bytes(&mut self, channel: Channel, bytes: &[u8]) {
        self.outbox.extend(frame::encode(channel, bytes));
    }

    /// Reads once, and returns the frames that are complete.
    pub fn receive(&mut self, buffer: &mut [u8]) -> Vec<Frame> {
        match self.stream.read(buffer) {
            Ok(0) => self.is_closed = true,
            Ok(count) => self.inbox.push(&buffer[..count]),
            Err(error) => self.is_closed |= !is_transient(&error),
        }
        std::iter::from_fn(|| self.inbox.pop().inspect_err(|_| self.is_closed = true).ok()?).collect()
    }

    pub fn flush(&mut self) {
        // A peer that has closed is found by reading, after whatever it sent last.
        if write_queue(&mut self.outbox, &mut self.stream).is_err() {
            self.outbox.clear();
        }
    }

    /// Sends the rest on the keeper's way out. Without `patience` it waits for as long as that takes.
    pub fn finish(mut self, patience: Option<Duration>) {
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
