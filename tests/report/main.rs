//! `report` through the real binary: on agents that really ran, and on logs written for a whole night.

#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod live;
mod nights;
