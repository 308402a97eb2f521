//! Permissions, space and programs.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::Access;

use crate::sys::{Privacy, Space};

/// Creates a directory, and any missing above it, that only this user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Shuts other users out of a directory of this user's.
pub fn make_private(path: &Path) -> io::Result<()> {
    let metadata = fs::metadata(path)?;
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    if metadata.mode() & 0o1000 != 0 {
        return Err(io::Error::other("it is shared between users"));
    }
    match metadata.mode() & 0o077 {
        0 => Ok(()),
        _ => fs::set_permissions(path, fs::Permissions::from_mode(0o700)),
    }
}

pub fn privacy(path: &Path) -> io::Result<Privacy> {
    let metadata = fs::metadata(path)?;
    Ok(match (metadata.uid() == rustix::process::geteuid().as_raw(), metadata.mode() & 0o077) {
        (false, _) => Privacy::AnotherUsers,
        (true, 0) => Privacy::Private,
        (true, _) => Privacy::OpenToOthers,
    })
}

/// Gives the owner full use of a file or directory, and nobody else any.
pub fn restrict_to_owner(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        make_private(path)?;
    }
    fs::set_permissions(path, fs::Permissions::from_mode(if path.is_dir() { 0o700 } else { 0o600 }))
}

/// This does not open the file: closing it again would drop this process's SQLite locks on it.
pub fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, Access::READ_OK | Access::WRITE_OK).is_ok()
}

pub fn free_space(path: &Path) -> io::Result<Space> {
    let disk = rustix::fs::statvfs(path)?;
    let files = (disk.f_files > 0).then_some(disk.f_favail);
    Ok(Space { bytes: disk.f_bavail.saturating_mul(disk.f_frsize), files })
}

/// Tells one file from another that later has its path, for as long as the first is open.
pub fn file_id(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

/// Whether `path` still leads to an open file.
pub fn is_at(file: &fs::File, path: &Path) -> bool {
    file.metadata().is_ok_and(|file| Some((file.dev(), file.ino())) == file_id(path))
}

/// Whether an open file has no name left, here or anywhere else.
pub fn is_deleted(file: &fs::File) -> bool {
    file.metadata().is_ok_and(|file| file.nlink() == 0)
}

pub fn is_same_file(one: &fs::File, other: &fs::File) -> bool {
    let id = |file: &fs::File| file.metadata().ok().map(|file| (file.dev(), file.ino()));
    id(one) == id(other)
}

pub fn is_socket(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket())
}

pub fn set_nonblocking(fd: impl AsFd) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(fd, true)?)
}

/// Finds a program as a shell in `dir` would. The error is `NotFound` or `PermissionDenied`.
pub fn find_program(program: &str, search_path: Option<&OsStr>, dir: &Path) -> io::Result<PathBuf> {
    let search_path = search_path.unwrap_or("/usr/local/bin:/usr/bin:/bin".as_ref());
    let candidates: Vec<PathBuf> = match program.contains('/') {
        true => vec![dir.join(program)],
        false => std::env::split_paths(search_path).map(|entry| dir.join(entry).join(program)).collect(),
    };
    let runs = |path: &&PathBuf| path.is_file() && rustix::fs::access(*path, Access::EXEC_OK).is_ok();
    let is_there = |path: &PathBuf| path.is_file() || (program.contains('/') && path.exists());
    match candidates.iter().find(runs) {
        Some(found) => Ok(found.clone()),
        None if candidates.iter().any(is_there) => Err(io::ErrorKind::PermissionDenied.into()),
        None => Err(io::ErrorKind::NotFound.into()),
    }
}

/// What a program is called, going by the first word of a command.
pub fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

pub use std::fs::rename;

/// Puts a finished file in the place of any other, which may be open.
pub fn replace(staged: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    Ok(staged.persist(path).map(drop)?)
}

/// Like [`replace`], and the file stays open.
pub fn persist(staged: tempfile::NamedTempFile, path: &Path) -> io::Result<fs::File> {
    Ok(staged.persist(path)?)
}

/// Returns once the names in a directory would survive a power cut.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    fs::File::open(dir)?.sync_all()
}

/// The file to lock for exclusive use of a directory. Nothing is added to the directory.
pub fn lock_of_dir(dir: &Path) -> io::Result<fs::File> {
    fs::File::open(dir)
}

/// Takes the kernel's lock in such a way that `holds_lock` can tell.
pub fn try_lock(file: &fs::File) -> Result<(), fs::TryLockError> {
    file.try_lock()
}

/// Gives a new file the owner and permissions of the one that it will replace, as far as this user may.
pub fn copy_permissions(new: &fs::File, old: &fs::Metadata) -> io::Result<()> {
    // Two calls, because a user who may not change a file's owner may still change its group.
    let _ = std::os::unix::fs::fchown(new, None, Some(old.gid()));
    let _ = std::os::unix::fs::fchown(new, Some(old.uid()), None);
    new.set_permissions(old.permissions())
}
