//! When a run ends nothing it started is left, and nothing else is signalled.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod scene;

#[cfg(target_os = "linux")]
mod cgroups;
#[cfg(target_os = "linux")]
mod forking;
mod keeper_loss;
mod spared;
mod strangers;
