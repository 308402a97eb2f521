//! Asking a CLI for its version.

use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::model::text;
use crate::model::units::show_length;
use crate::sys::process::{self, Signal};
use crate::sys::{self, spawn};

/// A CLI written in JavaScript takes seconds to start from a cold disk.
const VERSION_TIMEOUT: Duration = Duration::from_secs(10);

/// Adds `--version` to the command, and returns the first line that it prints.
pub fn of(command: &mut Command) -> io::Result<String> {
    // A file, not a pipe: a process that the CLI leaves behind could hold a pipe open.
    let mut output = sys::memory_file()?;
    command.arg("--version").stdin(Stdio::null()).stdout(output.try_clone()?).stderr(Stdio::null());
    let mut child = spawn::in_own_group(command).spawn()?;
    let deadline = Instant::now() + VERSION_TIMEOUT;
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(10)),
            None => {
                process::signal_group(child.id(), Signal::KILL);
                // Wait on another thread, because a process that is stuck in the kernel outlasts KILL.
                std::thread::spawn(move || child.wait());
                return Err(io::Error::other(format!("no answer in {}", show_length(VERSION_TIMEOUT))));
            }
        }
    };
    if !status.success() {
        return Err(io::Error::other(format!("it {}", sys::exit_of_status(status))));
    }
    let mut printed = Vec::new();
    output.rewind()?;
    output.take(4096).read_to_end(&mut printed)?;
    let printed = String::from_utf8_lossy(&printed);
    Ok(text::cut(&text::one_line(printed.trim().lines().next().unwrap_or("no version")), 60))
}
