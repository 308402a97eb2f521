//! `schema`: the two settings files as JSON Schema, for editors and linters.
//!
//! It never refuses what the parser accepts. It is looser where a pattern cannot say as much.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::cli::Context;
use crate::cli::args::SettingsFile;
use crate::config::{DaemonSettings, FleetSettings};
use crate::model::{LostTerminal, Restart, Settings, Topic, units};

const NAME: &str = "^[A-Za-z0-9_-]{1,64}$";
const OFF: &str = "[Oo][Ff][Ff]";

/// What a value may be. Each but the last few is named for its reader in `model::units`.
#[derive(Clone, Copy)]
enum Shape {
    Length,
    Limit,
    Period,
    Count,
    Bytes,
    AtLeastOne,
    Switch,
    Other(fn() -> Value),
}

use Shape::*;

#[rustfmt::skip]
const AGENT_SETTINGS: &[(&str, Shape, &str)] = &[
    ("kind", Other(kind), "Which CLI it is, built in or described by you. Unless set, it follows from the command's name."),
    ("terminal", Switch, "A terminal, or else pipes. Unless set, a headless command and a `run` without a terminal get pipes."),
    ("restart", Other(|| json!({"enum": Restart::ALL})), "Which ends of a run call for another. Unless set, `run` never restarts a generic agent."),
    ("restart_limit", Count, "One restart more than this within restart_window makes the agent failed."),
    ("restart_window", Period, "The time over which restarts are counted."),
    ("backoff", Length, "The wait before the second restart in a window. It doubles with each after that."),
    ("backoff_max", Length, "The longest wait between restarts."),
    ("recover", Switch, "If false, sheepdog saves evidence and alerts, but applies no remedy."),
    ("may_answer", Switch, "If true, its processes may answer dialogs, type through attach and read the token."),
    ("start_timeout", Limit, "A start that takes longer gets evidence and an alert."),
    ("stop_timeout", Length, "The grace between TERM and KILL."),
    ("thinking_timeout", Limit, "Waiting this long on the model, with no progress, is a stall."),
    ("compact_timeout", Limit, "Compacting for this long is a stall."),
    ("tool_warn", Limit, "A tool that has run for this long gets evidence and an alert."),
    ("tool_timeout", Limit, "A tool that has run for this long is a stall."),
    ("silence_timeout", Limit, "For a generic agent, this long with no output is a stall."),
    ("max_runtime", Limit, "Ends the agent as failed after this long, across restarts."),
    ("max_memory", Bytes, "An agent whose processes hold more is restarted when idle, or at once at 1.5 times as much."),
    ("limit_wait", Length, "The longest wait for a usage limit to reset. Unless set, a `run` on pipes waits 15m."),
    ("limit_grace", Length, "The wait after a usage limit resets for a CLI that continues by itself, before it is nudged."),
    ("loop_repeats", Count, "This many repeats of the same tool calls, with the same results, are a loop."),
    ("probe", Other(probe), "How to ask whether it is alive. Unless set, a known CLI on a terminal gets redraw."),
    ("probe_interval", Period, "The least time between the starts of two probes."),
    ("probe_timeout", Period, "A probe with no answer in this time is missed."),
    ("dump_after", AtLeastOne, "Save a dump at this many missed probes in a row."),
    ("kill_after", AtLeastOne, "Kill and restart at this many missed probes in a row."),
    ("kill_cooldown", Length, "After a forced kill there is no other for this long."),
    ("evidence_kept", AtLeastOne, "How many evidence folders to keep. Those with a dump and without are counted apart."),
    ("log_limit", Bytes, "The log drops its older half at this size."),
    ("nudge", Other(|| json!({"type": "string", "pattern": r"\S"})), "What is typed to make it go on, and the prompt of a resumed turn."),
    ("typing_quiet", Length, "Nothing is typed for this long after a person has typed."),
    ("on_lost_terminal", Other(|| json!({"enum": LostTerminal::ALL})), "What becomes of an agent whose terminal goes away without a detach."),
    ("keep", Other(|| json!({"anyOf": [strings(), {"type": "string"}]})), "Patterns with * and ?, on the whole command line, for processes that may outlive the run."),
    ("detach_key", Other(detach_key), "The key that detaches a terminal."),
];

pub fn schema(cx: &Context, file: SettingsFile) -> Result<u8> {
    let (title, mut schema) = match file {
        SettingsFile::Project => ("sheepdog.toml", project()),
        SettingsFile::Config => ("sheepdog's config.toml", config()),
    };
    // The newest draft that editors of TOML know.
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = title.into();
    cx.out.show(&schema, |schema| format!("{schema:#}"))?;
    Ok(0)
}

