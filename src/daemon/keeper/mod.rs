//! The daemon's end of each keeper. `policy::link` decides what is sent and what a message means; this does the
//! I/O.

mod connection;
pub mod messages;
pub mod stop_note;
pub mod stopped;
pub mod substitute;
pub mod unreachable;

use std::collections::HashMap;

use tokio::sync::mpsc;

use self::connection::{KnownKeeper, Start};
use super::agents::Entry;
use super::input::{Handle, News};
use crate::model::{Identity, Name};
use crate::policy::link::{Delivery, Link};
use crate::protocol::keeper::ToKeeper;
use crate::state::home::Home;
use crate::sys::process::{self, Signal};
use crate::sys::spawn::FileLimit;

/// The tasks that each hold one keeper's socket.
pub struct Connections {
    home: Home,
    handle: Handle,
    file_limit: FileLimit,
    /// A channel holds no more than the link's outbox, and one acknowledgement for each commit.
    /// Messages are boxed, because even an empty channel keeps room for 32.
    channels: HashMap<Name, mpsc::UnboundedSender<Box<ToKeeper>>>,
}

impl Connections {
    pub fn new(home: Home, handle: Handle, file_limit: FileLimit) -> Self {
        Self { home, handle, file_limit, channels: HashMap::new() }
    }

    /// Connects to the agent's keeper, if it has one. `found` is that keeper, where it is known to run.
    pub fn open(&mut self, name: &Name, link: &mut Link, found: Option<Identity>) {
        link.begin_connecting();
        self.spawn(name, KnownKeeper::new(found, link.has_applied_close()), None);
    }

    /// For a task that has ended with [`News::KeeperGone`].
    pub fn forget(&mut self, name: &Name) {
        self.channels.remove(name);
    }

    /// Follows a commit: does what the agent's link has to do.
    pub fn flush(&mut self, name: &Name, entry: &mut Entry, is_stored: bool) {
        let (link, agent) = entry.link_with_agent();
        let needs_note = link.needs_stop_note(agent, is_stored);
        stop_note::set(&self.home.agent(name), link, needs_note);
        match link.flush(is_stored) {
            Delivery::Nothing => {}
            Delivery::StartKeeper { run, settings } => {
                let start = Start { run, settings, file_limit: self.file_limit };
                self.spawn(name, KnownKeeper::new(None, link.has_applied_close()), Some(start));
            }
            Delivery::Send { wakes_keeper, messages, withheld } => {
                if wakes_keeper && let Some(keeper) = link.keeper() {
                    let _ = process::signal(keeper, Signal::CONT);
                }
                if let Some(channel) = self.channels.get(name) {
                    for message in messages {
                        let _ = channel.send(Box::new(message));
                    }
                }
                for withheld in withheld {
                    self.handle.spawn(std::future::ready(News::Withheld(name.clone(), withheld)));
                }
            }
        }
    }

    fn spawn(&mut self, name: &Name, keeper: KnownKeeper, start: Option<Start>) {
        let (channel, outgoing) = mpsc::unbounded_channel();
        self.channels.insert(name.clone(), channel);
        let handle = self.handle.clone();
        let relay =
            connection::relay_messages(self.home.clone(), name.clone(), start, keeper, outgoing, handle);
        // Unboxed, its state would take up room twice in the task that awaits it.
        self.handle.spawn(Box::pin(relay));
    }
}
