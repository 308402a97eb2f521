//! The inside of the `sheepdog` program. Nothing here is a public API: the command line is.
//!
//! Each module depends only on those before it. `docs/contributing/architecture.md` is the map.
#![doc(hidden)]

pub mod model;

pub mod protocol;

pub mod sys;

pub mod policy;

pub mod state;

pub mod kinds;

pub mod process;

pub mod client;

pub mod alerts;

pub mod config;

mod report;

pub mod fleet;

pub mod hook;

pub mod keeper;

pub mod guard;

mod service;

mod daemon;

mod doctor;

mod web;

pub mod cli;
