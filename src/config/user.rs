//! `config.toml`: the user's defaults, the daemon's own settings, slots and receivers of alerts.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;

use super::document::{Document, Node};
use super::fleet::FleetTable;
use super::{FleetSettings, Layer};
use crate::alerts::{Format, Receiver, Route};
use crate::model::schema::{Length, Limit, OneOrMany, schemas};
use crate::model::{Name, Price, Settings, SlotSettings, Topic, text, units};
use crate::policy::{Moment, SharedSettings};
use crate::state::home::Home;

/// Each may take a thread while it is being tried.
const MOST_RECEIVERS: usize = 32;

// In this file, the comment on each field is its description in `sheepdog schema config`.
#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(title = "sheepdog's config.toml", default, deny_unknown_fields)]
pub struct Config {
    /// Settings for every agent, which a sheepdog.toml overrides.
    #[schemars(with = "Settings")]
    pub defaults: Layer,
    /// The daemon's own settings.
    pub daemon: DaemonSettings,
    /// Counted leases on something scarce, by name.
    pub slots: BTreeMap<Name, SlotSettings>,
    /// Where to tell a person, and about what.
    #[schemars(with = "Vec<ReceiverTable>")]
    pub alerts: Vec<Receiver>,
    /// What models cost, by their names. These go before the built-in prices.
    pub prices: BTreeMap<String, Price>,
    /// The NATS servers through which many machines are seen as one.
    #[schemars(with = "FleetTable")]
    pub fleet: Option<FleetSettings>,
}

#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(default, deny_unknown_fields)]
pub struct DaemonSettings {
    /// The wait before the first sweep for orphans.
    #[serde(with = "units::length")]
    #[schemars(with = "Length")]
    pub sweep_delay: Duration,
    /// The time between sweeps.
    #[serde(with = "units::limit")]
    #[schemars(with = "Limit")]
    pub sweep_interval: Option<Duration>,
    /// An orphan is reaped once it has been one for this long.
    #[serde(with = "units::optional")]
    #[schemars(with = "Length")]
    pub orphan_age: Option<Duration>,
    /// A subagent not heard of for this long has ended.
    #[serde(with = "units::limit")]
    #[schemars(with = "Limit")]
    pub subagent_stale: Option<Duration>,
    /// Older events are deleted.
    #[serde(with = "units::limit")]
    #[schemars(with = "Limit")]
    pub events_kept: Option<Duration>,
    /// HOST:PORT of the HTTP API and the web page.
    #[schemars(with = "String", pattern(r"^off$|.:\+?[0-9]+$"))]
    pub listen: Option<String>,
    /// Their address behind a tunnel or proxy, which alerts link to.
    #[schemars(with = "String", pattern("^off$|^https?://."))]
    pub public_url: Option<String>,
}

/// One receiver of alerts.
#[derive(Default, JsonSchema)]
#[schemars(deny_unknown_fields)]
#[schemars(extend("oneOf" = [{"required": ["command"]}, {"required": ["webhook"]}, {"required": ["desktop"]}]))]
struct ReceiverTable {
    /// A shell command, given the alert as one JSON line on stdin.
    command: Option<String>,
    /// A URL to post the alert to.
    #[schemars(pattern("^https?://."))]
    webhook: Option<String>,
    /// What the webhook expects. Unless set, it follows from the URL.
    format: Option<Format>,
    /// Show a notification on the desktop.
    desktop: Option<bool>,
    /// What to send.
    #[schemars(with = "OneOrMany<Topic>", default, extend("default" = Receiver::DEFAULT_TOPICS))]
    on: Option<Vec<Topic>>,
    /// The longest that one attempt may take.
    #[schemars(with = "Limit", default, extend("default" = Receiver::DEFAULT_TIMEOUT.as_secs()))]
    timeout: Option<Duration>,
}

