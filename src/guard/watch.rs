//! Watching one daemon until it is gone.

use std::io;
use std::time::Duration;

use super::replace_frozen;
use crate::client::Connection;
use crate::model::{Identity, units};
use crate::process::tree::look_reliably;
use crate::protocol::api::Request;
use crate::state::home::Home;
use crate::sys::process::{self, Process};
use crate::sys::{self, OwnedFd, PollFd, PollFlags, socket};

/// The time between pings. An answer is awaited for twice this, so a frozen daemon is found within 45 s,
/// which leaves 15 s of a minute for the evidence.
const PING_EVERY: Duration = Duration::from_secs(15);

/// The wait for an answer is counted in steps, not read from a clock. However long the guard itself is
/// kept from running, that costs the daemon one step.
const STEPS: u32 = 120;

/// The time between pings. In a debug build, `SHEEPDOG_GUARD_PING=200ms` overrides it.
pub fn ping_every() -> Duration {
    let asked = std::env::var("SHEEPDOG_GUARD_PING").ok().filter(|_| cfg!(debug_assertions));
    asked.and_then(|length| units::parse_length(&length).ok()).unwrap_or(PING_EVERY)
}

pub(super) struct GuardedDaemon<'a> {
    daemon: &'a Identity,
    /// Becomes readable when the daemon exits. `None` where the kernel cannot report that.
    exit: Option<OwnedFd>,
    home: &'a Home,
    /// Whether the guard is to go on.
    is_wanted: &'a dyn Fn() -> bool,
}

impl<'a> GuardedDaemon<'a> {
    pub(super) fn new(daemon: &'a Identity, home: &'a Home, is_wanted: &'a dyn Fn() -> bool) -> Self {
        Self { daemon, exit: process::exit_watch(daemon).ok().flatten(), home, is_wanted }
    }

    /// Returns when the daemon is gone, or the guard is no longer wanted.
    pub(super) fn watch(&self) {
        let every = ping_every();
        let mut is_killed = false;
        while self.is_alive() && self.is_alive_after(every, None) && (self.is_wanted)() {
            // A daemon that outlasts KILL is stuck in the kernel, and keeps the lock until the kernel lets it
            // exit.
            if is_killed || !self.is_frozen(every * 2) {
                continue;
            }
            let why = format!("it did not answer for {}", units::show_length(every * 2));
            match replace_frozen(self.home, self.daemon, &why) {
                Ok(account) => tracing::warn!("{account}"),
                Err(error) => tracing::error!("cannot kill the frozen daemon: {error}"),
            }
            is_killed = true;
        }
    }

    /// Pings the daemon. When in doubt, the answer is no.
    fn is_frozen(&self, timeout: Duration) -> bool {
        let mut ping = None;
        for _ in 0..STEPS {
            if ping.is_none() {
                ping = match self.send_ping() {
                    Ok(sent) => Some(sent),
                    // A daemon that accepts no connections counts as one that does not answer.
                    Err(error) if socket::is_absent(&error) || error.kind() == io::ErrorKind::WouldBlock => {
                        None
                    }
                    Err(_) => return false,
                };
            }
            let is_alive = self.is_alive_after(timeout / STEPS, ping.as_ref());
            let is_silent =
                |ping: &mut Connection| ping.fill().is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock);
            let is_debugged = || Process::find(self.daemon).is_none_or(|daemon| daemon.is_traced());
            if !is_alive || !ping.as_mut().is_none_or(is_silent) || is_debugged() || !(self.is_wanted)() {
                return false;
            }
        }
        true
    }

    fn send_ping(&self) -> io::Result<Connection> {
        let mut connection = Connection::open(&self.home.socket())?;
        connection.stream.set_nonblocking(true)?;
        connection.send(&Request::Ping)?;
        Ok(connection)
    }

    fn is_alive(&self) -> bool {
        look_reliably(|| Process::find(self.daemon)).is_some()
    }

    /// Waits for `length`, or until the daemon exits or writes to `ping`. True if it is still there.
    fn is_alive_after(&self, length: Duration, ping: Option<&Connection>) -> bool {
        let mut fds: Vec<_> = self.exit.iter().map(|exit| PollFd::new(exit, PollFlags::IN)).collect();
        fds.extend(ping.map(|ping| PollFd::new(&ping.stream, PollFlags::IN)));
        let slices = if self.exit.is_some() { 1 } else { length.as_secs() as u32 + 1 };
        (0..slices).all(|_| {
            let _ = sys::poll(&mut fds, Some(length / slices));
            self.is_alive()
        })
    }
}
