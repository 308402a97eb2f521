//! Installs sheepdog's hooks in a CLI's own settings, so that sheepdog hears of agents that it did not start.

mod command;
mod edit;
pub mod file;
mod json;
mod mark;
mod plugin;
mod run;
mod survey;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;

pub use command::hook_commands;
pub use run::{add_listing, hooks_of_run, lost_program_of_run};

use self::json::Document;
use self::survey::Survey;
use crate::kinds::{self, Cli, UserSettings};
use crate::model::Kind;
use crate::state::home::Home;
use crate::sys;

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
    kinds::known().into_iter().filter(|kind| settings_of(kinds::of(*kind)).is_some())
}

/// Whether the CLI is on the PATH, or has made the folder for its settings.
pub fn is_in_use(kind: Kind) -> bool {
    let has_folder = locate(kind).is_ok_and(|(_, settings, path)| {
        let depth = Path::new(&settings.file).components().count();
        path.ancestors().nth(depth.saturating_sub(1).max(1)).is_some_and(Path::exists)
    });
    let path = std::env::var_os("PATH");
    has_folder || sys::find_program(kinds::of(kind).program(), path.as_deref(), Path::new(".")).is_ok()
}

pub fn is_installed(kind: Kind) -> bool {
    let look = |(cli, _, path): (&Cli, _, PathBuf)| has_hooks(cli, &read_text(&path)?).ok();
    locate(kind).ok().and_then(look).unwrap_or(false)
}

/// The path that the installed hooks run, if it is gone.
pub fn lost_program(kind: Kind) -> Option<PathBuf> {
    let (cli, _, path) = locate(kind).ok()?;
    let text = read_text(&path)?;
    let command = match plugin::is_for(cli) {
        true => plugin::command_in(&text)?,
        false => {
            let document = Document::parse(&text).ok()?;
            let survey = Survey::of(&document).ok()?;
            survey.entries.first()?.hook.get_string("command")?.value.to_string()
        }
    };
    command::program_in(&command).filter(|program| !program.exists())
}

pub fn install(kind: Kind, home: &Home) -> Result<Report> {
    sys::Feature::InstalledHooks.require()?;
    let (cli, settings, path) = locate(kind)?;
    let command = command::watching(cli, (!is_found_by_default(home)).then(|| home.root()));
    let mut was_there = false;
    let mut warnings = Vec::new();
    let changed = rewrite(&path, |old| {
        was_there = has_hooks(cli, old.unwrap_or_default())?;
        if let Some(make) = plugin::maker(cli) {
            return plugin::install(old, &make(&command)).map(Some);
        }
        let new = edit::install(old, cli, &command)?;
        warnings = obstacles(kind, settings, &new)?;
        Ok(Some(new))
    })?;
    let outcome = match (changed, was_there) {
        (false, _) => Outcome::AlreadyInstalled,
        (true, true) => Outcome::Updated,
        (true, false) => Outcome::Installed,
    };
    // sheepdog does not mark the hooks as trusted: that is the user's decision, and is kept in a file that
    // the CLI itself rewrites.
    warnings.extend((changed && settings.needs_review).then(|| {
        format!(
            "{kind} runs no new hook until you trust it: start `{}` once without sheepdog, and accept them \
             where it stops to ask",
            cli.program()
        )
    }));
    Ok(Report { kind, file: path.display().to_string(), outcome, warnings })
}

/// Takes out the entries of any sheepdog, whatever its path and home.
pub fn remove(kind: Kind) -> Result<Report> {
    let (cli, _, path) = locate(kind)?;
    let changed = rewrite(&path, |old| match old {
        Some(old) if plugin::is_for(cli) => Ok((!plugin::is_ours(old)).then(|| old.into())),
        Some(old) => edit::remove(old),
        None => Ok(None),
    })?;
    let outcome = if changed { Outcome::Removed } else { Outcome::NotInstalled };
    Ok(Report { kind, file: path.display().to_string(), outcome, warnings: Vec::new() })
}

fn has_hooks(cli: &Cli, text: &str) -> Result<bool> {
    match plugin::is_for(cli) {
        true => Ok(plugin::is_ours(text)),
        false => Ok(!Survey::of(&Document::parse(text)?)?.entries.is_empty()),
    }
}

/// Without a built-in kind's events there is nothing to register.
fn settings_of(cli: &Cli) -> Option<&UserSettings> {
    cli.hooks().settings.as_ref().filter(|_| cli.dialect() != Kind::Generic)
}

fn locate(kind: Kind) -> Result<(&'static Cli, &'static UserSettings, PathBuf)> {
    let cli = kinds::of(kind);
    let Some(settings) = settings_of(cli) else {
        let known: Vec<_> = kinds().map(String::from).collect();
        bail!("a {kind} agent has no settings to put hooks in; use --kind {}", known.join(" or "))
    };
    let variable = &settings.folder_variable.0;
    let path = file_of(settings, std::env::var_os(variable), etcetera::home_dir().ok())
        .with_context(|| format!("cannot find your home directory; set {variable}"))?;
    Ok((cli, settings, std::path::absolute(path)?))
}

fn file_of(settings: &UserSettings, moved_to: Option<OsString>, home: Option<PathBuf>) -> Option<PathBuf> {
    let moved_to = moved_to.filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(moved_to.or_else(|| Some(home?.join(&settings.folder)))?.join(&settings.file))
}

fn read_text(path: &Path) -> Option<String> {
    Some(decode(&file::read(path).ok()??).ok()?.trim_start_matches(BYTE_ORDER_MARK).into())
}

/// Whether a hook finds this home by itself, even under an editor that has none of the shell's variables.
fn is_found_by_default(home: &Home) -> bool {
    let is_moved = std::env::var_os("XDG_STATE_HOME").is_some_and(|state| !state.is_empty());
    !is_moved && home.is_default()
}

/// Edits the file as text, and keeps any byte-order mark.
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
    let document = Document::parse(text)?;
    let off = settings.off_switch.as_ref().filter(|switch| {
        let set = switch.key.split('.').fold(document.root.as_ref(), |table, key| {
            table?.as_object()?.properties.iter().rfind(|it| it.name.as_str() == key).map(|it| &it.value)
        });
        set.and_then(|it| it.as_boolean_lit()).is_some_and(|it| it.value == switch.value)
    });
    let off = off.map(|it| format!("`{}` is set, so {kind} will run no hooks until you take it out", it.key));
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
