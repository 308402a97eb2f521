//! The HTTP API, served by the real daemon on a loopback port.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod agents;
mod events;
mod history;
mod hooks;
mod limits;
mod metrics;
mod page;
mod server;
mod serving;
mod web;
