//! Keeping what a terminal shows when a keeper that knows nothing of it takes the terminal over.

use std::io;
use std::num::NonZeroU16;
use std::panic::catch_unwind;

use crate::cli::print::{self, FAINT};
use crate::model::Size;
use crate::sys::terminal;

/// Goes to a new line at the bottom. Only the keeper that was lost knew where its picture ended.
pub const BELOW_ALL: &str = "\x1b[m\x1b[r\x1b[9999B\r\n";

fn size() -> Size {
    terminal::size(io::stdout()).map_or(Size::DETACHED, Size::bounded)
}

/// From any row, this moves the rows down to that one into the scrollback.
fn new_page() -> String {
    "\n".repeat(size().rows.into()) + "\x1b[H"
}

/// Saves what is on the screen from the picture that is about to be painted over it.
pub fn turn_page() {
    let _ = terminal::write_all(io::stdout(), new_page().as_bytes());
}

/// A new keeper's first picture, painted so that the old screen is kept and the news stays in sight.
pub fn under_news(picture: &str, news: &str) -> String {
    let (page, size) = (new_page(), size());
    // The model panics on some wide characters at the right edge.
    if !catch_unwind(|| can_move_down(picture, size)).unwrap_or(false) {
        return page + picture;
    }
    let news = print::fit(&format!("sheepdog: {news}"), size.cols.into());
    format!("{page}{picture}\x1b7\x1b[m\x1b[H\x1b[L{FAINT}{news}{FAINT:#}\x1b8\x1b[B")
}

/// An inline program moves its cursor by steps, so it does not notice a row that is added above it.
fn can_move_down(picture: &str, size: Size) -> bool {
    let [rows, cols] = [size.rows, size.cols].map(|count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN));
    let mut parser = vt100::Parser::new(rows, cols, 0);
    parser.process(picture.as_bytes());
    let (screen, last) = (parser.screen(), size.rows - 1);
    let is_blank = |col| screen.cell(last, col).is_none_or(|cell| !cell.has_contents());
    !screen.alternate_screen() && screen.cursor_position().0 < last && (0..size.cols).all(is_blank)
}
