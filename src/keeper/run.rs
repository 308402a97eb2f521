//! One run: its process, its pipes, and what has been seen of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::process::{Command, Stdio};
use std::time::Instant;

use super::notify::NotifySocket;
use super::transcript::Transcript;
use crate::client::http;
use crate::model::{Exit, Identity, Name, Probe};
use crate::process::tree::Ending;
use crate::protocol::frame::Channel;
use crate::protocol::keeper::{Launch, NotStarted, Vitals};
use crate::state::home::{AGENT_VARIABLE, HOME_VARIABLE, Home, RUN_VARIABLE};
use crate::state::token;
use crate::sys::cgroup::Cgroup;
use crate::sys::process::Process;
use crate::sys::terminal::Pty;
use crate::sys::{self, Pipe, shell, spawn};

/// A supervisor's variables that would be wrong for the agent if it inherited them.
const NOT_INHERITED: [&str; 4] = ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", token::VARIABLE];

pub struct Run {
    pub launch: Launch,
    pub process: Identity,
    pub vitals: Vitals,
    pub exit: Option<Exit>,
    pub ending: Option<Ending>,
    pub notify: Option<NotifySocket>,
    /// Without a terminal: its stdin while that is open, and its stdout and stderr.
    pub stdin: Option<Pipe>,
    pub outputs: Vec<(Channel, Pipe)>,
    pub fed: bool,
    pub transcript: Option<Transcript>,
    /// When a person last typed, and whether that was Ctrl-Z.
    pub last_keys: Option<(Instant, bool)>,
    /// It has had the terminal in raw mode, as a full-screen program does.
    pub was_raw: bool,
    variables: BTreeMap<OsString, OsString>,
}

impl Run {
    pub fn start(
        home: &Home,
        name: &Name,
        launch: Launch,
        pty: Option<&Pty>,
        cgroup: Option<&Cgroup>,
    ) -> Result<Self, NotStarted> {
        let dir = home.agent(name);
        let environment = dir.read_environment().map_err(|error| NotStarted {
            lasting: matches!(error, io::ErrorKind::NotFound | io::ErrorKind::InvalidData),
            ..NotStarted::ours("cannot read its saved environment", error)
        })?;
        let notify = launch.watchdog.map(|_| NotifySocket::bind(&dir.notify_socket())).transpose();
        let notify = notify.map_err(|error| NotStarted::ours("cannot open its watchdog socket", error))?;

        let mut variables = environment.variables();
        for key in launch.unset.iter().map(String::as_str).chain(NOT_INHERITED) {
            variables.remove(&OsString::from(key));
        }
        variables.extend(launch.set.iter().map(|(key, value)| (key.into(), value.into())));
        if let Some(listing) = &launch.listing {
            crate::hook::install::add_listing(
                listing,
                variables.entry((&listing.variable).into()).or_default(),
            );
        }
        let mut set = |key: &str, value: OsString| variables.insert(key.into(), value);
        set(HOME_VARIABLE, home.root().into());
        set(AGENT_VARIABLE, name.as_str().into());
        set(RUN_VARIABLE, launch.run.0.as_str().into());
        // Few runs need it, so a full disk that keeps it from being made stops none.
        if let Ok(user_token) = token::of_user(home) {
            set(token::VARIABLE, token::of_run(&user_token, name, &launch.run).into());
        }
        if let Some((notify, timeout)) = notify.as_ref().zip(launch.watchdog) {
            set("NOTIFY_SOCKET", notify.address.path.clone().into());
            set("WATCHDOG_USEC", timeout.as_micros().to_string().into());
        }
        if let Some(inherited) = variables.get_mut(&OsString::from("PWD")) {
            *inherited = launch.dir.clone().into();
        }
        // Started from cron or CI it would have none, or `dumb`, and draw nothing that can be read.
        let term = OsString::from("TERM");
        if pty.is_some() && variables.get(&term).is_none_or(|term| term.is_empty() || term == "dumb") {
            variables.insert(term, "xterm-256color".into());
        }

        let mut command = find(&launch, &variables)?;
        command.env_clear().envs(&variables).current_dir(&launch.dir);
        spawn::connect(&mut command, pty)
            .map_err(|error| NotStarted::ours("cannot open its terminal", error))?;
        let child = spawn::start_run(command, environment.attributes, pty, cgroup).map_err(|error| {
            let hint =
                if error.kind() == io::ErrorKind::NotFound { " (is its interpreter installed?)" } else { "" };
            NotStarted::passing(126, format!("cannot execute `{}`: {error}{hint}", launch.command[0]))
        })?;
        let outputs = [(Channel::Stdout, child.stdout), (Channel::Stderr, child.stderr)];
        Ok(Self {
            process: child.process,
            stdin: child.stdin,
            outputs: outputs.into_iter().filter_map(|(channel, pipe)| Some((channel, pipe?))).collect(),
            vitals: Vitals::default(),
            exit: None,
            ending: None,
            fed: false,
            transcript: launch.headless.map(Transcript::new),
            last_keys: None,
            was_raw: false,
            launch,
            notify,
            variables,
        })
    }

    pub fn is_traced(&self) -> bool {
        Process::find(&self.process).is_some_and(|found| found.is_traced())
    }

    /// A shell command with this run's directory and environment, and its pid in `SHEEPDOG_PID`.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = shell::command(line);
        command.env_clear().envs(&self.variables).current_dir(&self.launch.dir);
        command.env("SHEEPDOG_PID", self.process.pid.to_string()).stdin(Stdio::null());
        command
    }

    /// sheepdog's own probe of the network, which trusts the authorities that this run was told to.
    pub fn network_probe(&self, probe: &Probe) -> Command {
        let mut command = spawn::this_program();
        command.args(["probe", &probe.to_string()]).stdin(Stdio::null());
        for name in http::TRUST_VARIABLES {
            if let Some(path) = self.variables.get(&OsString::from(name)).filter(|path| !path.is_empty()) {
                command.env(name, self.launch.dir.join(path));
            }
        }
        command
    }
}

fn find(launch: &Launch, variables: &BTreeMap<OsString, OsString>) -> Result<Command, NotStarted> {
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
