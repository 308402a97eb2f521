//! How one agent is supervised. `docs/reference/settings.md` describes each setting.

use std::fmt;
use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::schema::{Bytes, Count, Dollars, Length, Limit, OneOrMany, Period, TimeOfDay, Tokens};
use super::units::{bytes, count, dollars, length, limit, line, period, time_of_day, tokens};
use super::{Kind, task, text, words};

/// It is typed as one line, and is a part of the prompt of a fresh start.
const LONGEST_NUDGE: usize = 10_000;

words! {
    /// Which ends of a run call for another.
    Restart {
        Never = "never",
        OnFailure = "on-failure",
        Always = "always",
    }
}

words! {
    /// What becomes of an agent whose terminal goes away without a detach.
    LostTerminal {
        Close = "close",
        Keep = "keep",
    }
}

// The comment on each field is its description in `sheepdog schema`, which editors show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Settings {
    /// Which CLI it is, built in or described by you. Unless set, it follows from the command's name.
    pub kind: Kind,
    /// A terminal, or else pipes. Unless set, a headless command and a `run` without a terminal get pipes.
    pub terminal: bool,
    /// Which ends of a run call for another. Unless set, `run` never restarts a generic agent.
    pub restart: Restart,
    /// One restart more than this within restart_window makes the agent failed.
    #[serde(with = "count")]
    #[schemars(with = "Count")]
    pub restart_limit: Option<u32>,
    /// The time over which restarts are counted.
    #[serde(with = "period")]
    #[schemars(with = "Period")]
    pub restart_window: Duration,
    /// The wait before the second restart in a window. It doubles with each after that.
    #[serde(with = "length")]
    #[schemars(with = "Length")]
    pub backoff: Duration,
    /// The longest wait between restarts.
    #[serde(with = "length")]
    #[schemars(with = "Length")]
    pub backoff_max: Duration,
    /// If false, sheepdog saves evidence and alerts, but applies no remedy.
    pub recover: bool,
    /// If true, its processes may answer dialogs, type through attach and read the token.
    pub may_answer: bool,
    /// A start that takes longer gets evidence and an alert.
    #[serde(with = "limit")]
    #[schemars(with = "Limit")]
    pub start_timeout: Option<Duration>,
    /// The grace between TERM and KILL.
    #[serde(with = "length")]
    #[schemars(with = "Length")]
    pub stop_timeout: Duration,
    /// Waiting this long on the model, with no progress, is a stall.
    #[serde(with = "limit")]
    #[schemars(with = "Limit")]
    pub thinking_timeout: Option<Duration>,
    /// Compacting for this long is a stall.
    #[serde(with = "limit")]
    #[schemars(with = "Limit")]
    pub compact_timeout: Option<Duration>,
    /// A tool that has run for this long gets evidence and an alert.
    #[serde(with = "limit")]
    #[schemars(with = "Limit")]
    pub tool_warn: Option<Duration>,
    /// A tool that has run for this long is a stall.
    #[serde(with = "limit")]
    #[schemars(with = "Limit")]
    pub tool_timeout: Option<Duration>,
    /// The same for a tool whose processes are visibly at work. Unless set, it follows a tool_timeout of yours.
    #[serde(with = "limit")]
    #[schemars(with = "Limit")]
    pub busy_tool_timeout: Option<Duration>,
    /// For a generic agent, this long with no output is a stall.
    #[serde(with = "limit")]
    #[schemars(with = "Limit")]
    pub silence_timeout: Option<Duration>,
    /// Ends the agent after this long, across restarts: as failed, unless it had finished.
    #[serde(with = "limit")]
    #[schemars(with = "Limit")]
    pub max_runtime: Option<Duration>,
    /// A shell command that exits 0 once the task is done. If it fails, the agent gets another round.
    #[serde(with = "line")]
    #[schemars(with = "String", pattern(r"\S"))]
    pub done_when: Option<String>,
    /// A check that takes longer is ended, and has failed.
    #[serde(with = "limit")]
    #[schemars(with = "Limit")]
    pub done_timeout: Option<Duration>,
    /// The most turns that a task gets.
    pub done_rounds: NonZeroU32,
    /// After this long with no answer, a dialog is declined, or the agent is told to decide for itself.
    #[serde(with = "limit")]
    #[schemars(with = "Limit")]
    pub answer_timeout: Option<Duration>,
    /// Ends the agent as failed at this many tokens, across restarts, subagents and tasks. Cache reads are free.
    #[serde(with = "tokens")]
    #[schemars(with = "Tokens")]
    pub max_tokens: Option<u64>,
    /// The same for its cost, in US dollars.
    #[serde(with = "dollars")]
    #[schemars(with = "Dollars")]
    pub max_cost: Option<f64>,
    /// At the next such time of day, the agent is stopped once its turn is over.
    #[serde(with = "time_of_day")]
    #[schemars(with = "TimeOfDay")]
    pub stop_at: Option<jiff::civil::Time>,
    /// A command that takes a task over at a long usage limit: a list of words, or one string of them.
    #[serde(with = "command")]
    #[schemars(with = "OneOrMany<String>")]
    pub fallback: Vec<String>,
    /// If true, the machine does not sleep for idleness while the agent works or waits for a usage limit.
    pub keep_awake: bool,
    /// An agent whose processes hold more is restarted when idle, or at once at 1.5 times as much.
    #[serde(with = "bytes")]
    #[schemars(with = "Bytes")]
    pub max_memory: Option<u64>,
    /// The longest wait for a usage limit to reset. Unless set, a `run` on pipes waits 15m.
    #[serde(with = "super::units::optional")]
    #[schemars(with = "Length")]
    pub limit_wait: Option<Duration>,
    /// The wait after a usage limit resets for a CLI that continues by itself, before it is nudged.
    #[serde(with = "length")]
    #[schemars(with = "Length")]
    pub limit_grace: Duration,
    /// This many repeats of the same tool calls, with the same results, are a loop.
    #[serde(with = "count")]
    #[schemars(with = "Count")]
    pub loop_repeats: Option<u32>,
    /// How to ask whether it is alive. Unless set, a known CLI on a terminal gets redraw.
    pub probe: Probe,
    /// The least time between the starts of two probes.
    #[serde(with = "period")]
    #[schemars(with = "Period")]
    pub probe_interval: Duration,
    /// A probe with no answer in this time is missed.
    #[serde(with = "period")]
    #[schemars(with = "Period")]
    pub probe_timeout: Duration,
    /// Save a dump at this many missed probes in a row.
    pub dump_after: NonZeroU32,
    /// Kill and restart at this many missed probes in a row.
    pub kill_after: NonZeroU32,
    /// After a forced kill there is no other for this long.
    #[serde(with = "length")]
    #[schemars(with = "Length")]
    pub kill_cooldown: Duration,
    /// How many evidence folders to keep. Those with a dump and without are counted apart.
    pub evidence_kept: NonZeroU32,
    /// The log drops its older half at this size.
    #[serde(with = "bytes")]
    #[schemars(with = "Bytes")]
    pub log_limit: Option<u64>,
    /// What is typed to make it go on, and the prompt of a resumed turn.
    #[schemars(pattern(r"\S"))]
    pub nudge: String,
    /// Nothing is typed for this long after a person has typed.
    #[serde(with = "length")]
    #[schemars(with = "Length")]
    pub typing_quiet: Duration,
    /// What becomes of an agent whose terminal goes away without a detach.
    pub on_lost_terminal: LostTerminal,
    /// Patterns with * and ?, on the whole command line, for processes that may outlive the run.
    #[schemars(with = "OneOrMany<String>")]
    pub keep: Vec<String>,
    /// The key that detaches a terminal.
    pub detach_key: DetachKey,
}

