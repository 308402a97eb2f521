//! A control group (version 2) for each run, where the user has been given a part of the hierarchy.
//!
//! systemd-oomd considers only cgroups that have the memory controller, and the kernel hands a controller down
//! only from a cgroup with no process in it. So in the service's unit, every process is in a leaf:
//!
//! ```text
//! sheepdog.service
//!   sheepdog-own       the daemon, the guard and the keepers
//!   sheepdog-run-ID    one run
//!   sheepdog-spared    what has outlived a run on purpose
//! ```

use std::collections::HashSet;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{fs, io};

use procfs::process::MountInfo;

use super::process::Process;
use crate::model::RunId;

const PREFIX: &str = "sheepdog-run-";
const OWN: &str = "sheepdog-own";
const SPARED: &str = "sheepdog-spared";

const MEMBERS: &str = "cgroup.procs";
const SUBTREE_CONTROL: &str = "cgroup.subtree_control";

/// Bounds the passes over a cgroup whose processes fork while they are being moved out.
const MOST_PASSES: usize = 20;

/// A run's cgroup, with any that the run has made inside it.
#[derive(Clone, Debug)]
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// Creates a cgroup for a run, if this process's own cgroup is delegated to the user.
    pub fn create(run: &RunId) -> Option<Self> {
        let own = of(std::process::id())?;
        // If this keeper was started inside another run, the new cgroup goes beside that run's, which has to
        // be removed when that run ends.
        let is_ours = |dir: &Path| is_of_a_run(dir) || dir.ends_with(OWN) || dir.ends_with(SPARED);
        let base = own.ancestors().find(|dir| !is_ours(dir)).filter(|base| is_delegated(base))?;
        let path = base.join(format!("{PREFIX}{run}"));
        fs::create_dir(&path).ok().map(|()| Self(path))
    }

    /// Opens the cgroup that was made for `run`. A path to anything else is refused.
    pub fn open(path: &Path, run: &RunId) -> Option<Self> {
        let is_named = path.file_name().is_some_and(|name| *name == *format!("{PREFIX}{run}"));
        (is_named && is_cgroup(path)).then(|| Self(path.into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Has a command join before it executes, so that nothing it forks begins outside.
    /// If the kernel refuses, the command runs all the same.
    pub fn admit(&self, command: &mut Command) {
        let Ok(members) = fs::File::options().write(true).open(self.0.join(MEMBERS)) else { return };
        // SAFETY: the closure makes one async-signal-safe system call.
        unsafe {
            command.pre_exec(move || {
                let _ = rustix::io::write(&members, b"0");
                Ok(())
            });
        }
    }

    /// The live members. One that forks and exits fast enough is seen only by [`Self::is_populated`].
    pub fn members(&self) -> Vec<Process> {
        let mut found: Vec<_> = self.pids().into_iter().filter_map(Process::of).collect();
        // A pid may have been reused by another process since the list was read.
        let still = self.pids();
        found.retain(|member| still.contains(&member.pid()));
        found
    }

    pub fn is_populated(&self) -> bool {
        fs::read_to_string(self.0.join("cgroup.events")).is_ok_and(|events| events.contains("populated 1"))
    }

    /// Whether another run's cgroup is inside this one. Its processes are not members, but `kill` would reach
    /// them.
    pub fn holds_another_run(&self) -> bool {
        self.parts().iter().flat_map(|part| inside(part)).any(|dir| is_of_a_run(&dir))
    }

    /// Moves a member to the cgroup above, or in a divided unit to the leaf for the spared.
    pub fn release(&self, member: &Process) -> io::Result<()> {
        let leaf = Some(self.0.with_file_name(SPARED)).filter(|leaf| leaf.is_dir());
        let members = leaf.map_or_else(|| self.0.with_file_name(MEMBERS), |leaf| leaf.join(MEMBERS));
        match Process::find(&member.identity) {
            Some(_) => write(&members, &member.pid().to_string()),
            None => Ok(()),
        }
    }

    /// Kills everything in it at once, forks under way included. It fails before Linux 5.14.
    pub fn kill(&self) -> io::Result<()> {
        write(&self.0.join("cgroup.kill"), "1")
    }

    /// Removes the cgroup and those inside it. The kernel refuses to remove one that still has a process.
    pub fn remove(&self) {
        self.parts().iter().rev().for_each(|part| _ = fs::remove_dir(part));
    }

    fn pids(&self) -> HashSet<u32> {
        let lists: String =
            self.parts().iter().filter_map(|part| fs::read_to_string(part.join(MEMBERS)).ok()).collect();
        lists.lines().filter_map(|pid| pid.parse().ok()).collect()
    }

    /// This cgroup and those inside it that belong to no other run, outer ones first.
    fn parts(&self) -> Vec<PathBuf> {
        let mut parts = Vec::new();
        let mut next = vec![self.0.clone()];
        while let Some(part) = next.pop() {
            next.extend(inside(&part).filter(|dir| !is_of_a_run(dir)));
            parts.push(part);
        }
        parts
    }
}

/// Moves the processes of this process's unit to a leaf, and enables the memory controller for the runs'
/// cgroups.
pub fn divide_unit() -> io::Result<()> {
    let unit = own_unit()?;
    let own = unit.join(OWN);
    fs::create_dir_all(&own)?;
    fs::create_dir_all(unit.join(SPARED))?;
    // Killing this cgroup would take every agent with its keeper, so systemd-oomd is asked to try all others
    // first.
    let _ = rustix::fs::setxattr(&own, "user.oomd_avoid", b"1", rustix::fs::XattrFlags::empty());
    for _ in 0..MOST_PASSES {
        let left = fs::read_to_string(unit.join(MEMBERS))?;
        if left.is_empty() {
            break;
        }
        // A process that has exited meanwhile cannot be moved.
        left.lines().for_each(|pid| _ = write(&own.join(MEMBERS), pid));
    }
    match has_memory(&unit.join("cgroup.controllers")) {
        true => write(&unit.join(SUBTREE_CONTROL), "+memory"),
        false => Err(io::Error::other("systemd has not given it to the unit")),
    }
}

/// Disables the memory controller again. Agents keep the unit's cgroup alive while the unit is stopped, and
/// systemd cannot start the next daemon in a cgroup that hands a controller down.
pub fn rejoin_unit() -> io::Result<()> {
    disable_memory_controller(&own_unit()?)
}

/// Disables the memory controller from the leaves up, as the kernel requires.
fn disable_memory_controller(dir: &Path) -> io::Result<()> {
    if !has_memory(&dir.join(SUBTREE_CONTROL)) {
        return Ok(());
    }
    // A cgroup that has gone meanwhile is no obstacle.
    inside(dir).for_each(|part| _ = disable_memory_controller(&part));
    write(&dir.join(SUBTREE_CONTROL), "-memory")
}

fn has_memory(list: &Path) -> bool {
    fs::read_to_string(list).is_ok_and(|list| list.split_whitespace().any(|name| name == "memory"))
}

/// The cgroup of the service whose command this process is. systemd runs all but the main one in `.control`.
fn own_unit() -> io::Result<PathBuf> {
    let mut dir = of(std::process::id()).ok_or_else(|| io::Error::other("there is no cgroup2 hierarchy"))?;
    if dir.ends_with(".control") {
        dir.pop();
    }
    match dir.extension().is_some_and(|ending| ending == "service") {
        true => Ok(dir),
        false => Err(io::Error::other(format!("{} is not the cgroup of a service", dir.display()))),
    }
}

/// The directory of the cgroup that a process is in.
pub fn of(pid: u32) -> Option<PathBuf> {
    let listed = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let path = Path::new(listed.lines().find_map(|line| line.strip_prefix("0::"))?);
    // A cgroup outside this cgroup namespace is listed like this.
    if path.starts_with("/..") {
        return None;
    }
    mounts()?
        .iter()
        .filter_map(|mount| Some(mount.mount_point.join(path.strip_prefix(&mount.root).ok()?)))
        .find(|dir| is_cgroup(dir))
}

/// The cgroup2 mounts. They are read once, since that takes as long as a fork.
fn mounts() -> Option<&'static [MountInfo]> {
    static MOUNTS: OnceLock<Vec<MountInfo>> = OnceLock::new();
    if MOUNTS.get().is_none() {
        let all = procfs::process::Process::myself().ok()?.mountinfo().ok()?;
        MOUNTS.get_or_init(|| all.into_iter().filter(|mount| mount.fs_type == "cgroup2").collect());
    }
    MOUNTS.get().map(Vec::as_slice)
}

/// Whether the user may create cgroups here. Root can write to every cgroup, so for root this also needs the
/// service manager's delegation mark, or a unit of sheepdog's own.
fn is_delegated(dir: &Path) -> bool {
    let user = rustix::process::geteuid();
    let is_marked = |attribute: &str| {
        let mut value = [0; 1];
        rustix::fs::getxattr(dir, attribute, &mut value) == Ok(1) && value == *b"1"
    };
    dir.metadata().is_ok_and(|dir| dir.uid() == user.as_raw())
        && super::is_writable(&dir.join(MEMBERS))
        && (!user.is_root()
            || is_marked("trusted.delegate")
            || is_marked("user.delegate")
            || dir.join(OWN).is_dir())
}

fn is_cgroup(dir: &Path) -> bool {
    const CGROUP2: rustix::fs::FsWord = 0x6367_7270;
    rustix::fs::statfs(dir).is_ok_and(|mounted| mounted.f_type == CGROUP2)
}

fn is_of_a_run(dir: &Path) -> bool {
    dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
}

fn inside(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

fn write(file: &Path, text: &str) -> io::Result<()> {
    fs::File::options().write(true).open(file)?.write_all(text.as_bytes())
}
