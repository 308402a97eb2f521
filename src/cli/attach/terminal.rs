//! Relaying between a person's terminal and an agent's.

use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::keys::{self, KeyClassifier, Token};
use super::{Context, Disconnect, scrollback};
use crate::client::Connection;
use crate::model::{Name, Settings};
use crate::protocol::frame::{Channel, Frame};
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::sys::process::Signal;
use crate::sys::signals::{self, Signals};
use crate::sys::terminal::{self, RawMode};
use crate::sys::{self, PollFd, PollFlags};

pub const SIGNALS: [Signal; 4] = [Signal::WINCH, Signal::HUP, Signal::TERM, Signal::INT];

const DETACH_TIMEOUT: Duration = Duration::from_secs(1);

/// In `top`, Enter attaches; in an agent, Enter approves a dialog. So an Enter this soon after attaching is
/// dropped, as a slip or a held key.
const ENTER_DEBOUNCE: Duration = Duration::from_millis(700);

#[derive(Default)]
pub struct RelayOptions<'a> {
    pub read_only: bool,
    /// The person has come from `top`, and is not waiting to hear what follows a run.
    pub is_from_top: bool,
    /// A note that has just been printed, and that the first repaint must not erase.
    pub note: Option<&'a str>,
}

struct Relay<'a> {
    cx: &'a Context,
    name: &'a Name,
    keeper: Connection,
    classifier: KeyClassifier,
    options: RelayOptions<'a>,
    raw_mode: Option<RawMode>,
    /// What puts the terminal's modes back.
    undo: String,
    is_at_line_start: bool,
    is_between_runs: bool,
    /// When Enter was last pressed, as long as the person has pressed nothing else since coming from `top`.
    entered_at: Option<Instant>,
}

pub fn relay(
    cx: &Context,
    name: &Name,
    keeper: Connection,
    signals: &mut Signals,
    options: RelayOptions,
) -> Result<Disconnect> {
    let read_only = options.read_only;
    let mut relay = Relay {
        classifier: KeyClassifier::new(Settings::default().detach_key),
        raw_mode: Some(RawMode::enter()?),
        undo: String::new(),
        is_at_line_start: true,
        is_between_runs: false,
        entered_at: options.is_from_top.then(Instant::now),
        cx,
        name,
        keeper,
        options,
    };
    relay.send(&ToKeeper::Attach { size: terminal::size(io::stdout()), read_only, pipes: false });
    let disconnect = relay.run(signals);
    relay.restore();
    match &disconnect {
        Ok(Disconnect::Closed(farewell)) if farewell.message.is_none() => {}
        Ok(Disconnect::Lost) => relay.show(scrollback::BELOW_ALL.as_bytes()),
        _ => relay.begin_line(),
    }
    disconnect
}

impl Relay<'_> {
    fn run(&mut self, signals: &mut Signals) -> Result<Disconnect> {
        let mut buffer = [0; 16 * 1024];
        loop {
            let stdin = io::stdin();
            let mut fds = [
                PollFd::new(&stdin, PollFlags::IN),
                PollFd::new(&self.keeper.stream, PollFlags::IN),
                PollFd::new(signals, PollFlags::IN),
            ];
            let wait = self.classifier.wait_left();
            sys::poll(&mut fds, wait)?;
            let [typed, shown, signalled] = fds.map(|fd| !fd.revents().is_empty());

            for signal in if signalled { signals.take() } else { Vec::new() } {
                match signal {
                    Signal::WINCH => self.send_size(),
                    signal => return Ok(Disconnect::Signalled(signal)),
                }
            }
            let tokens = match typed.then(|| terminal::read_stdin(&mut buffer)) {
                Some(Ok(count @ 1..)) => self.classifier.classify(&buffer[..count]),
                Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => Vec::new(),
                Some(_) => return Ok(Disconnect::Signalled(Signal::HUP)),
                None if wait == Some(Duration::ZERO) => self.classifier.flush(),
                None => Vec::new(),
            };
            if let Some(disconnect) = tokens.into_iter().find_map(|token| self.pass_on(token)) {
                return Ok(disconnect);
            }
            if shown && self.keeper.fill().is_err() {
                return Ok(Disconnect::Lost);
            }
            while let Some(frame) = self.keeper.buffered()? {
                if let Some(disconnect) = self.handle_frame(frame)? {
                    return Ok(disconnect);
                }
            }
        }
    }

    /// Sends a message, and ignores a failure. The reading side notices that the keeper has gone, after its
    /// last messages.
    fn send(&mut self, message: &ToKeeper) {
        let _ = self.keeper.send(message);
    }

    fn send_size(&mut self) {
        if let Some(size) = terminal::size(io::stdout()) {
            self.send(&ToKeeper::Resize(size));
        }
    }

    fn pass_on(&mut self, token: Token) -> Option<Disconnect> {
        match token {
            Token::Detach => return Some(self.detach()),
            Token::Input(_, keys) if keys::is_ctrl(b'c', &keys) && self.options.read_only => {
                return Some(self.detach());
            }
            // Between runs, Ctrl-C stops the agent.
            Token::Input(_, keys) if keys::is_ctrl(b'c', &keys) && self.is_between_runs => {
                super::stop(&self.cx.home, self.name)
            }
            Token::Input(..) if self.options.read_only => {}
            Token::Input(Channel::Keys, keys) if self.is_bounce(&keys) => {}
            Token::Input(channel, bytes) => _ = self.keeper.send_bytes(channel, &bytes),
        }
        None
    }

    fn is_bounce(&mut self, keys: &[u8]) -> bool {
        let is_soon = self.entered_at.is_some_and(|at| at.elapsed() < ENTER_DEBOUNCE);
        self.entered_at = (is_soon && keys.iter().all(|key| matches!(key, b'\r' | b'\n'))).then(Instant::now);
        self.entered_at.is_some()
    }

    /// Detaches. The keeper's answer puts the cursor where the shell can go on, but a frozen keeper is not
    /// waited for long.
    fn detach(&mut self) -> Disconnect {
        self.send(&ToKeeper::Detach);
        let deadline = Instant::now() + DETACH_TIMEOUT;
        while let Ok(frame) = self.keeper.receive(Some(deadline)) {
            if !matches!(self.handle_frame(frame), Ok(None)) || Instant::now() >= deadline {
                break;
            }
        }
        Disconnect::Detached
    }

    fn handle_frame(&mut self, frame: Frame) -> Result<Option<Disconnect>> {
        match frame.message() {
            None if frame.channel == Channel::Stdout => {
                self.options.note = None;
                self.show(&frame.payload);
            }
            Some(FromKeeper::Attached { detach_key }) => {
                self.classifier.detach_key = detach_key;
                self.is_between_runs = false;
            }
            Some(FromKeeper::Undo(undo)) => self.undo = undo,
            Some(FromKeeper::Repaint(repaint)) => {
                self.restore();
                match self.options.note.take() {
                    Some(note) => self.show(scrollback::under_note(&repaint, note).as_bytes()),
                    None => self.show(repaint.as_bytes()),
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
                self.send(&ToKeeper::Continue);
            }
            Some(FromKeeper::RunEnded) => {
                self.is_between_runs = true;
                if !self.options.is_from_top {
                    super::ensure_daemon(&self.cx.home);
                }
            }
            Some(FromKeeper::Detached) => return Ok(Some(Disconnect::Detached)),
            Some(FromKeeper::Closed(farewell)) => return Ok(Some(Disconnect::Closed(farewell))),
            _ => {}
        }
        Ok(None)
    }

    /// Writes to the terminal, and ignores a failure. Reading stdin notices that the terminal has gone.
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
