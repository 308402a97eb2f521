//! The agent's pseudo-terminal, and the model of what it shows. Both last from one run to the next.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use super::emulator::Emulator;
use super::take_if_due;
use crate::model::Size;
use crate::sys::terminal::Pty;

/// A terminal gives a few KiB at a time. With less than this in one read, no more is likely to be waiting.
const SHORT_READ: usize = 1 << 10;

/// Long enough for a program to see both sizes rather than no change.
const NARROW_FOR: Duration = Duration::from_millis(60);

pub struct Terminal {
    pty: Pty,
    emulator: Emulator,
    size: Size,
    /// While [`Self::force_redraw`] has the terminal narrowed: when to widen it again.
    narrow_until: Option<Instant>,
}

impl Terminal {
    /// The screen model is tiny until [`Self::clear`], so that making it does not delay the first run.
    pub fn open(size: Size) -> io::Result<Self> {
        let pty = Pty::open(size)?;
        pty.control()?;
        Ok(Self { pty, emulator: Emulator::new(Size { rows: 2, cols: 4 }), size, narrow_until: None })
    }

    pub fn pty(&self) -> &Pty {
        &self.pty
    }

    pub fn emulator(&self) -> &Emulator {
        &self.emulator
    }

    pub fn clear(&mut self) {
        self.emulator.clear(self.size);
    }

    /// Reads on while output pours in, since the larger a piece is, the less of it has to be drawn.
    pub fn read(&self, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while let Ok(count) = (&self.pty.master).read(&mut buffer[filled..]) {
            filled += count;
            if count < SHORT_READ || filled == buffer.len() {
                break;
            }
        }
        filled
    }

    /// Draws output, and returns the answers to its queries that no attached terminal will give.
    pub fn draw(&mut self, output: &[u8], has_real_terminal: bool) -> String {
        self.emulator.feed(output, has_real_terminal)
    }

    /// True if that is a change.
    pub fn resize(&mut self, size: Size) -> bool {
        let _ = self.pty.resize(size);
        let is_change = size != self.size;
        if is_change {
            self.size = size;
            self.emulator.resize(size);
        }
        is_change
    }

    /// Narrows the terminal by a column for a moment. The screen model keeps its size throughout.
    pub fn force_redraw(&mut self) -> io::Result<()> {
        self.pty.resize(Size { cols: self.size.cols - 1, ..self.size })?;
        self.narrow_until = Some(Instant::now() + NARROW_FOR);
        Ok(())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.narrow_until
    }

    pub fn run_timer(&mut self, now: Instant) {
        if take_if_due(&mut self.narrow_until, now) {
            let _ = self.pty.resize(self.size);
        }
    }
}
