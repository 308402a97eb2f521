//! The agent's pseudo-terminal, and the model of what it shows. Both last from one run to the next.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use super::emulator::Emulator;
use crate::model::Size;
use crate::sys::terminal::Pty;

/// A terminal gives a few KiB at a time. With less than this in one read, no more is likely to be waiting.
const SHORT_READ: usize = 1 << 10;

/// Long enough for a program to see both sizes rather than no change. OpenCode waits 100 ms for a size to
/// settle, and its spinner may draw meanwhile.
const SHORTEST_NARROWING: Duration = Duration::from_millis(250);

/// A slow program that has drawn nothing gets this long.
const LONGEST_NARROWING: Duration = Duration::from_secs(2);

pub struct Terminal {
    pty: Pty,
    emulator: Emulator,
    size: Size,
    narrowing: Option<Narrowing>,
}

/// [`Terminal::force_redraw`] has the terminal narrowed.
struct Narrowing {
    since: Instant,
    has_drawn: bool,
}

impl Terminal {
    /// The screen model is tiny until [`Self::clear`], so that making it does not delay the first run.
    pub fn open(size: Size) -> io::Result<Self> {
        let pty = Pty::open(size)?;
        pty.control()?;
        Ok(Self { pty, emulator: Emulator::new(Size { rows: 2, cols: 4 }), size, narrowing: None })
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
        if let Some(narrowing) = &mut self.narrowing {
            narrowing.has_drawn = true;
        }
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

    /// Narrows the terminal by a column until the program has drawn. The screen model keeps its size throughout.
    pub fn force_redraw(&mut self) -> io::Result<()> {
        // The same size again would send no signal.
        if self.narrowing.take().is_some() {
            return self.pty.resize(self.size);
        }
        self.pty.resize(Size { cols: self.size.cols - 1, ..self.size })?;
        self.narrowing = Some(Narrowing { since: Instant::now(), has_drawn: false });
        Ok(())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let Narrowing { since, has_drawn } = self.narrowing.as_ref()?;
        Some(*since + if *has_drawn { SHORTEST_NARROWING } else { LONGEST_NARROWING })
    }

    pub fn run_timer(&mut self, now: Instant) {
        if self.next_deadline().is_some_and(|due| due <= now) {
            self.narrowing = None;
            let _ = self.pty.resize(self.size);
        }
    }
}
