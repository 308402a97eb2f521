//! The kinds that this process knows: the built-in ones, as the user's `kinds/NAME.toml` files change
//! them and add to them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::{Result, anyhow, bail};

use super::description::Description;
use super::{Cli, built_in, flags, is_built_in};
use crate::model::Kind;
use crate::state::home::Home;
use crate::state::text_file;

static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| Some(Home::locate().ok()?.kinds()));

static LOADED: Mutex<BTreeMap<Kind, Loaded>> = Mutex::new(BTreeMap::new());

struct Loaded {
    /// From the last text that had no mistake.
    cli: &'static Cli,
    text: String,
    /// The file as it was last read, with or without a mistake.
    stamp: Option<Stamp>,
}

type Stamp = (Option<SystemTime>, u64);

/// The kind as it was last described without a mistake. One that never was knows nothing, as `generic`.
/// Unless its file has changed, this costs one `stat`.
pub fn of(kind: Kind) -> &'static Cli {
    let stamp = stamp(kind);
    let known = loaded().get(&kind).filter(|it| it.stamp == stamp).map(|it| it.cli);
    known.unwrap_or_else(|| load(kind).0)
}

/// Reads the kind's file again. Fails if that has a mistake, or if there is no such kind.
pub fn check(kind: Kind) -> Result<()> {
    load(kind).1
}

/// The built-in kinds, then the user's.
pub fn known() -> Vec<Kind> {
    let described = with_files().into_iter().filter(|kind| !is_built_in(*kind));
    built_in().chain(described).collect()
}

/// The kind that a command's name stands for.
pub fn guess(command: &[String]) -> Kind {
    // `env A=1 claude` is still Claude Code.
    let is_preamble = |word: &&String| flags::base_name(word) == "env" || word.contains('=');
    let Some(program) = command.iter().find(|word| !is_preamble(word)) else { return Kind::Generic };
    let (program, with_files) = (flags::base_name(program), with_files());
    let by_name = built_in().chain(with_files.iter().copied()).find(|kind| kind.word() == program);
    let by_program = || with_files.iter().copied().find(|kind| of(*kind).program() == program);
    by_name.or_else(by_program).unwrap_or(Kind::Generic)
}

fn loaded() -> std::sync::MutexGuard<'static, BTreeMap<Kind, Loaded>> {
    LOADED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn load(kind: Kind) -> (&'static Cli, Result<()>) {
    let (stamp, mut loaded) = (stamp(kind), loaded());
    let newer = read(kind).and_then(|text| match loaded.get(&kind) {
        Some(last) if last.text == text => Ok(None),
        _ => Ok(Some(Loaded { cli: build(kind, &text)?, text, stamp })),
    });
    let outcome = newer.map(|newer| loaded.extend(newer.map(|newer| (kind, newer))));
    let last = loaded.entry(kind).or_insert_with(|| Loaded {
        cli: build(kind, "").expect("the built-in kinds are valid"),
        text: String::new(),
        stamp,
    });
    last.stamp = stamp;
    (last.cli, outcome)
}

/// It is never freed, so that callers need not count references: one is made only when a person edits.
fn build(kind: Kind, text: &str) -> Result<&'static Cli> {
    let description = Description::of(kind, text).map_err(|mistake| {
        anyhow!("{}, line {}: {}", file(kind).unwrap_or_default().display(), mistake.line, mistake.cause)
    })?;
    Ok(Box::leak(Box::new(Cli::new(kind, description))))
}

/// Empty for a built-in kind that has no file.
fn read(kind: Kind) -> Result<String> {
    let path = file(kind).unwrap_or_default();
    match text_file::read(&path)? {
        Some(text) => Ok(text),
        None if is_built_in(kind) => Ok(String::new()),
        None => {
            let known = known().into_iter().map(String::from).collect::<Vec<_>>().join(", ");
            bail!("there is no kind `{kind}`; use one of {known}, or describe it in {}", path.display())
        }
    }
}

fn file(kind: Kind) -> Option<PathBuf> {
    Some(FOLDER.as_ref()?.join(format!("{kind}.toml")))
}

fn stamp(kind: Kind) -> Option<Stamp> {
    file(kind)?.metadata().ok().map(|file| (file.modified().ok(), file.len()))
}

fn with_files() -> Vec<Kind> {
    let entries = FOLDER.as_deref().map(Path::read_dir).into_iter().flatten().flatten().flatten();
    let kind = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".toml")?.parse().ok();
    let mut kinds: Vec<_> = entries.filter_map(kind).collect();
    kinds.sort();
    kinds
}
