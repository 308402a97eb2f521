//! Evidence of real processes: the causes, the dump, what the target notices, and the folders.

#![cfg(target_os = "linux")]

mod causes;
mod contents;
mod folders;
mod scene;
mod target;
