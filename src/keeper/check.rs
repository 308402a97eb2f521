//! The helper process that runs a task's check.
//!
//! It adopts the check's orphans, so that it can end the whole tree and nothing else. The order is the first line
//! of its stdin, and the outcome is the last line of its stdout. The end of its stdin cancels the check.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, Read, Write};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anstream::adapter::strip_str;
use anyhow::{Context, Result, ensure};

use super::run::inherited_variables;
use crate::model::Name;
use crate::process::git;
use crate::process::secrets::Secrets;
use crate::process::tree::{self, Ending};
use crate::protocol::keeper::{CheckOrder, CheckOutcome};
use crate::state::home::Home;
use crate::sys::process::{self, Change};
use crate::sys::shell;

/// How often the check is looked at.
const GAP: Duration = Duration::from_millis(50);

/// So many bytes of output are kept. They are masked before they are cut further, so no secret is cut in two.
const TAIL: usize = 64 << 10;

/// The most output that the agent and the report are given.
const MOST_LINES: usize = 60;
const MOST_CHARACTERS: usize = 4000;

/// A process that has been spared may keep the output open for ever.
const OUTPUT_PATIENCE: Duration = Duration::from_secs(1);

pub fn run(home: &Home, name: &Name) -> Result<()> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let order: CheckOrder = serde_json::from_str(&line)?;
    let outcome =
        check(home, name, &order).unwrap_or_else(|error| CheckOutcome::NotRun(format!("{error:#}")));
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&outcome)?)?)
}

fn check(home: &Home, name: &Name, order: &CheckOrder) -> Result<CheckOutcome> {
    let files = home.agent(name);
    let environment =
        files.read_environment().ok().context("the agent's saved environment cannot be read")?;
    let dir = git::working_dir(&order.place);
    ensure!(dir.is_dir(), "its directory {} is gone", dir.display());
    let variables = inherited_variables(home, &environment, &dir);
    let search_path = variables.get(OsStr::new("PATH")).map(OsString::as_os_str);
    ensure!(!shell::hides_missing_program(&order.line, search_path, &dir), "its program was not found");

    process::adopt_orphans()?;
    let (reader, writer) = io::pipe()?;
    let mut command = shell::command(&order.line);
    command.env_clear().envs(&variables).current_dir(&dir).stdin(Stdio::null());
    let child = command.stdout(writer.try_clone()?).stderr(writer).spawn().context("cannot start a shell")?;
    // `command` holds the pipe's other end.
    drop(command);
    let output = Output::follow(reader);
    let end = wait(process::track(child), order.timeout);
    end_tree(order);

    let mut secrets = Secrets::default();
    secrets.add_saved(&files, &environment);
    let output = last_lines(&secrets.mask(&output.finish()));
    Ok(match end {
        End::Cancelled => CheckOutcome::Lost,
        End::TimedOut => CheckOutcome::TimedOut { output },
        // The shells' codes for a command that they could not run.
        End::Exited(code @ (126 | 127 | 9009)) => CheckOutcome::NotRun(
            output.lines().last().map_or_else(|| format!("the shell exited with code {code}"), String::from),
        ),
        End::Exited(code) => CheckOutcome::Exited { code, output },
    })
}

enum End {
    Exited(i32),
    TimedOut,
    Cancelled,
}

fn wait(shell: u32, timeout: Option<Duration>) -> End {
    let began = Instant::now();
    let cancelled = in_background(|| _ = io::copy(&mut io::stdin(), &mut io::sink()));
    while cancelled.recv_timeout(GAP) == Err(RecvTimeoutError::Timeout) {
        while let Some((pid, change)) = process::next_change() {
            if let Change::Exited(exit) = change
                && pid == shell
            {
                return End::Exited(exit.shell_code().unwrap_or(1));
            }
        }
        if timeout.is_some_and(|timeout| began.elapsed() >= timeout) {
            return End::TimedOut;
        }
    }
    End::Cancelled
}

fn end_tree(order: &CheckOrder) {
    let mut ending = Ending::new(None, &order.keeper_settings);
    loop {
        let found_none = tree::step_below_self(&mut ending, &[], None);
        // A child that exited meanwhile may have left one of its own, which that step missed.
        let has_child_exited = std::iter::from_fn(process::next_change).count() > 0;
        if (found_none && !has_child_exited) || ending.is_out_of_patience() {
            return;
        }
        thread::sleep(ending.pause());
    }
}

/// Does `work` on a thread. The channel closes when that is over.
fn in_background(work: impl FnOnce() + Send + 'static) -> Receiver<()> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        work();
        drop(sender);
    });
    receiver
}

/// The end of what the check has printed.
struct Output {
    tail: Arc<Mutex<VecDeque<u8>>>,
    ended: Receiver<()>,
}

impl Output {
    fn follow(mut pipe: PipeReader) -> Self {
        let tail = Arc::new(Mutex::new(VecDeque::new()));
        let shared = tail.clone();
        let ended = in_background(move || {
            let mut chunk = [0; 8192];
            while let Ok(length @ 1..) = pipe.read(&mut chunk) {
                let mut tail = shared.lock().expect("no holder panics");
                tail.extend(&chunk[..length]);
                let excess = tail.len().saturating_sub(TAIL);
                tail.drain(..excess);
            }
        });
        Self { tail, ended }
    }

    /// As text without colours. Of a line that was drawn over, as a progress bar is, only the last state is left.
    fn finish(self) -> String {
        let _ = self.ended.recv_timeout(OUTPUT_PATIENCE);
        let mut tail = self.tail.lock().expect("no holder panics");
        let text = strip_str(&String::from_utf8_lossy(tail.make_contiguous())).to_string();
        let last_state = |line: &str| {
            let state = line.trim_end().rsplit('\r').next().unwrap_or_default();
            state.replace(|c: char| c.is_control() && c != '\t', "")
        };
        text.lines().map(last_state).collect::<Vec<_>>().join("\n")
    }
}

fn last_lines(text: &str) -> String {
    let text = text.trim_end();
    let by_lines = text.rmatch_indices('\n').nth(MOST_LINES - 1).map_or(0, |(at, _)| at + 1);
    let by_length = text.char_indices().nth_back(MOST_CHARACTERS - 1).map_or(0, |(at, _)| at);
    text[by_lines.max(by_length)..].trim_start_matches('\n').to_owned()
}
