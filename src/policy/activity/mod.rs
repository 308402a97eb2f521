//! What a run is doing, from signals of which any may be missing, late or wrong.
//!
//! The [`Tracker`] takes hooks, JSON lines, snapshots and what a transcript shows. It alone owns the
//! stall clock. What the other parts have to learn, it returns as [`News`].

mod clock;
mod commands;
mod display;
mod hooks;
pub mod phase;
mod progress;
mod result;
mod startup;
mod subagents;
mod tracker;
mod transcript;
mod turns;
mod update;
mod waits;

pub use display::{Display, SNAPSHOT_DELAY};
pub use startup::Startup;
pub use subagents::Subagents;
pub use tracker::Tracker;
pub use update::{News, Update};
