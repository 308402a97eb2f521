//! Deleting a home's state. `SHEEPDOG_HOME` may name a directory that holds a person's own `agents`,
//! `notes` or `token`, so a name is no proof: each file is known by what it holds, or by its folder's record.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use crate::model::{Event, Name, Spec};
use crate::process::evidence;
use crate::state::home::{AgentDir, Home};
use crate::state::spool::Spool;
use crate::state::store::{Store, aside};
use crate::sys;

/// What a keeper writes beside the files that [`AgentDir`] names.
const KEEPER_FILES: [&str; 4] = ["output.log", "output.log.1", "output.size", "tree.json"];

const EVIDENCE_FILES: [&str; 6] =
    ["process.dmp", "stacks.txt", "output.txt", "screen.txt", "summary.txt", "report.json"];

/// Nothing larger is read to see whose it is.
const LARGEST: u64 = 16 << 20;

/// Returns how many files it deleted. The daemon must have been stopped.
pub fn purge(home: &Home) -> Result<usize> {
    let mut files = own_files(home);
    files.retain(|file| file.symlink_metadata().is_ok());
    for file in &files {
        match fs::remove_file(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => removed.with_context(|| format!("cannot delete {}", file.display()))?,
        }
    }
    if !files.is_empty() {
        let mut folders: Vec<_> =
            files.iter().flat_map(|file| file.ancestors().skip(1)).map(PathBuf::from).collect();
        let spool = Spool::at(home.spool());
        folders.extend([
            home.spool(),
            spool.aside_dir(),
            home.notes(),
            home.evidence(),
            home.root().join("agents"),
        ]);
        folders.retain(|folder| folder.starts_with(home.root()));
        folders.sort();
        folders.dedup();
        // The innermost first. One that still holds anything stays.
        folders.iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
    }
    Ok(files.len())
}

fn own_files(home: &Home) -> Vec<PathBuf> {
    let spool = Spool::at(home.spool());
    let mut files = stores(home);
    files.extend(home.agent_names().iter().flat_map(|name| of_agent(&home.agent(name), name)));
    for entry in
        inside(&home.evidence()).iter().filter(|dir| is_folder(dir)).flat_map(|dir| evidence::list(dir))
    {
        files.extend(EVIDENCE_FILES.map(|name| entry.path.join(name)));
    }
    files.extend(
        [inside(spool.dir()), inside(&spool.aside_dir())].concat().into_iter().filter(|it| is_spooled(it)),
    );
    let is_note =
        |file: &PathBuf| read(file).is_some_and(|text| serde_json::from_str::<Event>(&text).is_ok());
    files.extend(inside(&home.notes()).into_iter().filter(is_note));

    // These files cannot be recognised by their contents alone, so the daemon's lock has to be beside them.
    let is_empty = |file: &PathBuf| read(file).is_some_and(|text| text.is_empty());
    if is_empty(&home.daemon_lock()) {
        let token = home.root().join("token");
        let is_token = |text: String| text.len() == 65 && text.strip_suffix('\n').is_some_and(is_hex);
        files.extend(read(&token).is_some_and(is_token).then_some(token));
        files.extend(read(&home.daemon_log()).is_some_and(|log| is_log(&log)).then(|| home.daemon_log()));
        let is_checkpoint = |text: String| text.starts_with(r#"{"cursor":"#);
        files.extend(read(&home.fleet()).is_some_and(is_checkpoint).then(|| home.fleet()));
        files.extend(sys::is_socket(&home.socket()).then(|| home.socket()));
        files
            .extend([home.guard_lock(), home.stop_marker(), home.daemon_lock()].into_iter().filter(is_empty));
    }
    files
}

/// The store, and those that were set aside as damaged, each with its journal.
fn stores(home: &Home) -> Vec<PathBuf> {
    let has_our_tables = |store: Store| store.agents().is_ok() && store.has_event("").is_ok();
    let mut stores = aside::list(&home.store());
    stores.extend(Store::open_to_read(&home.store()).is_ok_and(has_our_tables).then(|| home.store()));
    stores.iter().flat_map(|store| aside::files_of(store)).collect()
}

fn of_agent(dir: &AgentDir, name: &Name) -> Vec<PathBuf> {
    let spec = read(&dir.spec()).and_then(|text| serde_json::from_str::<Spec>(&text).ok());
    if !is_folder(dir.path()) || spec.is_none_or(|spec| spec.name != *name) {
        return Vec::new();
    }
    let mut files = below(&dir.injected());
    files.extend(KEEPER_FILES.map(|name| dir.path().join(name)));
    files.extend([dir.running_lock(), dir.keeper_lock(), dir.socket(), dir.notify_socket()]);
    files.extend([
        dir.backup(),
        dir.stop_note(),
        dir.keeper_log(),
        dir.older_keeper_log(),
        dir.keeper_panic(),
    ]);
    // The spec, which proves that the folder is ours, goes last, so that a purge that was cut short can be
    // repeated.
    files.extend([dir.environment(), dir.last_screen(), dir.spec()]);
    files
}

/// A spool entry is recognised by its name: a boot, a time and a random number. One that was set aside may
/// hold anything.
fn is_spooled(file: &Path) -> bool {
    let stem = file.file_name().and_then(|name| name.to_str()?.strip_suffix(".json")).unwrap_or_default();
    stem.split('-').all(is_hex) && stem.split('-').map(str::len).eq([8, 20, 8])
}

/// Every message of the daemon's begins with its time or the program's name.
fn is_log(text: &str) -> bool {
    let first = text.split_whitespace().next();
    first.is_none_or(|word| {
        word == "sheepdog:" || (word.ends_with('Z') && word.parse::<jiff::Timestamp>().is_ok())
    })
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A link is not followed: what it leads to is not ours.
fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_dir())
}

fn inside(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn below(path: &Path) -> Vec<PathBuf> {
    if is_folder(path) {
        inside(path).iter().flat_map(|path| below(path)).collect()
    } else {
        vec![path.into()]
    }
}

fn read(file: &Path) -> Option<String> {
    file.symlink_metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST)?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}
