//! Decisions about the whole machine rather than one agent.

pub(super) mod incidents;
pub(super) mod slots;
pub mod sparing;
pub(super) mod sweep;
