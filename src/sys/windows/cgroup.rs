//! A job object for each run, which does here what a control group does on Linux.

use std::io;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::Arc;

use windows_sys::Win32::Foundation::{DuplicateHandle, HANDLE};
use windows_sys::Win32::Storage::FileSystem::SYNCHRONIZE;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::job::Job;
use super::process::Process;
use crate::model::RunId;

#[derive(Clone, Debug)]
pub struct Cgroup {
    name: PathBuf,
    job: Arc<Job>,
}

fn name_of(run: &RunId) -> String {
    format!("run-{run}")
}

impl Cgroup {
    pub fn create(run: &RunId) -> Option<Self> {
        Some(Self { job: Job::named(&name_of(run)).ok()?.into(), name: name_of(run).into() })
    }

    /// Opens the job that was made for `run`. The name of anything else is refused.
    pub fn open(path: &Path, run: &RunId) -> Option<Self> {
        let job = Job::open(&name_of(run)).ok().filter(|_| *path == *name_of(run))?;
        Some(Self { name: path.into(), job: job.into() })
    }

    pub fn path(&self) -> &Path {
        &self.name
    }

    /// Takes in a process that has not run yet. If the system refuses, the process runs all the same.
    pub(super) fn admit(&self, process: HANDLE) {
        if self.job.add(process).is_ok() {
            // A job's name disappears with its last handle, as when the keeper is killed. So the run's
            // process gets an inheritable handle too, with no rights over the job.
            // SAFETY: both handles are open, and the copy is the other process's to close.
            unsafe {
                DuplicateHandle(
                    GetCurrentProcess(),
                    self.job.0.raw(),
                    process,
                    &mut null_mut(),
                    SYNCHRONIZE,
                    1,
                    0,
                )
            };
        }
    }

    /// The live members.
    pub fn members(&self) -> Vec<Process> {
        self.job.members(0)
    }

    pub fn is_populated(&self) -> bool {
        !self.members().is_empty()
    }

    /// Whether another run is inside it. Its processes are not members, but `kill` would reach them.
    pub fn holds_another_run(&self) -> bool {
        self.members().iter().any(|member| Job::below(member).is_some())
    }

    /// Nothing leaves a job, so one with a member to spare is never killed as a whole.
    pub fn release(&self, _member: &Process) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Kills everything in it at once, processes that are being started included.
    pub fn kill(&self) -> io::Result<()> {
        self.job.kill()
    }

    /// Nothing to do: the system removes a job when its last handle is closed.
    pub fn remove(&self) {}
}

/// There is no systemd.
pub fn divide_unit() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn rejoin_unit() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
