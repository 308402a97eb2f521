//! What sheepdog knows about each CLI. A kind turns the CLI's signals into the policy's terms, and
//! the policy's wishes into the CLI's flags and keys.

mod claude;
mod flags;
mod generic;
pub mod hearing;
pub mod reset;
pub mod screen;

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use self::generic::Generic;
use crate::model::{Kind, Screen, Spec};
use crate::policy::{FailureKind, Opening, Reading, Stroke, Traits};

/// The timeout, in seconds, that hooks are registered with.
pub const HOOK_TIMEOUT: u64 = 5;

/// The shell commands that a CLI is to run at its events.
pub struct HookCommands {
    pub event: String,
    /// Run before a subagent starts, if any slot may refuse one.
    pub gate: Option<String>,
}

/// A user's own settings for a CLI: a JSON file whose `hooks` has a list of groups for each event.
pub struct UserSettings {
    /// The variable that moves the file's folder.
    pub folder_variable: &'static str,
    /// The folder otherwise, below the user's home directory.
    pub folder: &'static str,
    pub file: &'static str,
    pub events: &'static [&'static str],
    /// In the CLI's own unit.
    pub timeout: u64,
    /// The setting that, when true, keeps every hook from running.
    pub off_switch: &'static str,
    /// Whether the CLI passes over a file that has a comment or a trailing comma.
    pub needs_plain_json: bool,
}

pub trait Cli: Sync {
    fn traits(&self, spec: &Spec) -> Traits;

    /// Whether the command manages the CLI itself (`--version`, `mcp add`) and is no agent.
    fn is_management(&self, command: &[String]) -> bool;

    fn is_headless(&self, command: &[String]) -> bool;

    /// Whether the command gives a prompt by itself.
    fn has_prompt(&self, command: &[String]) -> bool;

    /// Writes into `dir` whatever makes one launch send its events to sheepdog.
    fn inject(&self, dir: &Path, hooks: &HookCommands) -> io::Result<()>;

    /// Where hooks go that make every launch send its events, if the CLI has such a place.
    fn user_settings(&self) -> Option<UserSettings>;

    /// The command for one run, given the directory that [`Self::inject`] wrote to.
    fn command(&self, spec: &Spec, opening: &Opening, injected: &Path) -> Vec<String>;

    /// Variables that would make it take itself for a child of whichever agent started it.
    fn unset(&self) -> &[&str];

    /// The keys for any stroke but a paste.
    fn keys(&self, stroke: &Stroke) -> &str;

    fn screen(&self) -> Option<&screen::Rules>;

    /// Whether a headless command prints one document, which two attempts would make invalid.
    fn prints_one_document(&self, _command: &[String]) -> bool {
        false
    }
}

pub fn read(kind: Kind, screen: &Screen) -> Reading {
    of(kind).screen().map(|rules| rules.read(screen)).unwrap_or_default()
}

/// What an error's text means, wherever it was found.
pub fn classify(kind: Kind, message: &str) -> Option<FailureKind> {
    of(kind).screen()?.classify(message)
}

pub fn of(kind: Kind) -> &'static dyn Cli {
    static CODEX: LazyLock<Generic> = LazyLock::new(|| Generic::reading(include_str!("codex/screen.toml")));
    static GEMINI: LazyLock<Generic> = LazyLock::new(|| Generic::reading(include_str!("gemini/screen.toml")));
    static OPENCODE: LazyLock<Generic> =
        LazyLock::new(|| Generic::reading(include_str!("opencode/screen.toml")));
    match kind {
        Kind::Claude => &claude::Claude,
        Kind::Codex => &*CODEX,
        Kind::Gemini => &*GEMINI,
        Kind::Opencode => &*OPENCODE,
        Kind::Generic | Kind::Described(_) => &Generic { screen: None },
    }
}

/// Fails, saying why, unless sheepdog knows the kind.
pub fn check(kind: Kind) -> anyhow::Result<()> {
    let known: Vec<_> = Kind::ALL.iter().map(Kind::word).collect();
    anyhow::ensure!(Kind::ALL.contains(&kind), "there is no kind `{kind}`; use one of {}", known.join(", "));
    Ok(())
}

/// The kind that a command's name stands for.
pub fn guess(command: &[String]) -> Kind {
    // `env A=1 claude` is still Claude Code.
    let is_preamble = |word: &&String| flags::base_name(word) == "env" || word.contains('=');
    let program = command.iter().find(|word| !is_preamble(word)).map(|word| flags::base_name(word));
    Kind::ALL.iter().copied().find(|kind| Some(kind.word()) == program).unwrap_or(Kind::Generic)
}
