//! Being a run's parent, which changes a process for good. So a puppet plays it, and takes the test's steps.
#![allow(dead_code, reason = "each test program uses a part of it")]

use std::io::{ErrorKind, Read, Write};
use std::process::{Command, Stdio};

use sheepdog::model::{Exit, Size};
use sheepdog::sys::process::{self, Change, Signal, Started};
use sheepdog::sys::signals::{self, Signals};
use sheepdog::sys::terminal::Pty;
use sheepdog::sys::{self, Pipe, PollFd, PollFlags, attributes, spawn};

use crate::puppet;
use crate::support::{Outcome, Sandbox, until};

/// Has a puppet with no terminal take one of the test program's own steps.
#[track_caller]
pub fn play(sandbox: &Sandbox, step: &str) {
    let mut host = puppet::command(step);
    spawn::detach(&mut host).current_dir(&sandbox.work).envs(sandbox.variables.clone());
    Outcome::of(host.stderr(Stdio::piped()).spawn().unwrap()).expect(0, "");
}

pub struct Host {
    pub pty: Option<Pty>,
    children: Signals,
    /// What the terminal has printed since the last run began.
    shown: Vec<u8>,
}

impl Host {
    pub fn new(terminal: Option<Size>) -> Self {
        signals::ignore(&[Signal::TTOU, Signal::HUP]);
        let children = Signals::catch(&[Signal::CHILD]).unwrap();
        process::adopt_orphans().unwrap();
        let pty = terminal.map(|size| Pty::open(size).unwrap()).inspect(|pty| pty.control().unwrap());
        Self { pty, children, shown: Vec::new() }
    }

    pub fn start(&mut self, mut command: Command) -> Started {
        self.read_terminal();
        self.shown.clear();
        spawn::connect(&mut command, self.pty.as_ref()).unwrap();
        spawn::start_run(command, attributes::own(), self.pty.as_ref(), None).unwrap()
    }

    pub fn press(&self, keys: &str) {
        (&self.pty.as_ref().unwrap().master).write_all(keys.as_bytes()).unwrap();
    }

    pub fn is_raw(&self) -> bool {
        self.pty.as_ref().unwrap().is_raw()
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        until(text, || {
            self.read_terminal();
            String::from_utf8_lossy(&self.shown).contains(text)
        });
    }

    fn read_terminal(&mut self) {
        if let Some(pty) = &self.pty {
            read_some(&pty.master, &mut self.shown);
        }
    }

    /// The pid and the code. The terminal is read meanwhile, since a program may wait for that.
    pub fn next_exit(&mut self) -> (u32, Option<i32>) {
        loop {
            let mut fds = vec![PollFd::new(&self.children, PollFlags::IN)];
            fds.extend(self.pty.as_ref().map(|pty| PollFd::new(&pty.master, PollFlags::IN)));
            sys::poll(&mut fds, None).unwrap();
            self.children.take();
            self.read_terminal();
            if let Some((pid, Change::Exited(Exit { code, .. }))) = process::next_change() {
                self.pty.iter().for_each(|pty| pty.reset().unwrap());
                return (pid, code);
            }
        }
    }
}

/// False at the end.
pub fn read_some(mut pipe: &Pipe, into: &mut Vec<u8>) -> bool {
    pipe.read_to_end(into).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}
