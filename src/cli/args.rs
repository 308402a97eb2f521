//! The command line's grammar. These doc comments are the help text, to which `help` adds examples.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::model::units::parse_length;
use crate::model::{Kind, Name, Phase, TaskId};
use crate::service::Manager;

/// Keeps AI coding agents working while nobody watches.
#[derive(Parser)]
#[command(name = "sheepdog", version, max_term_width = 110)]
pub struct Arguments {
    /// Print results, and errors, as JSON
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run stand-in agents through real faults, in a throwaway home
    Demo,
    /// Supervise a command in this terminal, and return its exit code
    Run {
        /// What to call it; without a name it leaves `ls` when it ends
        #[arg(long)]
        name: Option<Name>,
        #[command(flatten)]
        options: Options,
        #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
        command: Vec<String>,
    },
    /// Supervise a command in the background, or resume a known agent
    Start {
        name: Name,
        #[command(flatten)]
        options: Options,
        /// Close it, between turns, once this process has been gone for orphan_age
        #[arg(long, value_name = "PID")]
        owner: Option<u32>,
        /// Return once its task has begun, and exit 3 with its question if it cannot [default on a terminal]
        #[arg(long)]
        wait: bool,
        /// Return as soon as its command has been executed
        #[arg(long, conflicts_with = "wait")]
        no_wait: bool,
        #[arg(last = true, value_name = "CMD")]
        command: Vec<String>,
    },
    /// Make the agents of sheepdog.toml run
    Up(Up),
    /// Stop the agents of sheepdog.toml
    Down(Selection),
    /// Stop agents, and return when their whole trees are gone
    Stop(Targets),
    /// Start a new run that resumes the conversation
    Restart {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<Name>,
        /// Start a new conversation, with the original prompt
        #[arg(long)]
        fresh: bool,
        /// Wait until the agent is idle first
        #[arg(long)]
        when_idle: bool,
        /// Replace its saved environment with this command's
        #[arg(long)]
        refresh_env: bool,
    },
    /// Forget agents that have ended, and delete their logs
    Rm {
        #[arg(required_unless_present = "all", value_name = "NAME")]
        names: Vec<Name>,
        /// Every agent that has ended, named or not
        #[arg(long, conflicts_with = "names")]
        all: bool,
    },
    /// Queue tasks for an agent, and see what came of them
    #[command(subcommand)]
    Task(Task),
    /// Suspend remedies; the agent itself goes on
    Pause {
        #[command(flatten)]
        targets: Targets,
        /// Unpause after this long
        #[arg(long = "for", value_name = "DUR", value_parser = parse_length)]
        length: Option<Duration>,
    },
    /// Apply remedies again, with every deadline started anew
    Unpause(Targets),

