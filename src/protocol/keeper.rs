//! The keeper's side of the protocol. A connection's first message picks its role.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{
    Activity, DetachKey, Event, Exit, Identity, Kind, Leftover, LineEvent, Paste, Probe, RunId, Screen, Size,
    Status, units,
};

/// Raised whenever a keeper learns a command, or a part of one that it must not ignore.
pub const VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToKeeper {
    /// From the daemon, replacing any earlier one. Answered by [`FromKeeper::Hello`].
    Supervise {
        version: u32,
    },
    /// Applied once: an id no higher than the last is ignored.
    Command {
        id: u64,
        command: Command,
    },
    /// Reports up to this one are in the store, and can be forgotten.
    Stored {
        seq: u64,
    },

    /// From a terminal, or from the `run` whose pipes the agent has.
    Attach {
        size: Option<Size>,
        read_only: bool,
        pipes: bool,
    },
    Resize(Size),
    /// The viewer is back from Ctrl-Z.
    Continue,
    EndOfInput,
    /// The viewer is leaving on purpose, so the agent no longer belongs to its terminal.
    /// Answered by [`FromKeeper::Detached`].
    Detach,

    /// Answered by [`FromKeeper::Screen`].
    Screen,
    /// Answered by [`FromKeeper::Captured`].
    Capture(Capture),
    /// Sends every terminal away. Answered by [`FromKeeper::Evicted`].
    Evict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromKeeper {
    Hello(Hello),
    Report(Numbered),
    #[serde(rename = "glimpse")]
    Snapshot(Snapshot),

    /// The first message to a viewer, sent again when the settings change.
    Attached {
        detach_key: DetachKey,
    },
    /// What puts a terminal's modes back, as of the output so far.
    Undo(String),
    /// The whole screen and its modes, for a terminal whose modes have been put back.
    Repaint(String),
    /// A line from sheepdog for whoever is watching.
    Notice(String),
    /// The agent suspended itself at this viewer's Ctrl-Z.
    Suspended,
    RunEnded,
    /// The viewer is to leave: it asked to, or somebody ran `detach`.
    Detached,
    Closed(Farewell),

    Screen(Screen),
    Captured(Result<Evidence, String>),
    Evicted {
        viewers: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    pub build: String,
    pub keeper: Identity,
    pub last_command: u64,
    /// The reports that no daemon has said it stored.
    pub backlog: Vec<Numbered>,
    /// The run whose tree is not yet gone.
    pub run: Option<(RunId, Identity)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Launch(Box<Launch>),
    Configure(KeeperSettings),
    /// Ends the run's whole tree: TERM, then KILL after the grace.
    End {
        run: RunId,
    },
    /// Continues a process that a signal stopped.
    Continue {
        run: RunId,
    },
    /// Replaces any probe that is still out.
    Probe {
        ticket: u64,
        run: RunId,
        probe: Probe,
    },
    Write {
        ticket: u64,
        input: Input,
        #[serde(rename = "judged")]
        precondition: WritePrecondition,
    },
    Capture {
        ticket: u64,
        capture: Capture,
    },
    /// Runs a task's check, in place of any that is still running. It needs no run.
    Check(Box<CheckOrder>),
    CancelCheck,
    Notice(String),
    /// Exit, once nothing is left to report. Without a farewell, viewers look for the next keeper.
    Close(Option<Farewell>),
}

impl Command {
    /// The first [`VERSION`] whose keepers carry this command out. An earlier keeper would drop it without a word,
    /// so the daemon withholds it. The match has no wildcard, so that a new command has to be listed.
    pub fn first_version(&self) -> u32 {
        match self {
            Self::Launch(_)
            | Self::Configure(_)
            | Self::End { .. }
            | Self::Continue { .. }
            | Self::Probe { .. }
            | Self::Write { .. }
            | Self::Capture { .. }
            | Self::Notice(_)
            | Self::Close(_) => 1,
            Self::Check(_) | Self::CancelCheck => 2,
        }
    }

    /// For a command that is worth starting a keeper for: the run that it is about, and the keeper's settings.
    pub fn needs_keeper(&self) -> Option<(&RunId, &KeeperSettings)> {
        match self {
            Self::Launch(launch) => Some((&launch.run, &launch.keeper_settings)),
            Self::Check(order) => Some((&order.run, &order.keeper_settings)),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckOrder {
    pub ticket: u64,
    /// The agent's latest run.
    pub run: RunId,
    /// A shell command.
    pub line: String,
    pub place: Workplace,
    #[serde(with = "units::optional")]
    pub timeout: Option<Duration>,
    pub keeper_settings: KeeperSettings,
}

/// What is known of where an agent works. `process::git::working_dir` makes one directory of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workplace {
    /// Where its conversation began.
    pub dir: PathBuf,
    /// Where its transcript last showed it to be.
    pub latest: Option<PathBuf>,
    /// When its task began. A worktree that is older may be somebody else's.
    #[serde(default)]
    pub since: Option<jiff::Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Exited {
        code: i32,
        output: String,
    },
    TimedOut {
        output: String,
    },
    /// The command cannot be run at all, for this reason.
    NotRun(String),
    /// The check was cut off from outside, and says nothing of the task.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub run: RunId,
    pub command: Vec<String>,
    pub dir: PathBuf,
    /// Variables to take out of the agent's environment.
    pub unset: Vec<String>,
    /// Variables to put in. They are sheepdog's own, never the user's: a launch is stored.
    pub set: Vec<(String, String)>,
    pub listing: Option<Listing>,
    /// The size of its terminal; missing for pipes.
    pub terminal: Option<Size>,
    /// Wait for the `run` command to attach, so that it misses nothing.
    pub await_viewer: bool,
    /// Whether snapshots carry the screen.
    pub watch_screen: bool,
    /// Set for a headless run of a known CLI.
    pub headless: Option<Headless>,
    /// The headless CLI discards work at TERM, so its own processes get KILL instead.
    #[serde(default)]
    pub needs_kill: bool,
    /// Offer `sd_notify`, with this timeout.
    #[serde(with = "units::optional")]
    pub watchdog: Option<Duration>,
    #[serde(rename = "care")]
    pub keeper_settings: KeeperSettings,
}

/// A file to add to a list in the JSON settings that a variable holds. The keeper does that, because
/// the variable's own value may hold secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub variable: String,
    pub key: String,
    pub path: String,
}

/// How to treat what a headless run prints.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Headless {
    /// The built-in kind whose JSON lines to expect.
    pub kind: Kind,
    /// Its stdout is one document, so only the last attempt's is passed on.
    pub is_one_document: bool,
}

/// A JSON line of a headless run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub number: u64,
    #[serde(rename = "hook")]
    pub event: LineEvent,
}

/// The settings that a keeper applies by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeeperSettings {
    #[serde(with = "units::length")]
    pub stop_timeout: Duration,
    pub keep: Vec<String>,
    pub log_limit: Option<u64>,
    /// Whether to measure the memory of the run's tree even while it is silent.
    pub weighs: bool,
    pub detach_key: DetachKey,
}

