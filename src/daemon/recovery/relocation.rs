//! Homes that have been copied or moved, whose records name processes that were started somewhere else.

use std::fs;
use std::path::{Path, PathBuf};

use crate::daemon::keeper::messages;
use crate::daemon::supervisor::Supervisor;
use crate::model::{Identity, Name};
use crate::process::own_processes::RunningKeeper;
use crate::state::home::Home;
use crate::state::lock::Lock;
use crate::sys;
use crate::sys::process::Process;

/// Whose the keeper is that an agent's record or lock names.
enum Whereabouts {
    Gone,
    Here(Identity),
    /// It is this home's, and was started when the home had another path.
    Moved(RunningKeeper),
    /// It is another home's, whose path is known unless the keeper is another user's or in a container.
    Elsewhere(Option<PathBuf>),
}

impl Whereabouts {
    fn of(home: &Home, name: &Name, recorded: Option<&Identity>) -> Self {
        let dir = home.agent(name);
        let parent_of_run = || {
            let parent = Process::of(Process::find(&Lock::read(&dir.running_lock())?.process)?.parent)?;
            RunningKeeper::of(&parent).filter(|keeper| keeper.name == *name).map(|_| parent)
        };
        let Some(process) = recorded.and_then(Process::find).or_else(parent_of_run) else {
            return Self::Gone;
        };
        let has_lock_in = |home: &Home| sys::holds_lock(process.pid(), &home.agent(name).keeper_lock());
        let Some(keeper) = RunningKeeper::of(&process) else {
            return if has_lock_in(home) { Self::Here(process.identity) } else { Self::Elsewhere(None) };
        };
        // A move to another disk is a copy whose original is then deleted.
        let has_own_files = !has_lock_in(home) && keeper.home.agent(name).environment().exists();
        if keeper.serves(home) {
            Self::Here(keeper.identity)
        } else if has_lock_in(&keeper.home) || has_own_files {
            Self::Elsewhere(Some(keeper.home.root().into()))
        } else {
            Self::Moved(keeper)
        }
    }
}

/// Why this home is neither to supervise an agent's run nor to start another by itself.
pub struct NotOurs {
    original: Option<PathBuf>,
    why: String,
}

impl NotOurs {
    fn copy(original: Option<PathBuf>) -> Self {
        let home = original.as_ref().map_or("another".into(), |root| root.display().to_string());
        Self { why: format!("this home is a copy of {home}, which its run belongs to"), original }
    }
}

/// The agent's keeper, if it runs. `found` is the one that the table of processes shows in this home.
pub fn claim_keeper(
    supervisor: &mut Supervisor,
    name: &Name,
    copied_from: Option<PathBuf>,
    found: Option<Identity>,
) -> Result<Option<Identity>, NotOurs> {
    let Some(entry) = supervisor.agents().get(name).filter(|entry| !entry.agent().spec().watched) else {
        return Ok(None);
    };
    if found.is_some() {
        return Ok(found);
    }
    let home = supervisor.home();
    match (Whereabouts::of(home, name, entry.link().keeper()), copied_from) {
        (Whereabouts::Here(keeper), _) => Ok(Some(keeper)),
        (Whereabouts::Moved(keeper), _) => {
            keep_moved(supervisor, name, &keeper);
            Ok(Some(keeper.identity))
        }
        (Whereabouts::Elsewhere(original), recorded) => Err(NotOurs::copy(original.or(recorded))),
        (Whereabouts::Gone, Some(original)) if sys::file_id(&original) == sys::file_id(home.root()) => {
            let why = "this home was put back from a copy, and it may have been stopped since".into();
            Err(NotOurs { original: None, why })
        }
        (Whereabouts::Gone, Some(original)) => Err(NotOurs::copy(Some(original))),
        (Whereabouts::Gone, None)
            if !entry.agent().phase().is_final() && !home.agent(name).path().exists() =>
        {
            Err(NotOurs { original: None, why: "its directory has been removed".into() })
        }
        (Whereabouts::Gone, None) => Ok(None),
    }
}

/// Forgets an agent's keeper and run without touching either.
pub fn disown(supervisor: &mut Supervisor, name: &Name, NotOurs { original, why }: NotOurs) {
    let dir = supervisor.home().agent(name);
    let Some(entry) = supervisor.entry_mut(name) else { return };
    entry.link_mut().forget_keeper();
    let is_originals = |root: &Path| {
        Home::at(root).is_ok_and(|home| sys::file_id(home.agent(name).path()) == sys::file_id(dir.path()))
    };
    // In a copy that was made with hard links, even the socket and the lock are the original's.
    if !original.as_deref().is_some_and(is_originals) {
        for file in [dir.running_lock(), dir.tree(), dir.socket(), dir.keeper_lock()] {
            let _ = fs::remove_file(file);
        }
    }
    entry.set_original_home(original.map(|root| root.to_string_lossy().into_owned()));
    supervisor.change(name, |agent, now| agent.let_go(why, now));
}

/// Lets a run go on under a keeper that knows the home by its old path.
fn keep_moved(supervisor: &mut Supervisor, name: &Name, keeper: &RunningKeeper) {
    let Some(entry) = supervisor.entry_mut(name) else { return };
    let has_run = !keeper.children().is_empty();
    entry.link_mut().note_moved(keeper.identity.clone(), has_run);
    // A keeper with no run is retired now, before a deadline can have it launch anything.
    messages::pass_on_news(supervisor, name);
    if has_run {
        let message = format!(
            "its home has been moved from {}, so a stall would go unnoticed until it is next started; \
             `sheepdog restart {name}` does that now",
            keeper.home.root().display()
        );
        supervisor.alert_about(name, message);
    }
}
