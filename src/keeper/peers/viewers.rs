//! The terminals and pipes that are attached to the agent.

use super::connection::{Connection, ConnectionId, PATIENCE_AT_EXIT};
use crate::keeper::emulator::Emulator;
use crate::model::Size;
use crate::protocol::frame::Channel;
use crate::protocol::keeper::FromKeeper;

/// Output that is shorter than this may be the echo of a key, and is sent at once.
const LONGEST_ECHO: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum ViewerKind {
    /// A terminal that may type.
    Typist,
    /// A read-only terminal.
    Onlooker,
    /// A `run` command that passes the agent's stdin, stdout and stderr on.
    Pipes,
}

impl ViewerKind {
    pub fn of(read_only: bool, pipes: bool) -> Self {
        match (pipes, read_only) {
            (true, _) => Self::Pipes,
            (false, true) => Self::Onlooker,
            (false, false) => Self::Typist,
        }
    }
}

struct Viewer {
    connection: Connection,
    kind: ViewerKind,
    /// The viewer has missed output, and is sent no more until its screen has been repainted.
    is_behind: bool,
    /// The size of a typist's terminal.
    size: Option<Size>,
}

impl Viewer {
    /// A slow terminal misses output. A pipe is owed every byte.
    fn show(&mut self, channel: Channel, bytes: &[u8]) {
        self.is_behind |= self.kind != ViewerKind::Pipes && self.connection.is_backed_up();
        if !self.is_behind {
            self.connection.send_bytes(channel, bytes);
        }
    }

    fn repaint(&mut self, emulator: Option<&Emulator>, undo_modes: &str) {
        if let Some(emulator) = emulator {
            self.connection.send(&FromKeeper::Repaint(emulator.repaint()));
            self.connection.send(&FromKeeper::Undo(undo_modes.into()));
        }
    }

    /// Leaves the cursor below the agent's screen, and tells the client to go.
    fn detach(&mut self, emulator: Option<&Emulator>) {
        self.show(Channel::Stdout, emulator.map(Emulator::step_down).unwrap_or_default().as_bytes());
        self.connection.send(&FromKeeper::Detached);
    }
}

#[derive(Default)]
pub struct Viewers {
    /// The one that typed or attached last is the last.
    viewers: Vec<Viewer>,
    /// A person has detached on purpose, so the agent no longer belongs to a terminal.
    has_been_released: bool,
    /// The sequence that viewers were last given to undo the agent's terminal modes.
    undo_modes: String,
}

impl Viewers {
    pub fn count(&self) -> usize {
        self.viewers.len()
    }

    pub fn has(&self, kind: ViewerKind) -> bool {
        self.viewers.iter().any(|viewer| viewer.kind == kind)
    }

    pub fn has_been_released(&self) -> bool {
        self.has_been_released
    }

    pub fn is_pipe_backed_up(&self) -> bool {
        self.viewers.iter().any(|viewer| viewer.kind == ViewerKind::Pipes && viewer.connection.is_backed_up())
    }

    /// The one terminal whose answers to the agent's queries are passed on: the latest typist.
    pub fn answering_terminal(&self) -> Option<ConnectionId> {
        let typist = self.viewers.iter().rfind(|viewer| viewer.kind == ViewerKind::Typist)?;
        (!typist.is_behind).then(|| typist.connection.id())
    }

    pub fn note_typing(&mut self, id: ConnectionId) {
        self.viewers.sort_by_key(|viewer| viewer.connection.id() == id);
    }

    pub fn note_size(&mut self, id: ConnectionId, size: Size) {
        if let Some(viewer) = self.find(id) {
            viewer.size = Some(size);
        }
    }

    /// The size of the latest typist's terminal.
    pub fn typists_size(&self) -> Option<Size> {
        self.viewers.iter().rev().find_map(|viewer| viewer.size)
    }

    pub fn tell_all(&mut self, message: &FromKeeper) {
        for connection in self.connections_mut() {
            connection.send(message);
        }
    }

