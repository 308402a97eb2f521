//! Relaying between a person's terminal and an agent's.

use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::keys::{self, Sorter, Token};
use super::{Context, Parting, succession};
use crate::client::Connection;
use crate::model::{Name, Settings};
use crate::protocol::frame::{Channel, Frame};
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::sys::process::Signal;
use crate::sys::signals::{self, Signals};
use crate::sys::terminal::{self, RawMode};
use crate::sys::{self, PollFd, PollFlags};

pub const SIGNALS: [Signal; 4] = [Signal::WINCH, Signal::HUP, Signal::TERM, Signal::INT];

const DETACH_PATIENCE: Duration = Duration::from_secs(1);

/// Enter begins a visit, and approves a dialog. One that follows it this closely is a slip or a held key.
const BOUNCE: Duration = Duration::from_millis(700);

#[derive(Default)]
pub struct Manner<'a> {
    pub read_only: bool,
    /// The person has come from `top`, and is not waiting to hear what follows a run.
    pub is_visit: bool,
    /// A note that has just been printed, and that the first picture must not wipe out.
    pub news: Option<&'a str>,
}

struct Relay<'a> {
    cx: &'a Context,
    name: &'a Name,
    keeper: Connection,
    sorter: Sorter,
    manner: Manner<'a>,
    raw_mode: Option<RawMode>,
    /// What puts the terminal's modes back.
    undo: String,
    is_at_line_start: bool,
    is_between_runs: bool,
    /// When Enter was last pressed, while a visitor has pressed nothing else.
    entered_at: Option<Instant>,
}

pub fn relay(
    cx: &Context,
    name: &Name,
    keeper: Connection,
    signals: &mut Signals,
    manner: Manner,
) -> Result<Parting> {
    let read_only = manner.read_only;
    let mut relay = Relay {
        sorter: Sorter::new(Settings::default().detach_key),
        raw_mode: Some(RawMode::enter()?),
        undo: String::new(),
        is_at_line_start: true,
        is_between_runs: false,
        entered_at: manner.is_visit.then(Instant::now),
        cx,
        name,
        keeper,
        manner,
    };
    relay.tell(&ToKeeper::Attach { size: terminal::size(io::stdout()), read_only, pipes: false });
    let parting = relay.run(signals);
    relay.restore();
    match &parting {
        Ok(Parting::Closed(farewell)) if farewell.message.is_none() => {}
        Ok(Parting::Lost) => relay.show(succession::BELOW_ALL.as_bytes()),
        _ => relay.begin_line(),
    }
    parting
}