schemas! {
    Format => {"enum": Format::ALL}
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

    /// Whether no receiver would hear that an agent needs a person.
    pub fn tells_nobody(&self) -> bool {
        !self.alerts.iter().any(|receiver| receiver.on.contains(&Topic::NeedsYou))
    }

    pub fn load(home: &Home) -> Result<Self> {
        let mut config = Self { alerts: Vec::from_iter(Receiver::of_desktop()), ..Self::default() };
        let Some(document) = Document::read(&home.config())? else { return Ok(config) };
        for section in document.root().children()? {
            match section.key() {
                "defaults" => config.defaults = section.layer()?,
                "daemon" => config.daemon = daemon(&section)?,
                "slots" => config.slots = section.children()?.iter().map(slot).collect::<Result<_>>()?,
                "alerts" => config.alerts = receivers(&section)?,
                "prices" => config.prices = section.children()?.iter().map(price).collect::<Result<_>>()?,
                "fleet" => config.fleet = Some(FleetSettings::read(&section, &document.path)?),
                "agents" => return Err(section.error("agents belong in a sheepdog.toml")),
                _ => return Err(section.unknown_in::<Self>()),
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
            _ => return Err(entry.unknown_in::<DaemonSettings>()),
        }
    }
    Ok(settings)
}

fn price(section: &Node) -> Result<(String, Price)> {
    let price = Some(section.parse()?).filter(Price::is_sound);
    let mistake = || section.error(format!("`{}`: a price is from 0 to 1,000,000 dollars", section.key()));
    Ok((section.key().into(), price.ok_or_else(mistake)?))
}

fn slot(section: &Node) -> Result<(Name, SlotSettings)> {
    let name = section.key().parse().map_err(|error| section.error(error))?;
    let mut settings = SlotSettings::default();
    for entry in section.children()? {
        match entry.key() {
            "capacity" => settings.capacity = entry.parse()?,
            "subagent_types" => settings.subagent_types = entry.parse()?,
            _ => return Err(entry.unknown_in::<SlotSettings>()),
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
fn receiver(section: &Node, place: usize) -> Result<Option<Receiver>> {
    let mut table = ReceiverTable::default();
    let entries = section.children()?;
    for entry in &entries {
        let must_be = |what: &str| entry.error(format!("`{}` must be {what}", entry.key()));
        let string = entry.value.as_str().map(str::trim).filter(|string| !string.is_empty());
        match entry.key() {
            "command" => {
                table.command = Some(string.ok_or_else(|| must_be("a string for the shell"))?.into())
            }
            "webhook" => {
                let url = string.filter(|url| text::is_web_address(url));
                table.webhook =
                    Some(url.ok_or_else(|| must_be("an address like https://ntfy.sh/TOPIC"))?.into());
            }
            "desktop" => table.desktop = Some(entry.value.as_bool().ok_or_else(|| must_be("true or false"))?),
            "format" => table.format = Some(word(entry)?),
            "on" => table.on = Some(topics(entry)?),
            "timeout" => {
                let length = entry.parse_with(units::length::deserialize).ok().filter(|it| !it.is_zero());
                table.timeout = Some(length.ok_or_else(|| must_be("a length of time, like 30s"))?);
            }
            _ => return Err(entry.unknown_in::<ReceiverTable>()),
        }
    }
    let route = match (table.command, table.webhook, table.desktop) {
        (None, None, Some(false)) => return Ok(None),
        (None, None, Some(true)) => Route::Desktop,
        (Some(command), None, None | Some(false)) => Route::Command(command),
        (None, Some(url), None | Some(false)) => {
            Route::Webhook { format: table.format.unwrap_or_else(|| Format::guess(&url)), url }
        }
        _ => {
            return Err(
                section.error("an [[alerts]] table takes exactly one of `command`, `webhook` and `desktop`")
            );
        }
    };
    if !matches!(route, Route::Webhook { .. })
        && let Some(format) = entries.iter().find(|entry| entry.key() == "format")
    {
        return Err(format.error("`format` is for a `webhook`"));
    }
    let on = table.on.unwrap_or_else(|| Receiver::DEFAULT_TOPICS.to_vec());
    Ok(Some(Receiver { place, route, on, timeout: table.timeout.unwrap_or(Receiver::DEFAULT_TIMEOUT) }))
}

fn topics(entry: &Node) -> Result<Vec<Topic>> {
    entry.items().unwrap_or_else(|| vec![entry.clone()]).iter().map(word).collect()
}

fn word<T: FromStr<Err = String>>(entry: &Node) -> Result<T> {
    let word = entry.value.as_str().unwrap_or_default();
    word.parse().map_err(|error| entry.error(format!("`{}`: {error}", entry.key())))
}
