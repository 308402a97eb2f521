//! A person's terminal, with one sheepdog command running in it.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::Child;
use std::time::Duration;

use sheepdog::model::Size;
use sheepdog::sys::terminal::Pty;
use sheepdog::sys::{self, PollFd, PollFlags};

use crate::support::{Sandbox, eventually, until};

const SIZE: Size = Size { rows: 24, cols: 80 };

const REFILL: Duration = Duration::from_millis(10);

pub const DETACH: &str = "\x1c";

pub struct Person {
    pub pty: Pty,
    pub command: Child,
    /// All that the terminal has been sent.
    pub received: Vec<u8>,
    parser: vt100::Parser,
}

impl Person {
    pub fn runs(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        let pty = Pty::open(SIZE).unwrap();
        let end = || pty.slave().unwrap();
        let command = sandbox.command(arguments).stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let [rows, cols] = [SIZE.rows, SIZE.cols].map(|count| NonZeroU16::new(count).unwrap());
        Self { pty, command, received: Vec::new(), parser: vt100::Parser::new(rows, cols, 0) }
    }

    /// Attaches, and waits until the agent's screen shows `text`.
    #[track_caller]
    pub fn attaches(sandbox: &Sandbox, name: &str, text: &str) -> Self {
        let mut person = Self::runs(sandbox, &["attach", name]);
        person.sees(text);
        person
    }

    pub fn screen(&mut self) -> &vt100::Screen {
        let mut buffer = [0; 16 * 1024];
        while let Ok(count @ 1..) = self.pty.master.read(&mut buffer) {
            self.parser.process(&buffer[..count]);
            self.received.extend(&buffer[..count]);
            // A terminal holds little, so a backlog arrives only as fast as it is read.
            sys::poll(&mut [PollFd::new(&self.pty.master, PollFlags::IN)], Some(REFILL)).unwrap();
        }
        self.parser.screen()
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) {
        until(&format!("{text:?} on the person's terminal"), || self.screen().contents().contains(text));
    }

    pub fn was_sent(&mut self, sequence: &str) -> bool {
        self.screen();
        String::from_utf8_lossy(&self.received).contains(sequence)
    }

    pub fn types(&mut self, keys: &str) {
        self.pty.master.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> i32 {
        let status = eventually("the person's command to end", || {
            self.screen();
            self.command.try_wait().unwrap()
        });
        status.code().unwrap_or(-1)
    }
}

impl Drop for Person {
    fn drop(&mut self) {
        let _ = self.command.kill();
        let _ = self.command.wait();
    }
}
