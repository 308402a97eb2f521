//! Stacks, taken by the system's `sample`, which alone is entitled to read another program's memory.

use std::process::{Command, Stdio};
use std::time::Duration;

use super::{Refusal, Stack};
use crate::model::{Identity, text};
use crate::sys::macos::logic::call_graph;
use crate::sys::process::Process;

/// Has the kernel end this process after `limit`, whatever it is blocked in.
pub fn limit_own_life(limit: Duration) {
    crate::sys::signals::die_after(limit);
}

/// The stacks of a process that has been let go again.
pub struct Snapshot(Vec<Stack>);

impl Snapshot {
    pub fn take(identity: &Identity) -> Result<Self, Refusal> {
        let ended = || Refusal::because("the process ended before it could be dumped");
        Process::find(identity).ok_or_else(ended)?;
        // For a second, the least that it takes, with a pause every 100 ms. It would otherwise write to /tmp.
        let mut command = Command::new("/usr/bin/sample");
        command.arg(identity.pid.to_string()).args(["1", "100", "-file", "/dev/stdout"]).stdin(Stdio::null());
        let output =
            command.output().map_err(|error| Refusal::because(format!("`sample` cannot be run: {error}")))?;
        Process::find(identity).ok_or_else(ended)?;
        let stacks = call_graph::stacks(&String::from_utf8_lossy(&output.stdout));
        if stacks.is_empty() {
            let said = text::cut(&text::one_line(&String::from_utf8_lossy(&output.stderr)), 300);
            return Err(Refusal {
                reason: format!("`sample` gave no stacks: {said}"),
                allow: Some("run `sheepdog dump` as root".into()),
            });
        }
        Ok(Self(stacks))
    }

    /// `sample` does not say how long its pauses were.
    pub fn pause(&self) -> Duration {
        Duration::ZERO
    }

    /// Empty: see [`super::NO_MINIDUMP`].
    pub fn minidump(&self, _clean: &dyn Fn(&str) -> String) -> Vec<u8> {
        Vec::new()
    }

    pub fn stacks(&self) -> Vec<Stack> {
        self.0.clone()
    }
}
