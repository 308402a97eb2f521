//! The daemon as a service of the user's, which starts it at login or at boot.
//!
//! Once there is a service, every start goes through its manager. A daemon that a hook or the guard
//! started directly would be unknown to the manager, and its agents would share the fate of whichever
//! terminal it came from.

pub mod container;
mod launchd;
mod manager;
mod systemd;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

pub use self::manager::Manager;
use self::manager::Verb;
use crate::model::text;
use crate::state::home::{self, HOME_VARIABLE, Home};
use crate::sys::{socket, spawn};

/// Marks every file that sheepdog writes for a manager. sheepdog never replaces or removes a file without
/// this mark.
const MARK: &str = "Written by `sheepdog service install`";

/// What the daemon needs to find its settings and the programs that alerts run. None holds a secret.
const PASSED_ON: [&str; 5] = ["HOME", "PATH", "TZ", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];

/// How long a manager may take to start the daemon. This is less than a client waits, which leaves time to
/// start a daemon without the manager.
const START_TIMEOUT: Duration = Duration::from_secs(10);

/// One home's service. A copy in the home says that it is installed.
#[derive(Serialize, Deserialize)]
pub struct Service {
    pub manager: Manager,
    /// The unit's name, or the job's label.
    pub name: String,
    pub file: PathBuf,
    /// `XDG_RUNTIME_DIR`, through which systemd is reached. The daemon and the guard do not have it in their
    /// environment.
    runtime_dir: Option<PathBuf>,
}

/// What a manager is to run.
struct Launch {
    program: String,
    variables: Vec<(&'static str, String)>,
}

impl Service {
    /// The service that this home has, or would have.
    pub fn of(home: &Home, manager: Manager) -> Result<Self> {
        let digest = text::digest(home.root().as_os_str().as_encoded_bytes()) as u32;
        let stem = if home.is_default() { "sheepdog".into() } else { format!("sheepdog-{digest:08x}") };
        let (name, file) = manager.place(&stem)?;
        let runtime_dir = env::var_os("XDG_RUNTIME_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
        Ok(Self { manager, name, file, runtime_dir })
    }

    pub fn installed(home: &Home) -> Option<Self> {
        serde_json::from_slice(&fs::read(record(home)).ok()?).ok()
    }

    /// The unit, or the property list.
    pub fn text(&self, home: &Home) -> Result<String> {
        let mut variables = vec![(HOME_VARIABLE, printable("the home's path", home.root())?)];
        for key in PASSED_ON {
            if let Some(value) = env::var_os(key).filter(|value| !value.is_empty()) {
                variables.push((key, printable(key, value.as_ref())?));
            }
        }
        // A proxy's address may hold a password, so the file is for its owner alone.
        for (key, value) in crate::client::http::variables() {
            variables.push((key, printable(key, value.as_ref())?));
        }
        let launch =
            Launch { program: printable("sheepdog's own path", &spawn::installed_path())?, variables };
        Ok(match self.manager {
            Manager::Systemd => systemd::unit(&launch),
            Manager::Launchd => launchd::property_list(&self.name, &launch),
        })
    }

    /// Returns once the service's daemon is running, in place of any other.
    pub fn install(&self, home: &Home) -> Result<()> {
        let text = self.text(home)?;
        self.has_file()?;
        self.perform(Verb::Ping).with_context(|| format!("cannot reach your {}", self.manager))?;
        home.prepare()?;
        let folder = self.file.parent().unwrap_or(&self.file);
        fs::create_dir_all(folder)
            .and_then(|()| home::write_durably(&self.file, text.as_bytes()))
            .with_context(|| format!("cannot write {}", self.file.display()))?;
        home::write_durably(&record(home), &serde_json::to_vec(self)?)
            .with_context(|| format!("cannot write {}", record(home).display()))?;
        self.perform(Verb::Install).and_then(|()| await_daemon(home)).with_context(|| {
            format!("{} is installed but did not start; see {}", self.name, home.daemon_log().display())
        })
    }

    /// Removes the service, and returns whether there was one. Its files are removed even if the manager
    /// cannot be reached.
    pub fn remove(&self, home: &Home) -> Result<bool> {
        let has_file = self.has_file()?;
        // Remove the record first, so that nothing starts the service again meanwhile.
        if Self::installed(home).is_some() {
            remove_file(&record(home))?;
        }
        if has_file {
            let _ = self.perform(Verb::Disable);
            remove_file(&self.file)?;
            self.manager.link_to(&self.file).map_or(Ok(()), |link| remove_file(&link))?;
            let _ = self.perform(Verb::Forget);
        }
        Ok(has_file)
    }

    /// Has the manager start the daemon, and returns once that takes connections.
    pub fn start(&self, home: &Home) -> Result<()> {
        self.perform(Verb::Start).and_then(|()| await_daemon(home))
    }

    /// Stops the service, and cancels any restart that the manager has planned.
    pub fn stop(&self) -> Result<()> {
        self.perform(Verb::Stop)
    }

    /// Whether the manager, and with it every agent, ends at the user's last logout.
    pub fn ends_at_logout(&self) -> bool {
        self.manager == Manager::Systemd && !systemd::lingers()
    }

    /// Whether the service's file exists. Fails if the file is there but sheepdog did not write it.
    fn has_file(&self) -> Result<bool> {
        match fs::read(&self.file) {
            Ok(bytes) if String::from_utf8_lossy(&bytes).contains(MARK) => Ok(true),
            Ok(_) => bail!("sheepdog did not write {}, and leaves it alone", self.file.display()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", self.file.display())),
        }
    }
}

/// The file in which a home records its service.
pub fn record(home: &Home) -> PathBuf {
    home.root().join("service.json")
}

/// Tells a manager that is waiting for `sd_notify` that this daemon accepts connections.
pub fn announce_ready() {
    if let Some(address) = env::var_os("NOTIFY_SOCKET") {
        let _ = socket::send_datagram(&address, b"READY=1");
    }
}

fn await_daemon(home: &Home) -> Result<()> {
    let began = Instant::now();
    while socket::connect(&home.socket()).is_err() {
        if began.elapsed() > START_TIMEOUT {
            bail!("its daemon takes no connections");
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// A path as text. Fails for a path that a unit or a property list cannot hold.
fn printable(what: &str, path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control)).map(String::from);
    text.with_context(|| format!("{what} cannot go in a service: {path:?} is not printable UTF-8"))
}

fn remove_file(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}
