//! The guard: a small process that starts the daemon again when it dies, and replaces it when it freezes.
//!
//! The guard keeps no state. So when the guard dies, the daemon simply starts another.

mod backoff;
mod control;
mod watch;

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use self::backoff::{Backoff, End};
pub use self::control::{end, leave_note, replace_frozen, stop};
use self::watch::GuardedDaemon;
pub use self::watch::ping_every;
use crate::client;
use crate::model::units::show_length;
use crate::model::{Exit, Identity};
pub use crate::process::own_processes::{daemon_of, guard_of};
use crate::state::home::{self, Home};
use crate::state::logging;
use crate::sys::{self, process, socket};

/// What `daemon run` exits with when there is a daemon already.
const ALREADY_RUNNING: i32 = 3;

/// How often a waiting guard looks for a daemon that somebody else has started.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

struct Guard<'a> {
    home: &'a Home,
    lock: File,
}

/// Guards the home's daemon until it is no longer wanted. If there is a guard already, it returns at once.
pub fn run(home: &Home) -> Result<()> {
    logging::start_for_guard();
    let path = home.guard_lock();
    let lock = home::try_lock(&path).with_context(|| format!("the guard cannot lock {}", path.display()))?;
    if let Some(lock) = lock {
        Guard { home, lock }.keep_daemon();
    }
    Ok(())
}

impl Guard<'_> {
    fn keep_daemon(&self) {
        let mut backoff = Backoff::default();
        let mut may_have_daemon = true;
        while self.is_wanted() {
            if may_have_daemon && let Some(daemon) = daemon_of(self.home) {
                self.watch(&daemon.identity);
                backoff = Backoff::default();
                may_have_daemon = false;
                continue;
            }
            // The lock's holder may not be a daemon, or may be one on another machine, and may keep the lock
            // for long.
            if may_have_daemon && home::is_locked(&self.home.daemon_lock()) {
                std::thread::sleep(POLL_INTERVAL);
                continue;
            }
            let began = Instant::now();
            let end = match self.start_and_watch() {
                Ok(None) => return,
                // The daemon was stopped on purpose.
                Ok(Some(exit)) if exit.is_success() => return,
                Ok(Some(exit)) if exit.code == Some(ALREADY_RUNNING) => {
                    std::thread::sleep(if may_have_daemon { POLL_INTERVAL } else { Duration::ZERO });
                    may_have_daemon = true;
                    continue;
                }
                Ok(Some(exit)) => End::Exited(exit),
                Err(error) => End::NotStarted(error.kind()),
            };
            let delay = backoff.after(end, began.elapsed());
            let when = if delay.is_zero() { "now".into() } else { format!("in {}", show_length(delay)) };
            tracing::warn!("the daemon {end}; starting another {when}");
            may_have_daemon = self.wait_for_another(delay);
        }
    }

    /// False after `daemon stop`, and once the home has been deleted: a new daemon would make it again.
    fn is_wanted(&self) -> bool {
        sys::is_at(&self.lock, &self.home.guard_lock()) && !self.home.stop_marker().exists()
    }

    fn watch(&self, daemon: &Identity) {
        GuardedDaemon::new(daemon, self.home, &|| self.is_wanted()).watch();
    }

    /// How the daemon ended, or nothing if the guard is no longer wanted.
    fn start_and_watch(&self) -> std::io::Result<Option<Exit>> {
        let mut child = client::spawn_daemon(self.home)?;
        self.watch(&process::child_identity(child.id()));
        self.is_wanted().then(|| child.wait().map(sys::exit_of_status)).transpose()
    }

    /// Waits out `delay`. True if a daemon has appeared meanwhile.
    fn wait_for_another(&self, delay: Duration) -> bool {
        let until = Instant::now() + delay;
        while Instant::now() < until && self.is_wanted() {
            std::thread::sleep(until.saturating_duration_since(Instant::now()).min(POLL_INTERVAL));
            if socket::connect(&self.home.socket()).is_ok() {
                return true;
            }
        }
        false
    }
}
