//! What every platform shares: plain data, and logic that makes no system call of its own.

pub mod features;
pub mod files;
pub mod inspect;
pub mod process;
