//! The parts of macOS's code that work on any Unix, so that their tests run on Linux too.

pub mod address;
pub mod call_graph;
pub mod family;
pub mod select;
pub mod startup;
