//! The lock that git leaves behind when it is killed, after which every commit in that repository fails.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The index's lock in the repository that holds `dir`, and its age.
pub fn find(dir: &Path) -> Option<(PathBuf, Duration)> {
    let entry = dir.ancestors().map(|dir| dir.join(".git")).find(|entry| entry.exists())?;
    // In a worktree, `.git` is a file that names the real folder.
    let folder = match fs::read_to_string(&entry) {
        Ok(text) => entry.with_file_name(text.strip_prefix("gitdir:")?.trim()),
        Err(_) => entry,
    };
    let lock = folder.join("index.lock");
    let age = lock.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
    Some((lock, age))
}

#[cfg(test)]
mod tests {
    use super::*;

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
        assert_eq!(find(&at("main/src")).unwrap().0, at("main/.git/index.lock"));
        assert_eq!(find(&at("side")), None);
        fs::write(at("main/.git/worktrees/side/index.lock"), "").unwrap();
        assert_eq!(find(&at("side")).unwrap().0, at("main/.git/worktrees/side/index.lock"));
    }
}
