//! `hooks install` and `hooks remove`, through the real binary.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod clis;
mod command;
mod edits;
mod files;
mod refusals;
mod round_trip;
mod user;
