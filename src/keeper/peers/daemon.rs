//! What the keeper owes the daemon: every report until the daemon has stored it, and the latest snapshot.
//!
//! Daemons come and go. What is owed is kept meanwhile, and the next one is given it when it connects.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::connection::Connection;
use crate::model::{Identity, RunId, Screen};
use crate::protocol::keeper::{FromKeeper, Hello, Numbered, Report, Snapshot, VERSION};
use crate::sys::spawn;

/// A snapshot waits for this much quiet, so that it seldom shows half a frame.
const SETTLE: Duration = Duration::from_millis(15);
/// The longest that a snapshot waits for that quiet.
const MOST_DELAY: Duration = Duration::from_millis(200);
/// The longest that a snapshot waits for the end of a frame that the program has marked.
const MOST_FRAME_DELAY: Duration = Duration::from_millis(700);
/// The least time between two snapshots, so that a spinner costs little.
const LEAST_GAP: Duration = Duration::from_millis(120);

pub struct DaemonLink {
    keeper: Identity,
    connection: Option<Connection>,
    last_command: u64,
    /// The queue needs no bound: each report follows from a command, and those stop when the daemon does.
    unstored: VecDeque<Numbered>,
    last_report: u64,
    /// When the first and the latest change happened that the daemon has not been shown.
    changed: Option<(Instant, Instant)>,
    is_in_frame: bool,
    last_snapshot: Option<Instant>,
    shown: Shown,
}

/// What this daemon has already been sent, and the next snapshot therefore leaves out.
#[derive(Default)]
struct Shown {
    screen: Option<Screen>,
    last_line: u64,
}

impl DaemonLink {
    pub(super) fn new(keeper: Identity) -> Self {
        Self {
            keeper,
            connection: None,
            last_command: 0,
            unstored: VecDeque::new(),
            last_report: 0,
            changed: None,
            is_in_frame: false,
            last_snapshot: None,
            shown: Shown::default(),
        }
    }

    pub(super) fn connect(&mut self, mut connection: Connection, run: Option<(RunId, Identity)>) {
        tracing::debug!("a daemon has connected; {} reports are waiting for it", self.unstored.len());
        connection.send(&FromKeeper::Hello(Hello {
            version: VERSION,
            build: spawn::build_id(),
            keeper: self.keeper.clone(),
            last_command: self.last_command,
            backlog: self.unstored.iter().cloned().collect(),
            run,
        }));
        self.connection = Some(connection);
        self.resend_everything();
    }

    pub fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    pub(super) fn drop_if_closed(&mut self) {
        if self.connection.take_if(|connection| connection.is_closed()).is_some() {
            tracing::debug!("the daemon has disconnected");
        }
    }

    pub(super) fn connection(&self) -> Option<&Connection> {
        self.connection.as_ref()
    }

    pub(super) fn connection_mut(&mut self) -> Option<&mut Connection> {
        self.connection.as_mut()
    }

    /// False for a command that has been applied before. A daemon that crashed sends some again.
    pub fn admit_command(&mut self, id: u64) -> bool {
        let is_new = id > self.last_command;
        self.last_command = self.last_command.max(id);
        is_new
    }

    pub fn report(&mut self, report: Report) {
        self.last_report += 1;
        let numbered = Numbered { seq: self.last_report, report };
        if let Some(connection) = &mut self.connection {
            connection.send(&FromKeeper::Report(numbered.clone()));
        }
        self.unstored.push_back(numbered);
    }

    pub fn forget_reports_up_to(&mut self, seq: u64) {
        self.unstored.retain(|held| held.seq > seq);
    }

    pub fn has_stored_all(&self) -> bool {
        self.unstored.is_empty()
    }

    /// Plans a snapshot, because something that snapshots carry has changed.
    pub fn note_change(&mut self) {
        let now = Instant::now();
        self.changed = Some((self.changed.map_or(now, |(first, _)| first), now));
    }

    pub fn set_in_frame(&mut self, is_in_frame: bool) {
        self.is_in_frame = is_in_frame;
    }

    /// Plans a snapshot that carries the screen and the latest lines, changed or not.
    pub fn resend_everything(&mut self) {
        self.shown = Shown::default();
        self.note_change();
    }

    /// Nothing unless there is a change to show, and a daemon that has taken all that it was sent.
    pub(super) fn snapshot_due(&self) -> Option<Instant> {
        self.connection.as_ref().filter(|connection| !connection.has_unsent())?;
        let settled = self.settled_at()?;
        Some(self.last_snapshot.map_or(settled, |last| settled.max(last + LEAST_GAP)))
    }

    fn settled_at(&self) -> Option<Instant> {
        let (first, latest) = self.changed?;
        Some(if self.is_in_frame {
            first + MOST_FRAME_DELAY
        } else {
            (latest + SETTLE).min(first + MOST_DELAY)
        })
    }

    /// If a snapshot is due, sends the one that `take` makes from the number of the last line shown.
    pub fn send_snapshot_if_due(&mut self, take: impl FnOnce(u64) -> Option<Snapshot>) {
        if self.snapshot_due().is_none_or(|due| due > Instant::now()) {
            return;
        }
        self.changed = None;
        self.last_snapshot = Some(Instant::now());
        let (Some(mut snapshot), Some(connection)) = (take(self.shown.last_line), &mut self.connection)
        else {
            return;
        };
        if snapshot.screen == self.shown.screen {
            snapshot.screen = None;
        } else {
            self.shown.screen.clone_from(&snapshot.screen);
        }
        if let Some(line) = snapshot.lines.last() {
            self.shown.last_line = line.number;
        }
        connection.send(&FromKeeper::Snapshot(snapshot));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_waits_for_the_end_of_a_frame_but_not_for_ever() {
        let mut link = DaemonLink::new(Identity::default());
        link.note_change();
        let (changed_at, _) = link.changed.unwrap();
        let waits = [true, false].map(|is_in_frame| {
            link.set_in_frame(is_in_frame);
            link.settled_at().unwrap() - changed_at
        });
        assert_eq!(waits, [MOST_FRAME_DELAY, SETTLE]);
    }
}
