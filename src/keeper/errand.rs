//! Work that may block, done by a child: a probe, or saving evidence.
//!
//! Evidence is the keeper's errand rather than the daemon's because under Yama only the keeper's
//! descendants may trace the agent, and because it then outlives a daemon that crashes meanwhile.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::model::{Exit, text};
use crate::process::evidence;
use crate::protocol::keeper::{Evidence, Probed};
use crate::sys::process::{self, Signal};
use crate::sys::{self, spawn};

/// The capture keeps to a shorter limit of its own; this one is for when it cannot.
const CAPTURE_LIMIT: Duration = Duration::from_secs(20);

/// Who is waiting for the result.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Probe {
        ticket: u64,
    },
    Capture {
        ticket: u64,
        traced: bool,
    },
    CaptureForPeer {
        peer: u64,
    },
    /// Nobody: it has been told to die.
    Abandoned,
}

pub struct Errand {
    pub pid: u32,
    pub purpose: Purpose,
    pub deadline: Option<Instant>,
    /// Its program was not there when it started.
    is_missing: bool,
    said: File,
}

impl Errand {
    pub fn capture(request: &evidence::Request, purpose: Purpose) -> io::Result<Self> {
        let mut input = sys::memory_file()?;
        serde_json::to_writer(io::BufWriter::new(&mut input), request)?;
        input.rewind()?;
        let errand = Self::start(spawn::this_program().arg("capture").stdin(input), purpose, true)?;
        Ok(Self { deadline: Some(Instant::now() + CAPTURE_LIMIT), ..errand })
    }

    /// `ours` says that the command is sheepdog's own, whose output is short and worth keeping.
    pub fn start(command: &mut Command, purpose: Purpose, ours: bool) -> io::Result<Self> {
        let said = sys::memory_file()?;
        match ours {
            true => command.stdout(said.try_clone()?).stderr(said.try_clone()?),
            false => command.stdout(Stdio::null()).stderr(Stdio::null()),
        };
        Ok(Self {
            pid: process::track(spawn::in_own_group(command).spawn()?),
            purpose,
            deadline: None,
            is_missing: false,
            said,
        })
    }

    pub fn lacking(self, is_missing: bool) -> Self {
        Self { is_missing, ..self }
    }

    pub fn abandon(&mut self) {
        process::signal_group(self.pid, Signal::KILL);
        (self.purpose, self.deadline) = (Purpose::Abandoned, None);
    }

    pub fn probed(self, exit: Exit) -> Probed {
        let (is_missing, said) = (self.is_missing, self.last_line());
        let why = if said.is_empty() { format!("the probe {exit}") } else { text::cut(&said, 300) };
        match exit.code {
            Some(0) => Probed::Answered,
            // The shells' codes for a command that they could not run.
            Some(code) if is_missing || matches!(code, 126 | 127 | 9009) => {
                Probed::NotSent(format!("{why}: its command cannot be run"))
            }
            _ => Probed::Failed(why),
        }
    }

    pub fn captured(self, exit: Exit) -> Result<Evidence, String> {
        let said = self.last_line();
        serde_json::from_str(&said)
            .map_err(|_| if said.is_empty() { format!("the capture {exit}") } else { said })
    }

    fn last_line(mut self) -> String {
        let mut said = Vec::new();
        let _ = self.said.rewind().and_then(|()| self.said.take(1 << 16).read_to_end(&mut said));
        let said = String::from_utf8_lossy(&said);
        said.lines().last().unwrap_or_default().trim_start_matches("sheepdog: ").to_owned()
    }
}
