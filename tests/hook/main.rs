//! `sheepdog hook`, as a CLI runs it.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod backlog;
mod caller;
mod disks;
mod harmless;
mod mock;
mod posting;
mod registered;
mod remote;
mod scene;
mod spooling;
