//! When a run ends nothing it started is left, and nothing else is signalled.

#[path = "../support/mod.rs"]
mod support;

mod scene;

mod cgroups;
mod forking;
mod keeper_loss;
mod spared;
mod strangers;
