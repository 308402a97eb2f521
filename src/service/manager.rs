//! The two service managers, and running their command-line tools.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use etcetera::BaseStrategy;

use super::{START_TIMEOUT, Service, launchd, systemd};
use crate::model::{text, units, words};
use crate::sys;

/// Longer than the manager itself waits for a daemon to stop and the next to start.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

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
    Ping,
    /// Loads the service's file, enables the service, and restarts it.
    Install,
    Start,
    Stop,
    /// Stops the service, and disables it.
    Disable,
    /// Drops what the manager remembers of a file that has gone.
    Forget,
}

/// One call of the manager's tool.
pub(super) struct ToolCommand {
    words: Vec<String>,
    may_fail: bool,
    /// How many times the command is retried if it fails.
    retries: u32,
}

impl ToolCommand {
    pub fn new(words: &[&str]) -> Self {
        Self { words: words.iter().copied().map(String::from).collect(), may_fail: false, retries: 0 }
    }

    /// For a command that fails when there is nothing to undo.
    pub fn ignoring_failure(self) -> Self {
        Self { may_fail: true, ..self }
    }

    /// For a command that fails until an earlier one has taken effect.
    pub fn with_retries(self) -> Self {
        Self { retries: 40, ..self }
    }

    fn run(&self, runtime_dir: Option<&Path>, timeout: Duration) -> Result<()> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).envs(runtime_dir.map(|dir| ("XDG_RUNTIME_DIR", dir)));
        let mut outcome = run_once(&mut command, timeout);
        for _ in 0..self.retries {
            outcome = outcome.or_else(|_| {
                std::thread::sleep(RETRY_PAUSE);
                run_once(&mut command, timeout)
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
    pub(super) fn perform(&self, verb: Verb) -> Result<()> {
        let file = self.file.to_string_lossy();
        let commands = match self.manager {
            Manager::Systemd => systemd::commands(verb, &self.name, &file),
            Manager::Launchd => launchd::commands(verb, &self.name, &file),
        };
        let timeout = if verb == Verb::Start { START_TIMEOUT } else { COMMAND_TIMEOUT };
        commands.iter().try_for_each(|call| call.run(self.runtime_dir.as_deref(), timeout))
    }
}

/// Runs a command. The error is what the command wrote to stderr.
fn run_once(command: &mut Command, timeout: Duration) -> Result<()> {
    let mut stderr_file = sys::memory_file()?;
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr_file.try_clone()?).spawn()?;
    let began = Instant::now();
    while child.try_wait()?.is_none() {
        if began.elapsed() > timeout {
            child.kill().and_then(|()| child.wait())?;
            bail!("it did not finish in {}", units::show_length(timeout));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    if child.wait()?.success() {
        return Ok(());
    }
    let mut said = Vec::new();
    stderr_file.rewind().and_then(|()| stderr_file.take(2000).read_to_end(&mut said))?;
    bail!("{}", text::one_line(&String::from_utf8_lossy(&said)))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_with_retries_is_run_again_and_only_until_it_works() {
        let tries = tempfile::NamedTempFile::new().unwrap();
        let script = r#"printf x >>"$0"; grep -q xxx "$0" || { echo not yet >&2; exit 5; }"#;
        let call = || ToolCommand::new(&["sh", "-c", script, tries.path().to_str().unwrap()]);
        assert!(format!("{:#}", call().run(None, COMMAND_TIMEOUT).unwrap_err()).ends_with("failed: not yet"));
        call().with_retries().run(None, COMMAND_TIMEOUT).unwrap();
        assert_eq!(std::fs::read_to_string(tries.path()).unwrap(), "xxx");
    }
}
