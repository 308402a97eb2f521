//! The CLI's own settings that can be changed while it runs, such as its permission mode and its model.
//!
//! The policy knows them only by name. A kind says how each is shown, and how a launch is given it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::policy::Moment;
use crate::policy::record::stored_as;

/// A CLI may show its defaults for this long before it shows what it has restored.
const RESTORING: Duration = Duration::from_secs(10);

/// Values by the name of their setting.
pub type Stated = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InForce {
    settings: BTreeMap<String, Setting>,
    /// A person has typed at the latest run, and so may have changed a setting that the CLI never stated.
    was_typed_at: bool,
    /// Where the CLI records its conversation.
    transcript: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    value: String,
    /// The value may differ from what the user's own command gives.
    has_changed: bool,
    certainty: Certainty,
}

#[derive(Clone, Debug, PartialEq)]
enum Certainty {
    /// The CLI has stated the value since a person last typed.
    Stated,
    /// A person has typed since the CLI stated the value, and may have changed it.
    InDoubt,
    /// A new run was launched with the value, and has yet to show it.
    Expected,
    /// The new run shows another value.
    Contradicted { shown: String, since: Moment },
}

stored_as!(struct InForce => InForce { settings, was_typed_at, transcript });
stored_as!(struct Setting => Setting { value, has_changed, certainty });
stored_as!(enum Certainty => Certainty { Stated, InDoubt, Expected, Contradicted { shown, since } });

impl Setting {
    pub fn value(&self) -> &str {
        &self.value
    }

    pub fn has_changed(&self) -> bool {
        self.has_changed
    }

    pub fn is_in_doubt(&self) -> bool {
        self.certainty == Certainty::InDoubt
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
            .insert(name.into(), Setting { value: value.into(), has_changed, certainty: Certainty::Stated });
    }

    /// Takes a value that the next launch must be given, whatever the user's command says.
    pub fn impose(&mut self, name: &str, value: &str) {
        let setting = Setting { value: value.into(), has_changed: true, certainty: Certainty::Stated };
        self.settings.insert(name.into(), setting);
    }

    pub fn forget(&mut self, name: &str) {
        self.settings.remove(name);
    }

    /// A person has typed, and may have changed any setting that is not stated again.
    pub(in crate::policy) fn note_keys(&mut self) {
        self.was_typed_at = true;
        self.mark_all(Certainty::InDoubt);
    }

    pub(in crate::policy) fn hear(&mut self, stated: &Stated, transcript: Option<&Path>) {
        for (name, value) in stated {
            // A contradiction stands until a person has been told of it.
            if !self.get(name).is_some_and(|known| matches!(known.certainty, Certainty::Contradicted { .. }))
            {
                self.state(name, value);
            }
        }
        self.transcript = transcript.map(Path::to_owned).or(self.transcript.take());
    }

    /// Takes what the screen shows, which may not spell a name with the right capitals.
    pub(in crate::policy) fn see(&mut self, shown: &Stated, now: Moment) {
        for (name, shown) in shown {
            let Some(known) = self.settings.get_mut(name) else {
                self.state(name, shown);
                continue;
            };
            match known.certainty {
                _ if known.value.eq_ignore_ascii_case(shown) => known.certainty = Certainty::Stated,
                Certainty::Stated | Certainty::InDoubt => self.state(name, shown),
                Certainty::Expected => {
                    known.certainty = Certainty::Contradicted { shown: shown.clone(), since: now }
                }
                Certainty::Contradicted { since, .. } => {
                    known.certainty = Certainty::Contradicted { shown: shown.clone(), since }
                }
            }
        }
    }

    /// A person has had the CLI to themselves, so its flags may say nothing of what is in force.
    pub(in crate::policy) fn take_over(&mut self, shown: Option<&Stated>) {
        self.note_keys();
        for setting in self.settings.values_mut() {
            setting.has_changed = true;
        }
        for (name, value) in shown.into_iter().flatten() {
            let known = self.get(name).map(Setting::value).filter(|known| known.eq_ignore_ascii_case(value));
            let value = String::from(known.unwrap_or(value));
            self.impose(name, &value);
        }
    }

    /// A person has quit the CLI. That accounts for their last keys, which may have hidden the settings.
    pub(in crate::policy) fn note_quit(&mut self) {
        self.was_typed_at = false;
        self.mark_all(Certainty::Stated);
    }

    pub(in crate::policy) fn note_start(&mut self, is_resumed: bool) {
        self.was_typed_at = false;
        self.transcript.take_if(|_| !is_resumed);
        self.mark_all(Certainty::Expected);
    }

    fn mark_all(&mut self, certainty: Certainty) {
        for setting in self.settings.values_mut() {
            setting.certainty = certainty.clone();
        }
    }

    /// When a new run has had long enough to show what it was launched to have.
    pub(in crate::policy) fn restored_due(&self) -> Option<Moment> {
        let contradicted = self.settings.values().filter_map(|setting| match setting.certainty {
            Certainty::Contradicted { since, .. } => Some(since + RESTORING),
            _ => None,
        });
        contradicted.min()
    }

    /// Takes what the new run shows in place of what was expected, and describes each difference.
    pub(in crate::policy) fn accept_contradictions(&mut self) -> Vec<String> {
        let mut differences = Vec::new();
        for (name, setting) in &mut self.settings {
            if let Certainty::Contradicted { shown, .. } = setting.certainty.clone() {
                differences.push(format!("its {name} is `{shown}`, and was `{}`", setting.value));
                *setting = Setting { value: shown, has_changed: true, certainty: Certainty::Stated };
            }
        }
        differences
    }
}
