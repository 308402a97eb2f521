//! Turns an agent's raw terminal output into text that reads from top to bottom.
//!
//! The bytes are replayed through a terminal emulator, and a row is emitted when it leaves the screen. On the
//! main screen rows leave by scrolling, which is exact. A full-screen program repaints instead, so there the
//! rows that left are inferred by comparing one frame with the next.

mod page;

use std::num::NonZeroU16;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fmt, mem};

use vt100::capture::{RowContents, basic_formatted_to_plain};

use self::page::{Page, Row};
use crate::model::Size;

const ESC: u8 = 0x1b;
/// Bounds the bytes held back while no line or escape sequence ends.
const LONGEST_PIECE: usize = 4096;
/// Where rows get repainted, a row must stay unchanged for this many calls of `settle` before it is emitted.
/// That is two seconds, which outlasts a clock's tick.
const SETTLE_TICKS: u8 = 8;

/// Converts one stream of terminal output. How the stream is chunked makes no difference.
pub struct Readable {
    terminal: vt100::Parser<Scrolled>,
    /// Bytes not yet replayed. Pieces end where the content says, never where a chunk does.
    piece: Vec<u8>,
    /// Bytes replayed since `page` was brought up to date.
    unseen: usize,
    page: Page,
    just_homed: bool,
    /// Whether the cursor has moved up the main screen, so that rows above it may yet change.
    repaints: bool,
    fed_since_settle: bool,
}

impl Readable {
    /// `size` is the largest that the terminal has been.
    pub fn new(size: Size) -> Self {
        let Size { rows, cols } = size.bounded();
        let side = |length| NonZeroU16::new(length).unwrap_or(NonZeroU16::MIN);
        Self {
            terminal: terminal((side(rows), side(cols))),
            piece: Vec::new(),
            unseen: 0,
            page: Page::default(),
            just_homed: false,
            repaints: false,
            fed_since_settle: false,
        }
    }

    /// Appends the text that has left the screen for good.
    pub fn feed(&mut self, bytes: &[u8], out: &mut String) {
        self.fed_since_settle |= !bytes.is_empty();
        for &byte in bytes {
            let within_character = byte & 0xc0 == 0x80;
            if byte == ESC || self.piece.len() >= LONGEST_PIECE + 3 * usize::from(within_character) {
                self.replay(out);
            }
            self.piece.push(byte);
            if matches!(self.piece[..], [.., b'\n'] | [ESC, b'c'])
                || (0x40..=0x7e).contains(&byte) && matches!(self.piece[..], [ESC, b'[', _, ..])
            {
                self.replay(out);
            }
        }
    }

    /// Appends the finished rows that are still on screen. Call it about four times a second.
    pub fn settle(&mut self, out: &mut String) {
        // While bytes are arriving, a full-screen program may be halfway through a frame.
        let arriving = mem::take(&mut self.fed_since_settle);
        if self.unseen > 0 && !(arriving && self.full_screen()) {
            self.update_page(out);
        }
        let min_age = if self.repaints || self.full_screen() { SETTLE_TICKS } else { 0 };
        self.page.settle(min_age, out);
    }

    /// Appends what is left on screen.
    pub fn finish(mut self, out: &mut String) {
        self.replay(out);
        self.start_afresh(out);
    }

    fn replay(&mut self, out: &mut String) {
        if self.piece.is_empty() {
            return;
        }
        let mut piece = mem::take(&mut self.piece);
        let homed = mem::replace(&mut self.just_homed, matches!(&piece[..], b"\x1b[H" | b"\x1b[1;1H"));
        match piece.strip_prefix(&[ESC]).unwrap_or_default() {
            b"c" | b"[?1049l" | b"[?1047l" | b"[?47l" => self.start_afresh(out),
            b"[?1049h" | b"[?1047h" | b"[?47h" => {
                self.start_afresh(out);
                self.terminal.process(b"\x1b[?1049h");
            }
            b"[2J" => self.clear(out),
            b"[J" | b"[0J" if homed => self.clear(out),
            // Claude Code's inline renderer begins a redraw by erasing row after row from the top.
            b"[2K" if homed && !self.full_screen() => self.clear(out),
            sequence => {
                let between_frames =
                    self.just_homed || matches!(sequence, b"[?2026h" | b"[?2026l" | b"[?25h" | b"[?25l");
                self.draw(&piece, between_frames, out);
            }
        }
        piece.clear();
        self.piece = piece;
    }