fn project() -> Value {
    let command = json!({"anyOf": [{"type": "string", "pattern": r"\S"}, with(strings(), "minItems", 1)]});
    let variables =
        json!({"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}});
    let launch = [
        entry("command", command, "What to run: a list of words, or one string for the shell."),
        entry("dir", json!({"type": "string"}), "Where it runs, relative to this file."),
        entry("prompt", json!({"type": "string"}), "The task to start it on."),
        entry("env", variables, "Variables to add to the environment of the command that starts it."),
    ];
    let agent = with(table(agent_settings().chain(launch)), "required", ["command"]);
    table([
        entry(
            "prefix",
            json!({"type": "string", "pattern": NAME}),
            "Goes before each agent's name, with a dash.",
        ),
        entry("defaults", table(agent_settings()), "Settings for every agent in this file."),
        entry("agents", by_name(agent), "The agents, by name."),
    ])
}

fn config() -> Value {
    let slot = table([
        entry("capacity", with(AtLeastOne.schema(), "default", 1), "How many may hold it at once."),
        entry("subagent_types", strings(), "The types of subagent that take it."),
    ]);
    table([
        entry(
            "defaults",
            table(agent_settings()),
            "Settings for every agent, which a sheepdog.toml overrides.",
        ),
        entry("daemon", daemon(), "The daemon's own settings."),
        entry("slots", by_name(slot), "Counted leases on something scarce, by name."),
        entry(
            "alerts",
            json!({"type": "array", "items": alert()}),
            "Where to tell a person, and about what.",
        ),
        entry("fleet", fleet(), "The NATS servers through which many machines are seen as one."),
    ])
}

fn daemon() -> Value {
    let usual = DaemonSettings::default();
    let length = |shape: Shape, default: Option<Duration>| {
        with(shape.schema(), "default", default.map_or("off".into(), units::show_length))
    };
    let text = |pattern| json!({"type": "string", "pattern": format!("^off$|{pattern}"), "default": "off"});
    table([
        entry(
            "sweep_delay",
            length(Length, Some(usual.sweep_delay)),
            "The wait before the first sweep for orphans.",
        ),
        entry("sweep_interval", length(Limit, usual.sweep_interval), "The time between sweeps."),
        entry(
            "orphan_age",
            length(Length, usual.orphan_age),
            "An orphan is reaped once it has been one for this long.",
        ),
        entry(
            "subagent_stale",
            length(Limit, usual.subagent_stale),
            "A subagent not heard of for this long has ended.",
        ),
        entry("events_kept", length(Limit, usual.events_kept), "Older events are deleted."),
        entry("listen", text(r".:\+?[0-9]+$"), "HOST:PORT of the HTTP API and the web page."),
        entry(
            "public_url",
            text("^https?://."),
            "Their address behind a tunnel or proxy, which alerts link to.",
        ),
    ])
}

fn fleet() -> Value {
    let server = json!({"type": "string", "pattern": "^[^@]+$", "examples": ["nats://10.0.0.1:4222"]});
    let servers =
        json!({"anyOf": [{"type": "array", "items": server, "minItems": 1, "maxItems": 16}, server]});
    let file = |key, description| entry(key, json!({"type": "string", "minLength": 1}), description);
    let silence = units::show_length(FleetSettings::UNREACHABLE_AFTER);
    let fleet = table([
        entry("servers", servers, "Each as nats://HOST:PORT or tls://HOST:PORT."),
        entry(
            "host",
            json!({"type": "string", "pattern": NAME}),
            "This machine's name. Without one it only looks.",
        ),
        file("credentials", "A NATS credentials file."),
        file("token_file", "A file that holds a token."),
        entry("user", json!({"type": "string"}), "The user whose password is in password_file."),
        file("password_file", "A file that holds the user's password."),
        file("tls_ca", "The authority that signed the servers' certificates, in place of the system's."),
        file("tls_cert", "This machine's certificate."),
        file("tls_key", "The key of tls_cert."),
        entry(
            "replicas",
            json!({"type": "integer", "minimum": 1, "maximum": 5}),
            "How many servers keep a stream that this machine makes. Unless set, 3 with three or more servers, or else 1.",
        ),
        entry(
            "share_text",
            with(Switch.schema(), "default", false),
            "Also publish a line of each question, command, message and reason.",
        ),
        entry(
            "unreachable_after",
            with(Period.schema(), "default", silence),
            "This machine is unreachable after this long a silence.",
        ),
    ]);
    with(fleet, "required", ["servers"])
}

fn alert() -> Value {
    let topics = json!({"type": "array", "items": {"enum": Topic::ALL}, "default": ["needs_you", "failed", "incident"]});
    let formats = json!({"enum": ["json", "slack", "discord", "ntfy"], "default": "json"});
    let alert = table([
        entry(
            "command",
            json!({"type": "string"}),
            "A shell command, given the alert as one JSON line on stdin.",
        ),
        entry("webhook", json!({"type": "string", "pattern": "^https?://."}), "A URL to post the alert to."),
        entry("format", formats, "What the webhook expects."),
        entry("desktop", Switch.schema(), "Show a notification on the desktop."),
        entry("on", topics, "What to send."),
    ]);
    with(alert, "oneOf", ["command", "webhook", "desktop"].map(|key| json!({"required": [key]})))
}

/// Those that this release has.
fn agent_settings() -> impl Iterator<Item = (String, Value)> {
    let defaults = Settings::default().to_table();
    AGENT_SETTINGS.iter().filter_map(move |(key, shape, description)| {
        let default = shape.as_written(defaults.get(*key)?);
        Some(entry(key, with(shape.schema(), "default", default), description))
    })
}

impl Shape {
    fn schema(self) -> Value {
        let length = json!({"type": "string", "pattern": r"^\s*\+?([0-9.]|[Pp][Tt]?[0-9])", "examples": ["90s", "1h30m"]});
        let or_off = |number: Value, text: Value| json!({"anyOf": [number, text, off()]});
        match self {
            Length => or_off(json!({"type": "number", "minimum": 0}), length),
            Limit => or_off(json!({"type": "number", "exclusiveMinimum": 0}), length),
            Period => json!({"anyOf": [{"type": "number", "minimum": 0.01}, length]}),
            Count => or_off(
                json!({"type": "integer", "minimum": 0}),
                json!({"type": "string", "pattern": r"^\+?[0-9]+$"}),
            ),
            Bytes => or_off(
                json!({"type": "number", "minimum": 1024}),
                json!({"type": "string", "pattern": r"^\+?[0-9.]+\s*[A-Za-z]*$", "examples": ["512MiB", "4GiB"]}),
            ),
            AtLeastOne => json!({"type": "integer", "minimum": 1}),
            Switch => json!({"type": "boolean"}),
            Other(schema) => schema(),
        }
    }

    /// A stored value, as a person would write it.
    fn as_written(self, value: &Value) -> Value {
        match (self, value.as_f64()) {
            _ if value.is_null() => "off".into(),
            (Length | Limit | Period, Some(seconds)) => {
                units::show_length(Duration::from_secs_f64(seconds)).into()
            }
            (Bytes, Some(bytes)) if bytes % f64::from(1 << 20) == 0. => {
                format!("{}MiB", bytes as u64 >> 20).into()
            }
            _ => value.clone(),
        }
    }
}

fn off() -> Value {
    json!({"anyOf": [{"const": false}, {"type": "string", "pattern": format!("^{OFF}$"), "examples": ["off"]}]})
}

fn kind() -> Value {
    json!({"type": "string", "pattern": NAME, "examples": crate::kinds::built_in().collect::<Vec<_>>()})
}

fn probe() -> Value {
    let pattern = r"^(off|redraw|watchdog):?$|^exec:\s*\S|^https?://.|^tcp:.+:\+?[0-9]+$";
    let examples =
        ["off", "redraw", "watchdog", "exec:./healthy", "http://127.0.0.1:8000/", "tcp:127.0.0.1:8000"];
    json!({"anyOf": [{"type": "string", "pattern": pattern, "examples": examples}, {"const": false}]})
}

fn detach_key() -> Value {
    let pattern = r"^[Cc][Tt][Rr][Ll][-+][A-HKLN-Za-hkln-z\\\]^_]$";
    json!({"anyOf": [{"type": "string", "pattern": pattern, "examples": ["ctrl-]"]}, off()]})
}

fn strings() -> Value {
    json!({"type": "array", "items": {"type": "string"}})
}

fn entry(key: &str, schema: Value, description: &str) -> (String, Value) {
    (key.into(), with(schema, "description", description))
}

fn table(entries: impl IntoIterator<Item = (String, Value)>) -> Value {
    json!({"type": "object", "properties": Map::from_iter(entries), "additionalProperties": false})
}

fn by_name(each: Value) -> Value {
    json!({"type": "object", "propertyNames": {"pattern": NAME}, "additionalProperties": each})
}

fn with(mut schema: Value, key: &str, value: impl serde::Serialize) -> Value {
    schema[key] = json!(value);
    schema
}
