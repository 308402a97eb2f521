//! What the keeper owes the daemon: every report until it is stored, and the latest snapshot.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Keeper;
use super::peer::{Peer, Role};
use crate::model::{Identity, Screen};
use crate::protocol::keeper::{FromKeeper, Hello, Numbered, Report, Snapshot, VERSION};
use crate::sys::spawn;

/// A snapshot waits for this much quiet, so that it seldom shows half a frame,
const SETTLE: Duration = Duration::from_millis(15);
/// but no longer than this,
const MOST_DELAY: Duration = Duration::from_millis(200);
/// and comes no sooner than this after the last, so that a spinner costs little.
const LEAST_GAP: Duration = Duration::from_millis(120);

pub struct Uplink {
    identity: Identity,
    pub last_command: u64,
    /// It needs no bound: each report follows from a command, and those stop when the daemon does.
    backlog: VecDeque<Numbered>,
    next_seq: u64,
    /// The first and the latest change that the daemon has not been shown.
    changed: Option<(Instant, Instant)>,
    last_snapshot: Option<Instant>,
    shown: Option<Screen>,
    last_line: u64,
}

impl Uplink {
    pub fn new(identity: Identity) -> Self {
        let backlog = VecDeque::new();
        Self {
            identity,
            last_command: 0,
            backlog,
            next_seq: 1,
            changed: None,
            last_snapshot: None,
            shown: None,
            last_line: 0,
        }
    }

    pub fn stored(&mut self, seq: u64) {
        self.backlog.retain(|held| held.seq > seq);
    }

    pub fn all_stored(&self) -> bool {
        self.backlog.is_empty()
    }

    pub fn note_change(&mut self) {
        let now = Instant::now();
        self.changed = Some((self.changed.map_or(now, |(first, _)| first), now));
    }

    /// Makes the next snapshot carry the screen and the latest lines, changed or not.
    pub fn start_over(&mut self) {
        (self.shown, self.last_line) = (None, 0);
        self.note_change();
    }

    pub fn snapshot_due(&self) -> Option<Instant> {
        let (first, latest) = self.changed?;
        let settled = (latest + SETTLE).min(first + MOST_DELAY);
        Some(self.last_snapshot.map_or(settled, |last| settled.max(last + LEAST_GAP)))
    }
}

impl Keeper {
    fn daemon(&mut self) -> Option<&mut Peer> {
        self.peers.iter_mut().find(|peer| peer.role == Role::Daemon && !peer.gone)
    }

    pub(super) fn welcome_daemon(&mut self, id: u64) {
        if let Some(earlier) = self.daemon() {
            earlier.gone = true;
        }
        let hello = Hello {
            version: VERSION,
            build: spawn::build_id(),
            keeper: self.uplink.identity.clone(),
            last_command: self.uplink.last_command,
            backlog: self.uplink.backlog.iter().cloned().collect(),
            run: self.run.as_ref().map(|run| (run.launch.run.clone(), run.process.clone())),
        };
        if let Some(peer) = self.peer(id) {
            peer.role = Role::Daemon;
            peer.send(&FromKeeper::Hello(hello));
        }
        self.uplink.start_over();
    }

    pub(super) fn report(&mut self, report: Report) {
        let numbered = Numbered { seq: self.uplink.next_seq, report };
        self.uplink.next_seq += 1;
        self.uplink.backlog.push_back(numbered.clone());
        if let Some(daemon) = self.daemon() {
            daemon.send(&FromKeeper::Report(numbered));
        }
    }

    /// Sends a snapshot if one is due and the daemon has taken the last.
    pub(super) fn send_snapshot(&mut self) {
        let is_due = self.uplink.snapshot_due().is_some_and(|due| due <= Instant::now());
        if !is_due || self.daemon().is_none_or(|daemon| daemon.has_unsent()) {
            return;
        }
        (self.uplink.changed, self.uplink.last_snapshot) = (None, Some(Instant::now()));
        let Some(run) = self.run.as_mut().filter(|run| run.exit.is_none()) else { return };
        run.vitals.status = self.emulator.status().cloned();
        run.vitals.viewers = self.peers.iter().filter(|peer| peer.is_viewer()).count();
        run.vitals.released = self.released;
        run.was_raw |= self.pty.as_ref().is_some_and(|pty| pty.is_raw());
        let screen = run.launch.watch_screen.then(|| self.emulator.screen());
        let screen = screen.filter(|screen| self.uplink.shown.as_ref() != Some(screen));
        if screen.is_some() {
            self.uplink.shown.clone_from(&screen);
        }
        let mut lines = Vec::new();
        if let Some(transcript) = &run.transcript {
            (run.vitals.has_printed, run.vitals.takes_input) =
                (transcript.has_printed(), run.stdin.is_some());
            lines = transcript.lines_after(self.uplink.last_line);
            self.uplink.last_line = lines.last().map_or(self.uplink.last_line, |line| line.number);
        }
        let snapshot = Snapshot { run: run.launch.run.clone(), vitals: run.vitals.clone(), screen, lines };
        if let Some(daemon) = self.daemon() {
            daemon.send(&FromKeeper::Snapshot(snapshot));
        }
    }
}
