//! Alerts through the real binary and daemon, to receivers on loopback and scripts of the tests' own.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod mock;
mod scene;

mod delivery;
mod formats;
mod network;
mod outbox;
mod programs;
mod secrets;
mod settings;
