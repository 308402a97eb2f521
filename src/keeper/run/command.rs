//! Turning a launch into a process, and making other commands that run as the agent does.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::notify::NotifySocket;
use crate::client::http;
use crate::model::{Environment, Identity, Name, Probe};
use crate::protocol::keeper::{Launch, NotStarted};
use crate::state::home::{AGENT_VARIABLE, HOME_VARIABLE, Home, RUN_VARIABLE};
use crate::state::token;
use crate::sys::cgroup::Cgroup;
use crate::sys::terminal::Pty;
use crate::sys::{self, Pipe, shell, spawn};

/// A supervisor's variables that would be wrong for the agent if it inherited them.
const NOT_INHERITED: [&str; 4] = ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", token::VARIABLE];

type Variables = BTreeMap<OsString, OsString>;

pub struct Spawned {
    pub process: Identity,
    /// These three are there only without a terminal.
    pub stdin: Option<Pipe>,
    pub stdout: Option<Pipe>,
    pub stderr: Option<Pipe>,
    pub notify: Option<NotifySocket>,
    pub probe_context: ProbeContext,
}

pub fn spawn(
    home: &Home,
    name: &Name,
    launch: &Launch,
    pty: Option<&Pty>,
    cgroup: Option<&Cgroup>,
) -> Result<Spawned, NotStarted> {
    let dir = home.agent(name);
    let environment = dir.read_environment().map_err(|error| NotStarted {
        lasting: matches!(error, io::ErrorKind::NotFound | io::ErrorKind::InvalidData),
        ..NotStarted::ours("cannot read its saved environment", error)
    })?;
    let notify = launch.watchdog.map(|_| NotifySocket::bind(&dir.notify_socket())).transpose();
    let notify = notify.map_err(|error| NotStarted::ours("cannot open its watchdog socket", error))?;
    let variables = variables(home, name, launch, &environment, notify.as_ref(), pty.is_some());

    let mut command = find_program(launch, &variables)?;
    command.env_clear().envs(&variables).current_dir(&launch.dir);
    spawn::connect(&mut command, pty).map_err(|error| NotStarted::ours("cannot open its terminal", error))?;
    let child = spawn::start_run(command, environment.attributes, pty, cgroup).map_err(|error| {
        let hint =
            if error.kind() == io::ErrorKind::NotFound { " (is its interpreter installed?)" } else { "" };
        NotStarted::passing(126, format!("cannot execute `{}`: {error}{hint}", launch.command[0]))
    })?;
    let probe_context = ProbeContext { dir: launch.dir.clone(), variables, pid: child.process.pid };
    Ok(Spawned {
        process: child.process,
        stdin: child.stdin,
        stdout: child.stdout,
        stderr: child.stderr,
        notify,
        probe_context,
    })
}

/// The saved environment, for a process in `dir`. It bears the marker of no run.
pub fn inherited_variables(home: &Home, environment: &Environment, dir: &Path) -> Variables {
    let mut variables = environment.variables();
    for key in NOT_INHERITED.into_iter().chain([AGENT_VARIABLE, RUN_VARIABLE]) {
        variables.remove(OsStr::new(key));
    }
    variables.insert(HOME_VARIABLE.into(), home.root().into());
    if let Some(inherited) = variables.get_mut(OsStr::new("PWD")) {
        *inherited = dir.into();
    }
    variables
}

/// The saved environment, with the launch's changes and sheepdog's own variables.
fn variables(
    home: &Home,
    name: &Name,
    launch: &Launch,
    environment: &Environment,
    notify: Option<&NotifySocket>,
    has_terminal: bool,
) -> Variables {
    let mut variables = inherited_variables(home, environment, &launch.dir);
    for key in &launch.unset {
        variables.remove(OsStr::new(key));
    }
    variables.extend(launch.set.iter().map(|(key, value)| (key.into(), value.into())));
    if let Some(listing) = &launch.listing {
        crate::hook::install::add_listing(listing, variables.entry((&listing.variable).into()).or_default());
    }
    let mut set = |key: &str, value: OsString| variables.insert(key.into(), value);
    set(AGENT_VARIABLE, name.as_str().into());
    set(RUN_VARIABLE, launch.run.0.as_str().into());
    // Few runs need the token, so a run starts even if a full disk keeps the token from being made.
    if let Ok(user_token) = token::of_user(home) {
        set(token::VARIABLE, token::of_run(&user_token, name, &launch.run).into());
    }
    if let Some((notify, timeout)) = notify.zip(launch.watchdog) {
        set("NOTIFY_SOCKET", notify.path().into());
        set("WATCHDOG_USEC", timeout.as_micros().to_string().into());
    }
    // An agent started from cron or CI would have no `TERM`, or `dumb`, and draw nothing that can be read.
    let term = OsString::from("TERM");
    if has_terminal && variables.get(&term).is_none_or(|term| term.is_empty() || term == "dumb") {
        variables.insert(term, "xterm-256color".into());
    }

    variables
}

fn find_program(launch: &Launch, variables: &Variables) -> Result<Command, NotStarted> {
    if !launch.dir.is_dir() {
        return Err(NotStarted::lasting(format!("its directory {} is gone", launch.dir.display())));
    }
    let Some(program) = launch.command.first() else {
        return Err(NotStarted::lasting("it has no command"));
    };
    let search_path = variables.get(&OsString::from("PATH")).map(OsString::as_os_str);
    let path = sys::find_program(program, search_path, &launch.dir).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => NotStarted::passing(127, format!("`{program}` was not found")),
        _ => NotStarted::passing(126, format!("`{program}` is not executable")),
    })?;
    if launch.watchdog.is_some() {
        let mut command = spawn::this_program();
        command.args(["watched", "--"]).args(&launch.command);
        return Ok(command);
    }
    Ok(spawn::program(&path, &launch.command))
}

/// A run's directory, environment and pid, which its probes are given too.
pub struct ProbeContext {
    dir: PathBuf,
    variables: Variables,
    pid: u32,
}

impl ProbeContext {
    /// A shell command with the run's directory and environment, and its pid in `SHEEPDOG_PID`.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = shell::command(line);
        command.env_clear().envs(&self.variables).current_dir(&self.dir);
        command.env("SHEEPDOG_PID", self.pid.to_string()).stdin(Stdio::null());
        command
    }

    /// Whether the program that `line` runs is missing, and the shell's exit code will not say so.
    pub fn hides_missing_program(&self, line: &str) -> bool {
        let search_path = self.variables.get(OsStr::new("PATH")).map(OsString::as_os_str);
        shell::hides_missing_program(line, search_path, &self.dir)
    }

    /// sheepdog's own probe of the network, which trusts the authorities that the run was told to.
    pub fn network_probe(&self, probe: &Probe) -> Command {
        let mut command = spawn::this_program();
        command.args(["probe", &probe.to_string()]).stdin(Stdio::null());
        for name in http::TRUST_VARIABLES {
            if let Some(path) = self.variables.get(OsStr::new(name)).filter(|path| !path.is_empty()) {
                command.env(name, self.dir.join(path));
            }
        }
        command
    }
}
