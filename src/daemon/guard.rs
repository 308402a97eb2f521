//! Keeps a guard running.

use std::time::{Duration, Instant};

use super::input::{Handle, Input};
use super::keeper::stopped::continue_if_stopped;
use crate::model::Identity;
use crate::process::tree;
use crate::protocol::api::Request;
use crate::state::home::Home;
use crate::sys::process::{self, Signal};
use crate::sys::{self, spawn};
use crate::{client, guard, service};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(15);

/// Dropped when the daemon stops in good order, which is the one end that the guard must not undo.
struct GuardWatch {
    home: Home,
    guard: Option<Identity>,
    handle: Handle,
    /// How often it has looked for stopped processes.
    round: usize,
}

impl Drop for GuardWatch {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // The lock's holder differs from `self.guard` if the daemon is stopped while it is still finding its guard.
            let holder = guard::guard_of(&self.home);
            for guard in self.guard.iter().chain(holder.as_ref().map(|found| &found.identity)) {
                let _ = guard::end(guard);
            }
        }
    }
}

/// Begins once the daemon takes connections.
pub async fn keep_running(home: Home, handle: Handle) {
    service::announce_ready();
    let mut watch = GuardWatch { home, guard: None, handle, round: 0 };
    let mut delay = FIRST_DELAY;
    loop {
        let began = Instant::now();
        let has_failed =
            watch.run_one_guard().await.inspect_err(|why| tracing::error!("the guard {why}")).is_err();
        delay = if has_failed && began.elapsed() < LONGEST_DELAY {
            LONGEST_DELAY.min(delay * 2)
        } else {
            FIRST_DELAY
        };
        tokio::time::sleep(delay).await;
        // The guard leaves when the home is deleted, and so does a loop that is woken then.
        let _ = watch.handle.request(Request::Wake).await;
    }
}

impl GuardWatch {
    /// Finds or starts a guard, and returns when it has gone: with an error if it failed by itself.
    async fn run_one_guard(&mut self) -> Result<(), String> {
        let home = self.home.clone();
        let found = tokio::task::spawn_blocking(move || guard::guard_of(&home)).await.ok().flatten();
        if let Some(found) = found {
            if !runs_this_binary(found.pid()) {
                let _ = process::signal(&found.identity, Signal::KILL);
            }
            self.admit(found.identity.clone());
            self.continue_stopped_until(tree::seen_gone(&found.identity)).await;
            return Ok(());
        }
        let mut command = spawn::this_program();
        // A planned crash is for this daemon, not for each that the guard starts after it.
        client::in_background(command.arg("guard"), &self.home).env_remove("SHEEPDOG_CRASH_AT");
        let mut child = tokio::process::Command::from(command)
            .spawn()
            .map_err(|error| format!("cannot start: {error}"))?;
        self.admit(process::child_identity(child.id().unwrap_or_default()));
        match self.continue_stopped_until(child.wait()).await.map(sys::exit_of_status) {
            Ok(exit) if exit.signal == Some(Signal::KILL.as_raw()) => Ok(()),
            Ok(exit) => Err(exit.to_string()),
            Err(error) => Err(format!("cannot be waited for: {error}")),
        }
    }

    /// Continues the guard and the keepers whenever they are found stopped.
    async fn continue_stopped_until<T>(&mut self, end: impl Future<Output = T>) -> T {
        let mut end = std::pin::pin!(end);
        loop {
            if let Some(guard) = &self.guard {
                continue_if_stopped(guard);
            }
            if let Ok(ended) = tokio::time::timeout(guard::ping_every(), &mut end).await {
                return ended;
            }
            self.round += 1;
            self.handle.send(Input::ContinueKeepers(self.round)).await;
        }
    }

    fn admit(&mut self, guard: Identity) {
        sys::admit_tracer(guard.pid);
        self.guard = Some(guard);
    }
}

/// True if that cannot be told.
fn runs_this_binary(pid: u32) -> bool {
    let stamp = |pid| sys::executable_of(pid).ok();
    stamp(pid).zip(stamp(std::process::id())).is_none_or(|(its, own)| its == own)
}