impl From<&crate::model::Settings> for KeeperSettings {
    fn from(settings: &crate::model::Settings) -> Self {
        Self {
            stop_timeout: settings.stop_timeout,
            keep: settings.keep.clone(),
            log_limit: settings.log_limit,
            weighs: settings.max_memory.is_some(),
            detach_key: settings.detach_key,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Paste(Paste),
    Keys(String),
}

/// What a write was judged on. It is refused if any of this has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WritePrecondition {
    pub run: RunId,
    pub keys: u64,
    pub activity: Option<Activity>,
    /// The rows of the input box, which leaves spinners out.
    pub rows: Vec<(usize, String)>,
    /// The row and the text of a selection that only colour shows, and that a mouse may move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shaded: Option<(usize, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    pub reason: String,
    pub why: String,
    pub dump: bool,
    pub events: Vec<Event>,
    pub into: PathBuf,
    pub kept: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub path: PathBuf,
    pub cause: String,
    pub dumped: bool,
}

/// What a viewer is told when its agent has reached a final phase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Farewell {
    pub code: i32,
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Numbered {
    pub seq: u64,
    pub report: Report,
}

/// Something that happened once. The keeper holds it until the daemon has stored it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// Commands up to this one need not be sent again.
    Applied {
        id: u64,
    },
    Started {
        run: RunId,
        process: Identity,
    },
    NotStarted {
        run: RunId,
        cause: NotStarted,
    },
    /// Comes just before a headless run's `Exited`: its latest lines, and the end of each stream.
    /// For a run whose screen is watched and that exits by itself, `stdout` is that screen.
    LastWords {
        run: RunId,
        exit: Exit,
        lines: Vec<Line>,
        stdout: String,
        stderr: String,
    },
    /// The main process has ended, and its output has been drained.
    Exited {
        run: RunId,
        exit: Exit,
        /// How long before that a person last typed.
        #[serde(with = "units::optional")]
        since_keys: Option<Duration>,
        /// Whether it was given any piped input.
        fed: bool,
        /// When it ended. Hooks that came later may be heard before this report.
        at: Option<jiff::Timestamp>,
    },
    /// The rest of its tree is gone too.
    Cleared {
        run: RunId,
        leftovers: Vec<Leftover>,
    },
    Probed {
        ticket: u64,
        result: Probed,
    },
    Written {
        ticket: u64,
        refused: Option<String>,
    },
    Captured {
        ticket: u64,
        result: Result<Evidence, String>,
        traced: bool,
    },
    Checked {
        ticket: u64,
        outcome: CheckOutcome,
    },
}

