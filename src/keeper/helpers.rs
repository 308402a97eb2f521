//! Work that may block, done by child processes: probes, checks, and saving evidence.
//!
//! The keeper saves evidence rather than the daemon because under Yama only the keeper's descendants
//! may trace the agent, and because the work then outlives a daemon that crashes meanwhile.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::time::{Duration, Instant};

use super::earliest;
use super::peers::{ConnectionId, Peers};
use super::run::ProbeContext;
use crate::model::{Exit, Name, Probe, text};
use crate::process::evidence;
use crate::protocol::keeper::{CheckOrder, CheckOutcome, Evidence, FromKeeper, Probed, Report};
use crate::sys::process::{self, Signal};
use crate::sys::{self, spawn};

/// The capture keeps to a shorter limit of its own; this one is for when it cannot.
const CAPTURE_LIMIT: Duration = Duration::from_secs(20);

/// Who is waiting for evidence.
#[derive(Clone, Copy)]
pub enum Requester {
    /// `traced` says that a debugger held the agent when the daemon asked.
    Daemon {
        ticket: u64,
        traced: bool,
    },
    Caller(ConnectionId),
}

impl Requester {
    pub fn answer(self, result: Result<Evidence, String>, peers: &mut Peers) {
        match self {
            Self::Daemon { ticket, traced } => {
                peers.daemon.report(Report::Captured { ticket, result, traced })
            }
            Self::Caller(id) => peers.callers.tell(id, &FromKeeper::Captured(result)),
        }
    }
}

#[derive(Clone, Copy)]
enum Job {
    Probe {
        ticket: u64,
        /// Some shells' exit codes do not tell a missing program from one that failed.
        is_program_missing: bool,
    },
    Capture {
        requester: Requester,
        deadline: Instant,
    },
    Check {
        ticket: u64,
    },
    /// A check that has been cancelled, and is ending its tree.
    CancelledCheck,
    /// The result is not wanted. The helper is remembered until it exits, so as not to be taken for part of the run.
    Killed,
}

struct HelperProcess {
    pid: u32,
    job: Job,
    /// The helper's stdout and stderr. Missing for a user's own command, which may print anything.
    output: Option<File>,
    /// A check runs only while this pipe is open, so the check ends if the keeper is killed.
    stdin: Option<ChildStdin>,
}

impl HelperProcess {
    fn start(command: &mut Command, job: Job, output: Option<File>) -> io::Result<Self> {
        let sink = || output.as_ref().map_or(Ok(Stdio::null()), |file| file.try_clone().map(Stdio::from));
        let mut child = spawn::in_own_group(command.stdout(sink()?).stderr(sink()?)).spawn()?;
        let stdin = child.stdin.take();
        Ok(Self { pid: process::track(child), job, output, stdin })
    }

    fn kill(&mut self) {
        process::signal_group(self.pid, Signal::KILL);
        self.job = Job::Killed;
    }

    fn last_line(self) -> String {
        let mut bytes = Vec::new();
        if let Some(mut output) = self.output {
            let _ = output.rewind().and_then(|()| output.take(1 << 16).read_to_end(&mut bytes));
        }
        let text = String::from_utf8_lossy(&bytes);
        text.lines().last().unwrap_or_default().trim_start_matches("sheepdog: ").to_owned()
    }
}

#[derive(Default)]
pub struct Helpers {
    running: Vec<HelperProcess>,
}

