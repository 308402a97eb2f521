//! Files as /proc shows them.

use std::ffi::OsStr;
use std::path::Path;
use std::{fs, io};

use crate::sys::{Stamp, file_id};

/// Whether a process has the kernel's lock on `path`. Trying the lock instead would turn away
/// whoever wanted it at that moment.
pub fn holds_lock(pid: u32, path: &Path) -> bool {
    let Some(wanted) = file_id(path) else { return false };
    let is_locked = |number: &OsStr| {
        let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{}", number.display()));
        info.is_ok_and(|info| info.contains("FLOCK"))
    };
    let mut descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.any(|open| is_locked(&open.file_name()) && file_id(&open.path()) == Some(wanted))
}

/// The file that a process is running, even if it has been replaced on disk.
pub fn executable_of(pid: u32) -> io::Result<Stamp> {
    Stamp::of(format!("/proc/{pid}/exe"))
}

/// The file systems that are, or may be, another machine's too, by the numbers that `statfs` gives them.
const REMOTE: [u32; 17] = [
    0x0000_6969, // NFS
    0x0000_517b, // SMB
    0xfe53_4d42, // SMB 2
    0xff53_4d42, // CIFS
    0x0102_1997, // 9P
    0x6573_5546, // FUSE, which includes sshfs, virtiofs and GlusterFS
    0x786f_4256, // VirtualBox's shared folders
    0x00c3_6400, // Ceph
    0x5346_414f, // OpenAFS
    0x6b41_4653, // the kernel's AFS
    0x7375_7245, // Coda
    0x0bd0_0bd0, // Lustre
    0x4750_4653, // GPFS
    0x1983_0326, // BeeGFS
    0xaad7_aaea, // PanFS
    0x0116_1970, // GFS2
    0x7461_636f, // OCFS2
];

/// Whether a directory is on a network file system.
pub fn is_remote(dir: &Path) -> bool {
    rustix::fs::statfs(dir).is_ok_and(|disk| REMOTE.contains(&(disk.f_type as u32)))
}

/// A file with no name that needs no disk.
pub fn memory_file() -> io::Result<fs::File> {
    Ok(rustix::fs::memfd_create("sheepdog", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}
