//! Supervision through the real binary, with stand-ins and shell scripts as the agents.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod person;

mod answers;
mod attach;
mod control;
mod daemon_loss;
mod demo;
mod headless;
mod healthy;
mod incidents;
mod inheritance;
mod leftovers;
mod logging;
mod mistakes;
mod output;
mod pipes;
mod project;
mod restarts;
mod secrets;
mod stalls;
mod tasks;
mod typing;
mod unnamed;