impl Helpers {
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.running.iter().map(|helper| helper.pid)
    }

    pub fn contains(&self, pid: u32) -> bool {
        self.pids().any(|helper| helper == pid)
    }

    pub fn is_capturing(&self) -> bool {
        self.running.iter().any(|helper| matches!(helper.job, Job::Capture { .. }))
    }

    pub fn is_any_awaited(&self) -> bool {
        self.running.iter().any(|helper| !matches!(helper.job, Job::Killed))
    }

    pub fn start_shell_probe(&mut self, ticket: u64, line: &str, run: &ProbeContext) -> io::Result<()> {
        let job = Job::Probe { ticket, is_program_missing: run.hides_missing_program(line) };
        self.running.push(HelperProcess::start(&mut run.shell(line), job, None)?);
        Ok(())
    }

    pub fn start_network_probe(&mut self, ticket: u64, probe: &Probe, run: &ProbeContext) -> io::Result<()> {
        let job = Job::Probe { ticket, is_program_missing: false };
        self.running.push(HelperProcess::start(
            &mut run.network_probe(probe),
            job,
            Some(sys::memory_file()?),
        )?);
        Ok(())
    }

    pub fn start_capture(&mut self, request: &evidence::Request, requester: Requester) -> io::Result<()> {
        let mut input = sys::memory_file()?;
        serde_json::to_writer(io::BufWriter::new(&mut input), request)?;
        input.rewind()?;
        let mut command = spawn::this_program();
        command.arg("capture").stdin(input);
        let job = Job::Capture { requester, deadline: Instant::now() + CAPTURE_LIMIT };
        self.running.push(HelperProcess::start(&mut command, job, Some(sys::memory_file()?))?);
        Ok(())
    }

    pub fn start_check(&mut self, name: &Name, order: &CheckOrder) -> io::Result<()> {
        let mut command = spawn::this_program();
        command.args(["done-when", "--", name.as_str()]).stdin(Stdio::piped());
        let job = Job::Check { ticket: order.ticket };
        let helper =
            self.running.push_mut(HelperProcess::start(&mut command, job, Some(sys::memory_file()?))?);
        // If this fails the helper has gone, and its exit is reported.
        if let Some(stdin) = &mut helper.stdin {
            let _ = stdin.write_all((serde_json::to_string(order)? + "\n").as_bytes());
        }
        Ok(())
    }

    pub fn cancel_check(&mut self, peers: &mut Peers) {
        for helper in &mut self.running {
            if let Job::Check { ticket } = helper.job {
                helper.stdin = None;
                helper.job = Job::CancelledCheck;
                peers.daemon.report(Report::Checked { ticket, outcome: CheckOutcome::Lost });
            }
        }
    }

    pub fn kill_probes(&mut self) {
        for helper in self.running.iter_mut().filter(|helper| matches!(helper.job, Job::Probe { .. })) {
            helper.kill();
        }
    }

    /// A probe has no deadline here: the daemon's next probe replaces it.
    pub fn next_deadline(&self) -> Option<Instant> {
        earliest(self.running.iter().map(|helper| match helper.job {
            Job::Capture { deadline, .. } => Some(deadline),
            Job::Probe { .. } | Job::Check { .. } | Job::CancelledCheck | Job::Killed => None,
        }))
    }

    pub fn kill_overdue(&mut self, now: Instant, peers: &mut Peers) {
        for helper in &mut self.running {
            if let Job::Capture { requester, deadline } = helper.job
                && deadline <= now
            {
                tracing::warn!("killed a capture that took too long");
                helper.kill();
                requester.answer(Err("the capture took too long".into()), peers);
            }
        }
    }

    /// If `pid` was a helper, gives its result to whoever is waiting.
    pub fn exited(&mut self, pid: u32, exit: Exit, peers: &mut Peers) {
        let Some(index) = self.pids().position(|helper| helper == pid) else { return };
        let helper = self.running.remove(index);
        match helper.job {
            Job::Probe { ticket, is_program_missing } => {
                let result = probe_result(exit, &helper.last_line(), is_program_missing);
                peers.daemon.report(Report::Probed { ticket, result });
            }
            Job::Capture { requester, .. } => {
                requester.answer(capture_result(exit, helper.last_line()), peers)
            }
            Job::Check { ticket } => {
                let outcome = serde_json::from_str(&helper.last_line()).unwrap_or(CheckOutcome::Lost);
                peers.daemon.report(Report::Checked { ticket, outcome });
            }
            Job::CancelledCheck | Job::Killed => {}
        }
    }
}

fn probe_result(exit: Exit, last_line: &str, is_program_missing: bool) -> Probed {
    let why = if last_line.is_empty() { format!("the probe {exit}") } else { text::cut(last_line, 300) };
    match exit.code {
        Some(0) => Probed::Answered,
        // The shells' codes for a command that they could not run.
        Some(code) if is_program_missing || matches!(code, 126 | 127 | 9009) => {
            Probed::NotSent(format!("{why}: its command cannot be run"))
        }
        _ => Probed::Failed(why),
    }
}

/// The last line is either the evidence, as JSON, or an error.
fn capture_result(exit: Exit, last_line: String) -> Result<Evidence, String> {
    serde_json::from_str(&last_line)
        .map_err(|_| if last_line.is_empty() { format!("the capture {exit}") } else { last_line })
}
