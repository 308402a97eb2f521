//! The inside of the `sheepdog` program. Nothing here is a public API: the command line is.
//!
//! Each module depends only on those listed before it; `docs/architecture.md` is the map.
#![doc(hidden)]

pub mod model;

pub mod sys;

pub mod home;

pub mod evidence;
pub mod lock;
pub mod output;
