//! Real processes under real faults: a storm of them at random, and each that deserves a test of its own.

#![cfg(target_os = "linux")]

#[path = "../delivery/scene.rs"]
mod scene;
#[path = "../support/mod.rs"]
mod support;

mod agent;
mod descriptors;
mod full_disk;
mod stopped;
mod storm;
mod tasks;
