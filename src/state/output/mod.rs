//! An agent's output on disk: capped as it is written, and made readable when it is asked for.

mod log;
mod readable;

pub use log::{Log, Tail};
pub use readable::Readable;