    pub fn show(&mut self, channel: Channel, bytes: &[u8]) {
        for viewer in &mut self.viewers {
            viewer.show(channel, bytes);
            // An echo waits for neither the screen model nor the log.
            if bytes.len() < LONGEST_ECHO && viewer.kind != ViewerKind::Pipes {
                viewer.connection.flush();
            }
        }
    }

    /// Viewers hold this sequence themselves, so that they can restore a terminal even if the keeper is killed.
    pub fn share_undo_modes(&mut self, sequence: String) {
        if sequence != self.undo_modes {
            for viewer in self.viewers.iter_mut().filter(|viewer| !viewer.is_behind) {
                viewer.connection.send(&FromKeeper::Undo(sequence.clone()));
            }
            self.undo_modes = sequence;
        }
    }

    pub fn repaint_those_caught_up(&mut self, emulator: Option<&Emulator>) {
        for viewer in
            self.viewers.iter_mut().filter(|viewer| viewer.is_behind && !viewer.connection.has_unsent())
        {
            viewer.is_behind = false;
            viewer.repaint(emulator, &self.undo_modes);
        }
    }

    /// For a keeper that is exiting, and cannot wait for them to catch up.
    pub fn repaint_all_behind(&mut self, emulator: Option<&Emulator>) {
        for viewer in self.viewers.iter_mut().filter(|viewer| viewer.is_behind) {
            viewer.repaint(emulator, &self.undo_modes);
        }
    }

    /// Has the latest typist's client suspend itself, as the agent has. False if there is no typist.
    pub fn suspend_typist(&mut self) -> bool {
        let typist = self.viewers.iter_mut().rfind(|viewer| viewer.kind == ViewerKind::Typist);
        typist.map(|typist| typist.connection.send(&FromKeeper::Suspended)).is_some()
    }

    /// The viewer undid the agent's modes when it was suspended, and a repaint puts them back.
    pub fn resume(&mut self, id: ConnectionId) {
        let needs_repaint = !self.undo_modes.is_empty();
        if let Some(viewer) = self.find(id) {
            viewer.is_behind |= needs_repaint;
        }
    }

    pub fn detach(&mut self, id: ConnectionId, emulator: Option<&Emulator>) {
        let Some(viewer) = self.find(id) else { return };
        viewer.detach(emulator);
        self.has_been_released |= viewer.kind == ViewerKind::Typist;
    }

    /// Returns how many there were.
    pub(super) fn detach_terminals(&mut self, emulator: Option<&Emulator>) -> usize {
        self.has_been_released = true;
        let mut count = 0;
        for viewer in self.viewers.iter_mut().filter(|viewer| viewer.kind != ViewerKind::Pipes) {
            viewer.detach(emulator);
            count += 1;
        }
        count
    }

    /// If the agent already has a screen, the viewer begins with a repaint.
    pub(super) fn add(&mut self, connection: Connection, kind: ViewerKind, has_screen: bool) {
        self.viewers.push(Viewer { connection, kind, is_behind: has_screen, size: None });
    }

    pub(super) fn kind_of(&self, id: ConnectionId) -> Option<ViewerKind> {
        self.viewers.iter().find(|viewer| viewer.connection.id() == id).map(|viewer| viewer.kind)
    }

    pub(super) fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.viewers.iter().map(|viewer| &viewer.connection)
    }

    pub(super) fn connections_mut(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.viewers.iter_mut().map(|viewer| &mut viewer.connection)
    }

    /// Returns the kind of each viewer that it dropped.
    pub(super) fn drop_closed(&mut self) -> Vec<ViewerKind> {
        self.viewers
            .extract_if(.., |viewer| viewer.connection.is_closed())
            .map(|viewer| viewer.kind)
            .collect()
    }

    pub(super) fn finish(self) {
        for Viewer { connection, kind, .. } in self.viewers {
            connection.finish((kind != ViewerKind::Pipes).then_some(PATIENCE_AT_EXIT));
        }
    }

    fn find(&mut self, id: ConnectionId) -> Option<&mut Viewer> {
        self.viewers.iter_mut().find(|viewer| viewer.connection.id() == id)
    }
}
