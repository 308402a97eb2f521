//! The open descriptors of a process. None is opened or followed: its file system may be what hangs.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{Descriptor, Object, Sockets, field, live_thread, numbers_in, read};

/// Descriptors beyond this many are left out.
pub(super) const MOST_DESCRIPTORS: usize = 4096;

pub(super) fn names(pid: u32) -> impl Iterator<Item = (i32, String)> {
    numbers_in(&format!("/proc/{pid}/fd")).take(MOST_DESCRIPTORS).filter_map(move |number: i32| {
        let name = fs::read_link(format!("/proc/{pid}/fd/{number}")).ok()?;
        Some((number, name.to_string_lossy().into_owned()))
    })
}

pub fn descriptors(pid: u32, sockets: &mut Sockets) -> Vec<Descriptor> {
    let pid = live_thread(pid);
    let describe = |(number, name): (i32, String)| {
        let id = |prefix: &str| name.strip_prefix(prefix)?.strip_suffix(']')?.parse::<u64>().ok();
        let object = if let Some(id) = id("pipe:[") {
            // The link's own mode says which end this is.
            let link = fs::symlink_metadata(format!("/proc/{pid}/fd/{number}"));
            Some(Object::Pipe { id, writes: link.is_ok_and(|link| link.mode() & 0o200 != 0) })
        } else if let Some(id) = id("socket:[") {
            sockets.find(pid, id)
        } else if name.starts_with("/dev/pts/") || name.starts_with("/dev/tty") {
            Some(Object::Terminal)
        } else if name == "anon_inode:[pidfd]" || name.starts_with("pidfd:") {
            let info = read(format!("/proc/{pid}/fdinfo/{number}"));
            field(&info, "Pid:").and_then(|pid| pid.parse().ok()).map(|pid| Object::Process { pid })
        } else {
            None
        };
        Descriptor { number, name, object: object.unwrap_or(Object::Other) }
    };
    names(pid).map(describe).collect()
}
