//! Waiting for the exits of processes that are not the daemon's children.

use std::collections::HashSet;

use super::input::{Handle, News};
use crate::model::Identity;
use crate::process::tree;

/// The processes that a task is waiting for.
#[derive(Default)]
pub struct Exits(HashSet<Identity>);

impl Exits {
    /// Has [`News::Exited`] sent once the process is gone, however often this is called meanwhile.
    pub fn await_exit(&mut self, process: &Identity, handle: &Handle) {
        if !self.0.contains(process) {
            self.0.insert(process.clone());
            let process = process.clone();
            handle.spawn(async move {
                tree::seen_gone(&process).await;
                News::Exited(process)
            });
        }
    }

    pub fn forget(&mut self, process: &Identity) {
        self.0.remove(process);
    }
}
