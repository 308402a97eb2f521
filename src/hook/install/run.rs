//! Combines a supervised run's hooks with the user's own settings.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jsonc_parser::common::Ranged;

use super::json::Document;
use super::survey::{Entry, Survey};
use super::{command, file_of, read_text, settings_of};
use crate::kinds::{self, Cli, HookCommands, Registered};
use crate::protocol::keeper::Listing;
use crate::state::home::AgentDir;

pub fn hooks_of_run(cli: &Cli, has_gate: bool, agent: &AgentDir) -> HookCommands {
    if cli.hooks().inject {
        // Only `doctor` reads the note, so a full disk is no reason to hold the launch up.
        let _ = kinds::provide(&program_note(agent), &command::program().to_string_lossy());
    }
    let installed = awaiting_review(cli, agent).unwrap_or_default();
    let environment = agent.read_environment().unwrap_or_default();
    HookCommands { installed, environment, ..command::hook_commands(cli, has_gate) }
}

fn program_note(agent: &AgentDir) -> PathBuf {
    agent.injected().join("program")
}

/// The path that the hooks of an agent's run were given, if it is gone and they have nothing to fall back on.
pub fn lost_program_of_run(agent: &AgentDir) -> Option<PathBuf> {
    let noted = fs::read_to_string(program_note(agent)).ok();
    let program = PathBuf::from(noted.filter(|path| !path.contains(char::REPLACEMENT_CHARACTER))?);
    let variables = agent.read_environment().ok()?.variables();
    let fallback = command::on_path(variables.get(OsStr::new("PATH")).map(OsString::as_os_str));
    (!program.exists() && fallback.is_none()).then_some(program)
}

/// The hooks that `hooks install` has put in the settings that this run will read. They do nothing in a
/// supervised run, so they can be marked as trusted.
fn awaiting_review(cli: &Cli, agent: &AgentDir) -> Option<Vec<Registered>> {
    let settings = settings_of(cli).filter(|settings| settings.needs_review)?;
    let mut variables = agent.read_environment().ok()?.variables();
    let mut take = |key: &str| variables.remove(OsStr::new(key));
    let moved_to = take(&settings.folder_variable.0);
    // The CLI names the file by the real path of a folder that has been moved.
    let moved_to = moved_to.and_then(|folder| Some(dunce::canonicalize(folder).ok()?.into()));
    let path = file_of(settings, moved_to, take(crate::sys::USER_HOME_VARIABLE).map(PathBuf::from))?;
    let text = read_text(&path)?;
    let document = Document::parse(&text).ok()?;
    let registered = |entry: &Entry| {
        let command = &entry.hook.get_string("command")?.value;
        (command.starts_with(&command::unless_supervised()) && entry.group.get("matcher").is_none())
            .then_some(Registered {
                file: path.display().to_string(),
                event: entry.event.name.as_str().into(),
                place: entry.place,
                command: command.to_string(),
                timeout: entry.hook.get_number("timeout")?.value.parse().ok()?,
            })
    };
    Some(Survey::of(&document).ok()?.entries.iter().filter_map(registered).collect())
}

/// Settings that cannot be read are left as they are, for the CLI to say what is wrong with them.
pub fn add_listing(listing: &Listing, settings: &mut OsString) {
    if let Some(Ok(added)) = settings.to_str().map(|text| with_listing(listing, text)) {
        *settings = added.into();
    }
}

fn with_listing(Listing { key, path, .. }: &Listing, text: &str) -> Result<String> {
    let document = Document::parse(if text.trim().is_empty() { "{}" } else { text })?;
    let root = document.root.as_ref().context("there are no settings")?;
    let properties = &root.as_object().context("they are no object")?.properties;
    let Some(list) = properties.iter().rfind(|it| it.name.as_str() == key).map(|it| &it.value) else {
        return document.with(root, Some(key), &[path]);
    };
    // An agent that was started by another agent has inherited that agent's plugin, and would report
    // everything twice. So the inherited entry is replaced.
    let items = list.as_array().context("it is no list")?.elements.iter().filter_map(|it| it.as_string_lit());
    let inherited =
        items.rev().find(|item| Path::new(&*item.value).file_name() == Path::new(path).file_name());
    match inherited {
        Some(item) => document.replacing(item.range(), path),
        None => document.with(list, None, path),
    }
}
