//! The inside of the `sheepdog` program. Nothing here is a public API: the command line is.
//!
//! Each group of modules depends only on those before it; `docs/architecture.md` is the map.
#![doc(hidden)]

pub mod model;

pub mod protocol;

pub mod policy;

pub mod sys;

pub mod home;
pub mod http;
pub mod written;

pub mod kinds;

pub mod census;
pub mod config;
pub mod evidence;
pub mod insider;
pub mod install;
pub mod lock;
pub mod output;
pub mod own_processes;
pub mod secrets;
pub mod spool;
pub mod store;
pub mod token;
pub mod tree;

pub mod alerts;
pub mod client;
pub mod fleet;
pub mod replay;
pub mod report;
pub mod service;

pub mod daemon;
pub mod guard;
pub mod hook;
pub mod keeper;
pub mod stand_in;

pub mod doctor;

pub mod cli;
