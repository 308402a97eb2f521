//! The sweep, unreachable agents and watched agents, with real processes.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod sweep;
mod unreachable;
mod watched;

use support::Sandbox;

const BRISK: &str = "[daemon]\nsweep_delay = 0\nsweep_interval = '100ms'\norphan_age = '500ms'\n";

fn sandbox(config: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(config);
    sandbox
}
