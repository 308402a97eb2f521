//! An agent's output on disk: capped as it is written, and made readable when it is asked for.

mod readable;

pub use readable::Readable;
