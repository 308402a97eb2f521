//! `config.toml`: the user's defaults, and the daemon's own settings.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Result;

use super::Layer;
use super::document::{Document, Node};
use crate::home::Home;
use crate::model::{Name, SlotSettings, text, units};

const DAEMON_KEYS: [&str; 7] =
    ["sweep_delay", "sweep_interval", "orphan_age", "subagent_stale", "events_kept", "listen", "public_url"];

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub defaults: Layer,
    pub daemon: DaemonSettings,
    pub slots: BTreeMap<Name, SlotSettings>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSettings {
    pub sweep_delay: Duration,
    pub sweep_interval: Option<Duration>,
    pub orphan_age: Option<Duration>,
    pub subagent_stale: Option<Duration>,
    pub events_kept: Option<Duration>,
    /// `HOST:PORT` of the HTTP API.
    pub listen: Option<String>,
    /// The API's address behind a tunnel or proxy.
    pub public_url: Option<String>,
}

impl Default for DaemonSettings {
    fn default() -> Self {
        Self {
            sweep_delay: Duration::from_secs(120),
            sweep_interval: Some(Duration::from_secs(60)),
            orphan_age: Some(Duration::from_secs(90)),
            subagent_stale: Some(Duration::from_hours(6)),
            events_kept: Some(Duration::from_hours(30 * 24)),
            listen: None,
            public_url: None,
        }
    }
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let mut config = Self::default();
        let Some(document) = Document::read(&home.config())? else { return Ok(config) };
        for section in document.root().children()? {
            match section.key() {
                "defaults" => config.defaults = section.layer()?,
                "daemon" => config.daemon = daemon(&section)?,
                "slots" => config.slots = section.children()?.iter().map(slot).collect::<Result<_>>()?,
                "agents" => return Err(section.error("agents belong in a sheepdog.toml")),
                _ => return Err(section.unknown(["defaults", "daemon", "slots"])),
            }
        }
        Ok(config)
    }
}

fn daemon(section: &Node) -> Result<DaemonSettings> {
    let mut settings = DaemonSettings::default();
    for entry in section.children()? {
        let text_like = |example: &str, fits: fn(&str) -> bool| match entry.parse::<String>()? {
            text if text == "off" => Ok(None),
            text if fits(&text) => Ok(Some(text)),
            text => Err(entry.error(format!("`{}`: {text:?} is not like {example}", entry.key()))),
        };
        match entry.key() {
            "sweep_delay" => settings.sweep_delay = entry.parse_with(units::length::deserialize)?,
            "sweep_interval" => settings.sweep_interval = entry.parse_with(units::limit::deserialize)?,
            "orphan_age" => settings.orphan_age = entry.parse_with(units::optional::deserialize)?,
            "subagent_stale" => settings.subagent_stale = entry.parse_with(units::limit::deserialize)?,
            "events_kept" => settings.events_kept = entry.parse_with(units::limit::deserialize)?,
            "listen" => settings.listen = text_like("127.0.0.1:7070", text::is_host_and_port)?,
            "public_url" => {
                settings.public_url = text_like("https://agents.example.com", text::is_web_address)?
            }
            _ => return Err(entry.unknown(DAEMON_KEYS)),
        }
    }
    Ok(settings)
}

fn slot(section: &Node) -> Result<(Name, SlotSettings)> {
    let name = section.key().parse().map_err(|error| section.error(error))?;
    let mut settings = SlotSettings { capacity: NonZeroU32::MIN, subagent_types: Vec::new() };
    for entry in section.children()? {
        match entry.key() {
            "capacity" => settings.capacity = entry.parse()?,
            "subagent_types" => settings.subagent_types = entry.parse()?,
            _ => return Err(entry.unknown(["capacity", "subagent_types"])),
        }
    }
    Ok((name, settings))
}
