//! Ending what a run started: TERM, then KILL, sparing what is meant to outlive it.
//!
//! An [`Ending`] judges and signals processes. `below`, `escaped` and `members` each find them in one way.

mod below;
mod descriptors;
mod ending;
mod escaped;
mod marker;
mod members;
mod record;

pub use self::below::step_below_self;
pub use self::descriptors::{can_see, look_reliably, seen_gone};
pub use self::ending::{Ending, STEP};
pub use self::escaped::end_escaped;
pub use self::marker::Marker;
pub use self::record::{Record, recorded};
