//! What a person asked to have supervised.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Attributes, Identity, Name, NewTask, Settings, Size};

/// Everything about an agent that was chosen rather than observed, except its environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub name: Name,
    pub command: Vec<String>,
    pub dir: PathBuf,
    pub prompt: Option<String>,
    /// The tasks that its `sheepdog.toml` lists, which follow the prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<NewTask>,
    pub settings: Settings,
    /// The `sheepdog.toml` that the agent came from.
    pub file: Option<PathBuf>,
    /// A digest of the `env` table in that file, to notice a change without keeping the values here.
    pub env_digest: u64,
    /// If `run` started the agent: the size of that terminal.
    pub foreground: Option<Size>,
    /// The process that the agent belongs to, from `--owner`.
    pub owner: Option<Identity>,
    /// sheepdog did not start the agent, and knows it only from its hooks.
    pub watched: bool,
    /// The name was generated, so the agent leaves `ls` when it ends.
    pub unnamed: bool,
}

impl Spec {
    /// An agent in the background, with no prompt and no owner.
    pub fn new(name: Name, command: Vec<String>, dir: PathBuf, settings: Settings) -> Self {
        let (prompt, tasks, file, env_digest, foreground, owner, watched, unnamed) = Default::default();
        Self {
            name,
            command,
            dir,
            prompt,
            tasks,
            settings,
            file,
            env_digest,
            foreground,
            owner,
            watched,
            unnamed,
        }
    }

    /// Whether the difference from `other` takes a new run to apply.
    pub fn launches_differently(&self, other: &Self) -> bool {
        let watchdog = |spec: &Self| spec.settings.probe == super::Probe::Watchdog;
        (&self.command, &self.dir, &self.prompt, self.env_digest)
            != (&other.command, &other.dir, &other.prompt, other.env_digest)
            || (self.settings.kind, self.settings.terminal) != (other.settings.kind, other.settings.terminal)
            || watchdog(self) != watchdog(other)
    }
}

/// What a run inherits from the command that started its agent.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    inherited: Vec<(OsText, OsText)>,
    /// From `env` in `sheepdog.toml`. Kept apart so that refreshing the rest does not lose it.
    pub declared: BTreeMap<String, String>,
    pub attributes: Attributes,
}

/// A variable's name or value: a string if it is UTF-8, and otherwise the system's own bytes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum OsText {
    Text(String),
    Bytes(OsString),
}

impl Environment {
    pub fn new(variables: impl Iterator<Item = (OsString, OsString)>, attributes: Attributes) -> Self {
        let word = |word: OsString| word.into_string().map_or_else(OsText::Bytes, OsText::Text);
        Self {
            inherited: variables.map(|(key, value)| (word(key), word(value))).collect(),
            declared: BTreeMap::new(),
            attributes,
        }
    }

    pub fn declaring(self, declared: BTreeMap<String, String>) -> Self {
        Self { declared, ..self }
    }

    pub fn variables(&self) -> BTreeMap<OsString, OsString> {
        let plain = |word: &OsText| match word {
            OsText::Text(text) => text.into(),
            OsText::Bytes(bytes) => bytes.clone(),
        };
        let declared = self.declared.iter().map(|(key, value)| (key.into(), value.into()));
        self.inherited.iter().map(|(key, value)| (plain(key), plain(value))).chain(declared).collect()
    }
}

/// Shows nothing, so that no log line can leak a secret.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}
