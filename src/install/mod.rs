//! sheepdog's hooks in a CLI's own settings, through which it hears of agents that it did not start.

mod command;
mod edit;
pub mod file;
mod json;
mod mark;
mod survey;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;

pub use command::hook_commands;

use self::json::Document;
use self::survey::Survey;
use crate::home::Home;
use crate::kinds::{self, UserSettings};
use crate::model::Kind;

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Serialize)]
pub struct Report {
    pub kind: Kind,
    pub file: String,
    pub outcome: Outcome,
    /// Why the hooks will not run, though they are there.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Installed,
    Updated,
    AlreadyInstalled,
    Removed,
    NotInstalled,
}

/// The kinds that have settings to put hooks in.
pub fn kinds() -> impl Iterator<Item = Kind> {
    Kind::ALL.iter().copied().filter(|kind| kinds::of(*kind).user_settings().is_some())
}

pub fn install(kind: Kind, home: &Home) -> Result<Report> {
    let (settings, path) = locate(kind)?;
    let command = command::watching(kind, (!needs_no_naming(home)).then(|| home.root()));
    let (mut was_there, mut warnings) = (false, Vec::new());
    let changed = rewrite(&path, |old| {
        was_there = !Survey::of(&Document::parse(old.unwrap_or_default())?)?.entries.is_empty();
        let new = edit::install(old, &settings, &command)?;
        warnings = obstacles(kind, &settings, &new)?;
        Ok(Some(new))
    })?;
    let outcome = match (changed, was_there) {
        (false, _) => Outcome::AlreadyInstalled,
        (true, true) => Outcome::Updated,
        (true, false) => Outcome::Installed,
    };
    Ok(Report { kind, file: path.display().to_string(), outcome, warnings })
}

/// Takes out the entries of any sheepdog, whatever its path and home.
pub fn remove(kind: Kind) -> Result<Report> {
    let (_, path) = locate(kind)?;
    let changed = rewrite(&path, |old| old.map_or(Ok(None), edit::remove))?;
    let outcome = if changed { Outcome::Removed } else { Outcome::NotInstalled };
    Ok(Report { kind, file: path.display().to_string(), outcome, warnings: Vec::new() })
}

fn locate(kind: Kind) -> Result<(UserSettings, PathBuf)> {
    let settings = kinds::of(kind).user_settings().with_context(|| {
        let known: Vec<_> = kinds().map(String::from).collect();
        format!("a {kind} agent has no settings to put hooks in; use --kind {}", known.join(" or "))
    })?;
    let folder = match std::env::var_os(settings.folder_variable).filter(|folder| !folder.is_empty()) {
        Some(folder) => PathBuf::from(folder),
        None => etcetera::home_dir()
            .with_context(|| format!("cannot find your home directory; set {}", settings.folder_variable))?
            .join(settings.folder),
    };
    let path = std::path::absolute(folder.join(settings.file))?;
    Ok((settings, path))
}

/// Whether a hook finds this home by itself, even under an editor that has none of the shell's variables.
fn needs_no_naming(home: &Home) -> bool {
    let is_moved = std::env::var_os("XDG_STATE_HOME").is_some_and(|state| !state.is_empty());
    !is_moved && home.is_default()
}

/// Edits the file as text, behind any byte-order mark.
fn rewrite(path: &Path, mut edit: impl FnMut(Option<&str>) -> Result<Option<String>>) -> Result<bool> {
    let refusal = |cause| anyhow!("{cause}; correct that and try again");
    let updated = file::update(path, |old| {
        let old = old.as_deref().map(decode).transpose().map_err(refusal)?;
        let mark = if old.is_some_and(|old| old.starts_with(BYTE_ORDER_MARK)) { BYTE_ORDER_MARK } else { "" };
        let new = edit(old.map(|old| &old[mark.len()..])).map_err(refusal)?;
        Ok(new.map(|new| [mark, &new].concat().into_bytes()))
    });
    updated.with_context(|| format!("cannot edit {}", path.display()))
}

fn decode(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| json::mistake(bytes, error.valid_up_to(), "the text is not UTF-8"))
}

fn obstacles(kind: Kind, settings: &UserSettings, text: &str) -> Result<Vec<String>> {
    let (document, switch) = (Document::parse(text)?, settings.off_switch);
    let root = document.root.as_ref().and_then(|root| root.as_object());
    let set = root.and_then(|root| root.properties.iter().rfind(|it| it.name.as_str() == switch));
    let is_off = set.and_then(|it| it.value.as_boolean_lit()).is_some_and(|it| it.value);
    let off = is_off.then(|| format!("`{switch}` is set, so {kind} will run no hooks until you take it out"));
    let loose =
        serde_json::from_str::<serde::de::IgnoredAny>(text).err().filter(|_| settings.needs_plain_json);
    let loose = loose.map(|error| {
        format!(
            "line {} is not plain JSON, and {kind} ignores the whole file until it has no comments or \
             trailing commas",
            error.line()
        )
    });
    Ok(off.into_iter().chain(loose).collect())
}
