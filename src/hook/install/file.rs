//! Changing a file that is the user's, and that another program may be changing too.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::sys;

/// How often an edit starts over because the file changed under it.
const ATTEMPTS: usize = 20;

/// Far more than any CLI's settings, which take many times their size once they are parsed.
const LARGEST: u64 = 1 << 20;

/// Another sheepdog holds the lock only while it writes one file.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// A file's bytes, or nothing if there is no file.
pub type Contents = Option<Vec<u8>>;

/// Replaces the file behind `path` with what `edit` makes of its contents. Returns whether anything changed.
pub fn update(path: &Path, mut edit: impl FnMut(&Contents) -> Result<Contents>) -> Result<bool> {
    let path = &resolve(path)?;
    let folder = path.parent().context("it is not a file")?;
    let mut lock = None;
    for _ in 0..ATTEMPTS {
        let old = read(path)?;
        let new = edit(&old)?;
        if new == old {
            return Ok(false);
        }
        if let Ok(metadata) = fs::metadata(path) {
            // Check the mode too, because root may write to a read-only file.
            let is_writable = !metadata.permissions().readonly() && sys::is_writable(path);
            ensure!(is_writable, "it is read-only; make it writable and try again");
        }
        let in_folder = || format!("cannot write in {}", folder.display());
        sys::create_private_dir(folder).with_context(in_folder)?;
        if lock.is_none() {
            lock = Some(lock_folder(folder)?);
        }
        if swap(path, folder, &old, &new).with_context(in_folder)? {
            sys::sync_dir(folder).context("it has been changed, but that may not be on disk")?;
            return Ok(true);
        }
    }
    bail!("another program keeps changing it; try again")
}

/// Follows every link, also to something that does not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let missing = match dunce::canonicalize(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => error,
        // A loop of links ends here.
        other => return other,
    };
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Err(missing) };
    let folder = resolve(folder)?;
    match fs::read_link(folder.join(name)) {
        Ok(target) => resolve(&folder.join(target)),
        Err(_) => Ok(folder.join(name)),
    }
}

pub(super) fn read(path: &Path) -> io::Result<Contents> {
    // A pipe would block, and a link to /dev/null must not have the device replaced.
    let read = fs::metadata(path).and_then(|metadata| match metadata.is_file() {
        true if metadata.len() > LARGEST => Err(io::Error::other("it is over 1 MiB")),
        true => fs::read(path),
        false => Err(io::Error::other("it is not a regular file")),
    });
    match read {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Locks the folder. The file itself is about to be replaced, and a separate lock file would be left behind.
fn lock_folder(folder: &Path) -> Result<File> {
    let handle = sys::lock_of_dir(folder)?;
    let began = Instant::now();
    // On a file system without locks, the final comparison in `swap` is the only protection.
    while let Err(TryLockError::WouldBlock) = handle.try_lock() {
        ensure!(began.elapsed() < LOCK_TIMEOUT, "another program has locked {}; try again", folder.display());
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(handle)
}

/// Writes `new` if the file still holds `old`, and returns whether it did. The CLI does not take the lock, so
/// the comparison comes after everything slow.
fn swap(path: &Path, folder: &Path, old: &Contents, new: &Contents) -> io::Result<bool> {
    let staged = new.as_ref().map(|new| stage(path, folder, new)).transpose()?;
    if read(path)? != *old {
        return Ok(false);
    }
    let swapped = match (staged, old) {
        (Some(staged), Some(_)) => staged.persist(path).map(drop).map_err(io::Error::from),
        (Some(staged), None) => staged.persist_noclobber(path).map(drop).map_err(io::Error::from),
        (None, _) => fs::remove_file(path),
    };
    match swapped {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        other => other.map(|()| true),
    }
}

/// A new file is private: settings may come to hold keys.
fn stage(path: &Path, folder: &Path, contents: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let mut staged = tempfile::Builder::new().prefix(".sheepdog-").tempfile_in(folder)?;
    staged.write_all(contents)?;
    if let Ok(old) = fs::metadata(path) {
        sys::copy_permissions(staged.as_file(), &old)?;
    }
    staged.as_file().sync_all()?;
    Ok(staged)
}
