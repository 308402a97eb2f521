//! Running a receiver's program so that nothing of it outlasts the attempt.

use std::io::{self, Read, Seek, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Failure, Outlook};
use crate::model::units::show_length;
use crate::model::{Exit, text};
use crate::state::home::{HOME_VARIABLE, Home};
use crate::sys::{self, spawn};

/// No more than a daemon has, so that what works in `alerts test` works at night too.
const PASSED_ON: [&str; 5] = ["HOME", "PATH", "TMPDIR", "TZ", "XDG_CONFIG_HOME"];

const STEP: Duration = Duration::from_millis(10);

/// In bytes: what a pipe holds, and how much of the end of stderr is kept for its last line.
const PIPEFUL: u64 = 64 * 1024;
const KEPT: usize = 1024;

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
    let (exit, said) = watch(command, input, timeout)
        .map_err(|error| Outlook::Doubtful.because(format!("it cannot be started: {error}")))?;
    let (outlook, why) = match exit {
        Some(exit) if exit.is_success() => return Ok(()),
        // The shell's codes for a command that it could not run.
        Some(exit @ Exit { code: Some(126 | 127), .. }) => (Outlook::Final, format!("it {exit}")),
        Some(exit) => (Outlook::Doubtful, format!("it {exit}")),
        None => (Outlook::Doubtful, format!("it was killed after {}", show_length(timeout))),
    };
    let said = String::from_utf8_lossy(&said);
    Err(outlook.because(match said.lines().map(text::one_line).rfind(|line| !line.is_empty()) {
        Some(last) => format!("{why}: {}", text::cut(&last, 200)),
        None => why,
    }))
}

/// How it exited, unless it ran out of time, and the end of its stderr.
fn watch(command: &mut Command, input: &str, timeout: Duration) -> io::Result<(Option<Exit>, Vec<u8>)> {
    // A file, so that a program that never reads blocks nothing.
    let mut stdin = sys::memory_file()?;
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let (stderr, writer) = sys::pipe()?;
    let group = spawn::Group::new()?;
    command.stdin(stdin).stdout(Stdio::null()).stderr(writer);
    let (mut child, deadline, mut said) = (group.spawn(command)?, Instant::now() + timeout, Vec::new());
    let status = loop {
        let status = child.try_wait()?;
        let _ = (&stderr).take(PIPEFUL).read_to_end(&mut said);
        said.drain(..said.len().saturating_sub(KEPT));
        if status.is_some() || Instant::now() >= deadline {
            break status;
        }
        std::thread::sleep(STEP);
    };
    drop(group);
    // It may have left the group.
    let _ = child.kill();
    child.wait()?;
    Ok((status.map(sys::exit_of_status), said))
}