impl Relay<'_> {
    fn run(&mut self, signals: &mut Signals) -> Result<Parting> {
        let mut buffer = [0; 16 * 1024];
        loop {
            let stdin = io::stdin();
            let mut fds = [
                PollFd::new(&stdin, PollFlags::IN),
                PollFd::new(&self.keeper.stream, PollFlags::IN),
                PollFd::new(signals, PollFlags::IN),
            ];
            let wait = self.sorter.patience();
            sys::poll(&mut fds, wait)?;
            let [typed, shown, signalled] = fds.map(|fd| !fd.revents().is_empty());

            for signal in if signalled { signals.take() } else { Vec::new() } {
                match signal {
                    Signal::WINCH => self.send_size(),
                    signal => return Ok(Parting::Signalled(signal)),
                }
            }
            let tokens = match typed.then(|| terminal::read_stdin(&mut buffer)) {
                Some(Ok(count @ 1..)) => self.sorter.sort(&buffer[..count]),
                Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => Vec::new(),
                Some(_) => return Ok(Parting::Signalled(Signal::HUP)),
                None if wait == Some(Duration::ZERO) => self.sorter.give_up(),
                None => Vec::new(),
            };
            if let Some(parting) = tokens.into_iter().find_map(|token| self.pass_on(token)) {
                return Ok(parting);
            }
            if shown && self.keeper.fill().is_err() {
                return Ok(Parting::Lost);
            }
            while let Some(frame) = self.keeper.buffered()? {
                if let Some(parting) = self.take(frame)? {
                    return Ok(parting);
                }
            }
        }
    }

    /// A keeper that has gone is noticed by reading, after its last words.
    fn tell(&mut self, message: &ToKeeper) {
        let _ = self.keeper.send(message);
    }

    fn send_size(&mut self) {
        if let Some(size) = terminal::size(io::stdout()) {
            self.tell(&ToKeeper::Resize(size));
        }
    }

    fn pass_on(&mut self, token: Token) -> Option<Parting> {
        match token {
            Token::Detach => return Some(self.detach()),
            Token::Input(_, keys) if keys::is_ctrl(b'c', &keys) && self.manner.read_only => {
                return Some(self.detach());
            }
            // With no run to take it, Ctrl-C means that there should be none.
            Token::Input(_, keys) if keys::is_ctrl(b'c', &keys) && self.is_between_runs => {
                super::stop(&self.cx.home, self.name)
            }
            Token::Input(..) if self.manner.read_only => {}
            Token::Input(Channel::Keys, keys) if self.is_bounce(&keys) => {}
            Token::Input(channel, bytes) => _ = self.keeper.send_bytes(channel, &bytes),
        }
        None
    }

    fn is_bounce(&mut self, keys: &[u8]) -> bool {
        let is_soon = self.entered_at.is_some_and(|at| at.elapsed() < BOUNCE);
        self.entered_at = (is_soon && keys.iter().all(|key| matches!(key, b'\r' | b'\n'))).then(Instant::now);
        self.entered_at.is_some()
    }

    /// The keeper's answer leaves the cursor where the shell can go on, but a frozen one holds nobody up.
    fn detach(&mut self) -> Parting {
        self.tell(&ToKeeper::Detach);
        let deadline = Instant::now() + DETACH_PATIENCE;
        while let Ok(frame) = self.keeper.receive(Some(deadline)) {
            if !matches!(self.take(frame), Ok(None)) || Instant::now() >= deadline {
                break;
            }
        }
        Parting::Detached
    }

    fn take(&mut self, frame: Frame) -> Result<Option<Parting>> {
        match frame.message() {
            None if frame.channel == Channel::Stdout => {
                self.manner.news = None;
                self.show(&frame.payload);
            }
            Some(FromKeeper::Attached { detach_key }) => {
                (self.sorter.detach_key, self.is_between_runs) = (detach_key, false)
            }
            Some(FromKeeper::Undo(undo)) => self.undo = undo,
            Some(FromKeeper::Repaint(picture)) => {
                self.restore();
                match self.manner.news.take() {
                    Some(news) => self.show(succession::under_news(&picture, news).as_bytes()),
                    None => self.show(picture.as_bytes()),
                }
            }
            Some(FromKeeper::Notice(line)) => {
                self.begin_line();
                self.cx.out.note(line);
                self.show(b"\r");
            }
            Some(FromKeeper::Suspended) => {
                self.restore();
                self.raw_mode = None;
                signals::suspend_job();
                self.raw_mode = Some(RawMode::enter()?);
                self.send_size();
                self.tell(&ToKeeper::Continue);
            }
            Some(FromKeeper::RunEnded) => {
                self.is_between_runs = true;
                if !self.manner.is_visit {
                    super::summon_daemon(&self.cx.home);
                }
            }
            Some(FromKeeper::Detached) => return Ok(Some(Parting::Detached)),
            Some(FromKeeper::Closed(farewell)) => return Ok(Some(Parting::Closed(farewell))),
            _ => {}
        }
        Ok(None)
    }

    /// A terminal that has gone is noticed on stdin.
    fn show(&mut self, bytes: &[u8]) {
        let _ = terminal::write_all(io::stdout(), bytes);
        if let Some(last) = anstream::adapter::strip_bytes(bytes).last().and_then(<[u8]>::last) {
            self.is_at_line_start = matches!(last, b'\n' | b'\r');
        }
    }

    fn restore(&mut self) {
        let undo = std::mem::take(&mut self.undo);
        if !undo.is_empty() {
            self.show(format!("{undo}\x1b[m").as_bytes());
        }
    }

    fn begin_line(&mut self) {
        if !self.is_at_line_start {
            self.show(b"\x1b[m\r\n\x1b[J");
        }
    }
}
