//! The people and pipes attached to the agent.

use std::time::Instant;

use super::Keeper;
use super::peer::{Peer, Role};
use super::traffic::CHUNK;
use crate::model::Size;
use crate::protocol::frame::{Channel, Frame};
use crate::protocol::keeper::{FromKeeper, Halt, ToKeeper};

const TYPIST: Role = Role::Terminal { read_only: false };

impl Keeper {
    /// Acts on whatever a peer has sent.
    pub(super) fn hear(&mut self, id: u64) {
        let Some(peer) = self.peers.iter_mut().find(|peer| peer.id == id) else { return };
        for frame in peer.receive(&mut self.buffer) {
            let Some(role) = self.peer(id).map(|peer| peer.role) else { return };
            match (role, frame.message()) {
                (Role::Caller, Some(ToKeeper::Supervise { .. })) => self.welcome_daemon(id),
                (Role::Daemon, Some(ToKeeper::Command { id, command })) => self.obey(id, command),
                (Role::Daemon, Some(ToKeeper::Stored { seq })) => self.uplink.stored(seq),

                (Role::Caller, Some(ToKeeper::Attach { size, read_only, pipes })) => {
                    self.attach(id, if pipes { Role::Pipes } else { Role::Terminal { read_only } }, size);
                }
                (TYPIST, Some(ToKeeper::Resize(size))) => self.resize(size.bounded()),
                (TYPIST, Some(ToKeeper::Continue)) => self.come_back(id),
                (Role::Terminal { .. }, Some(ToKeeper::Detach)) => self.see_off(id),
                (Role::Pipes, Some(ToKeeper::EndOfInput)) => self.input_ended = true,
                (Role::Pipes, None) if frame.channel == Channel::Keys => self.input.extend(frame.payload),
                (TYPIST, None) => self.take_input(id, frame),

                (Role::Caller, Some(ToKeeper::Screen)) => {
                    self.drain_output();
                    self.tell(id, &FromKeeper::Screen(self.screen()));
                }
                (Role::Caller, Some(ToKeeper::Capture(capture))) => self.capture_for_peer(id, capture),
                (Role::Caller, Some(ToKeeper::Evict)) => self.evict(id),
                _ => {}
            }
        }
    }

    pub(super) fn tell(&mut self, id: u64, message: &FromKeeper) {
        if let Some(peer) = self.peer(id) {
            peer.send(message);
        }
    }

    pub(super) fn tell_viewers(&mut self, message: &FromKeeper) {
        self.peers.iter_mut().filter(|peer| peer.is_viewer()).for_each(|peer| peer.send(message));
    }

    fn attach(&mut self, id: u64, role: Role, size: Option<Size>) {
        let (detach_key, has_screen) = (self.keeper_settings.detach_key, self.pty.is_some());
        let Some(peer) = self.peer(id) else { return };
        peer.role = role;
        peer.behind = has_screen;
        peer.send(&FromKeeper::Attached { detach_key });
        self.bring_forward(id);
        self.uplink.note_change();
        let size = size.filter(|_| role == TYPIST).map(Size::bounded);
        if let Some(mut launch) = self.awaited.take() {
            self.timers.await_viewer = None;
            launch.terminal = launch.terminal.map(|asked| size.unwrap_or(asked));
            self.start(launch);
        } else if let Some(size) = size {
            self.resize(size);
        }
    }

    fn bring_forward(&mut self, id: u64) {
        self.peers.sort_by_key(|peer| peer.id == id);
    }

    /// The one terminal whose answers to queries reach the agent.
    pub(super) fn answering_terminal(&self) -> Option<u64> {
        self.peers.iter().rfind(|peer| peer.role == TYPIST).filter(|peer| !peer.behind).map(|peer| peer.id)
    }

    fn take_input(&mut self, id: u64, Frame { channel, payload }: Frame) {
        let answers = self.answering_terminal() == Some(id);
        let Some(run) = self.run.as_mut().filter(|run| run.exit.is_none() && self.pty.is_some()) else {
            return;
        };
        match channel {
            Channel::Keys => {
                let is_ctrl_z =
                    [&b"\x1a"[..], b"\x1b[122;5u", b"\x1b[27;5;122~"].iter().any(|z| payload.ends_with(z));
                run.last_keys = Some((Instant::now(), is_ctrl_z));
                run.vitals.keys += 1;
                run.vitals.unechoed = true;
                self.uplink.note_change();
                self.bring_forward(id);
            }
            Channel::Reply if answers && !payload.starts_with(b"\x1b]7501;") => {}
            Channel::Pointer => {}
            _ => return,
        }
        self.input.extend(payload);
    }

