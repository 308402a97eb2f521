//! Where sheepdog keeps things.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;

use crate::model::{Environment, Name, Spec};
use crate::sys;

/// The variables that every run has, and that mark its processes.
pub const HOME_VARIABLE: &str = "SHEEPDOG_HOME";
pub const AGENT_VARIABLE: &str = "SHEEPDOG_AGENT";
pub const RUN_VARIABLE: &str = "SHEEPDOG_RUN";

/// Names the CLI whose installed hooks are to report for a run, which was given none of its own.
pub const HOOKS_VARIABLE: &str = "SHEEPDOG_HOOKS";

/// The state directory: one daemon, one store, any number of agents.
#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    /// The home of this environment. Nothing is created.
    pub fn locate() -> Result<Self> {
        match std::env::var_os(HOME_VARIABLE).filter(|root| !root.is_empty()) {
            Some(root) => Self::at(root),
            None => Self::at(default_root()?),
        }
    }

    pub fn at(root: impl Into<OsString>) -> Result<Self> {
        let root = root.into();
        let root =
            std::path::absolute(&root).with_context(|| format!("cannot resolve {}", root.display()))?;
        Ok(Self { root: root.components().collect() })
    }

    /// Makes sure that the home exists and that only its user can enter it.
    pub fn prepare(&self) -> Result<()> {
        sys::create_private_dir(&self.root)
            .and_then(|()| sys::make_private(&self.root))
            .with_context(|| format!("cannot use {} as the home; set {HOME_VARIABLE}", self.root.display()))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_default(&self) -> bool {
        default_root().is_ok_and(|root| root == self.root)
    }

    /// The user's `config.toml`. Runs have the home variable set even when the home is the default
    /// one, and must find the same file as the shell that started them.
    pub fn config(&self) -> PathBuf {
        let own = self.root.join("config.toml");
        match etcetera::choose_base_strategy() {
            Ok(base) if self.is_default() && !own.exists() => base.config_dir().join("sheepdog/config.toml"),
            _ => own,
        }
    }

    /// The folder in which the user changes and describes kinds.
    pub fn kinds(&self) -> PathBuf {
        self.config().with_file_name("kinds")
    }

    pub fn store(&self) -> PathBuf {
        self.root.join("store.db")
    }

    pub fn spool(&self) -> PathBuf {
        self.root.join("spool")
    }

    pub fn socket(&self) -> PathBuf {
        self.root.join("daemon.sock")
    }

    /// The daemon holds a kernel lock on this file.
    pub fn daemon_lock(&self) -> PathBuf {
        self.root.join("daemon.lock")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.root.join("daemon.log")
    }

    /// The guard holds a kernel lock on this file.
    pub fn guard_lock(&self) -> PathBuf {
        self.root.join("guard.lock")
    }

    /// Events about the daemon itself, left for the next daemon to log.
    pub fn notes(&self) -> PathBuf {
        self.root.join("notes")
    }

    /// How far the event log has been published to the fleet.
    pub fn fleet(&self) -> PathBuf {
        self.root.join("fleet.json")
    }

    /// Present from `daemon stop` until a person's next command.
    pub fn stop_marker(&self) -> PathBuf {
        self.root.join("daemon.stopped")
    }

    /// Holds a folder for each name that has evidence. `rm` does not delete it.
    pub fn evidence(&self) -> PathBuf {
        self.root.join("evidence")
    }

    pub fn evidence_of(&self, name: &str) -> PathBuf {
        self.evidence().join(name)
    }

    pub fn agent(&self, name: &Name) -> AgentDir {
        AgentDir(self.root.join("agents").join(name.as_str()))
    }

    /// The agents that have a directory, whether or not the store knows them.
    pub fn agent_names(&self) -> Vec<Name> {
        let entries = fs::read_dir(self.root.join("agents")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }
}

fn default_root() -> Result<PathBuf> {
    let base = etcetera::choose_base_strategy()
        .with_context(|| format!("cannot find your home directory; set {HOME_VARIABLE}"))?;
    Ok(base.state_dir().unwrap_or_else(|| base.data_dir()).join("sheepdog"))
}

/// One agent's files.
#[derive(Clone, Debug)]
pub struct AgentDir(PathBuf);

impl AgentDir {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Names the live run's process.
    pub fn running_lock(&self) -> PathBuf {
        self.0.join("running.lock")
    }

    /// What is known of the live run's descendants.
    pub fn tree(&self) -> PathBuf {
        self.0.join("tree.json")
    }

    /// The keeper holds a kernel lock on this file.
    pub fn keeper_lock(&self) -> PathBuf {
        self.0.join("keeper.lock")
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("keeper.sock")
    }

    /// What the agent's keepers have logged about themselves.
    pub fn keeper_log(&self) -> PathBuf {
        self.0.join("keeper.log")
    }

    pub fn older_keeper_log(&self) -> PathBuf {
        self.0.join("keeper.log.1")
    }

    /// The message and the backtrace of the last keeper that panicked.
    pub fn keeper_panic(&self) -> PathBuf {
        self.0.join("keeper.panic")
    }

    /// Present while an agent's stop cannot be written to the store. The file is empty, so it can be made on
    /// a full disk.
    pub fn stop_note(&self) -> PathBuf {
        self.0.join("stopped")
    }

    pub fn notify_socket(&self) -> PathBuf {
        self.0.join("notify.sock")
    }

    /// A copy of the agent's spec, from which the agent is adopted if the store loses its record.
    pub fn spec(&self) -> PathBuf {
        self.0.join("agent.json")
    }

    pub fn read_spec(&self) -> Option<Spec> {
        serde_json::from_slice(&fs::read(self.spec()).ok()?).ok()
    }

    /// What the store holds of the agent, as of the last change that must not be lost with the store.
    pub fn backup(&self) -> PathBuf {
        self.0.join("record.json")
    }

    pub fn environment(&self) -> PathBuf {
        self.0.join("environment")
    }

    /// The error never quotes the file, which holds secrets.
    pub fn read_environment(&self) -> Result<Environment, io::ErrorKind> {
        let bytes = fs::read(self.environment()).map_err(|error| error.kind())?;
        serde_json::from_slice(&bytes).map_err(|_| io::ErrorKind::InvalidData)
    }

    /// The screen as the keeper left it.
    pub fn last_screen(&self) -> PathBuf {
        self.0.join("screen.txt")
    }

    /// Files that a kind passes to its CLI.
    pub fn injected(&self) -> PathBuf {
        self.0.join("injected")
    }
}

/// Replaces a file so that a reader sees the old or the new, never a part. Only its user can read it.
/// It is not synced: call [`write_durably`] for what has to outlast a power cut.
pub fn write_atomically(path: &Path, contents: &[u8]) -> io::Result<()> {
    sys::replace(stage(path, contents)?, path)
}

pub fn write_durably(path: &Path, contents: &[u8]) -> io::Result<()> {
    let staged = stage(path, contents)?;
    staged.as_file().sync_data()?;
    sys::replace(staged, path)?;
    sys::sync_dir(parent(path))
}

fn stage(path: &Path, contents: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let mut staged = tempfile::NamedTempFile::new_in(parent(path))?;
    staged.write_all(contents)?;
    Ok(staged)
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// Takes the kernel's lock on `path`, or returns nothing if another process holds it.
/// The file must never be deleted while it may be held, or two processes could each lock their own.
pub fn try_lock(path: &Path) -> io::Result<Option<fs::File>> {
    let file = fs::File::options().create(true).truncate(false).read(true).write(true).open(path)?;
    match sys::try_lock(&file) {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

/// Whether a process, on this machine or another, has the lock. The check takes a free lock for a moment, so
/// another process that wants the lock just then may be refused.
pub fn is_locked(path: &Path) -> bool {
    path.exists() && matches!(try_lock(path), Ok(None))
}