    /// List the agents
    Ls {
        /// Include unnamed runs that have ended
        #[arg(long, short)]
        all: bool,
        /// Show every host of the fleet
        #[arg(long, conflicts_with = "all")]
        fleet: bool,
    },
    /// Show one agent; exits 3 unless it is running
    Status { name: Name },
    /// Say why an agent is in its phase, and what happens next
    Explain(super::explain::Options),
    /// Watch every agent live, in this terminal
    Top(super::top::Options),
    /// Serve the web page, and print its address
    Web(super::web::Options),
    /// Say what happened: what came of each task, where time went, and each trouble with its remedy
    Report(super::report::Options),
    /// Send a trial alert, or list those that have not been delivered
    Alerts(super::alerts::Options),
    /// Run the policy over a recording, to try settings on it
    Replay(super::replay::command::Options),
    /// Connect this terminal to an agent's; Ctrl-\ detaches
    Attach {
        name: Name,
        /// Watch without typing or resizing
        #[arg(long)]
        read_only: bool,
    },
    /// Disconnect every terminal from an agent
    Detach { name: Name },
    /// Print an agent's output so far, across runs
    Logs {
        name: Name,
        /// Keep printing until the agent ends
        #[arg(long, short)]
        follow: bool,
        /// Print the bytes as they were written, escapes and all
        #[arg(long)]
        raw: bool,
    },
    /// Print an agent's prompts, answers and tool calls, whole
    Conversation(super::conversation::Options),
    /// Print an agent's screen
    Screen { name: Name },
    /// Type a prompt; exits 3 and types nothing if that is not safe
    Send(Send),
    /// Bring a watched agent under supervision, in the same conversation, once it is idle
    Adopt(super::adopt::Options),
    /// End an agent's turn and leave it at its prompt; exits 3 if that is not safe
    Interrupt {
        name: Name,
        /// What it is to do instead
        text: Option<String>,
    },
    /// Answer the dialog that `status` shows; exits 3 if that is not safe
    Answer(Answer),
    /// Wait for a phase, or for the end of the tasks; exits 3 at any other final phase, and 124 at the timeout
    Wait {
        #[command(flatten)]
        targets: Targets,
        /// One or more phases, separated by commas; or `finished`, for the end of its tasks, which exits 3 if one failed
        #[arg(long, required = true, value_name = "PHASE", value_delimiter = ',')]
        until: Vec<Until>,
        #[arg(long, value_name = "DUR", value_parser = parse_length)]
        timeout: Option<Duration>,
    },
    /// Print the event log
    Events {
        /// Only this agent's
        #[arg(long, value_name = "NAME")]
        agent: Option<Name>,
        /// Only those after this number
        #[arg(long, value_name = "SEQ", default_value_t = 0)]
        after: u64,
        /// Keep printing new events
        #[arg(long, short)]
        follow: bool,
        /// Print every host's; --after then takes a fleet_seq
        #[arg(long)]
        fleet: bool,
    },
    /// List subagents, and how each ended
    Subagents { name: Option<Name> },

