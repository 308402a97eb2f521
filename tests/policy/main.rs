//! The policy in virtual time, at its default timings.

mod deadlines;
mod ends;
mod probes;
mod slots;
mod subagents;
mod sweep;
mod tether;
mod typing;
mod world;