impl Default for Settings {
    fn default() -> Self {
        let (seconds, minutes) = (Duration::from_secs, Duration::from_mins);
        Self {
            kind: Kind::Generic,
            terminal: true,
            restart: Restart::OnFailure,
            restart_limit: Some(5),
            restart_window: minutes(15),
            backoff: seconds(1),
            backoff_max: minutes(5),
            recover: true,
            may_answer: false,
            start_timeout: Some(minutes(2)),
            stop_timeout: seconds(10),
            thinking_timeout: Some(minutes(6)),
            compact_timeout: Some(minutes(15)),
            tool_warn: Some(minutes(10)),
            tool_timeout: Some(minutes(60)),
            busy_tool_timeout: Some(Duration::from_hours(4)),
            silence_timeout: None,
            max_runtime: None,
            fallback: Vec::new(),
            done_when: None,
            done_timeout: Some(minutes(30)),
            done_rounds: const { NonZeroU32::new(5).unwrap() },
            answer_timeout: None,
            max_tokens: None,
            max_cost: None,
            stop_at: None,
            keep_awake: true,
            max_memory: None,
            limit_wait: None,
            limit_grace: minutes(3),
            loop_repeats: Some(5),
            probe: Probe::Off,
            probe_interval: seconds(10),
            probe_timeout: seconds(30),
            dump_after: const { NonZeroU32::new(2).unwrap() },
            kill_after: const { NonZeroU32::new(3).unwrap() },
            kill_cooldown: minutes(5),
            evidence_kept: const { NonZeroU32::new(5).unwrap() },
            log_limit: Some(32 << 20),
            nudge: "Your last turn was cut short. Check what is already done, then go on with the task."
                .into(),
            typing_quiet: minutes(1),
            on_lost_terminal: LostTerminal::Close,
            keep: Vec::new(),
            detach_key: DetachKey(Some(b'\\')),
        }
    }
}

