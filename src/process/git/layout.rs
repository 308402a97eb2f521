//! What can be learnt of a repository from its files alone, without running git.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use crate::protocol::keeper::Workplace;

pub(super) struct Worktree {
    pub top: PathBuf,
    /// git's folder for this worktree.
    folder: PathBuf,
}

impl Worktree {
    pub fn holding(dir: &Path) -> Option<Self> {
        let top = dir.ancestors().find(|dir| dir.join(".git").exists())?.to_owned();
        let entry = top.join(".git");
        // In a linked worktree, `.git` is a file that names the real folder.
        let folder = match entry.is_file() {
            true => top.join(fs::read_to_string(&entry).ok()?.strip_prefix("gitdir:")?.trim()),
            false => entry,
        };
        Some(Self { top, folder })
    }

    /// The folder that all the worktrees of its repository share.
    fn common_folder(&self) -> Option<PathBuf> {
        let common = fs::read_to_string(self.folder.join("commondir")).unwrap_or_default();
        self.folder.join(common.trim()).canonicalize().ok()
    }
}

/// The directory that an agent is really working in. It follows the agent into a worktree of the same repository
/// that was made during its task. Anywhere else it may only be looking around, at work that is not its own.
pub fn working_dir(Workplace { dir, latest, since }: &Workplace) -> PathBuf {
    let moved = || {
        let (first, last) =
            (Worktree::holding(dir)?, Worktree::holding(latest.as_ref().filter(|it| it.is_dir())?)?);
        let is_sibling = first.top != last.top && first.common_folder()? == last.common_folder()?;
        let made_at = Timestamp::try_from(last.top.join(".git").metadata().ok()?.modified().ok()?).ok()?;
        let is_new = last.top.join(".git").is_file() && since.is_none_or(|since| made_at >= since);
        let same_place = last.top.join(dir.strip_prefix(&first.top).ok()?).components().collect::<PathBuf>();
        (is_sibling && is_new).then(|| if same_place.is_dir() { same_place } else { last.top })
    };
    moved().unwrap_or_else(|| dir.clone())
}

/// The lock that git leaves behind when it is killed, after which every commit in that worktree fails, and its age.
pub fn index_lock(dir: &Path) -> Option<(PathBuf, Duration)> {
    let lock = Worktree::holding(dir)?.folder.join("index.lock");
    let age = lock.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
    Some((lock, age))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_followed_only_into_a_worktree_that_was_made_during_its_task() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        for folder in ["main/.git/worktrees/side", "side"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        fs::write(at("main/.git/worktrees/side/commondir"), "../..").unwrap();
        fs::write(at("side/.git"), format!("gitdir: {}", at("main/.git/worktrees/side").display())).unwrap();
        let hour = Duration::from_hours(1);
        for (since, expected) in [(Timestamp::now() - hour, "side"), (Timestamp::now() + hour, "main")] {
            let place = Workplace { dir: at("main"), latest: Some(at("side")), since: Some(since) };
            assert_eq!(working_dir(&place), at(expected));
        }
    }

    #[test]
    fn the_lock_is_found_from_a_subfolder_and_from_a_worktree() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        for folder in ["main/.git/worktrees/side", "main/src", "side"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        fs::write(at("side/.git"), format!("gitdir: {}\n", at("main/.git/worktrees/side").display()))
            .unwrap();
        fs::write(at("main/.git/index.lock"), "").unwrap();
        assert_eq!(index_lock(&at("main/src")).unwrap().0, at("main/.git/index.lock"));
        assert_eq!(index_lock(&at("side")), None);
        fs::write(at("main/.git/worktrees/side/index.lock"), "").unwrap();
        assert_eq!(index_lock(&at("side")).unwrap().0, at("main/.git/worktrees/side/index.lock"));
    }
}
