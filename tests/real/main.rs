//! sheepdog with the real agent CLIs and a mock model. `lab/test` runs these.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

#[macro_use]
mod cli;
mod admission;
mod lab;
mod model;
mod pane;
mod profile;

mod adoption;
mod answers;
mod background;
mod conversation;
mod customised;
mod described;
mod dumps;
mod errors;
mod fallback;
mod forms;
mod headless;
mod healthy;
mod limits;
mod night;
mod orphans;
mod recovery;
mod restarts;
mod servers;
mod spending;
mod stalls;
mod subagents;
mod systemd;
mod tasks;
mod terminal;
mod unhooked;
mod waits;
mod watched;
