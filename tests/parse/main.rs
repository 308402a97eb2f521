//! What each CLI's hooks and JSON lines are taken to mean, over recordings of the real CLIs.

#[path = "../support/mod.rs"]
mod support;

mod calls;
mod headless;
mod hooks;
mod plugin;
mod recorded;