    fn draw(&mut self, piece: &[u8], between_frames: bool, out: &mut String) {
        self.unseen += piece.len();
        let (row_before, _) = self.terminal.screen().cursor_position();
        // vt100 can panic on half of a wide character. That costs the rest of this piece and no more.
        if catch_unwind(AssertUnwindSafe(|| self.terminal.process(piece))).is_err() {
            let was_full_screen = self.full_screen();
            self.start_afresh(out);
            if was_full_screen {
                self.terminal.process(b"\x1b[?1049h");
            }
        } else if self.full_screen() {
            // Updating the page reads every cell, so spinner frames, a few bytes each, have to share one
            // update.
            let (rows, cols) = self.terminal.screen().size();
            let due = self.unseen >= usize::from(rows.get()) * usize::from(cols.get()) / 16;
            if between_frames && due || self.terminal.callbacks().0.len() >= rows.get().into() {
                self.update_page(out);
            }
        } else {
            self.repaints |= self.terminal.screen().cursor_position().0 < row_before;
            self.emit_scrolled(out);
        }
    }

    fn clear(&mut self, out: &mut String) {
        if self.full_screen() {
            // The next frame shows whether this is more than a redraw.
            self.update_page(out);
            self.page.cleared = true;
            self.terminal.process(b"\x1b[2J");
        } else {
            self.start_afresh(out);
        }
    }

    /// Emits all that is on screen, and starts a new terminal that is free of a dead program's modes.
    fn start_afresh(&mut self, out: &mut String) {
        self.update_page(out);
        self.page.close(out);
        self.terminal = terminal(self.terminal.screen().size());
        self.repaints = false;
    }

    fn emit_scrolled(&mut self, out: &mut String) {
        for row in self.terminal.callbacks_mut().0.drain(..) {
            if !self.page.rows.pop_front().is_some_and(|seen| seen.emitted && seen.text == row.text) {
                row.write(out);
            }
        }
    }

    /// Brings the page up to date with the screen.
    fn update_page(&mut self, out: &mut String) {
        self.unseen = 0;
        if !self.full_screen() {
            self.emit_scrolled(out);
        }
        let mut rows = mem::take(&mut self.terminal.callbacks_mut().0);
        let scrolled = rows.len();
        let screen = self.terminal.screen();
        let visible = screen.rows(0, screen.size().1.get()).zip(0..);
        rows.extend(visible.map(|(text, y)| Row::new(text, screen.row_wrapped(y))));
        rows.iter_mut().enumerate().for_each(|(y, row)| row.y = y);
        self.page.cursor = screen.cursor_position().0.into();
        if screen.alternate_screen() {
            self.page.follow_frame(rows, scrolled, out);
        } else {
            self.page.follow_main_screen(rows);
        }
    }

    fn full_screen(&self) -> bool {
        self.terminal.screen().alternate_screen()
    }
}

fn terminal((rows, cols): (NonZeroU16, NonZeroU16)) -> vt100::Parser<Scrolled> {
    vt100::Parser::new_with_callbacks(rows, cols, 0, Scrolled(Vec::new()))
}

/// The rows that have scrolled off the top.
struct Scrolled(Vec<Row>);

