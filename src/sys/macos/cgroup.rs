//! There are no control groups, so a run never has one.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::process::Process;
use crate::model::RunId;

/// It has no values.
#[derive(Clone, Debug)]
pub enum Cgroup {}

impl Cgroup {
    pub fn create(_run: &RunId) -> Option<Self> {
        None
    }

    pub fn open(_path: &Path, _run: &RunId) -> Option<Self> {
        None
    }

    pub fn path(&self) -> &Path {
        match *self {}
    }

    pub fn admit(&self, _command: &mut Command) {
        match *self {}
    }

    pub fn members(&self) -> Vec<Process> {
        match *self {}
    }

    pub fn is_populated(&self) -> bool {
        match *self {}
    }

    pub fn holds_another_run(&self) -> bool {
        match *self {}
    }

    pub fn release(&self, _member: &Process) -> io::Result<()> {
        match *self {}
    }

    pub fn kill(&self) -> io::Result<()> {
        match *self {}
    }

    pub fn remove(&self) {
        match *self {}
    }
}

/// The directory of the cgroup that a process is in.
pub fn of(_pid: u32) -> Option<PathBuf> {
    None
}

/// There is no systemd.
pub fn divide_unit() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn rejoin_unit() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
