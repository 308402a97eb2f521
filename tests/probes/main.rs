//! Probes, forced kills and locks, with real processes.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod asked;
mod locks;
mod stalls;
mod watchdog;
