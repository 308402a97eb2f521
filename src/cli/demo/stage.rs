//! A throwaway home with a real daemon in it, which is gone again however the demo ends.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::scenarios::Scenario;
use crate::cli::daemon;
use crate::client::Client;
use crate::config::{self, Layer, Placement};
use crate::model::{AgentView, Environment, Event, Name, Settings, Spec};
use crate::protocol::api::{Request, Stopper};
use crate::state::home::Home;
use crate::sys::process::Signal;
use crate::sys::signals::Signals;
use crate::sys::{self, PollFd, PollFlags, spawn};

/// Every agent has the same settings, so that those left alone had no more time than the others.
const SETTINGS: [&str; 5] =
    ["kind=claude", "thinking_timeout=3s", "probe_interval=700ms", "probe_timeout=700ms", "stop_timeout=2s"];

const LOOK_GAP: Duration = Duration::from_millis(50);

/// The demo itself was told to end.
#[derive(Debug)]
pub struct Interrupted(pub Signal);

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

pub struct Stage {
    daemon: Client,
    signals: Signals,
    started: Vec<Name>,
    dir: tempfile::TempDir,
}

impl Stage {
    pub fn new() -> Result<Self> {
        let signals = Signals::catch(&[Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT])?;
        let dir = tempfile::Builder::new().prefix("sheepdog-demo-").tempdir();
        let dir = dir.context("cannot make a temporary directory; set TMPDIR")?;
        Ok(Self {
            daemon: Client::new(Home::at(dir.path().join("home"))?),
            signals,
            started: Vec::new(),
            dir,
        })
    }

    pub fn start(&mut self, scenario: &Scenario) -> Result<()> {
        let mut layer = Layer::default();
        SETTINGS.iter().try_for_each(|setting| layer.add_assignment(setting)).map_err(anyhow::Error::msg)?;
        let program = spawn::installed_path().to_string_lossy().into_owned();
        let command = vec![program, "stand-in".into(), "claude".into()];
        let dir = dunce::canonicalize(self.dir.path())?;
        let path = std::env::var_os("PATH").map(|path| ("PATH".into(), path));
        let home = (OsString::from(sys::USER_HOME_VARIABLE), dir.clone().into());
        let variables = sys::essential_variables().chain([home]).chain(path);
        let settings = config::resolve(&command, Placement::Background, &[&layer]);
        let settings = Settings { done_when: scenario.done_when.map(String::from), ..settings };
        let spec = Spec::new(scenario.agent(), command, dir, settings);
        let spec = Box::new(Spec { prompt: Some(scenario.script.into()), ..spec });
        self.started.push(scenario.agent());
        let environment = Environment::new(variables, sys::attributes::own());
        self.daemon.order::<AgentView>(&Request::Start { spec, environment, anew: true }).map(drop)
    }

    /// An agent's events after `after`. If there are none, it returns after a moment.
    pub fn news(&mut self, agent: Name, after: u64) -> Result<Vec<Event>> {
        let events: Vec<Event> =
            self.daemon.ask(&Request::Events { agent: Some(agent), after, wait: false })?;
        let gap = if events.is_empty() { LOOK_GAP } else { Duration::ZERO };
        sys::poll(&mut [PollFd::new(&self.signals, PollFlags::IN)], Some(gap))?;
        match self.signals.take().pop() {
            Some(signal) => Err(anyhow::Error::msg(Interrupted(signal))),
            None => Ok(events),
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        for name in std::mem::take(&mut self.started) {
            let _ = self.daemon.ask::<AgentView>(&Request::Stop { name, by: Stopper::Person });
        }
        let _ = daemon::stop(&self.daemon.home);
    }
}
