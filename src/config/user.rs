//! `config.toml`: the user's defaults, the daemon's own settings, slots and receivers of alerts.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;

use super::document::{Document, Node};
use super::{FleetSettings, Layer};
use crate::alerts::{Format, Receiver, Route};
use crate::model::{Name, SlotSettings, Topic, text, units};
use crate::policy::{Moment, SharedSettings};
use crate::state::home::Home;

const DAEMON_KEYS: [&str; 7] =
    ["sweep_delay", "sweep_interval", "orphan_age", "subagent_stale", "events_kept", "listen", "public_url"];
const RECEIVER_KEYS: [&str; 6] = ["command", "webhook", "desktop", "format", "on", "timeout"];

/// Each may take a thread while it is being tried.
const MOST_RECEIVERS: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub defaults: Layer,
    pub daemon: DaemonSettings,
    pub slots: BTreeMap<Name, SlotSettings>,
    pub alerts: Vec<Receiver>,
    pub fleet: Option<FleetSettings>,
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
    /// What of it bears on every agent's policy.
    pub fn shared_settings(&self, first_sweep: Moment) -> SharedSettings {
        let DaemonSettings { subagent_stale, orphan_age, .. } = self.daemon;
        let tells_of_finishing = self.alerts.iter().any(|receiver| receiver.on.contains(&Topic::Finished));
        SharedSettings { subagent_stale, orphan_age, first_sweep, tells_of_finishing }
    }

    pub fn load(home: &Home) -> Result<Self> {
        let mut config = Self::default();
        let Some(document) = Document::read(&home.config())? else { return Ok(config) };
        for section in document.root().children()? {
            match section.key() {
                "defaults" => config.defaults = section.layer()?,
                "daemon" => config.daemon = daemon(&section)?,
                "slots" => config.slots = section.children()?.iter().map(slot).collect::<Result<_>>()?,
                "alerts" => config.alerts = receivers(&section)?,
                "fleet" => config.fleet = Some(FleetSettings::read(&section, &document.path)?),
                "agents" => return Err(section.error("agents belong in a sheepdog.toml")),
                _ => return Err(section.unknown(["defaults", "daemon", "slots", "alerts", "fleet"])),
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

fn receivers(section: &Node) -> Result<Vec<Receiver>> {
    let tables = section.items().ok_or_else(|| section.error("write [[alerts]] above each receiver"))?;
    if let Some(extra) = tables.get(MOST_RECEIVERS) {
        return Err(extra.error(format!("there may be at most {MOST_RECEIVERS} [[alerts]] tables")));
    }
    tables.iter().zip(1..).filter_map(|(table, place)| receiver(table, place).transpose()).collect()
}

/// Nothing for `desktop = false`. No error quotes a value, which may be a webhook's address.
fn receiver(table: &Node, place: usize) -> Result<Option<Receiver>> {
    let (mut routes, mut format) = (Vec::new(), None);
    let (mut on, mut timeout) = (Receiver::DEFAULT_TOPICS.to_vec(), Receiver::DEFAULT_TIMEOUT);
    let entries = table.children()?;
    for entry in &entries {
        let must_be = |what: &str| entry.error(format!("`{}` must be {what}", entry.key()));
        let string = entry.value.as_str().map(str::trim).filter(|string| !string.is_empty());
        match entry.key() {
            "command" => {
                routes.push(Route::Command(string.ok_or_else(|| must_be("a string for the shell"))?.into()))
            }
            "webhook" => {
                let url = string.filter(|url| text::is_web_address(url));
                let url = url.ok_or_else(|| must_be("an address like https://ntfy.sh/TOPIC"))?;
                routes.push(Route::Webhook { url: url.into(), format: Format::guess(url) });
            }
            "desktop" => {
                let is_on = entry.value.as_bool().ok_or_else(|| must_be("true or false"))?;
                routes.extend(is_on.then_some(Route::Desktop));
            }
            "format" => format = Some((entry, word(entry)?)),
            "on" => on = topics(entry)?,
            "timeout" => {
                let length = entry.parse_with(units::length::deserialize).ok().filter(|it| !it.is_zero());
                timeout = length.ok_or_else(|| must_be("a length of time, like 30s"))?;
            }
            _ => return Err(entry.unknown(RECEIVER_KEYS)),
        }
    }
    let route = match (routes.pop(), format) {
        (None, _) if entries.iter().any(|entry| entry.key() == "desktop") => return Ok(None),
        (Some(route), None) if routes.is_empty() => route,
        (Some(Route::Webhook { url, .. }), Some((_, format))) if routes.is_empty() => {
            Route::Webhook { url, format }
        }
        (Some(_), Some((entry, _))) if routes.is_empty() => {
            return Err(entry.error("`format` is for a `webhook`"));
        }
        _ => {
            return Err(
                table.error("an [[alerts]] table takes exactly one of `command`, `webhook` and `desktop`")
            );
        }
    };
    Ok(Some(Receiver { place, route, on, timeout }))
}

fn topics(entry: &Node) -> Result<Vec<Topic>> {
    entry.items().unwrap_or_else(|| vec![entry.clone()]).iter().map(word).collect()
}

fn word<T: FromStr<Err = String>>(entry: &Node) -> Result<T> {
    let word = entry.value.as_str().unwrap_or_default();
    word.parse().map_err(|error| entry.error(format!("`{}`: {error}", entry.key())))
}
