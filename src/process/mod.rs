//! Finding, examining and ending processes, and asking git what they have changed.

pub mod evidence;
pub mod git;
pub mod own_processes;
pub mod scan;
pub mod secrets;
pub mod tree;
pub mod version;

use crate::kinds;
use crate::policy::ProcessInfo;
use crate::policy::sparing::{self, Spared};
use crate::sys::process::Process;

/// Why a process, and everything below it, is to be left running when its run ends.
pub fn reason_to_spare(process: &Process, keep: &[String]) -> Option<Spared> {
    sparing::reason_to_spare(&describe(process), keep)
}

fn describe(process: &Process) -> ProcessInfo {
    let arguments = process.arguments();
    let is_cli_server = kinds::is_shared_server(&arguments);
    ProcessInfo { identity: process.identity.clone(), name: process.name.clone(), arguments, is_cli_server }
}
