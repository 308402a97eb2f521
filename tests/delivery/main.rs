//! No event, exit or order is lost or repeated, whatever happens to sheepdog's own processes and disk.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod crashes;
mod disk;
mod guard;
mod homes;
mod hooks;
mod runs;
mod scene;
mod sockets;
mod stores;
