//! A keeper's process, and its socket: slow at times but in order. What is in flight is lost with either end.

use std::collections::VecDeque;

use sheepdog::model::{Identity, RunId};
use sheepdog::policy::Observation;
use sheepdog::protocol::keeper::{Command, Hello, Numbered, Report, ToKeeper, VERSION};

use crate::fault::Fault;
use crate::world::{Ms, NEVER, SECOND, World};

pub const BUILD: &str = "simulated";

/// Messages in one direction, each with the moment at which it arrives.
pub struct Wire<T>(pub VecDeque<(Ms, T)>);

impl<T> Wire<T> {
    pub fn send(&mut self, message: T, world: &mut World) {
        let arrives =
            if world.befalls(Fault::SlowLink, 10) { world.after(10, 2 * SECOND) } else { world.now };
        self.0.push_back((arrives, message));
    }

    pub fn due(&self) -> Ms {
        self.0.front().map_or(NEVER, |(arrives, _)| *arrives)
    }

    pub fn take(&mut self, now: Ms) -> Option<T> {
        self.0.pop_front_if(|(arrives, _)| *arrives <= now).map(|(_, message)| message)
    }
}

pub enum Outgoing {
    Connect { may_start: bool },
    Message(ToKeeper),
}

#[allow(clippy::large_enum_variant, reason = "nearly every message is the large one")]
pub enum Incoming {
    Hello(Hello),
    Report(Numbered),
    /// A snapshot or a line, already read.
    Shown(Observation),
    Gone,
    /// The daemon has ended the tree of a run that had no keeper.
    Swept(RunId),
}

pub struct Socket {
    pub outgoing: Wire<Outgoing>,
    pub incoming: Wire<Incoming>,
    process: Option<Process>,
    /// How many keepers there have been.
    started: u32,
}

#[derive(Default)]
struct Process {
    is_connected: bool,
    is_closing: bool,
    last_command: u64,
    last_report: u64,
    backlog: Vec<Numbered>,
}

impl Socket {
    pub fn new() -> Self {
        Self { outgoing: Wire(VecDeque::new()), incoming: Wire(VecDeque::new()), process: None, started: 0 }
    }

    pub fn has_keeper(&self) -> bool {
        self.process.is_some()
    }

    /// Returns whether a keeper has said hello.
    pub fn connect(&mut self, may_start: bool, run: Option<(RunId, Identity)>, world: &mut World) -> bool {
        if may_start && self.process.is_none() {
            self.started += 1;
            self.process = Some(Process::default());
        }
        let Some(process) = &mut self.process else {
            self.incoming.send(Incoming::Gone, world);
            return false;
        };
        process.is_connected = true;
        let hello = Hello {
            version: VERSION,
            build: BUILD.into(),
            keeper: Identity { pid: 1000 + self.started, ..Identity::default() },
            last_command: process.last_command,
            backlog: process.backlog.clone(),
            run,
        };
        self.incoming.send(Incoming::Hello(hello), world);
        true
    }

    /// Whether the keeper applies this command.
    pub fn admit(&mut self, id: u64, command: &Command, world: &mut World) -> bool {
        let Some(process) = &mut self.process else { return false };
        if process.is_closing {
            world.count("link", "a command waits for the next keeper");
            return false;
        }
        if id <= process.last_command {
            return false;
        }
        process.last_command = id;
        process.is_closing = matches!(command, Command::Close(_));
        true
    }

    pub fn report(&mut self, report: Report, world: &mut World) {
        let Some(process) = &mut self.process else { return };
        process.last_report += 1;
        let numbered = Numbered { seq: process.last_report, report };
        process.backlog.push(numbered.clone());
        if process.is_connected {
            self.incoming.send(Incoming::Report(numbered), world);
        }
    }

    pub fn show(&mut self, observation: Observation, world: &mut World) {
        if self.process.as_ref().is_some_and(|process| process.is_connected) {
            self.incoming.send(Incoming::Shown(observation), world);
        }
    }

    pub fn forget_reports(&mut self, up_to: u64) {
        if let Some(process) = &mut self.process {
            process.backlog.retain(|report| report.seq > up_to);
        }
    }

    /// For a keeper that has no work left. It exits if it has been told to and all its reports are stored.
    pub fn exit_if_closed(&mut self, world: &mut World) {
        let exited = self.process.take_if(|process| process.is_closing && process.backlog.is_empty());
        if exited.is_some_and(|process| process.is_connected) {
            self.incoming.send(Incoming::Gone, world);
        }
    }

    pub fn kill_keeper(&mut self, world: &World) {
        if self.process.take().is_some_and(|process| process.is_connected) {
            self.incoming.0 = [(world.now, Incoming::Gone)].into();
        }
    }

    pub fn lose_daemon(&mut self) {
        self.outgoing.0.clear();
        self.incoming.0.clear();
        if let Some(process) = &mut self.process {
            process.is_connected = false;
        }
    }
}
