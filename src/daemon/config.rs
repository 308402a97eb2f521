//! `config.toml`, as it was last read without a mistake.

use std::ops::Deref;

use crate::config::{self, Config, DaemonSettings, Placement};
use crate::model::Settings;
use crate::state::home::Home;
use crate::sys::Stamp;

pub struct LiveConfig {
    config: Config,
    /// How often the file has been read without a mistake.
    readings: u64,
    /// The file as it was just before the latest attempt to read it.
    stamp: Option<Stamp>,
}

impl LiveConfig {
    /// Until the file has been read, no event is old enough to delete.
    pub fn unread() -> Self {
        let daemon = DaemonSettings { events_kept: None, ..DaemonSettings::default() };
        Self { config: Config { daemon, ..Config::default() }, readings: 0, stamp: None }
    }

    /// A mistake in the file leaves the settings as they were.
    pub fn reload(&mut self, home: &Home) {
        self.stamp = Stamp::of(home.config()).ok();
        match Config::load(home) {
            Ok(config) => {
                self.config = config;
                self.readings += 1;
            }
            Err(error) => tracing::error!("{error:#}"),
        }
    }

    pub fn is_outdated(&self, home: &Home) -> bool {
        Stamp::of(home.config()).ok() != self.stamp
    }

    pub fn readings(&self) -> u64 {
        self.readings
    }

    /// The settings of an agent that nobody has defined.
    pub fn default_settings(&self) -> Settings {
        config::resolve(&[], Placement::Background, &[&self.config.defaults])
    }
}

impl Deref for LiveConfig {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}
