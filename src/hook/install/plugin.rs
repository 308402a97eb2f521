//! Hooks for a CLI that takes them as a plugin: a file that is wholly sheepdog's.

use anyhow::{Result, ensure};

use crate::kinds::{Cli, opencode};
use crate::model::Kind;

/// Users' files hold these words, so they can never change.
const MARK: &str = "// Added by sheepdog. `sheepdog hooks remove` deletes this file.";

pub fn is_for(cli: &Cli) -> bool {
    cli.dialect() == Kind::Opencode
}

pub fn is_ours(text: &str) -> bool {
    text.starts_with(MARK)
}

pub fn install(old: Option<&str>, command: &str) -> Result<String> {
    ensure!(old.is_none_or(is_ours), "a plugin that sheepdog did not write has this name");
    Ok(format!("{MARK}\n{}", opencode::plugin(command)))
}
