//! `config.toml`: the user's defaults, and the daemon's own settings.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Result;

use super::Layer;
use super::document::{Document, Node};
use crate::home::Home;
use crate::model::{Name, SlotSettings, text, units};

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub defaults: Layer,
    pub daemon: DaemonSettings,
    pub slots: BTreeMap<Name, SlotSettings>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSettings {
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
            "subagent_stale" => settings.subagent_stale = entry.parse_with(units::limit::deserialize)?,
            "events_kept" => settings.events_kept = entry.parse_with(units::limit::deserialize)?,
            "listen" => settings.listen = text_like("127.0.0.1:7070", text::is_host_and_port)?,
            "public_url" => {
                settings.public_url = text_like("https://agents.example.com", text::is_web_address)?
            }
            _ => return Err(entry.unknown(["subagent_stale", "events_kept", "listen", "public_url"])),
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
