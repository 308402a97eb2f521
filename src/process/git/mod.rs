//! What a task has done to its files. Nothing here takes a lock or writes to the repository.

mod layout;

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use self::layout::Worktree;
pub use self::layout::{index_lock, working_dir};
use crate::model::{Changes, Commit, text};
use crate::policy::{Files, Survey};

/// A survey that takes longer finds nothing.
const PATIENCE: Duration = Duration::from_secs(20);

const MOST_COMMITS: usize = 20;
const MOST_FILES: usize = 50;

/// With more files than this to look at, there is no digest.
const MOST_DIGESTED: usize = 20_000;

/// A larger file is known by its size and its time.
const LARGEST_READ: u64 = 256 << 10;

pub async fn survey(survey: Survey) -> Files {
    tokio::time::timeout(PATIENCE, look(survey)).await.ok().flatten().unwrap_or_default()
}

async fn look(Survey { place, base, since, has_check }: Survey) -> Option<Files> {
    let locate = move || {
        let dir = working_dir(&place);
        Worktree::holding(&dir).map(|worktree| worktree.top).ok_or(dir)
    };
    let top = match tokio::task::spawn_blocking(locate).await.ok()? {
        Ok(top) => top,
        Err(dir) if has_check => {
            return Some(Files { digest: digest(None, vec![dir]).await, ..Files::default() });
        }
        Err(_) => return None,
    };
    let head = git(&top, &["rev-parse", "--verify", "--quiet", "HEAD"]).await.map(|id| id.trim().to_owned());
    let branch =
        git(&top, &["symbolic-ref", "--quiet", "--short", "HEAD"]).await.map(|name| name.trim().to_owned());
    let status =
        git(&top, &["status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal"]).await?;
    let uncommitted: Vec<_> =
        status.split('\0').filter_map(|entry| entry.get(3..)).map(String::from).collect();
    let (commits, mut changed) = match head.is_some() && head != base {
        true => commits_since(&top, base.as_deref(), since.as_second()).await?,
        false => Default::default(),
    };
    changed.extend(uncommitted.iter().cloned());
    let paths = uncommitted.iter().map(|path| top.join(path)).collect();
    let digest = if has_check { digest(head.clone(), paths).await } else { None };
    let changes = Changes {
        dir: top,
        branch,
        commit_count: commits.len(),
        commits: commits.into_iter().take(MOST_COMMITS).collect(),
        changed_count: changed.len(),
        changed: changed.into_iter().take(MOST_FILES).collect(),
        uncommitted_count: uncommitted.len(),
        uncommitted: uncommitted.into_iter().take(MOST_FILES).collect(),
    };
    Some(Files { head, digest, changes: Some(changes) })
}

/// The commits, and the files that they change. The time leaves out what a new worktree or a merge has brought in.
async fn commits_since(
    top: &Path,
    base: Option<&str>,
    second: i64,
) -> Option<(Vec<Commit>, BTreeSet<String>)> {
    let range = base.map_or("HEAD".into(), |base| format!("{base}..HEAD"));
    let since = format!("--max-age={second}");
    let format = ["-z", "--name-only", "--no-renames", "--no-show-signature", "--format=%x01%h %s"];
    let log = git(top, &[&["log", "--first-parent", &since], &format[..], &[&range, "--"]].concat()).await?;
    let (mut commits, mut files) = (Vec::new(), BTreeSet::new());
    for field in log.split('\0').map(|field| field.trim_start_matches('\n')).filter(|field| !field.is_empty())
    {
        match field.strip_prefix('\x01').and_then(|commit| commit.split_once(' ')) {
            Some((id, subject)) => commits.push(Commit { id: id.into(), subject: text::cut(subject, 200) }),
            None => _ = files.insert(field.into()),
        }
    }
    Some((commits, files))
}

async fn git(dir: &Path, arguments: &[&str]) -> Option<String> {
    let mut command = tokio::process::Command::new("git");
    // A monitor is a program that the repository names, or a server that would stay.
    command.args(["--no-optional-locks", "-c", "core.fsmonitor=false"]).args(arguments).current_dir(dir);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A digest of a commit, and of these files and folders.
async fn digest(head: Option<String>, mut paths: Vec<PathBuf>) -> Option<u64> {
    let walk = move || {
        let mut hasher = DefaultHasher::new();
        head.hash(&mut hasher);
        for _ in 0..MOST_DIGESTED {
            let Some(path) = paths.pop() else { return Some(hasher.finish()) };
            path.hash(&mut hasher);
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => {
                    let below = fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path());
                    paths.extend(below.collect::<BTreeSet<_>>());
                }
                Ok(found) if found.is_file() && found.len() <= LARGEST_READ => {
                    fs::read(&path).ok().hash(&mut hasher)
                }
                found => found.ok().map(|found| (found.len(), found.modified().ok())).hash(&mut hasher),
            }
        }
        None
    };
    tokio::task::spawn_blocking(walk).await.ok()?
}