/// Why a command could not be executed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotStarted {
    /// The exit code that a shell would give, or 125 for sheepdog's own failure.
    pub code: i32,
    pub why: String,
    /// Trying again cannot help. A missing program is not such a cause: CLIs update themselves.
    pub lasting: bool,
}

impl NotStarted {
    pub fn passing(code: i32, why: impl Into<String>) -> Self {
        Self { code, why: why.into(), lasting: false }
    }

    pub fn lasting(why: impl Into<String>) -> Self {
        Self { code: 125, why: why.into(), lasting: true }
    }

    pub fn ours(what: &str, error: impl std::fmt::Display) -> Self {
        Self::passing(125, format!("{what}: {error}"))
    }

    pub fn is_ours(&self) -> bool {
        self.code == 125
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probed {
    Answered,
    Failed(String),
    /// It says nothing about the agent, and is no miss.
    NotSent(String),
}

/// How a run stands now. Each replaces the last, so one that is never sent is no loss.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub run: RunId,
    #[serde(flatten)]
    pub vitals: Vitals,
    /// Missing if it has not changed.
    pub screen: Option<Screen>,
    /// Those that this daemon has not been shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    /// Bytes of output so far.
    pub output: u64,
    /// Bursts of a person's typing so far.
    pub keys: u64,
    /// Input has gone in, and nothing has come out since.
    pub unechoed: bool,
    pub status: Option<Status>,
    pub halt: Option<Halt>,
    /// How many terminals or `run` commands are attached.
    pub viewers: usize,
    /// A person has detached from this keeper on purpose.
    pub released: bool,
    /// The bytes that its tree held when it was last weighed.
    pub memory: u64,
    /// For a headless run: how often data has been found arriving on one of its connections,
    pub received: u64,
    /// whether it has written to stdout,
    pub has_printed: bool,
    /// and whether its stdin is still open.
    pub takes_input: bool,
    /// The keeper fills in `command`, which an older one does not.
    pub sees_commands: bool,
    pub command: Option<RunningCommand>,
    pub notified: Notified,
    /// Why output is not reaching the log.
    pub log_error: Option<String>,
}

/// The youngest of the tools and hooks that a run's CLI has started and that have lasted a few seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningCommand {
    pub started_at: jiff::Timestamp,
    /// How often it has been seen to use the CPU, or to start or end a process.
    pub work: u64,
    /// The name of a process in it that has been waiting for input for some seconds.
    pub reader: Option<String>,
}

/// Why a process is not being scheduled.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    Signal,
    /// An attached person pressed Ctrl-Z.
    Person,
}

/// What a run has said through `sd_notify`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notified {
    pub pings: u64,
    pub triggers: u64,
    pub ready: bool,
    pub stopping: bool,
    pub status: Option<String>,
    /// The watchdog timeout that it asked for; zero switches the watchdog off.
    pub timeout_micros: Option<u64>,
    /// How many times it has asked for more time, and for how much the last time.
    pub extensions: u64,
    pub extension_micros: u64,
}
