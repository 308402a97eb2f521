//! The two settings files, and how their layers and the flags become an agent's settings.

mod document;
mod fleet;
mod project;
mod user;

use serde_json::Value;

pub use fleet::{FleetSettings, Login};
pub use project::{Project, ProjectAgent};
pub use user::{Config, DaemonSettings};

use crate::kinds;
use crate::model::{Kind, Probe, Restart, Settings, Spec};

/// Settings from one source, each of which is known to be valid.
#[derive(Clone, Debug, Default)]
pub struct Layer(Vec<(String, Value)>);

impl Layer {
    pub fn add(&mut self, key: &str, value: Value) -> Result<(), String> {
        let value = match (key, value) {
            ("keep", Value::String(rule)) => Value::from([rule]),
            ("probe" | "detach_key", Value::Bool(false)) => "off".into(),
            (_, value) => value,
        };
        Settings::default().set(key, value.clone())?;
        self.0.push((key.into(), value));
        Ok(())
    }

    /// Adds `KEY=VALUE`, reading the value as TOML, or else as a string.
    pub fn add_assignment(&mut self, assignment: &str) -> Result<(), String> {
        let (key, text) =
            assignment.split_once('=').ok_or_else(|| format!("{assignment:?} is not KEY=VALUE"))?;
        let as_toml = text.parse::<toml::Value>().ok().map(document::to_json);
        match as_toml.map(|value| self.add(key.trim(), value)) {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) => self.add(key.trim(), text.into()).map_err(|_| error),
            None => self.add(key.trim(), text.into()),
        }
    }

    pub fn apply_to(&self, settings: &mut Settings) {
        for (key, value) in &self.0 {
            settings.set(key, value.clone()).expect("a layer holds only what was accepted");
        }
    }

    /// The kind that it sets, if it sets one.
    pub fn kind(&self) -> Option<Kind> {
        let mut settings = Settings::default();
        self.apply_to(&mut settings);
        self.has("kind").then_some(settings.kind)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(held, _)| held == key)
    }
}

/// How an agent is being started, which some defaults depend on.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Background,
    Terminal,
    Pipes,
}

/// An agent's settings, from layers of which the later wins.
pub fn resolve(command: &[String], placement: Placement, layers: &[&Layer]) -> Settings {
    let mut settings = Settings::default();
    layers.iter().for_each(|layer| layer.apply_to(&mut settings));
    let is_unset = |key| !layers.iter().any(|layer| layer.has(key));
    if is_unset("kind") {
        settings.kind = Some(kinds::guess(command))
            .filter(|kind| !kinds::of(*kind).is_management(command))
            .unwrap_or(Kind::Generic);
    }
    let cli = kinds::of(settings.kind);
    if is_unset("terminal") {
        settings.terminal = placement != Placement::Pipes && !cli.is_headless(command);
    }
    if is_unset("restart") && !cli.converses() && placement != Placement::Background {
        settings.restart = Restart::Never;
    }
    if is_unset("busy_tool_timeout") && !is_unset("tool_timeout") {
        settings.busy_tool_timeout = settings.tool_timeout;
    }
    if is_unset("limit_wait") && placement == Placement::Pipes {
        settings.limit_wait = Some(std::time::Duration::from_mins(15));
    }
    if is_unset("probe") && cli.redraws() && settings.terminal && !cli.is_headless(command) {
        settings.probe = Probe::Redraw;
    }
    settings
}

/// The agent with its `fallback` for a command, if it has one. Says why, if that cannot take a task over.
pub fn fallback_of(spec: &Spec) -> Result<Option<Spec>, String> {
    let (command, first) = (spec.settings.fallback.clone(), kinds::of(spec.settings.kind).traits(spec));
    if command.is_empty() || !first.converses {
        return Ok(None);
    }
    let placement = if spec.settings.terminal { Placement::Background } else { Placement::Pipes };
    let Settings { kind, probe, .. } = resolve(&command, placement, &[]);
    let other = Spec { command, settings: Settings { kind, probe, ..spec.settings.clone() }, ..spec.clone() };
    let cli = kinds::of(kind);
    match cli.traits(&other) {
        traits if !traits.converses => {
            Err(format!("`fallback`: `{}` is not a CLI that sheepdog knows", other.command[0]))
        }
        _ if cli.is_headless(&other.command) != first.headless => {
            Err("`fallback`: it must be headless if the agent's command is, and only then".into())
        }
        traits if spec.settings.has_budget() && !traits.has_transcript => Err(
            "`fallback`: it keeps no transcript that sheepdog can read, so the budget could not be enforced"
                .into(),
        ),
        _ => Ok(Some(other)),
    }
}

/// What this system changes in the defaults of a person's agents. Any setting of theirs overrides it.
pub fn of_system() -> Layer {
    let mut layer = Layer::default();
    if !crate::sys::RESIZES_ARE_HEARD {
        layer.add_assignment("probe=off").expect("that is a setting");
    }
    layer
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn layer(assignments: &[&str]) -> Layer {
        let mut layer = Layer::default();
        assignments.iter().for_each(|assignment| layer.add_assignment(assignment).unwrap());
        layer
    }

    fn resolved(command: &str, placement: Placement, layers: &[&Layer]) -> Settings {
        resolve(&shlex::split(command).unwrap(), placement, layers)
    }

    #[test]
    fn a_value_is_toml_or_else_a_string() {
        let flags = layer(&["nudge=42", "backoff=2", "stop_timeout=1m", "keep=['a *']", "recover=false"]);
        let settings = resolved("x", Placement::Background, &[&flags]);
        assert_eq!(
            (settings.nudge.as_str(), settings.keep, settings.recover),
            ("42", vec!["a *".into()], false)
        );
        assert_eq!(
            (settings.backoff, settings.stop_timeout),
            (Duration::from_secs(2), Duration::from_secs(60))
        );
    }

    #[test]
    fn a_later_layer_wins() {
        let settings =
            resolved("x", Placement::Background, &[&layer(&["backoff=2", "nudge=a"]), &layer(&["nudge=b"])]);
        assert_eq!((settings.backoff.as_secs(), settings.nudge.as_str()), (2, "b"));
    }

    #[test]
    fn defaults_follow_the_command_and_how_it_is_started() {
        let summary = |command, placement| {
            let settings = resolved(command, placement, &[]);
            (settings.kind, settings.terminal, settings.restart, settings.probe)
        };
        use {Kind::Generic, Placement::*, Restart::*};
        let claude = Kind::named("claude");
        assert_eq!(summary("/bin/claude", Terminal), (claude, true, OnFailure, Probe::Redraw));
        assert_eq!(summary("env A=1 claude -p hi", Background), (claude, false, OnFailure, Probe::Off));
        assert_eq!(summary("claude mcp serve", Background), (Generic, true, OnFailure, Probe::Off));
        assert_eq!(summary("make", Pipes), (Generic, false, Never, Probe::Off));
    }
}