impl Settings {
    /// Changes one setting by name. The error names the key and says what is wrong.
    pub fn set(&mut self, key: &str, value: Value) -> Result<(), String> {
        let mut table = self.to_table();
        let Some(entry) = table.get_mut(key) else {
            return Err(match key {
                "command" | "dir" | "prompt" | "tasks" | "env" => format!(
                    "`{key}` is not a setting: give it under [agents.NAME] in sheepdog.toml, or through the command line"
                ),
                _ => text::unknown_key(key, table.keys().map(String::as_str)),
            });
        };
        *entry = value;
        let changed: Self = serde_json::from_value(table.into())
            .map_err(|error| format!("`{key}`: {}", text::in_plain_words(&error)))?;
        if text::one_line(&changed.nudge).is_empty() {
            return Err("`nudge`: it cannot be empty".into());
        }
        if changed.nudge.len() > LONGEST_NUDGE {
            return Err("`nudge`: it is over 10,000 bytes".into());
        }
        if changed.loop_repeats.is_some_and(|repeats| !(2..=100).contains(&repeats)) {
            return Err("`loop_repeats`: expected 2 to 100, or `off`".into());
        }
        changed.done_when.as_deref().map_or(Ok(()), task::validate_check)?;
        *self = changed;
        Ok(())
    }

    pub fn has_budget(&self) -> bool {
        self.max_tokens.is_some() || self.max_cost.is_some()
    }

    pub fn to_table(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(table)) => table,
            _ => unreachable!("settings are a table of plain values"),
        }
    }
}

/// A `[slots.NAME]` section.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(default, deny_unknown_fields)]
pub struct SlotSettings {
    /// How many may hold it at once.
    pub capacity: NonZeroU32,
    /// The types of subagent that take it.
    pub subagent_types: Vec<String>,
}

impl Default for SlotSettings {
    fn default() -> Self {
        Self { capacity: NonZeroU32::MIN, subagent_types: Vec::new() }
    }
}

/// How sheepdog asks an agent whether it is alive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Probe {
    Off,
    /// Resize its terminal and expect output.
    Redraw,
    /// It sends `sd_notify` pings by itself.
    Watchdog,
    /// A shell command that must exit 0.
    Exec(String),
    /// A URL that must answer with a status under 400.
    Http(String),
    /// A `HOST:PORT` that must accept a connection.
    Tcp(String),
}

