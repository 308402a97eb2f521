//! sheepdog with the real Claude Code and a mock model. `lab/test` runs these.

#[path = "../support/mod.rs"]
mod support;

mod dumps;
mod healthy;
mod lab;
mod orphans;
mod pane;
mod recovery;
mod subagents;
mod systemd;
mod terminal;