    /// Probe an agent now; exits 3 once its misses reach kill_after
    Check { name: Name },
    /// Save evidence, kill and restart; exits 3 if it answers a probe or is in cooldown
    Recover {
        name: Name,
        /// Even if it answers or is in cooldown
        #[arg(long)]
        force: bool,
    },
    /// Save an evidence folder, and leave the process as it was
    Dump {
        #[arg(required_unless_present = "pid")]
        name: Option<Name>,
        /// Any process of yours
        #[arg(long, conflicts_with = "name")]
        pid: Option<u32>,
        /// The directory to make the folder in
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// List saved evidence
    Evidence { name: Option<Name> },
    /// Classify any lock or pid file; exits 3 unless its process is running
    Lock { path: PathBuf },
    /// Show leftover processes and unreachable agents, with the proof for each
    Orphans {
        /// End all that are not spared now, without waiting for orphan_age
        #[arg(long)]
        reap: bool,
    },
    /// Share something scarce between commands and subagents
    #[command(subcommand)]
    Slot(Slot),
    /// Check sheepdog's own health; exits 3 if a check fails
    Doctor {
        /// Repair what can be repaired safely
        #[arg(long)]
        fix: bool,
    },
    /// Take one hook payload on stdin; always exits 0, and prints nothing on stdout
    Hook {
        /// The CLI that sent it
        #[arg(long)]
        kind: Option<Kind>,
        /// Also post it to a daemon's HTTP API, with the token in SHEEPDOG_TOKEN
        #[arg(long)]
        url: Option<String>,
        /// Read no payload, and deliver what is waiting in the spool
        #[arg(long)]
        flush: bool,
    },
    /// Have a CLI tell sheepdog about agents that were started without it
    #[command(subcommand)]
    Hooks(Hooks),
    /// Control the daemon, which other commands start when they need it
    #[command(subcommand)]
    Daemon(Daemon),

    /// Write a commented sheepdog.toml here; never replaces one
    Init,
    /// Have systemd or launchd start the daemon
    #[command(subcommand)]
    Service(Service),
    /// Print a shell's completions, which know your agents' names
    Completion {
        #[arg(value_parser = super::setup::completion::SHELLS)]
        shell: String,
    },
    /// Print the manual page, or write one for every command
    Man {
        /// The directory to write them in
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Print a JSON Schema for a settings file
    Schema {
        #[arg(default_value = "project")]
        file: SettingsFile,
    },
    /// Remove the hooks and the service, and stop the daemon; exits 3 while agents run
    Uninstall {
        /// Also delete the store, logs and evidence
        #[arg(long)]
        purge: bool,
    },

    #[command(flatten)]
    Internal(Internal),
}

impl Command {
    pub fn starts_agents(&self) -> bool {
        matches!(
            self,
            Self::Run { .. }
                | Self::Start { .. }
                | Self::Restart { .. }
                | Self::Task(Task::Add { .. })
                | Self::Up(Up { dry_run: false, .. })
        )
    }
}

/// The processes that sheepdog starts for itself.
#[derive(Parser)]
pub enum Internal {
    #[command(hide = true)]
    Keeper { name: Name },
    #[command(hide = true)]
    Guard,
    #[command(hide = true)]
    Capture,
    #[command(hide = true)]
    DoneWhen { name: Name },
    #[command(hide = true)]
    Dumper,
    #[command(hide = true)]
    Probe { target: String },
    // Keepers that are still running call it by this name.
    #[command(hide = true, name = "watched")]
    WithWatchdog {
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    #[command(hide = true, disable_help_flag = true)]
    StandIn {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

#[derive(Args)]
pub struct Options {
    /// Which CLI it is: a built-in one such as claude, generic, or one of your own [default: from the
    /// command's name]
    #[arg(long)]
    pub kind: Option<Kind>,
    /// The directory to run it in [default: this one]
    #[arg(long)]
    pub dir: Option<PathBuf>,
    /// The task to start it on
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// A shell command that exits 0 once the task is done; until it does, the agent gets more rounds
    #[arg(long, value_name = "CMD")]
    pub done_when: Option<String>,
    /// Any agent setting, such as thinking_timeout=10m; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub assignments: Vec<String>,
}

#[derive(Args)]
pub struct Send {
    pub name: Name,
    pub text: String,
    /// Wait for the present turn to end, rather than join it
    #[arg(long)]
    pub when_idle: bool,
    /// How long to wait for a safe moment [default: not at all, or with --when-idle for as long as it takes]
    #[arg(long, value_name = "DUR", value_parser = parse_length)]
    pub wait: Option<Duration>,
    /// Then wait for the turn that it began to reach one of these phases
    #[arg(long, value_name = "PHASE", value_delimiter = ',')]
    pub until: Vec<Phase>,
    /// How long to wait for that phase; exits 124 after it
    #[arg(long, value_name = "DUR", value_parser = parse_length, requires = "until")]
    pub timeout: Option<Duration>,
}

#[derive(Args)]
pub struct Answer {
    pub name: Name,
    /// The id of the question
    #[arg(long)]
    pub id: String,
    /// An option's label, as `status` shows it, or its number; several, if the dialog takes several
    #[arg(value_name = "OPTION", required_unless_present_any = ["text", "dismiss"])]
    pub options: Vec<String>,
    /// Your own words, if the dialog takes them
    #[arg(long)]
    pub text: Option<String>,
    /// Close the dialog, which approves nothing
    #[arg(long, conflicts_with_all = ["options", "text", "force"])]
    pub dismiss: bool,
    /// Approve although not all of the request can be shown
    #[arg(long)]
    pub force: bool,
}

/// What `wait` can wait for.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    Phase(Phase),
    Finished,
}

impl std::str::FromStr for Until {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        match word {
            "finished" => Ok(Self::Finished),
            _ => word.parse().map(Self::Phase).map_err(|expected| format!("{expected}, finished")),
        }
    }
}

#[derive(Subcommand)]
pub enum Task {
    /// Queue a task; an agent that has ended as done or failed is started for it
    Add {
        name: Name,
        #[arg(allow_hyphen_values = true)]
        prompt: String,
        /// A shell command that exits 0 once the task is done [default: the agent's done_when]
        #[arg(long, value_name = "CMD")]
        done_when: Option<String>,
    },
    /// List tasks, with their states and checks
    Ls { name: Option<Name> },
    /// Cancel tasks; a turn that is under way goes on, but is not checked
    Rm {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<TaskId>,
    },
}

#[derive(Args)]
pub struct Targets {
    #[arg(required_unless_present = "all", value_name = "NAME")]
    pub names: Vec<Name>,
    /// Every agent that sheepdog started
    #[arg(long, conflicts_with = "names")]
    pub all: bool,
}

#[derive(Args)]
pub struct Selection {
    /// The file to read [default: the nearest sheepdog.toml from here upwards]
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Only these agents
    #[arg(value_name = "NAME")]
    pub names: Vec<Name>,
}

#[derive(Args)]
pub struct Up {
    #[command(flatten)]
    pub selection: Selection,
    /// Restart agents whose command, directory, environment or prompt has changed
    #[arg(long)]
    pub restart: bool,
    /// Stop agents that the file no longer lists
    #[arg(long)]
    pub prune: bool,
    /// Say what would be done; with --json, with each agent's effective settings
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Subcommand)]
pub enum Slot {
    /// Run a command while it holds a slot, waiting its turn; returns its exit code
    Run(SlotRun),
    /// List slots, their holders and who is waiting
    Ls,
    /// The hook that refuses a subagent while its slot is full
    Gate,
    #[command(hide = true)]
    Hold(SlotRun),
}

#[derive(Args)]
pub struct SlotRun {
    pub name: Name,
    /// How many may hold it at once [default: as in config.toml, or else 1]
    #[arg(long, value_name = "N")]
    pub capacity: Option<NonZeroU32>,
    /// Exit 124 if its turn has not come in this time
    #[arg(long, value_name = "DUR", value_parser = parse_length)]
    pub timeout: Option<Duration>,
    #[arg(required = true, last = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Subcommand)]
pub enum Hooks {
    /// Add sheepdog's hooks to the CLI's own settings
    Install {
        /// Which CLI [default: every one that sheepdog knows]
        #[arg(long)]
        kind: Option<Kind>,
    },
    /// Take out exactly what `install` added
    Remove {
        /// Which CLI [default: every one that sheepdog knows]
        #[arg(long)]
        kind: Option<Kind>,
    },
}

#[derive(Subcommand)]
pub enum Daemon {
    /// Run it in the foreground
    Run {
        #[arg(long, hide = true)]
        on_demand: bool,
        #[arg(long, hide = true, conflicts_with = "on_demand")]
        service: bool,
        /// The unit's cgroup is divided among the runs, and `rejoin` follows this daemon's end
        #[arg(long, hide = true, requires = "service")]
        divide: bool,
    },
    /// Make the unit's cgroup fit for systemd to start the next daemon in
    #[command(hide = true)]
    Rejoin,
    /// Start it in the background
    Start,
    /// Stop it, and leave the agents running
    Stop {
        #[arg(long, hide = true)]
        service: bool,
    },
    /// Say whether it is running, without starting it; exits 3 if not
    Status,
    /// Print the token for the HTTP API
    Token,
}

#[derive(Subcommand)]
pub enum Service {
    /// Write a user unit or launchd agent, and move the daemon into it; agents keep running
    Install {
        /// Print the file, and change nothing
        #[arg(long)]
        print: bool,
        /// Whose file to print: systemd or launchd [default: this system's]
        #[arg(long)]
        manager: Option<Manager>,
    },
    /// Take it out again; agents keep running
    Remove {
        /// Print the path of the file, and change nothing
        #[arg(long)]
        print: bool,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SettingsFile {
    /// sheepdog.toml
    Project,
    /// config.toml
    Config,
}
