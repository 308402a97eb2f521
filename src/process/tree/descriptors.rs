//! Looking at a process takes descriptors. With none left, every process seems to have gone.

use std::time::Duration;

use super::STEP;
use crate::model::Identity;
use crate::sys::process::{self, Process};

/// Whether there are enough free descriptors for a walk through the processes.
pub fn can_see() -> bool {
    [std::io::pipe(), std::io::pipe()].iter().all(Result::is_ok)
}

/// What `look` finds. While descriptors are short, `None` proves nothing, so this waits and looks again.
pub fn look_reliably<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let mut could_see = false;
    loop {
        match look() {
            None if !can_see() => could_see = false,
            None if !could_see => could_see = true,
            found => return found,
        }
        std::thread::sleep(if could_see { Duration::ZERO } else { STEP });
    }
}

/// Returns when that very process is seen to be gone.
pub async fn seen_gone(process: &Identity) {
    loop {
        process::exit_of(process).await;
        if can_see() && Process::find(process).is_none() {
            return;
        }
        tokio::time::sleep(STEP).await;
    }
}
