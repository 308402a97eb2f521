//! What sheepdog knows about each CLI. A kind turns the CLI's signals into the policy's terms, and
//! the policy's wishes into the CLI's flags and keys.
//!
//! A built-in CLI is one folder here, and one line in [`ADAPTERS`]. Its flags, keys and screen are data, and the
//! rest is one implementation of [`Adapter`]. No other code knows it by name.

mod adapter;
mod caps;
mod catalog;
mod claude;
mod cli;
mod codex;
mod copilot;
mod description;
mod flags;
mod gemini;
mod kept;
mod launch;
mod opencode;
pub mod parse;
mod pi;
mod qwen;
pub mod reset;
pub mod screen;
pub mod transcript;
mod wrapper;

pub use adapter::{Adapter, Background, HOOK_TIMEOUT, Sender};
pub use catalog::{check, guess, known, of};
pub use cli::Cli;
pub use description::UserSettings;
pub use kept::Restored;
pub use launch::{Invocation, provide};

use crate::model::{Environment, Kind, Screen};
use crate::policy::{FailureKind, Reading, sparing};

/// The built-in CLIs. The first is the default.
#[rustfmt::skip]
pub const ADAPTERS: &[&dyn Adapter] = &[
    &claude::Claude,
    &codex::Codex,
    &gemini::Gemini,
    &opencode::Opencode,
    &qwen::Qwen,
    &copilot::Copilot,
    &pi::Pi,
];

/// The CLI that a hook or a recording is taken to come from if it does not say.
pub fn default_kind() -> Kind {
    ADAPTERS[0].kind()
}

/// The built-in CLIs, then `generic`.
pub fn built_in() -> impl Iterator<Item = Kind> {
    ADAPTERS.iter().map(|adapter| adapter.kind()).chain([Kind::Generic])
}

pub fn is_built_in(kind: Kind) -> bool {
    built_in().any(|known| known == kind)
}

/// It reads no file, and so knows nothing of `like`. [`Cli::adapter`] does.
fn adapter_of(kind: Kind) -> Option<&'static dyn Adapter> {
    ADAPTERS.iter().copied().find(|adapter| adapter.kind() == kind)
}

/// Whether a command line is a server of some CLI's that outlives a run on purpose.
pub fn is_shared_server(command: &[String]) -> bool {
    // npm installs some CLIs with this ending on every system.
    let program = sparing::program(command).trim_end_matches(".exe");
    let arguments: Vec<_> = command.iter().skip(1).map(String::as_str).collect();
    ADAPTERS.iter().any(|adapter| adapter.is_shared_server(program, &arguments))
}

/// The shell commands that a CLI is to run at its events.
pub struct HookCommands {
    pub event: String,
    /// Run before a subagent starts, if any slot may refuse one.
    pub gate: Option<String>,
    /// sheepdog's hooks in the user's settings, at which the CLI would stop to ask for trust.
    pub installed: Vec<Registered>,
    /// The run's variables, which may name settings that its hooks have to be added to.
    pub environment: Environment,
}

/// One hook in a CLI's settings.
#[derive(Clone)]
pub struct Registered {
    pub file: String,
    pub event: String,
    /// Which of the event's groups it is in, and where in that group.
    pub place: (usize, usize),
    pub command: String,
    pub timeout: u64,
}

pub fn read(kind: Kind, screen: &Screen) -> Reading {
    let cli = of(kind);
    let reading = cli.screen().map(|rules| rules.read(screen)).unwrap_or_default();
    let rows = cli.screen().and_then(|rules| rules.around_input(screen));
    let settings = rows.map(|rows| cli.described.kept.shown(&rows, screen)).unwrap_or_default();
    Reading { settings, ..reading }
}

/// What an error's text means, wherever it was found.
pub fn classify(kind: Kind, message: &str) -> Option<FailureKind> {
    of(kind).screen()?.classify(message)
}
