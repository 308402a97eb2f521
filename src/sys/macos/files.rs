//! The files that a process has open or is running.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use super::kernel;
use super::layout::{FWASLOCKED, OpenFile};
use crate::sys::{Stamp, file_id};

/// Whether a process has the kernel's lock on `path`. Trying the lock instead would turn away
/// whoever wanted it at that moment. One that unlocks without closing still seems to have it.
pub fn holds_lock(pid: u32, path: &Path) -> bool {
    let Some((device, inode)) = file_id(path) else { return false };
    let is_it = |OpenFile { opening, file }: OpenFile| {
        opening.flags & FWASLOCKED != 0
            && (file.vi_stat.vst_dev, file.vi_stat.vst_ino) == (device as u32, inode)
    };
    kernel::descriptors(pid).iter().any(|open| kernel::about_descriptor(pid, open.proc_fd).is_ok_and(is_it))
}

/// The file that a process is running, even if it has been replaced on disk: the lowest that is mapped.
pub fn executable_of(pid: u32) -> io::Result<Stamp> {
    let mut address = 0;
    // Asking beyond the last region is an error.
    loop {
        let region: libc::proc_regionwithpathinfo = kernel::about(pid, address)?;
        let file = region.prp_vip.vip_vi.vi_stat;
        if file.vst_ino != 0 {
            let modified =
                UNIX_EPOCH + Duration::new(file.vst_mtime.max(0) as u64, file.vst_mtimensec as u32);
            return Ok(Stamp { modified, size: file.vst_size as u64 });
        }
        address = (region.prp_prinfo.pri_address + region.prp_prinfo.pri_size).max(address + 1);
    }
}

/// Whether a directory is on a network file system.
pub fn is_remote(dir: &Path) -> bool {
    rustix::fs::statfs(dir).is_ok_and(|disk| disk.f_flags & libc::MNT_LOCAL as u32 == 0)
}

/// A file with no name. Here it takes room on the disk.
pub fn memory_file() -> io::Result<fs::File> {
    tempfile::tempfile()
}
