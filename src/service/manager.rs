//! The two service managers, and giving them orders.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use etcetera::BaseStrategy;

use super::{START_PATIENCE, Service, launchd, systemd};
use crate::model::{text, units, words};
use crate::sys;

/// Longer than the manager itself waits for a daemon to stop and the next to start.
const PATIENCE: Duration = Duration::from_secs(120);

const RETRY_PAUSE: Duration = Duration::from_millis(250);

words! {
    /// What starts a user's services.
    Manager {
        Systemd = "systemd",
        Launchd = "launchd",
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    /// Changes nothing, and fails if there is no manager.
    Greet,
    /// Reads the file, has it start from now on, and starts it anew.
    Install,
    Start,
    Stop,
    /// Stops it, and has it start no more.
    Disable,
    /// Drops what the manager remembers of a file that has gone.
    Forget,
}

/// One call of the manager's tool.
pub(super) struct Order {
    words: Vec<String>,
    may_fail: bool,
    /// How many more times it is given if it fails.
    retries: u32,
}

impl Order {
    pub fn new(words: &[&str]) -> Self {
        Self { words: words.iter().copied().map(String::from).collect(), may_fail: false, retries: 0 }
    }

    /// For what is refused when there is nothing to undo.
    pub fn or_not(self) -> Self {
        Self { may_fail: true, ..self }
    }

    /// For what is refused until an earlier order has taken effect.
    pub fn insistently(self) -> Self {
        Self { retries: 40, ..self }
    }

    fn give(&self, runtime_dir: Option<&Path>, patience: Duration) -> Result<()> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).envs(runtime_dir.map(|dir| ("XDG_RUNTIME_DIR", dir)));
        let mut outcome = carry_out(&mut command, patience);
        for _ in 0..self.retries {
            outcome = outcome.or_else(|_| {
                std::thread::sleep(RETRY_PAUSE);
                carry_out(&mut command, patience)
            });
        }
        if self.may_fail {
            Ok(())
        } else {
            outcome.with_context(|| format!("`{}` failed", self.words.join(" ")))
        }
    }
}

impl Manager {
    pub const NATIVE: Self = if sys::HAS_LAUNCHD { Self::Launchd } else { Self::Systemd };

    /// A service's name, and its file.
    pub(super) fn place(self, stem: &str) -> Result<(String, PathBuf)> {
        let base = etcetera::choose_base_strategy().context("cannot find your home directory")?;
        Ok(match self {
            Self::Systemd => {
                let name = format!("{stem}.service");
                let file = base.config_dir().join("systemd/user").join(&name);
                (name, file)
            }
            Self::Launchd => {
                let label = format!("local.{stem}");
                let file = base.home_dir().join(format!("Library/LaunchAgents/{label}.plist"));
                (label, file)
            }
        })
    }

    /// The link that makes a service's file start by itself, where there is one.
    pub(super) fn link_to(self, file: &Path) -> Option<PathBuf> {
        let link = file.with_file_name("default.target.wants").join(file.file_name()?);
        (self == Self::Systemd && link.is_symlink()).then_some(link)
    }
}

impl Service {
    pub(super) fn tell(&self, verb: Verb) -> Result<()> {
        let file = self.file.to_string_lossy();
        let orders = match self.manager {
            Manager::Systemd => systemd::orders(verb, &self.name, &file),
            Manager::Launchd => launchd::orders(verb, &self.name, &file),
        };
        let patience = if verb == Verb::Start { START_PATIENCE } else { PATIENCE };
        orders.iter().try_for_each(|order| order.give(self.runtime_dir.as_deref(), patience))
    }
}

/// The error is what the command said.
fn carry_out(command: &mut Command, patience: Duration) -> Result<()> {
    let mut complaint = sys::memory_file()?;
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(complaint.try_clone()?).spawn()?;
    let began = Instant::now();
    while child.try_wait()?.is_none() {
        if began.elapsed() > patience {
            child.kill().and_then(|()| child.wait())?;
            bail!("it did not finish in {}", units::show_length(patience));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    if child.wait()?.success() {
        return Ok(());
    }
    let mut said = Vec::new();
    complaint.rewind().and_then(|()| complaint.take(2000).read_to_end(&mut said))?;
    bail!("{}", text::one_line(&String::from_utf8_lossy(&said)))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_an_insistent_order_is_given_again_and_only_until_it_works() {
        let tries = tempfile::NamedTempFile::new().unwrap();
        let script = r#"printf x >>"$0"; grep -q xxx "$0" || { echo not yet >&2; exit 5; }"#;
        let order = || Order::new(&["sh", "-c", script, tries.path().to_str().unwrap()]);
        assert!(format!("{:#}", order().give(None, PATIENCE).unwrap_err()).ends_with("failed: not yet"));
        order().insistently().give(None, PATIENCE).unwrap();
        assert_eq!(std::fs::read_to_string(tries.path()).unwrap(), "xxx");
    }
}
