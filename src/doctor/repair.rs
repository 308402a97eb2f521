//! What `--fix` does. Nothing here touches an agent's process or deletes anything that could be wanted.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::{Report, examine, list_names};
use crate::client::{Client, PATIENCE};
use crate::model::text::count;
use crate::model::{Identity, Name, State};
use crate::protocol::api::{DaemonInfo, Request};
use crate::state::home::{self, Home};
use crate::state::lock;
use crate::state::spool::Spool;
use crate::state::store::{Store, aside};
use crate::sys::process::{self, Signal};
use crate::{guard, sys};

/// Repairs are made in this order, because each may need those before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repair {
    MakePrivate(PathBuf),
    RemoveLocks(Vec<Name>),
    ContinueGuard(Identity),
    ReplaceFrozen(Identity),
    ReplaceStore,
    RestartDaemon,
    StartDaemon,
    DrainSpool,
}

/// Makes the repairs that are safe, and examines what is left.
pub fn fix(home: &Home) -> Report {
    let before = examine(home);
    let findings = before.checks.iter().flat_map(|check| &check.findings);
    let mut repairs: Vec<_> = findings.filter_map(|finding| finding.repair.clone()).collect();
    if repairs.is_empty() {
        return before;
    }
    repairs.sort();
    repairs.dedup();
    let make =
        |repair: &Repair| repair.make(home).unwrap_or_else(|error| format!("a repair failed: {error:#}"));
    let repairs = repairs.iter().map(make).collect();
    Report { repairs, ..examine(home) }
}

impl Repair {
    /// Completes "`sheepdog doctor --fix` ...".
    pub fn description(&self) -> &'static str {
        match self {
            Self::MakePrivate(_) => "corrects its mode",
            Self::RemoveLocks(_) => "removes them",
            Self::ContinueGuard(_) => "continues it",
            Self::ReplaceFrozen(_) => "saves evidence and replaces it; agents keep running",
            Self::ReplaceStore => "sets it aside and starts another; agents keep running",
            Self::RestartDaemon => "replaces it; agents keep running",
            Self::StartDaemon => "starts it",
            Self::DrainSpool => "has the daemon store them",
        }
    }

    /// Makes the repair, and returns a description of what was done.
    fn make(&self, home: &Home) -> Result<String> {
        Ok(match self {
            Self::MakePrivate(path) => {
                sys::restrict_to_owner(path)
                    .with_context(|| format!("cannot change the mode of {}", path.display()))?;
                format!("made {} yours alone to read and write", path.display())
            }
            Self::RemoveLocks(names) => {
                names.iter().try_for_each(|name| remove_stale_lock(home, name))?;
                format!("removed {}: {}", count(names.len(), "stale lock"), list_names(names))
            }
            Self::ContinueGuard(guard) => {
                process::signal(guard, Signal::CONT).context("cannot continue the guard")?;
                format!("continued the guard (pid {})", guard.pid)
            }
            Self::ReplaceFrozen(daemon) => {
                let message = guard::replace_frozen(home, daemon, "it did not answer `doctor`")?;
                guard::end(daemon)?;
                // Ignore a failure: the cause may be a damaged store, which the next repair replaces.
                let _ = start_daemon(home);
                message
            }
            Self::ReplaceStore => replace_store(home)?,
            Self::RestartDaemon => {
                guard::stop(home)?;
                format!("replaced the daemon with the installed one (pid {})", start_daemon(home)?)
            }
            Self::StartDaemon => format!("started the daemon (pid {})", start_daemon(home)?),
            Self::DrainSpool => drain_spool(home)?,
        })
    }
}

fn start_daemon(home: &Home) -> Result<u32> {
    Ok(Client::new(home.clone()).ask::<DaemonInfo>(&Request::Ping)?.pid)
}

fn remove_stale_lock(home: &Home, name: &Name) -> Result<()> {
    let dir = home.agent(name);
    // While this is held, no keeper can start and write a lock that is not stale.
    let keeper_lock = home::try_lock(&dir.keeper_lock())?;
    match (&keeper_lock, lock::classify(&dir.running_lock()).state) {
        (Some(_), State::Stale) => std::fs::remove_file(dir.running_lock())
            .with_context(|| format!("cannot remove {}", dir.running_lock().display())),
        _ => Ok(()),
    }
}

fn replace_store(home: &Home) -> Result<String> {
    let was_running = guard::daemon_of(home).is_some();
    let was_stopped = home.stop_marker().exists();
    let is_running = |name: &Name| lock::classify(&home.agent(name).running_lock()).state == State::Running;
    let running = home.agent_names().into_iter().filter(is_running).count();
    let replaced = guard::stop(home).and_then(|()| set_store_aside(home));
    // Whether or not that worked, restore supervision to how it was.
    if !was_stopped {
        let _ = std::fs::remove_file(home.stop_marker());
    }
    if was_running || running > 0 {
        start_daemon(home)?;
    }
    let adopted = (running > 0).then(|| format!(", and adopted {}", count(running, "running agent")));
    Ok(format!("set the damaged store aside as {}{}", replaced?.display(), adopted.unwrap_or_default()))
}

fn set_store_aside(home: &Home) -> Result<PathBuf> {
    let Some(_lock) = home::try_lock(&home.daemon_lock())? else {
        bail!("another command has started the daemon; try again");
    };
    // The daemon may already have found the damage and replaced the store while it was stopping.
    let is_intact = matches!(Store::open_to_read(&home.store()).and_then(|it| it.first_fault()), Ok(None));
    if let Some(aside) = aside::list(&home.store()).pop().filter(|_| is_intact) {
        return Ok(aside);
    }
    let (_, aside) = aside::replace(&home.store())?;
    let _ = guard::leave_note(home, format!("the store is damaged; it is now {}", aside.display()));
    Ok(aside)
}

/// Any request makes the daemon read the spool. This waits for as long as the daemon makes progress.
fn drain_spool(home: &Home) -> Result<String> {
    let spool = Spool::at(home.spool());
    let waiting = spool.entries();
    start_daemon(home)?;
    for entry in &waiting {
        let began = Instant::now();
        while entry.path().exists() {
            if began.elapsed() > PATIENCE {
                bail!("the daemon does not store events; see {}", home.daemon_log().display());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    Ok("had the daemon store the events that were waiting".into())
}
