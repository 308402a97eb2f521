//! Input as people really save it, input past every limit, and what fuzzing has found.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod finds;
mod limits;
mod properties;
mod spellings;
