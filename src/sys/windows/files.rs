//! Permissions, locks and space.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Component, Path, Prefix};
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_ATTRIBUTE_TEMPORARY, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_DELETE_ON_CLOSE, GetDiskFreeSpaceExW, GetFileInformationByHandle,
};

use super::handle::{Event, check, code, wide};
use super::process::{self, Opened};
use super::security;
pub use super::security::{privacy, restrict_to_owner};
use crate::sys::{Privacy, Space, Stamp};

const RENAME_TIMEOUT: Duration = Duration::from_millis(500);

/// Creates a directory, and any missing above it, that only this user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|dir| !dir.as_os_str().is_empty() && !dir.is_dir());
    for dir in missing.collect::<Vec<_>>().into_iter().rev() {
        // Another process may have been quicker.
        security::create_dir(dir).or_else(|error| if dir.is_dir() { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

/// Shuts other users out of a directory of this user's.
pub fn make_private(path: &Path) -> io::Result<()> {
    match privacy(path)? {
        Privacy::AnotherUsers => Err(io::Error::other("it belongs to another user")),
        Privacy::OpenToOthers => restrict_to_owner(path),
        Privacy::Private => Ok(()),
    }
}

/// Without this flag a directory cannot be opened.
fn options() -> fs::OpenOptions {
    File::options().custom_flags(FILE_FLAG_BACKUP_SEMANTICS).clone()
}

pub fn is_writable(path: &Path) -> bool {
    let opened = options().read(true).write(true).open(path);
    // One that is only in use may still be written later, and not every disk opens a directory like this.
    opened.map_or_else(|error| code(&error) == ERROR_SHARING_VIOLATION || is_open_to_files(path), |_| true)
}

fn is_open_to_files(dir: &Path) -> bool {
    dir.is_dir() && tempfile::tempfile_in(dir).is_ok()
}

pub fn free_space(path: &Path) -> io::Result<Space> {
    let (path, mut bytes) = (wide(path), 0);
    // SAFETY: the path ends in a NUL, and the other answers are optional.
    check(unsafe { GetDiskFreeSpaceExW(path.as_ptr(), &mut bytes, null_mut(), null_mut()) })?;
    Ok(Space { bytes, files: None })
}

/// Whether a directory is on a network file system. The real path of a mapped drive names its server.
pub fn is_remote(dir: &Path) -> bool {
    let real = fs::canonicalize(dir).unwrap_or_default();
    let Some(Component::Prefix(prefix)) = real.components().next() else { return false };
    matches!(prefix.kind(), Prefix::UNC(..) | Prefix::VerbatimUNC(..))
}

fn about(file: &File) -> Option<BY_HANDLE_FILE_INFORMATION> {
    let mut about = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and `about` is of the type that it fills.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut about) }).ok()?;
    Some(about)
}

fn id_of(file: &File) -> Option<(u64, u64)> {
    let about = about(file)?;
    let index = u64::from(about.nFileIndexHigh) << 32 | u64::from(about.nFileIndexLow);
    Some((about.dwVolumeSerialNumber.into(), index))
}

/// Tells one file from another that later has its path, for as long as the first is open.
pub fn file_id(path: &Path) -> Option<(u64, u64)> {
    id_of(&options().access_mode(0).open(path).ok()?)
}

/// Whether `path` still leads to an open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    id_of(file).is_some_and(|id| Some(id) == file_id(path))
}

/// Whether an open file has no name left, here or anywhere else.
pub fn is_deleted(file: &File) -> bool {
    about(file).is_some_and(|about| about.nNumberOfLinks == 0)
}

pub fn is_same_file(one: &File, other: &File) -> bool {
    id_of(one) == id_of(other)
}

fn claim(pid: u32, (volume, index): (u64, u64)) -> Option<String> {
    Some(format!("{}-locked-{volume:x}-{index:x}", process::tag(&process::Process::of(pid)?.identity)))
}

/// Takes the kernel's lock. Windows does not say who holds a lock, so this also creates an event named for
/// the process and the file.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    static CLAIMS: Mutex<Vec<(String, Event)>> = Mutex::new(Vec::new());
    file.try_lock()?;
    let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(name) = id_of(file).and_then(|id| claim(std::process::id(), id))
        && !claims.iter().any(|(made, _)| *made == name)
    {
        claims.extend(Event::named(&name).map(|event| (name, event)));
    }
    Ok(())
}

/// Whether a process has taken the lock on `path`. The daemon and the guard keep theirs for life.
pub fn holds_lock(pid: u32, path: &Path) -> bool {
    file_id(path).and_then(|id| claim(pid, id)).is_some_and(|name| Event::open(&name).is_ok())
}

/// The file to lock for exclusive use of a directory. Windows cannot lock a directory itself.
pub fn lock_of_dir(dir: &Path) -> io::Result<File> {
    let (volume, index) = file_id(dir).ok_or(io::ErrorKind::NotFound)?;
    let path = std::env::temp_dir().join(format!("sheepdog-{volume:x}-{index:x}.lock"));
    File::options().create(true).truncate(false).write(true).open(path)
}

/// The file that a process is running.
pub fn executable_of(pid: u32) -> io::Result<Stamp> {
    Stamp::of(Opened::to_look(pid)?.image()?)
}

pub fn is_socket(path: &Path) -> bool {
    super::socket::pipe_name(path).is_ok()
}

/// A file that stays in memory if there is room, and is gone when its last holder closes it.
pub fn memory_file() -> io::Result<File> {
    let path = std::env::temp_dir().join(format!("sheepdog-{:032x}", u128::from_ne_bytes(super::random())));
    let mut options = File::options();
    options.create_new(true).read(true).write(true).share_mode(0);
    options.attributes(FILE_ATTRIBUTE_TEMPORARY).custom_flags(FILE_FLAG_DELETE_ON_CLOSE).open(path)
}

/// Waits a moment for whoever has either file open, as a virus scanner has every new one.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let began = Instant::now();
    let is_held = |error: &io::Error| matches!(code(error), ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION);
    loop {
        match fs::rename(from, to) {
            Err(error) if is_held(&error) && began.elapsed() < RENAME_TIMEOUT => {
                std::thread::sleep(Duration::from_millis(5))
            }
            renamed => return renamed,
        }
    }
}

/// Puts a finished file in the place of any other. On NTFS, `rename` can replace a file that is open,
/// which `tempfile` cannot.
pub fn replace(staged: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    let staged = staged.keep()?.1;
    rename(&staged, path).inspect_err(|_| _ = fs::remove_file(&staged))
}

/// Like [`replace`], and the file stays open.
pub fn persist(staged: tempfile::NamedTempFile, path: &Path) -> io::Result<File> {
    let (file, staged) = staged.keep()?;
    rename(&staged, path).map(|()| file).inspect_err(|_| _ = fs::remove_file(&staged))
}

/// Returns once the names in a directory would survive a power cut, on a disk that can be asked.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    let _ = options().write(true).open(dir).and_then(|dir| dir.sync_all());
    dir.metadata().map(drop)
}

/// Makes a new file like the one that it is to replace. Who may use it follows from its directory.
pub fn copy_permissions(new: &File, old: &fs::Metadata) -> io::Result<()> {
    new.set_permissions(old.permissions())
}
