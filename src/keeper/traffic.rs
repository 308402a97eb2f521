//! Bytes to and from the agent.

use std::io::Read;

use super::Keeper;
use super::peer::{self, Role};
use crate::protocol::frame::Channel;
use crate::sys::Pipe;

/// With this much input waiting, viewers are not read and query replies are dropped.
const MOST_INPUT: usize = 1 << 20;

/// The most output that is read, or passed on, in one piece.
pub const CHUNK: usize = 32 << 10;

/// A terminal gives a few KiB at a time. With less than this in one read, no more is likely to be waiting.
const BURST: usize = 1 << 10;

/// Reads on during a flood, since the larger a piece is, the less of it has to be drawn.
fn read_burst(mut terminal: &Pipe, buffer: &mut [u8]) -> usize {
    let mut filled = 0;
    while let Ok(count) = terminal.read(&mut buffer[filled..]) {
        filled += count;
        if count < BURST || filled == buffer.len() {
            break;
        }
    }
    filled
}

impl Keeper {
    /// Reads once from each source. True if any had something.
    pub(super) fn read_output(&mut self) -> bool {
        let mut buffer = std::mem::take(&mut self.buffer);
        let any = self.read_output_into(&mut buffer);
        self.buffer = buffer;
        any
    }

    fn read_output_into(&mut self, buffer: &mut [u8]) -> bool {
        let mut any = false;
        if let Some(count @ 1..) = self.pty.as_ref().map(|pty| read_burst(&pty.master, buffer)) {
            any = true;
            self.take_output(Channel::Stdout, &buffer[..count]);
        }
        let Some(run) = &mut self.run else { return any };
        if let Some(notify) = &run.notify {
            notify.read_into(&mut run.vitals.notified);
            self.uplink.note_change();
        }
        let mut pipes = std::mem::take(&mut run.outputs);
        pipes.retain_mut(|(channel, pipe)| match pipe.read(buffer) {
            Ok(0) => false,
            Ok(count) => {
                any = true;
                self.take_output(*channel, &buffer[..count]);
                true
            }
            Err(error) => peer::is_transient(&error),
        });
        if let Some(run) = &mut self.run {
            run.outputs = pipes;
        }
        any
    }

    /// Reads all that has been written so far. False if a flood kept it from reaching the end.
    pub(super) fn drain_output(&mut self) -> bool {
        (0..256).any(|_| !self.read_output())
    }

    fn take_output(&mut self, channel: Channel, bytes: &[u8]) {
        match self.run.as_mut().and_then(|run| run.transcript.as_mut()) {
            Some(transcript) => {
                let passed_on = transcript.take(channel, bytes);
                passed_on.chunks(CHUNK).for_each(|chunk| self.show(channel, chunk));
            }
            None => self.show(channel, bytes),
        }
        let log_error = self.log.append(bytes).err();
        if let Some(run) = &mut self.run {
            run.vitals.output += bytes.len() as u64;
            run.vitals.unechoed = false;
            // Kept until the run ends, so that a gap is reported however short it was.
            run.vitals.log_error = run.vitals.log_error.take().or(log_error.map(|error| error.to_string()));
        }
        self.note_activity();
        self.uplink.note_change();
    }

    /// Puts bytes on the screen and before every viewer.
    pub(super) fn show(&mut self, channel: Channel, bytes: &[u8]) {
        for peer in self.peers.iter_mut().filter(|peer| peer.is_viewer()) {
            peer.send_output(channel, bytes);
            // An echo waits for neither the screen model nor the log.
            if bytes.len() < BURST && peer.role != Role::Pipes {
                peer.flush();
            }
        }
        if self.pty.is_some() {
            let answered_elsewhere = self.answering_terminal().is_some();
            let replies = self.emulator.feed(bytes, answered_elsewhere);
            if self.has_room_for_input() && self.is_live() {
                self.input.extend(replies.as_bytes());
            }
            self.share_undo();
        }
    }

    pub(super) fn has_room_for_input(&self) -> bool {
        self.input.len() < MOST_INPUT
    }

    pub(super) fn input_sink(&self) -> Option<&Pipe> {
        let run = self.run.as_ref()?;
        self.pty.as_ref().map(|pty| &pty.master).or(run.stdin.as_ref())
    }

    pub(super) fn write_input(&mut self) {
        if !self.input.is_empty() {
            self.note_activity();
        }
        let fed_by_run = !self.input_ended && self.peers.iter().any(|peer| peer.role == Role::Pipes);
        let Some(run) = &mut self.run else { return };
        if let Some(pty) = &self.pty {
            let _ = peer::write_queue(&mut self.input, &pty.master);
        } else if let Some(stdin) = &run.stdin {
            let waiting = self.input.len();
            let is_closed = peer::write_queue(&mut self.input, stdin).is_err();
            run.fed |= self.input.len() < waiting;
            if is_closed || (self.input.is_empty() && !fed_by_run) {
                run.stdin = None;
                self.uplink.note_change();
            }
        }
    }
}