impl vt100::Callbacks for Scrolled {
    fn on_scroll(&mut self, row: RowContents<'_>, _alternate_screen: bool) {
        /// vt100 reveals that a row wrapped only by starting the next without a newline.
        struct NewlineProbe(bool);
        impl fmt::Write for NewlineProbe {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0 = text == "\n";
                Err(fmt::Error)
            }
        }
        let mut styled = String::new();
        let mut newline = NewlineProbe(false);
        let mut state = Default::default();
        let _ = row.write_formatted_basic(&mut styled, &mut state);
        let _ = row.write_formatted_basic(&mut newline, &mut state);
        self.0.push(Row::new(basic_formatted_to_plain(&styled).collect(), !newline.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: Size = Size { rows: 6, cols: 20 };
    const CLAUDE: &[u8] = include_bytes!("../../../../tests/fixtures/terminal/claude-long-answer.raw");
    const CLAUDE_SIZE: Size = Size { rows: 36, cols: 110 };

    /// The whole text, with `settles` calls of `settle` after each chunk.
    fn follow(size: Size, bytes: &[u8], chunk: usize, settles: u8) -> String {
        let (mut readable, mut out) = (Readable::new(size), String::new());
        for chunk in bytes.chunks(chunk) {
            readable.feed(chunk, &mut out);
            (0..settles).for_each(|_| readable.settle(&mut out));
        }
        readable.finish(&mut out);
        out
    }

    fn read(text: &str) -> String {
        follow(SMALL, text.as_bytes(), usize::MAX, 0)
    }

    /// A full-screen program that draws these frames, whose rows are separated by `|`.
    fn frames(frames: &[&str]) -> String {
        let draw = |frame: &&str| format!("\x1b[H{}\x1b[J", frame.replace('|', "\x1b[K\r\n"));
        format!("\x1b[?1049h{}", frames.iter().map(draw).collect::<String>())
    }

    #[test]
    fn lines_come_out_exactly_however_they_are_chunked_and_settled() {
        let text = format!("\nsame\nsame\n\n\n{}\né é界\n{}\n\n", "wrap ".repeat(40) + "end", "x".repeat(20));
        let text = text.repeat(3);
        for (chunk, settles) in [(usize::MAX, 0), (1, 0), (1, 1), (7, 1), (50, 20)] {
            assert_eq!(follow(SMALL, text.replace('\n', "\r\n").as_bytes(), chunk, settles), text);
        }
    }

    #[test]
    fn progress_bars_collapse_and_escapes_vanish() {
        assert_eq!(read("\x1b]0;title\x07 1%\r50%\r\x1b[J\x1b[32mdone\x1b[m\x07\0\r\n"), "done\n");
    }

    #[test]
    fn clearing_the_screen_or_ending_a_run_loses_nothing() {
        for wipe in ["\x1b[2J\x1b[H", "\x1b[H\x1b[J", "\x1bc", "\x1b[?1049l", "\x1b[3\x1b[?1049l"] {
            assert_eq!(read(&format!("one\r\ntwo{wipe}one\r\n")), "one\ntwo\none\n", "{wipe:?}");
        }
        assert_eq!(read(&(frames(&["old"]) + "\x1b[2J\x1b[Hnew\x1b[?1049lnext")), "old\nnew\nnext\n");
    }

    #[test]
    fn settling_tells_finished_lines_at_once_and_holds_back_a_spinner() {
        let (mut readable, mut out) = (Readable::new(SMALL), String::new());
        readable.feed(b"ready\r\nwork", &mut out);
        readable.settle(&mut out);
        assert_eq!(out, "ready\n");
        for tick in 0..50 {
            readable.feed(format!("\r\n\x1b[Aworking {}s\r\n", tick / 4).as_bytes(), &mut out);
            readable.settle(&mut out);
            readable.feed(b"\x1b[A", &mut out);
        }
        assert_eq!(out, "ready\n");
    }

    #[test]
    fn settling_tells_a_full_screen_conversation_once_it_holds_still() {
        let (mut readable, mut out) = (Readable::new(SMALL), String::new());
        readable.feed(frames(&["question|answer|> draft"]).as_bytes(), &mut out);
        (0..3 * SETTLE_TICKS).for_each(|_| readable.settle(&mut out));
        assert_eq!(out, "question\nanswer\n");
    }

    #[test]
    fn rows_that_scroll_back_into_view_are_not_told_again() {
        assert_eq!(read(&frames(&["a|b|c|d", "c|d|e|f", "a|b|c|d", "c|d|e|f"])), "a\nb\nc\nd\ne\nf\n");
    }

    #[test]
    fn a_killed_run_keeps_its_conversation_and_not_its_spinner() {
        let run = frames(&["ask|* Busy 1s|>", "ask|+ Busy 2s|>", "ask|* Busy 3s|>"]);
        assert_eq!(read(&(run + "\x1b[?1049l")), "ask\n>\n");
    }

    #[test]
    fn claude_code_gives_its_conversation_once_and_in_order() {
        let mut expected = vec!["❯ first @@tool echo hi@@ x".to_owned(), "MOCK_DONE".to_owned()];
        expected.extend((0..60).map(|n| format!("slow line {n}")));
        expected.push("MOCK_DONE".to_owned());
        let text = follow(CLAUDE_SIZE, CLAUDE, usize::MAX, 0);
        assert_eq!(text, follow(CLAUDE_SIZE, CLAUDE, 1, 0));
        for text in [text, follow(CLAUDE_SIZE, CLAUDE, 100, 1)] {
            let lines = text.lines().map(|line| line.trim_start_matches(['●', ' ']));
            let said: Vec<_> = lines.filter(|line| expected.iter().any(|known| known == line)).collect();
            assert_eq!(said, expected);
            assert!(!text.contains('…'), "a spinner in:\n{text}");
        }
    }

    #[test]
    fn a_panic_in_the_terminal_loses_neither_what_came_before_nor_after() {
        // An emoji that widens in the last cell of the screen, and is then overwritten.
        let text = read("\r\nbefore\x1b[6;20H❤\u{fe0f}\x1b[A\x1b[20Gx\r\nafter\r\n");
        assert!(text.contains("before\n") && text.ends_with("after\n"), "{text:?}");
    }
}
