//! Preserves what a terminal shows when a keeper that knows nothing of it repaints the terminal.

use std::io;
use std::num::NonZeroU16;
use std::panic::catch_unwind;

use crate::cli::print::{self, FAINT};
use crate::model::Size;
use crate::sys::terminal;

/// Moves to a new line at the bottom of the terminal. Only the keeper that was lost knew where its output
/// ended.
pub const BELOW_ALL: &str = "\x1b[m\x1b[r\x1b[9999B\r\n";

fn size() -> Size {
    terminal::size(io::stdout()).map_or(Size::DETACHED, Size::bounded)
}

/// Output that scrolls the cursor's row, and all rows above it, into the scrollback.
fn new_page() -> String {
    "\n".repeat(size().rows.into()) + "\x1b[H"
}

/// Scrolls the screen into the scrollback, before a repaint overwrites it.
pub fn save_screen() {
    let _ = terminal::write_all(io::stdout(), new_page().as_bytes());
}

/// A new keeper's first repaint, arranged so that the old screen is kept and `note` stays in sight.
pub fn under_note(repaint: &str, note: &str) -> String {
    let page = new_page();
    let size = size();
    // vt100 panics on some wide characters at the right edge.
    if !catch_unwind(|| can_move_down(repaint, size)).unwrap_or(false) {
        return page + repaint;
    }
    let note = print::fit(&format!("sheepdog: {note}"), size.cols.into());
    format!("{page}{repaint}\x1b7\x1b[m\x1b[H\x1b[L{FAINT}{note}{FAINT:#}\x1b8\x1b[B")
}

/// Whether the repaint can be moved down one row. An inline program moves its cursor by relative steps, so it
/// does not notice a row that is added above it.
fn can_move_down(repaint: &str, size: Size) -> bool {
    let [rows, cols] = [size.rows, size.cols].map(|count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN));
    let mut parser = vt100::Parser::new(rows, cols, 0);
    parser.process(repaint.as_bytes());
    let screen = parser.screen();
    let last = size.rows - 1;
    let is_blank = |col| screen.cell(last, col).is_none_or(|cell| !cell.has_contents());
    !screen.alternate_screen() && screen.cursor_position().0 < last && (0..size.cols).all(is_blank)
}
