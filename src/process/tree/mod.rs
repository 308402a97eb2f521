//! Ending what a run started: TERM, then KILL, sparing what is meant to outlive it.
//!
//! An [`Ending`] judges and signals processes. `below`, `escaped` and `members` each find them in one way.

mod below;
mod ending;
mod escaped;
mod marker;
mod members;
mod record;
mod sight;

pub use self::below::step_below_self;
pub use self::ending::{Ending, STEP};
pub use self::escaped::end_escaped;
pub use self::marker::Marker;
pub use self::record::{Record, recorded};
pub use self::sight::{can_see, seen_gone, surely};
