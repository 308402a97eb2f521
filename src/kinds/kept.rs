//! The `[kept]` tables of a kind: the settings that a person can change in the CLI, and that a restart
//! keeps. `docs/reference/rules.md` explains each key.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Cli;
use super::flags::{CommandLine, Part};
use super::screen::Pattern;
use crate::model::{Screen, Spec};
use crate::policy::{InForce, Opening, Setting, Stated};

const VALUE: &str = "{value}";

/// Each by its name.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct KeptSettings(BTreeMap<String, Kept>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Kept {
    /// Patterns that capture its value from the rows around the input box.
    shown: Vec<Pattern>,
    /// A pattern for a row anywhere on the screen that tells of a change. The last one captures its value.
    announced: Pattern,
    /// The screen capitalises each word of the value.
    capitalised: bool,
    values: Vec<Value>,
    give: Option<Vec<String>>,
    /// The user's flags that `give` takes the place of,
    replaces: Vec<String>,
    /// and what is left behind for some of them.
    leaves: BTreeMap<String, String>,
    /// The value that grants least.
    least: Option<String>,
    /// Its first statement may already be of a change.
    always: bool,
    /// A resume takes it from the conversation, and needs no flag.
    in_conversation: bool,
}

/// A value that has rules of its own.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Value {
    is: String,
    #[serde(default)]
    shown: Pattern,
    give: Option<Vec<String>>,
    /// Flags with which the CLI would refuse to start.
    #[serde(default)]
    rules_out: Vec<String>,
    /// It holds the agent back, so a launch that cannot be given it gets the least of everything.
    #[serde(default)]
    restrains: bool,
}

/// The user's command, with the settings that were in force in place of its own.
pub struct Restored {
    pub command: Vec<String>,
    /// What a person has to be told.
    pub warning: Option<String>,
}

impl Kept {
    fn read(&self, rows: &str, screen: &Screen) -> Option<String> {
        if self.announced.is_given() {
            return screen.rows.iter().rev().find_map(|row| self.announced.capture(row)).map(String::from);
        }
        if let Some(value) = self.values.iter().find(|value| value.shown.matches(rows)) {
            return Some(value.is.clone());
        }
        let shown = self.shown.iter().find_map(|pattern| pattern.capture(rows))?;
        Some(if self.capitalised { without_initial_capitals(shown) } else { shown.into() })
    }

    fn rules_of(&self, setting: &Setting) -> Option<&Value> {
        self.values.iter().find(|value| value.is == setting.value())
    }

    /// Whether a person may have changed it unseen.
    fn is_unknown(&self, name: &str, in_force: &InForce, line: &CommandLine) -> bool {
        match in_force.get(name) {
            Some(setting) => setting.is_in_doubt(),
            // A program that states nothing and has no such flag may not have the setting at all.
            None => in_force.was_typed_at() && (!in_force.is_empty() || line.has_any(&self.replaces)),
        }
    }

    /// Takes the user's own flags out of the line, and returns the words that give the setting.
    fn replace(&self, setting: &Setting, line: &mut CommandLine, is_lowered: bool) -> Vec<String> {
        let rules = self.rules_of(setting);
        let give = rules.and_then(|rules| rules.give.as_ref()).or(self.give.as_ref());
        // An empty value stands for whatever the user's command gives.
        let is_needed = (self.always || setting.has_changed()) && !setting.value().is_empty();
        let Some(give) = give.filter(|_| is_needed) else { return Vec::new() };
        let left = self.leaves.iter().filter(|(flag, _)| !is_lowered && line.has_any(&[flag.to_string()]));
        let mut words: Vec<_> = left.map(|(_, word)| word.clone()).collect();
        words.extend(give.iter().map(|word| word.replace(VALUE, setting.value())));
        line.remove(&self.replaces);
        line.remove(rules.map_or(&[], |rules| &rules.rules_out));
        words
    }
}

fn without_initial_capitals(text: &str) -> String {
    let words = text.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let lower = |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_ascii_lowercase() + rest);
    words.map(|word| lower(word).unwrap_or_else(|| word.into())).collect()
}

impl KeptSettings {
    /// The settings that a screen shows. `rows` are those around its input box.
    pub fn shown(&self, rows: &str, screen: &Screen) -> Stated {
        self.0.iter().filter_map(|(name, kept)| Some((name.clone(), kept.read(rows, screen)?))).collect()
    }

    /// Forgets a restraint that only a resume would have kept, and says so.
    fn drop_restraint(&self, in_force: &mut InForce) -> Option<String> {
        let (name, value) = self.0.iter().find_map(|(name, kept)| {
            let value = kept.rules_of(in_force.get(name)?)?;
            (kept.in_conversation && value.restrains).then_some((name, value))
        })?;
        in_force.forget(name);
        Some(format!("a new conversation cannot be given the {name} `{}`", value.is))
    }

    /// Puts the least value in place of each that is unknown, or of all, and describes what it has put.
    fn lower(&self, in_force: &mut InForce, line: &CommandLine, all: bool) -> Vec<String> {
        let before = in_force.clone();
        let mut lowered = Vec::new();
        for (name, kept) in &self.0 {
            let Some(least) = &kept.least else { continue };
            let is_least = before.get(name).is_some_and(|setting| setting.value() == least);
            if !is_least && (all || kept.is_unknown(name, &before, line)) {
                in_force.impose(name, least);
                lowered.push(format!("{name} `{least}`"));
            }
        }
        lowered
    }
}

impl Restored {
    /// Settles which settings a launch is to have, in `in_force`, and makes the command that gives them.
    pub fn new(cli: &Cli, spec: &Spec, opening: &Opening, in_force: &mut InForce) -> Self {
        let table = &cli.described.kept;
        let mut line = cli.parse(&spec.command);
        let is_resume = matches!(opening, Opening::Resume { .. });
        let interactive = cli.adapter().filter(|_| !cli.is_headless(&spec.command));
        let unsaved = interactive.and_then(|adapter| adapter.recall_settings(in_force));
        let lost = unsaved.or(if is_resume { None } else { table.drop_restraint(in_force) });
        let lowered = table.lower(in_force, &line, lost.is_some());

        let (parts, mut words) = (line.parts.len(), Vec::new());
        for (name, kept) in table.0.iter().filter(|(_, it)| !(is_resume && it.in_conversation)) {
            if let Some(setting) = in_force.get(name) {
                words.extend(kept.replace(setting, &mut line, !lowered.is_empty()));
            }
        }
        let is_unchanged = words.is_empty() && line.parts.len() == parts;
        cli.described.flags.insert(&mut line, Part::flags(words));
        let command = if is_unchanged {
            spec.command.clone()
        } else {
            [line.program.clone(), line.arguments()].concat()
        };

        let why = lost.unwrap_or_else(|| "sheepdog could not see what it was last allowed to do".into());
        let warning = (!lowered.is_empty())
            .then(|| format!("{why}, so it comes back with less: {}", lowered.join(", ")));
        Self { command, warning }
    }
}
