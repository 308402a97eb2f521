//! The CLI's own settings that can be changed while it runs, such as its permission mode and its model.
//!
//! The policy knows them only by name. A kind says how each is shown, and how a launch is given it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::life::Step;
use super::run::Run;
use super::{Agent, CliEvent, Moment};
use crate::model::{Fact, Topic};

/// A CLI may show its defaults for this long before it shows what it has restored.
const RESTORING: Duration = Duration::from_secs(10);

/// What a key has changed on the screen reaches the daemon within this long.
const SHOWING: Duration = Duration::from_secs(1);

/// Values by the name of their setting.
pub type Stated = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InForce {
    settings: BTreeMap<String, Setting>,
    /// A person has typed at the latest run, and so may have changed what it never stated.
    was_typed_at: bool,
    /// Where the CLI records its conversation.
    transcript: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    value: String,
    /// It may differ from what the user's own command gives.
    has_changed: bool,
    standing: Standing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Standing {
    /// The CLI has stated it since a person last typed.
    Stated,
    /// A person has typed since, and may have changed it.
    InDoubt,
    /// A new run was launched to have it, and has yet to show it.
    Expected,
    /// The new run shows another value.
    Contradicted { shown: String, since: Moment },
}

impl Setting {
    pub fn value(&self) -> &str {
        &self.value
    }

    pub fn has_changed(&self) -> bool {
        self.has_changed
    }

    pub fn is_in_doubt(&self) -> bool {
        self.standing == Standing::InDoubt
    }
}

impl InForce {
    pub fn get(&self, name: &str) -> Option<&Setting> {
        self.settings.get(name)
    }

    pub fn is_empty(&self) -> bool {
        self.settings.is_empty()
    }

    pub fn was_typed_at(&self) -> bool {
        self.was_typed_at
    }

    pub fn transcript(&self) -> Option<&Path> {
        self.transcript.as_deref()
    }

    /// Takes a value that is sure and exact: from a hook, from the transcript, or given to a launch.
    pub fn state(&mut self, name: &str, value: &str) {
        let has_changed =
            self.get(name).map_or(self.was_typed_at, |known| known.has_changed || known.value != value);
        self.settings
            .insert(name.into(), Setting { value: value.into(), has_changed, standing: Standing::Stated });
    }

    /// Takes a value that the next launch must be given, whatever the user's command says.
    pub fn impose(&mut self, name: &str, value: &str) {
        let setting = Setting { value: value.into(), has_changed: true, standing: Standing::Stated };
        self.settings.insert(name.into(), setting);
    }

    pub fn forget(&mut self, name: &str) {
        self.settings.remove(name);
    }

    fn note_keys(&mut self) {
        self.was_typed_at = true;
        self.settings.values_mut().for_each(|setting| setting.standing = Standing::InDoubt);
    }

    fn hear(&mut self, stated: &Stated, transcript: Option<&Path>) {
        for (name, value) in stated {
            // A contradiction stands until a person has been told of it.
            if !self.get(name).is_some_and(|known| matches!(known.standing, Standing::Contradicted { .. })) {
                self.state(name, value);
            }
        }
        self.transcript = transcript.map(Path::to_owned).or(self.transcript.take());
    }

    /// Takes what the screen shows, which may not spell a name with the right capitals.
    fn see(&mut self, shown: &Stated, now: Moment) {
        for (name, shown) in shown {
            let Some(known) = self.settings.get_mut(name) else {
                self.state(name, shown);
                continue;
            };
            match known.standing {
                _ if known.value.eq_ignore_ascii_case(shown) => known.standing = Standing::Stated,
                Standing::Stated | Standing::InDoubt => self.state(name, shown),
                Standing::Expected => {
                    known.standing = Standing::Contradicted { shown: shown.clone(), since: now }
                }
                Standing::Contradicted { since, .. } => {
                    known.standing = Standing::Contradicted { shown: shown.clone(), since }
                }
            }
        }
    }

    /// A person has quit it. Their last keys did that, and hid the settings meanwhile.
    pub(super) fn note_quit(&mut self) {
        self.was_typed_at = false;
        self.settings.values_mut().for_each(|setting| setting.standing = Standing::Stated);
    }

    pub(super) fn note_start(&mut self, is_resumed: bool) {
        self.was_typed_at = false;
        self.transcript.take_if(|_| !is_resumed);
        self.settings.values_mut().for_each(|setting| setting.standing = Standing::Expected);
    }

    /// When a new run has had long enough to show what it was launched to have.
    pub(super) fn restored_due(&self) -> Option<Moment> {
        let contradicted = self.settings.values().filter_map(|setting| match setting.standing {
            Standing::Contradicted { since, .. } => Some(since + RESTORING),
            _ => None,
        });
        contradicted.min()
    }

    /// Takes what the new run shows in place of what was expected, and describes each difference.
    fn accept_contradictions(&mut self) -> Vec<String> {
        let mut differences = Vec::new();
        for (name, setting) in &mut self.settings {
            if let Standing::Contradicted { shown, .. } = setting.standing.clone() {
                differences.push(format!("its {name} is `{shown}`, and was `{}`", setting.value));
                *setting = Setting { value: shown, has_changed: true, standing: Standing::Stated };
            }
        }
        differences
    }
}

impl Step<'_> {
    /// Tells a person of the settings that a restart has not kept.
    pub fn report_lost_settings(&mut self) {
        let differences = self.life.in_force.accept_contradictions();
        if !differences.is_empty() {
            let message = format!("the restart could not keep everything: {}", differences.join("; "));
            self.record(Fact::Alert { on: Topic::NeedsYou, message });
        }
    }
}

impl Run {
    /// A hook may be late, so the screen has the last word on whatever it shows.
    pub fn hear_settings(&self, heard: &CliEvent, step: &mut Step) {
        if heard.subagent.is_none() {
            step.life.in_force.hear(&heard.settings, heard.transcript.as_deref());
            self.see_settings(step);
        }
    }

    pub fn see_settings(&self, step: &mut Step) {
        if self.end.is_none() {
            step.life.in_force.see(&self.reading.settings, step.now);
        }
    }

    /// A person has typed, and may have changed any setting that is not stated again.
    pub fn doubt_settings(&self, step: &mut Step) {
        // Keys at a dialog that comes before the conversation, such as the question of trust, change none.
        if step.life.has_keyboard() && (self.work.began || self.reading.dialog.is_none()) {
            step.report_lost_settings();
            step.life.in_force.note_keys();
        }
    }

    /// The run has exited, perhaps after keys whose effect no daemon has seen.
    pub fn doubt_last_keys(&self, since_keys: Option<Duration>, step: &mut Step) {
        if since_keys.is_some_and(|since| since < SHOWING || !self.is_seen) {
            self.doubt_settings(step);
        }
    }
}

impl Agent {
    /// For its kind to settle as it makes a launch.
    pub fn in_force_mut(&mut self) -> &mut InForce {
        &mut self.life.in_force
    }
}
