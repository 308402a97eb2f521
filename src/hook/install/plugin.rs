//! Hooks for a CLI that takes them as a plugin: a file that is wholly sheepdog's.

use anyhow::{Result, ensure};

use crate::kinds::Cli;

/// Users' files hold these words, so they can never change.
const MARK: &str = "// Added by sheepdog. `sheepdog hooks remove` deletes this file.";

/// What makes the plugin's source out of the hook's command, if the CLI takes a plugin.
pub fn maker(cli: &Cli) -> Option<fn(&str) -> String> {
    cli.adapter()?.plugin()
}

pub fn is_for(cli: &Cli) -> bool {
    maker(cli).is_some()
}

pub fn is_ours(text: &str) -> bool {
    text.starts_with(MARK)
}

pub fn install(old: Option<&str>, source: &str) -> Result<String> {
    ensure!(old.is_none_or(is_ours), "a plugin that sheepdog did not write has this name");
    Ok(format!("{MARK}\n{source}"))
}
