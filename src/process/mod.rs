//! Finding, examining and ending processes.

pub mod evidence;
pub mod own_processes;
pub mod scan;
pub mod secrets;
pub mod tree;
