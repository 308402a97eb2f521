//! The person's terminal: taking it, drawing on it, and giving it back however `top` ends.

use std::io;
use std::sync::{Mutex, PoisonError};

use anstream::{AutoStream, ColorChoice};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

use crate::model::Size;
use crate::sys::terminal::{self, RawMode};

/// The alternate screen, no cursor, no wrapping, and bracketed paste so that a paste is never commands.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h";
const LEAVE: &str = "\x1b[m\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l";

/// Not in [`Console`], because a panic on any thread has to give the terminal back before it is reported.
static TAKEN: Mutex<Option<RawMode>> = Mutex::new(None);

pub struct Console {
    /// What the terminal shows, as far as is known.
    shown: Buffer,
    has_colour: bool,
}

impl Console {
    pub fn open() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
            std::process::exit(101);
        }));
        take()?;
        if cfg!(debug_assertions) && std::env::var_os("SHEEPDOG_CRASH_AT").is_some_and(|at| at == "top:1") {
            panic!("SHEEPDOG_CRASH_AT says so");
        }
        let has_colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Ok(Self { shown: Buffer::default(), has_colour })
    }

    /// Writes what differs from the last frame, which is usually nothing.
    pub fn show(&mut self, draw: impl FnOnce(&mut Buffer)) {
        let size = terminal::size(io::stdout()).filter(|size| size.rows > 0 && size.cols > 0);
        let Size { rows, cols } = size.unwrap_or(Size { rows: 24, cols: 80 });
        let area = Rect::new(0, 0, cols.min(1000), rows.min(500));
        let mut frame = Buffer::empty(area);
        let mut bytes = Vec::new();
        draw(&mut frame);
        if !self.has_colour {
            frame.set_style(area, Style::new().fg(Color::Reset));
        }
        if self.shown.area != area {
            bytes.extend(b"\x1b[m\x1b[2J");
            self.shown = Buffer::empty(area);
        }
        let changes = self.shown.diff(&frame);
        if !changes.is_empty() {
            CrosstermBackend::new(&mut bytes).draw(changes.into_iter()).expect("memory takes any bytes");
        }
        // A terminal that has gone is noticed on stdin.
        let _ = terminal::write_all(io::stdout(), &bytes);
        self.shown = frame;
    }

    /// Makes the next frame a full redraw.
    pub fn forget(&mut self) {
        self.shown = Buffer::default();
    }

    /// Restores the terminal to how it was found, for as long as `borrower` runs.
    pub fn lend<T>(&mut self, borrower: impl FnOnce() -> T) -> io::Result<T> {
        give_back();
        let result = borrower();
        self.forget();
        take().map(|()| result)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        give_back();
    }
}

fn take() -> io::Result<()> {
    *TAKEN.lock().unwrap_or_else(PoisonError::into_inner) = Some(RawMode::enter()?);
    terminal::write_all(io::stdout(), ENTER.as_bytes())
}

fn give_back() {
    if let Some(_raw_mode) = TAKEN.lock().unwrap_or_else(PoisonError::into_inner).take() {
        let _ = terminal::write_all(io::stdout(), LEAVE.as_bytes());
    }
}