impl TryFrom<String> for Probe {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once(':').unwrap_or((&text, "")) {
            ("off", "") => Ok(Self::Off),
            ("redraw", "") => Ok(Self::Redraw),
            ("watchdog", "") => Ok(Self::Watchdog),
            ("exec", command) if !command.trim().is_empty() => Ok(Self::Exec(command.into())),
            ("tcp", address) if text::is_host_and_port(address) => Ok(Self::Tcp(address.into())),
            _ if text::is_web_address(&text) => Ok(Self::Http(text)),
            _ => Err(format!(
                "{text:?} is not off, redraw, watchdog, exec:COMMAND, http://URL or tcp:HOST:PORT"
            )),
        }
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Off => write!(f, "off"),
            Self::Redraw => write!(f, "redraw"),
            Self::Watchdog => write!(f, "watchdog"),
            Self::Exec(command) => write!(f, "exec:{command}"),
            Self::Http(url) => write!(f, "{url}"),
            Self::Tcp(address) => write!(f, "tcp:{address}"),
        }
    }
}

impl From<Probe> for String {
    fn from(probe: Probe) -> Self {
        probe.to_string()
    }
}

/// The key that, with Ctrl, detaches a terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DetachKey(pub Option<u8>);

impl TryFrom<String> for DetachKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        match lower.strip_prefix("ctrl-").or(lower.strip_prefix("ctrl+")).map(str::as_bytes) {
            _ if lower == "off" => Ok(Self(None)),
            Some([b'i' | b'j' | b'm']) => Err(format!("{text} is the same key as Tab or Enter")),
            Some(&[key @ (b'a'..=b'z' | b'\\' | b']' | b'^' | b'_')]) => Ok(Self(Some(key))),
            _ => Err(format!("{text:?} is not off, or ctrl- followed by a letter or one of \\ ] ^ _")),
        }
    }
}

impl From<DetachKey> for String {
    fn from(key: DetachKey) -> Self {
        key.0.map_or("off".into(), |key| format!("ctrl-{}", key as char))
    }
}

/// A command, as a list of words or as one string with a shell's quotes. `off` is none.
mod command {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a command, as a list of words or one string")]
    enum Written {
        Words(Vec<String>),
        Line(String),
    }

    pub fn serialize<S: Serializer>(words: &[String], serializer: S) -> Result<S::Ok, S::Error> {
        words.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
        match Written::deserialize(deserializer)? {
            Written::Words(words) => Ok(words),
            Written::Line(line) if line == "off" => Ok(Vec::new()),
            Written::Line(line) => shlex::split(&line).ok_or_else(|| Error::custom("a quote is not closed")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn complaint(key: &str, value: Value) -> String {
        Settings::default().set(key, value).unwrap_err()
    }

    #[test]
    fn a_misspelt_key_names_the_nearest() {
        assert!(complaint("thinking_timout", json!(1)).ends_with("`thinking_timeout`"));
    }

    #[test]
    fn a_bad_value_names_its_key_and_what_would_do() {
        assert_eq!(
            complaint("tool_timeout", json!(0)),
            "`tool_timeout`: it must be more than zero; `off` disables it"
        );
        assert!(complaint("restart", json!("sometimes")).contains("`on-failure`"));
        assert!(complaint("kill_after", json!(0)).contains("1 or more"));
        assert!(complaint("probe", json!("tcp:localhost")).contains("tcp:HOST:PORT"));
    }

    #[test]
    fn off_disables_and_survives_later_changes() {
        let mut settings = Settings::default();
        settings.set("tool_timeout", json!("off")).unwrap();
        settings.set("backoff", json!("250ms")).unwrap();
        assert_eq!((settings.tool_timeout, settings.backoff), (None, Duration::from_millis(250)));
    }
}
