//! What keepers, the daemon and clients say to each other.
//!
//! A keeper can be months older than the daemon, so messages only ever gain optional fields and new
//! variants, and a reader skips what it does not know. `tests/fixtures/protocol` pins each version.

pub mod api;
pub mod frame;
pub mod keeper;
