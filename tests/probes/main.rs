//! Probes, forced kills and locks, with real processes.

#[path = "../support/mod.rs"]
mod support;

mod asked;
mod locks;
mod stalls;
mod watchdog;
