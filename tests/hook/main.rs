//! `sheepdog hook`, as a CLI runs it.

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
