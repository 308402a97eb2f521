//! The policy in virtual time, at its default timings.

mod alerts;
mod astray;
mod attempts;
mod choosing;
mod commands;
mod deadlines;
mod ends;
mod errors;
mod headless;
mod holds;
mod incidents;
mod kept;
mod limits;
mod link;
mod loops;
mod probes;
mod races;
mod requests;
mod slots;
mod subagents;
mod sweep;
mod tether;
mod typing;
mod waits;
mod world;