    pub(super) fn resize(&mut self, size: Size) {
        let Some(pty) = &self.pty else { return };
        let _ = pty.resize(size);
        if size != self.emulator.size() {
            self.emulator.resize(size);
            self.log.note_size(size);
            self.uplink.note_change();
        }
    }

    /// The agent has stopped itself. If that was an attached person's doing, their client stops too.
    pub(super) fn suspend_with_typist(&mut self) -> bool {
        self.drain_output();
        let typist = self.peers.iter_mut().rfind(|peer| peer.role == TYPIST);
        typist.map(|peer| peer.send(&FromKeeper::Suspended)).is_some()
    }

    /// Puts back the modes that the viewer undid when it suspended, and continues the agent.
    fn come_back(&mut self, id: u64) {
        let needs_repaint = !self.undo.is_empty();
        if let Some(peer) = self.peer(id) {
            peer.behind |= needs_repaint;
        }
        self.continue_run();
    }

    fn evict(&mut self, asker: u64) {
        let terminals = self.peers.iter().filter(|peer| matches!(peer.role, Role::Terminal { .. }));
        let terminals: Vec<u64> = terminals.map(|peer| peer.id).collect();
        terminals.iter().for_each(|id| self.see_off(*id));
        self.released = true;
        self.uplink.note_change();
        self.tell(asker, &FromKeeper::Evicted { viewers: terminals.len() });
    }

    fn see_off(&mut self, id: u64) {
        let step_down = self.emulator.step_down();
        let Some(peer) = self.peer(id) else { return };
        peer.send_output(Channel::Stdout, step_down.as_bytes());
        peer.send(&FromKeeper::Detached);
        self.released |= peer.role == TYPIST;
    }

    pub(super) fn drop_gone_peers(&mut self) {
        let lost_typist = self.peers.iter().any(|peer| peer.gone && peer.role == TYPIST);
        if self.peers.extract_if(.., |peer| peer.gone).filter(Peer::is_viewer).count() > 0 {
            self.uplink.note_change();
        }
        if !lost_typist {
            return;
        }
        if self.run.as_ref().is_some_and(|run| run.vitals.halt == Some(Halt::Person)) {
            self.continue_run();
        }
        // A cramped screen would hide the input box from the rules; any other is left as it is.
        let Size { rows, cols } = self.emulator.size();
        if (rows < 20 || cols < 60) && !self.peers.iter().any(|peer| peer.role == TYPIST) {
            self.resize(Size::DETACHED);
        }
    }

    pub(super) fn repaint_those_behind(&mut self) {
        for peer in self.peers.iter_mut().filter(|peer| peer.behind && !peer.has_unsent()) {
            peer.behind = false;
            if self.pty.is_some() {
                peer.send(&FromKeeper::Repaint(self.emulator.repaint()));
                peer.send(&FromKeeper::Undo(self.undo.clone()));
            }
        }
    }

    /// Viewers hold the undo themselves, so that they can restore a terminal even if the keeper is killed.
    pub(super) fn share_undo(&mut self) {
        let undo = self.emulator.undo();
        if undo != self.undo {
            let current = self.peers.iter_mut().filter(|peer| peer.is_viewer() && !peer.behind);
            current.for_each(|peer| peer.send(&FromKeeper::Undo(undo.clone())));
            self.undo = undo;
        }
    }

    pub(super) fn say_farewell(&mut self) {
        for peer in self.peers.iter_mut().filter(|peer| peer.behind && self.pty.is_some()) {
            peer.send(&FromKeeper::Repaint(self.emulator.repaint()));
            peer.send(&FromKeeper::Undo(self.undo.clone()));
        }
        if let Some(farewell) = self.closing.take().flatten() {
            std::mem::take(&mut self.document)
                .chunks(CHUNK)
                .for_each(|chunk| self.show(Channel::Stdout, chunk));
            self.tell_viewers(&FromKeeper::Closed(farewell));
        }
    }
}
