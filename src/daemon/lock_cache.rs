//! Remembering that a lock reads as running, for listings that would otherwise classify thousands a second.

use std::path::Path;
use std::time::Duration;

use crate::model::State;
use crate::state::lock::{self, Lock};
use crate::sys::{self, PollFd, PollFlags, Stamp, process};

/// After a lock has read as `running`, holds a check that the lock's file is unchanged and its process has not
/// exited. The check takes two system calls, where classifying the lock again takes a dozen.
#[derive(Default)]
pub struct LockCache(Option<Box<dyn Fn() -> bool>>);

impl LockCache {
    /// Always what [`lock::classify`] would say.
    pub fn state(&mut self, path: &Path) -> State {
        if self.0.as_ref().is_some_and(|is_still_valid| is_still_valid()) {
            return State::Running;
        }
        // Read first, so that a change meanwhile is seen the next time.
        let (stamp, state) = (Stamp::of(path).ok(), lock::classify(path).state);
        self.0 = stamp.filter(|_| state == State::Running).and_then(|stamp| watch(path, stamp));
        state
    }
}

fn watch(path: &Path, before: Stamp) -> Option<Box<dyn Fn() -> bool>> {
    let (exit, path) = (process::exit_watch(&Lock::read(path)?.process).ok()??, path.to_owned());
    Some(Box::new(move || {
        let mut fds = [PollFd::new(&exit, PollFlags::IN)];
        let is_alive = sys::poll(&mut fds, Some(Duration::ZERO)).is_ok() && fds[0].revents().is_empty();
        is_alive && Stamp::of(&path).is_ok_and(|now| now == before)
    }))
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::process::{Command, Stdio};

    use super::*;
    use crate::model::RunId;

    #[test]
    fn a_remembered_verdict_ends_with_its_file_or_its_process() {
        let dir = tempfile::tempdir().unwrap();
        let (path, mut last) = (dir.path().join("running.lock"), LockCache::default());
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let process = process::child_identity(child.id());
        let lock = Lock { process, run: RunId("1".into()), started_at: jiff::Timestamp::now() };
        let mut after = |change: &mut dyn FnMut()| {
            lock.write(&path).unwrap();
            assert_eq!([last.state(&path), last.state(&path)], [State::Running; 2]);
            change();
            last.state(&path)
        };
        assert_eq!(after(&mut || fs::remove_file(&path).unwrap()), State::Stopped);
        assert_eq!(after(&mut || fs::write(&path, "torn").unwrap()), State::Stale);
        assert_eq!(after(&mut || _ = child.wait().unwrap()), State::Stale);
    }
}
