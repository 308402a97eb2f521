//! Permissions and programs.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{Access, Mode};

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

/// Call it before any thread creates files: reading the mask means setting it for a moment.
pub fn umask() -> u32 {
    let mask = rustix::process::umask(Mode::from_raw_mode(0o077));
    rustix::process::umask(mask);
    mask.as_raw_mode()
}

pub fn is_same_file(one: &fs::File, other: &fs::File) -> bool {
    let id = |file: &fs::File| file.metadata().ok().map(|file| (file.dev(), file.ino()));
    id(one) == id(other)
}

/// A file with no name that needs no disk.
pub fn memory_file() -> io::Result<fs::File> {
    Ok(rustix::fs::memfd_create("sheepdog", rustix::fs::MemfdFlags::CLOEXEC)?.into())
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
