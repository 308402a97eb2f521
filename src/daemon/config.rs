//! `config.toml`, as it was last read without a mistake.

use std::ops::Deref;
use std::time::{Duration, SystemTime};

use crate::config::{self, Config, DaemonSettings, Placement};
use crate::model::Settings;
use crate::state::home::Home;
use crate::sys::Stamp;

/// An editor empties or removes the file before it writes the new text, for no longer than this.
const LONGEST_SAVE: Duration = Duration::from_secs(1);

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

    /// A mistake in the file leaves the settings as they were, and so does a file that is being saved.
    pub fn reload(&mut self, home: &Home, now: SystemTime) {
        let stamp = Stamp::of(home.config()).ok();
        if has_text(self.stamp) && !has_text(stamp) {
            // Removing a file changes its directory.
            let changed = stamp.or_else(|| Stamp::of(home.root()).ok()).map(|it| it.modified);
            if changed.is_some_and(|changed| now.duration_since(changed).is_ok_and(|age| age < LONGEST_SAVE))
            {
                return;
            }
        }
        self.stamp = stamp;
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

fn has_text(stamp: Option<Stamp>) -> bool {
    stamp.is_some_and(|stamp| stamp.size > 0)
}

impl Deref for LiveConfig {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_that_is_emptied_or_removed_counts_only_once_no_editor_can_be_saving_it() {
        for is_removed in [false, true] {
            let dir = tempfile::tempdir().unwrap();
            let (home, mut live) = (Home::at(dir.path()).unwrap(), LiveConfig::unread());
            fs::write(home.config(), "[slots.build]\ncapacity = 1\n").unwrap();
            live.reload(&home, SystemTime::now());

            fs::write(home.config(), "").unwrap();
            if is_removed {
                fs::remove_file(home.config()).unwrap();
            }
            let changed = Stamp::of(home.config()).or_else(|_| Stamp::of(home.root())).unwrap().modified;
            live.reload(&home, changed);
            assert_eq!((live.slots.len(), live.is_outdated(&home)), (1, true));
            live.reload(&home, changed + LONGEST_SAVE);
            assert_eq!((live.slots.len(), live.is_outdated(&home)), (0, false));
        }
    }
}
