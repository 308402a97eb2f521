//! The HTTP API, served by the real daemon on a loopback port.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod agents;
mod events;
mod hooks;
mod limits;
mod server;
mod serving;
