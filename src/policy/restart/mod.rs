//! What follows the end of a run: the verdict on its exit, the budget, and what the next run carries on.

pub mod aftermath;
mod attempt;
mod budget;
mod conversation;
mod in_force;
mod last_run;
pub mod verdict;

pub use attempt::Attempt;
pub use budget::{Blame, Budget};
pub use conversation::{Conversation, Move, NextRun};
pub use in_force::{InForce, Setting, Stated};
pub use last_run::LastRun;
pub use verdict::Verdict;
