//! Passing bytes unchanged between this process's standard streams and an agent's.

use std::io::{self, IsTerminal};
use std::sync::{Arc, OnceLock};
use std::thread;

use anyhow::{Result, bail};

use super::{Context, Disconnect};
use crate::client::Connection;
use crate::model::Name;
use crate::protocol::frame::Channel;
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::state::home::Home;
use crate::sys::process::Signal;
use crate::sys::signals::Signals;
use crate::sys::{self, PollFd, PollFlags, terminal};

pub struct Relay {
    home: Home,
    name: Name,
    signals: Option<Signals>,
    signalled: Arc<OnceLock<Signal>>,
    /// Stdin is given to the first keeper only, because what that keeper took cannot be given again.
    has_given_stdin: bool,
}

impl Relay {
    /// Signals are caught from here, so that none is missed while the agent is being started.
    pub fn new(home: &Home, name: &Name) -> Result<Self> {
        let signals = Some(Signals::catch(&[Signal::TERM, Signal::INT, Signal::HUP])?);
        // A terminal on stdin is not piped input, and a program that read it to its end would wait for ever.
        let has_given_stdin = io::stdin().is_terminal();
        Ok(Self {
            home: home.clone(),
            name: name.clone(),
            signals,
            signalled: Arc::default(),
            has_given_stdin,
        })
    }

    /// Handles signals on a thread, because the relay may be stuck writing to a reader that has stopped
    /// reading.
    pub fn watch_signals(&mut self) {
        let home = self.home.clone();
        let name = self.name.clone();
        let signalled = self.signalled.clone();
        let Some(mut signals) = self.signals.take() else { return };
        thread::spawn(move || {
            while sys::poll(&mut [PollFd::new(&signals, PollFlags::IN)], None).is_ok() {
                let Some(signal) = signals.take().pop() else { continue };
                let _ = signalled.set(signal);
                super::stop(&home, &name);
                // Time for the last of the output, if anybody is reading it.
                thread::sleep(std::time::Duration::from_secs(2));
                std::process::exit(128 + signal.as_raw());
            }
        });
    }

    pub fn signalled(&self) -> Option<Signal> {
        self.signalled.get().copied()
    }

    pub fn relay(&mut self, cx: &Context, mut keeper: Connection) -> Result<Disconnect> {
        let _ = keeper.send(&ToKeeper::Attach { size: None, read_only: false, pipes: true });
        if std::mem::replace(&mut self.has_given_stdin, true) {
            let _ = keeper.send(&ToKeeper::EndOfInput);
        } else {
            let keeper = keeper.for_sending()?;
            thread::spawn(move || forward_stdin(keeper));
        }
        while let Ok(frame) = keeper.receive(None) {
            match (frame.channel, frame.message()) {
                (Channel::Stdout, _) => match terminal::write_all(io::stdout(), &frame.payload) {
                    Ok(()) => {}
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                        return Ok(Disconnect::Signalled(Signal::PIPE));
                    }
                    Err(error) => {
                        super::stop(&self.home, &self.name);
                        bail!("cannot write to stdout: {error}");
                    }
                },
                (Channel::Stderr, _) => _ = terminal::write_all(io::stderr(), &frame.payload),
                (_, Some(FromKeeper::Notice(line))) => cx.out.note(line),
                (_, Some(FromKeeper::RunEnded)) => super::ensure_daemon(&cx.home),
                (_, Some(FromKeeper::Closed(farewell))) => return Ok(Disconnect::Closed(farewell)),
                _ => {}
            }
        }
        Ok(Disconnect::Lost)
    }
}

fn forward_stdin(mut keeper: Connection) -> io::Result<()> {
    let stdin = io::stdin();
    let mut buffer = vec![0; 64 * 1024];
    loop {
        match terminal::read_stdin(&mut buffer) {
            Ok(count @ 1..) => keeper.send_bytes(Channel::Keys, &buffer[..count])?,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                sys::poll(&mut [PollFd::new(&stdin, PollFlags::IN)], None)?
            }
            _ => return keeper.send(&ToKeeper::EndOfInput),
        }
    }
}
