//! Hooks for a CLI that takes them as a plugin: a file that is wholly sheepdog's.

use anyhow::{Result, ensure};

use super::command;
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

/// The hook's command, which a plugin of sheepdog's holds as a JSON string.
pub fn command_in(text: &str) -> Option<String> {
    let opening = serde_json::to_string(&command::opening()).ok()?;
    let start = text.find(opening.strip_suffix('"')?).filter(|_| is_ours(text))?;
    serde_json::Deserializer::from_str(&text[start..]).into_iter().next()?.ok()
}

pub fn install(old: Option<&str>, source: &str) -> Result<String> {
    ensure!(old.is_none_or(is_ours), "a plugin that sheepdog did not write has this name");
    Ok(format!("{MARK}\n{source}"))
}
