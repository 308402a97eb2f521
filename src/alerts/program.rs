//! Runs a receiver's program, and makes sure that none of its processes outlasts the attempt.

use std::io::{self, Read, Seek, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Failure, Retryability};
use crate::model::units::show_length;
use crate::model::{Exit, text};
use crate::state::home::{HOME_VARIABLE, Home};
use crate::sys::{self, spawn};

/// Only variables that the daemon has too, so that what works in `alerts test` also works from the daemon.
const PASSED_ON: [&str; 5] = ["HOME", "PATH", "TMPDIR", "TZ", "XDG_CONFIG_HOME"];

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// In bytes: what a pipe holds, and how much of the end of stderr is kept for its last line.
const PIPE_CAPACITY: u64 = 64 * 1024;
const STDERR_KEPT: usize = 1024;

pub fn run(command: &mut Command, input: &str, home: &Home, timeout: Duration) -> Result<(), Failure> {
    let own: Vec<_> =
        command.get_envs().filter_map(|(key, it)| Some((key.to_owned(), it?.to_owned()))).collect();
    let passed_on = PASSED_ON.iter().filter_map(|key| Some((key, std::env::var_os(key)?)));
    command
        .env_clear()
        .envs(sys::essential_variables())
        .envs(passed_on)
        .envs(crate::client::http::variables())
        .envs(own)
        .env(HOME_VARIABLE, home.root());
    if let Some(dir) = home.config().parent() {
        command.current_dir(dir);
    }
    let (exit, error_output) = run_with_timeout(command, input, timeout)
        .map_err(|error| Retryability::Doubtful.because(format!("it cannot be started: {error}")))?;
    let (retryability, why) = match exit {
        Some(exit) if exit.is_success() => return Ok(()),
        // The shell's codes for a command that it could not run.
        Some(exit @ Exit { code: Some(126 | 127), .. }) => (Retryability::Final, format!("it {exit}")),
        Some(exit) => (Retryability::Doubtful, format!("it {exit}")),
        None => (Retryability::Doubtful, format!("it was killed after {}", show_length(timeout))),
    };
    let error_output = String::from_utf8_lossy(&error_output);
    Err(retryability.because(match error_output.lines().map(text::one_line).rfind(|line| !line.is_empty()) {
        Some(last) => format!("{why}: {}", text::cut(&last, 200)),
        None => why,
    }))
}

/// Returns how the program exited (`None` if it timed out) and the end of its stderr.
fn run_with_timeout(
    command: &mut Command,
    input: &str,
    timeout: Duration,
) -> io::Result<(Option<Exit>, Vec<u8>)> {
    // A file, so that a program that never reads blocks nothing.
    let mut stdin = sys::memory_file()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let (stderr, writer) = sys::pipe()?;
    let group = spawn::Group::new()?;
    command.stdin(stdin).stdout(Stdio::null()).stderr(writer);
    let mut child = group.spawn(command)?;
    let deadline = Instant::now() + timeout;
    let mut error_output = Vec::new();
    let status = loop {
        let status = child.try_wait()?;
        let _ = (&stderr).take(PIPE_CAPACITY).read_to_end(&mut error_output);
        error_output.drain(..error_output.len().saturating_sub(STDERR_KEPT));
        if status.is_some() || Instant::now() >= deadline {
            break status;
        }
        std::thread::sleep(POLL_INTERVAL);
    };
    drop(group);
    // The program may have left its process group.
    let _ = child.kill();
    child.wait()?;
    Ok((status.map(sys::exit_of_status), error_output))
}
