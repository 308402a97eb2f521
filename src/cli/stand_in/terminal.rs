//! The stand-in's screen and keyboard.

use std::fs::File;
use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::Engine;

use crate::model::Size;
use crate::sys::process::Signal;
use crate::sys::signals::Signals;
use crate::sys::terminal::{self, RawMode};
use crate::sys::{self, DumpVisibleMutex as Mutex, PollFd, PollFlags};

const FRAME: Duration = Duration::from_millis(200);
const SPINNER: [char; 6] = ['·', '✢', '✳', '✶', '✻', '✽'];

/// How long one look at the keyboard may take.
const KEY_TIMEOUT: Duration = Duration::from_millis(50);

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

#[derive(Default)]
pub struct View {
    pub history: Vec<String>,
    /// When the present turn began.
    pub turn: Option<Instant>,
    pub dialog: Option<String>,
    pub draft: String,
}

pub enum Key {
    Text(String),
    Paste(String),
    Backspace,
    Enter,
    Escape,
    Quit,
}

pub struct Terminal {
    view: Arc<Mutex<View>>,
    unread: Vec<u8>,
    key_log: Option<File>,
    _raw_mode: RawMode,
}

impl Terminal {
    pub fn open(key_log: Option<File>) -> Result<Self> {
        let raw_mode = RawMode::enter().context("the stand-in needs a terminal")?;
        terminal::write_all(io::stdout(), b"\x1b[?2004h")?;
        let view = Arc::<Mutex<View>>::default();
        let mut resizes = Signals::catch(&[Signal::WINCH])?;
        let shared = view.clone();
        // On a thread, so that the spinner turns whatever the turn is waiting for, as a real one does.
        thread::spawn(move || {
            while sys::poll(&mut [PollFd::new(&resizes, PollFlags::IN)], Some(FRAME)).is_ok() {
                let view = shared.lock().unwrap();
                if !resizes.take().is_empty() || (view.turn.is_some() && view.dialog.is_none()) {
                    view.draw();
                }
            }
        });
        Ok(Self { view, unread: Vec::new(), key_log, _raw_mode: raw_mode })
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut View) -> T) -> T {
        let mut view = self.view.lock().unwrap();
        let result = change(&mut view);
        view.draw();
        result
    }

    pub fn print(&self, line: impl Into<String>) {
        self.change(|view| view.history.push(line.into()));
    }

    /// Two threads take two locks in opposite orders. It never returns.
    pub fn deadlock(&self) {
        let other = Mutex::new(());
        let both_hold_one = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| drop((other.lock(), both_hold_one.wait(), self.view.lock())));
            drop((self.view.lock(), both_hold_one.wait(), other.lock()));
        });
    }

    /// The next key, if one comes within a moment. `request` is watched meanwhile, as an event loop would.
    pub fn key(&mut self, request: Option<&TcpStream>) -> Result<Option<Key>> {
        if let Some((key, length)) = decode(&self.unread) {
            self.unread.drain(..length);
            return Ok(key);
        }
        let stdin = io::stdin();
        let mut buffer = [0; 4096];
        let mut fds = vec![PollFd::new(&stdin, PollFlags::IN)];
        fds.extend(request.map(|request| PollFd::new(request, PollFlags::IN)));
        sys::poll(&mut fds, Some(KEY_TIMEOUT))?;
        if !fds[0].revents().is_empty() {
            let count = terminal::read_stdin(&mut buffer)?;
            ensure!(count > 0, "the terminal has gone");
            if let Some(log) = &mut self.key_log {
                log.write_all(&buffer[..count])?;
            }
            self.unread.extend(&buffer[..count]);
        }
        Ok(None)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = terminal::write_all(io::stdout(), b"\x1b[?2004l\r\n");
    }
}

/// The first key in `bytes` and its length, once all of it has come. Some keys mean nothing.
fn decode(bytes: &[u8]) -> Option<(Option<Key>, usize)> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if let Some(pasted) = bytes.strip_prefix(PASTE_START) {
        let end = memchr::memmem::find(pasted, PASTE_END)?;
        return Some((Some(Key::Paste(text(&pasted[..end]))), PASTE_START.len() + end + PASTE_END.len()));
    }
    Some(match bytes {
        [] => return None,
        [0x1b, b'[', rest @ ..] => (None, 3 + rest.iter().position(|byte| *byte >= b'@')?),
        [0x1b, ..] => (Some(Key::Escape), 1),
        [b'\r', ..] => (Some(Key::Enter), 1),
        [0x7f, ..] => (Some(Key::Backspace), 1),
        [0x03 | 0x04, ..] => (Some(Key::Quit), 1),
        _ => match bytes.iter().take_while(|byte| !byte.is_ascii_control()).count() {
            0 => (None, 1),
            length => (Some(Key::Text(text(&bytes[..length]))), length),
        },
    })
}

impl View {
    fn draw(&self) {
        let size = terminal::size(io::stdout()).map_or(Size::DETACHED, Size::bounded);
        let width = usize::from(size.cols).max(8) - 1;
        let border = "─".repeat(width);
        let prompt = format!("❯ {}", self.draft);
        let (state, live) = match (&self.dialog, self.turn.map(|began| began.elapsed())) {
            (Some(question), _) => (
                format!("blocked:msg={}", base64::prelude::BASE64_STANDARD.encode(question)),
                vec![border, format!(" {question}"), " ❯ 1. Yes".into(), " Esc to cancel".into()],
            ),
            (None, Some(taken)) => {
                let frame = SPINNER[(taken.as_millis() / FRAME.as_millis()) as usize % SPINNER.len()];
                let spinner = format!("{frame} Working… ({}s)", taken.as_secs());
                ("working".into(), vec![spinner, border.clone(), prompt, border, "  esc to interrupt".into()])
            }
            (None, None) => ("idle".into(), vec![border.clone(), prompt, border]),
        };
        let blocks = self.history.iter().map(String::as_str).chain([""]).chain(live.iter().map(|it| &**it));
        let rows: Vec<String> = blocks.flat_map(|block| wrap(block, width)).collect();
        let shown = &rows[rows.len().saturating_sub(size.rows.into())..];
        let _ = terminal::paint(&format!("\x1b]7501;state={state}\x1b\\"), shown);
    }
}

/// Rows after a block's first are indented, which is how a reader tells where the next begins.
fn wrap(block: &str, width: usize) -> Vec<String> {
    let mut rows = vec![String::new()];
    for character in block.chars() {
        if character == '\n' || rows[rows.len() - 1].chars().count() >= width {
            rows.push("  ".into());
        }
        if let Some(row) = rows.last_mut()
            && !character.is_control()
        {
            row.push(character);
        }
    }
    rows
}
