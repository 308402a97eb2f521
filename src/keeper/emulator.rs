//! The terminal that an agent believes it has: a screen, its modes, and answers to queries.

use std::num::NonZeroU16;
use std::panic::{AssertUnwindSafe, catch_unwind};

use base64::Engine;

use super::modes::Modes;
use super::scrolled_off;
use crate::model::{Screen, Size, Status, text};

/// The most changes of background in a row that may show a selection.
const MOST_SHADES: usize = 12;

pub struct Emulator {
    parser: vt100::Parser<UnhandledSequences>,
}

/// What the screen model passes on because it does not handle it.
#[derive(Default)]
struct UnhandledSequences {
    modes: Modes,
    status: Option<Status>,
    /// A real terminal sees this output too, and answers for itself.
    deferring: bool,
    replies: String,
    has_scrolled: bool,
}

impl Emulator {
    pub fn new(size: Size) -> Self {
        let (rows, cols) = dimensions(size);
        Self { parser: vt100::Parser::new_with_callbacks(rows, cols, 0, UnhandledSequences::default()) }
    }

    /// Starts afresh, in the memory of the last screen.
    pub fn clear(&mut self, size: Size) {
        *self = Self::new(Size { rows: 2, cols: 4 });
        *self = Self::new(size);
    }

    /// Takes output, and returns the answers that the program is owed.
    pub fn feed(&mut self, output: &[u8], terminal_attached: bool) -> String {
        self.parser.callbacks_mut().deferring = terminal_attached;
        let rows = self.size().rows.into();
        // Given the end of a split character together with what follows, the parser may skip a byte.
        let carried_over = output.iter().take(3).take_while(|byte| *byte & 0xc0 == 0x80).count();
        for part in <[_; 2]>::from(output.split_at(carried_over)) {
            self.guarded(|parser| skim(parser, part, rows));
        }
        std::mem::take(&mut self.parser.callbacks_mut().replies)
    }

    /// The model panics on some wide characters at the right edge. That may cost the picture, but
    /// not the modes or the agent.
    fn guarded(&mut self, change: impl FnOnce(&mut vt100::Parser<UnhandledSequences>)) {
        if catch_unwind(AssertUnwindSafe(|| change(&mut self.parser))).is_err() {
            let (screen, extras) = self.parser.screen_and_callbacks_mut();
            let alternate = if screen.alternate_screen() { "\x1b[?1049h" } else { "" };
            let (modes, (rows, cols)) = (screen.input_mode_formatted() + alternate, screen.size());
            self.parser = vt100::Parser::new_with_callbacks(rows, cols, 0, std::mem::take(extras));
            self.parser.process(modes.as_bytes());
        }
    }

    pub fn size(&self) -> Size {
        let (rows, cols) = self.parser.screen().size();
        Size { rows: rows.get(), cols: cols.get() }
    }

    pub fn resize(&mut self, size: Size) {
        let (rows, cols) = dimensions(size);
        self.guarded(|parser| parser.set_size(rows, cols));
    }

    pub fn status(&self) -> Option<&Status> {
        self.parser.callbacks().status.as_ref()
    }

    /// Whether the program has said that what it has drawn so far is not yet to be shown.
    pub fn is_in_frame(&self) -> bool {
        self.parser.callbacks().modes.is_in_frame
    }

    pub fn takes_pastes(&self) -> bool {
        self.parser.screen().bracketed_paste()
    }

    pub fn screen(&self) -> Screen {
        let (model, size) = (self.parser.screen(), self.size());
        let (mut screen, mut line) = (Screen::default(), Vec::new());
        for row in 0..size.rows {
            line.clear();
            line.extend((0..size.cols).filter_map(|col| model.cell(row, col)));
            screen.filled.extend(
                line.first().filter(|cell| cell.bgcolor() != vt100::Color::Default).map(|_| usize::from(row)),
            );
            // A picture has a colour in each cell, and no selection.
            if (2..=MOST_SHADES).contains(&line.chunk_by(|one, next| one.bgcolor() == next.bgcolor()).count())
            {
                let pieces: Vec<_> = line.iter().map(|cell| (cell.bgcolor(), cell.contents())).collect();
                screen.note_shading(row.into(), &pieces);
            }
            line.truncate(line.iter().rposition(|cell| cell.has_contents()).map_or(0, |last| last + 1));
            let cells = || line.iter().copied();
            screen.rows.push(row_text(cells()));
            if cells().any(|cell| cell.dim() && !cell.contents().trim().is_empty()) {
                // The cursor, drawn in inverse, sits on a hint's first letter and takes the faintness off it.
                screen
                    .solid
                    .push((row.into(), row_text(cells().filter(|cell| !cell.dim() && !cell.inverse()))));
            }
        }
        screen.rows.truncate(screen.rows.iter().rposition(|row| !row.is_empty()).map_or(0, |last| last + 1));
        screen
    }

    /// Draws everything on a terminal that is in its default modes.
    pub fn repaint(&self) -> String {
        let (screen, modes) = (self.parser.screen(), &self.parser.callbacks().modes);
        let margins = match self.margins() {
            Some((top, bottom)) => format!("\x1b7\x1b[{top};{bottom}r\x1b8"),
            None => String::new(),
        };
        [&modes.enter(screen), &screen.state_formatted(), &margins, modes.wrapping()].concat()
    }

    pub fn undo(&self) -> String {
        self.parser.callbacks().modes.undo(self.parser.screen())
    }

    /// What to print so that the next run starts on a clean line in the default modes.
    pub fn tidy_up(&self) -> String {
        let margins = if self.margins().is_some() { "\x1b7\x1b[r\x1b8" } else { "" };
        [margins, &self.step_down(), &self.undo()].concat()
    }

    /// Takes the cursor to a new line below the main screen's text, unless the cursor is below that text already.
    /// An inline program keeps the cursor in its input box, where whatever came next would overprint.
    pub fn step_down(&self) -> String {
        let screen = self.parser.screen();
        match self.screen().rows.len().saturating_sub(usize::from(screen.cursor_position().0) + 1) {
            below @ 1.. if !screen.alternate_screen() => format!("\x1b[{below}B\r\n"),
            _ => String::new(),
        }
    }

    /// The scrolling region, unless it is the whole screen. The screen model does not expose it, so a
    /// copy is asked where its cursor can go.
    fn margins(&self) -> Option<(u16, u16)> {
        let mut copy = vt100::Parser::new(NonZeroU16::MIN, NonZeroU16::MIN, 0);
        copy.screen_mut().clone_from(self.parser.screen());
        let mut row_after = |moves: &[u8]| {
            copy.process(moves);
            copy.screen().cursor_position().0 + 1
        };
        let margins = (row_after(b"\x1b[?6h\x1b[H"), row_after(b"\x1b[999H"));
        (margins != (1, self.size().rows)).then_some(margins)
    }
}

/// Processes output, less the text that later lines of it would push off the screen.
fn skim(parser: &mut vt100::Parser<UnhandledSequences>, output: &[u8], rows: usize) {
    // Only once a line has scrolled the screen is it sure that each further one will.
    let mut is_rolling = false;
    for (piece, will_scroll_off) in scrolled_off::pieces(output, rows) {
        if is_rolling && will_scroll_off {
            scrolled_off::colours(piece).for_each(|colour| parser.process(colour));
        } else {
            parser.callbacks_mut().has_scrolled = false;
            parser.process(piece);
            is_rolling = will_scroll_off && parser.callbacks().has_scrolled;
        }
    }
}

fn dimensions(size: Size) -> (NonZeroU16, NonZeroU16) {
    let size = size.bounded();
    let at_least_one = |count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN);
    (at_least_one(size.rows), at_least_one(size.cols))
}

fn row_text<'a>(cells: impl Iterator<Item = &'a vt100::Cell>) -> String {
    let cells = cells.filter(|cell| !cell.is_wide_continuation());
    let mut text: String =
        cells.map(|cell| if cell.has_contents() { cell.contents() } else { " " }).collect();
    text.truncate(text.trim_end().len());
    text
}

impl UnhandledSequences {
    fn answer(&mut self, reply: &str) {
        if !self.deferring {
            self.replies += reply;
        }
    }

    /// Reads `state=working:app=x:msg=BASE64`. Records with an id are about a subtask, not the program.
    fn report(&mut self, record: &str) {
        let field = |key: &str| record.split(':').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
        if field("id").is_some() {
            return;
        }
        let message = field("msg").and_then(|encoded| {
            // The parser cuts a long report anywhere, so only whole groups are decoded.
            let whole = encoded.get(..encoded.len() / 4 * 4)?;
            let decoded = base64::prelude::BASE64_STANDARD.decode(whole).ok()?;
            Some(text::cut(&text::one_line(&String::from_utf8_lossy(&decoded)), 300))
        });
        self.status =
            field("state").and_then(|state| state.parse().ok()).map(|activity| Status { activity, message });
    }
}

impl vt100::Callbacks for UnhandledSequences {
    fn on_scroll(&mut self, _: vt100::capture::RowContents, _: bool) {
        self.has_scrolled = true;
    }

    fn set_window_title(&mut self, _: &mut vt100::Screen, title: &[u8]) {
        self.modes.title = Some(text::one_line(&String::from_utf8_lossy(title)));
    }

    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        suffix: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let param = |index: usize| params.get(index).and_then(|param| param.first()).copied().unwrap_or(0);
        let ((row, col), (rows, cols)) = (screen.cursor_position(), screen.size());
        match (prefix, suffix, action, param(0)) {
            (Some(b'?'), None, 'h' | 'l', _) => {
                (0..params.len()).for_each(|index| self.modes.set_private(param(index), action == 'h'));
            }
            (Some(operation @ (b'>' | b'<' | b'=')), None, 'u', first) => {
                self.modes.change_kitty(screen, operation, first, param(1));
            }
            (Some(b'>'), None, 'm', 4) => self.modes.set_modify_other_keys(param(1)),

            (None, None, 'c', 0) => self.answer("\x1b[?62;22c"),
            (Some(b'>'), None, 'c', 0) => self.answer("\x1b[>1;10;0c"),
            (None, None, 'n', 5) => self.answer("\x1b[0n"),
            (None, None, 'n', 6) => self.answer(&format!("\x1b[{};{}R", row + 1, cols.get().min(col + 1))),
            (None, None, 't', 18) => self.answer(&format!("\x1b[8;{rows};{cols}t")),
            (Some(b'>'), None, 'q', 0) => {
                self.answer(concat!("\x1bP>|sheepdog ", env!("CARGO_PKG_VERSION"), "\x1b\\"))
            }
            (Some(b'?'), None, 'u', _) => self.answer(&format!("\x1b[?{}u", self.modes.kitty_flags(screen))),
            (Some(b'?'), Some(b'$'), 'p', mode) => {
                let state = self.modes.private(screen, mode).map_or(0, |on| if on { 1 } else { 2 });
                self.answer(&format!("\x1b[?{mode};{state}$y"));
            }
            _ => {}
        }
    }

    fn unhandled_osc(&mut self, _: &mut vt100::Screen, params: &[&[u8]]) {
        match params {
            // Status reports are for sheepdog, so the keeper answers this query whoever is attached.
            [b"7501", [b'?', ..]] => self.replies += "\x1b]7501;?\x1b\\",
            [b"7501", record] => self.report(&String::from_utf8_lossy(record)),
            [b"10", b"?"] => self.answer("\x1b]10;rgb:ffff/ffff/ffff\x1b\\"),
            [b"11", b"?"] => self.answer("\x1b]11;rgb:0000/0000/0000\x1b\\"),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Activity;

    fn after(output: &str) -> Emulator {
        let mut emulator = Emulator::new(Size { rows: 10, cols: 40 });
        emulator.feed(output.as_bytes(), false);
        emulator
    }

    #[test]
    fn queries_are_answered_in_order_even_when_split() {
        let mut emulator = after("ab\x1b]7501;?\x07\x1b[");
        assert_eq!(emulator.feed(b"6n\x1b[c", false), "\x1b[1;3R\x1b[?62;22c");
    }

    #[test]
    fn a_burst_of_lines_leaves_the_screen_as_it_would_line_by_line() {
        let preambles = [
            "",
            "\x1b[2;6r",
            "\x1b[1;4r",
            "\x1b[1;4r\x1b[9H",
            "\x1b[4;9r",
            "\x1b[?1049h",
            "\x1b]0;title",
            "\x1b[3",
        ];
        let words = ["a", "longer words ", "日本", "\t", "\x1b[1m", "\x1b[38;5;7m", "\x1b[44m", "\x1b[22m"];
        let oddities =
            ["\x1b[H", "\x1b[6n", "\x1b7", "\x1b8", "\n", "\r", "\x1b[?25l", "\x1b[2;5r", "\x1b[r"];
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut output = preambles[seed as usize % preambles.len()].to_owned();
            for _ in 0..random.usize(..80) {
                output.extend((0..random.usize(..12)).filter_map(|_| random.choice(words)));
                output.extend(random.choice(oddities).filter(|_| random.u8(..25) == 0));
                output += "\r\n";
            }
            let (mut whole, mut slow) = (after(""), after(""));
            let lines = output.split_inclusive('\n');
            let replies: String = lines.map(|line| slow.feed(line.as_bytes(), false)).collect();
            assert_eq!(whole.feed(output.as_bytes(), false), replies, "seed {seed}");
            assert_eq!(whole.repaint(), slow.repaint(), "seed {seed}");
        }
    }

    #[test]
    fn an_attached_terminal_answers_all_but_the_status_query() {
        assert_eq!(after("").feed(b"\x1b]7501;?\x07\x1b[c\x1b[6n", true), "\x1b]7501;?\x1b\\");
    }

    #[test]
    fn a_subtask_s_report_does_not_replace_the_program_s() {
        let emulator = after("\x1b]7501;state=blocked:msg=aGk=\x07\x1b]7501;state=clear:id=a1\x07");
        assert_eq!(
            emulator.status(),
            Some(&Status { activity: Activity::Blocked, message: Some("hi".into()) })
        );
        assert_eq!(after("\x1b]7501;state=idle\x07\x1b]7501;state=clear\x07").status(), None);
    }

    #[test]
    fn a_synchronized_frame_is_open_until_its_end() {
        let mut emulator = after("\x1b[?2026h\x1b[2J");
        assert!(emulator.is_in_frame());
        emulator.feed(b"> \x1b[?2026l", false);
        assert!(!emulator.is_in_frame());
    }

    #[test]
    fn a_faint_hint_is_told_from_typed_text() {
        let screen = after("> \x1b[7mT\x1b[0;2mry this\x1b[0m\r\n> typed").screen();
        assert_eq!(
            (screen.rows[0].as_str(), screen.solid_row(0), screen.solid_row(1)),
            ("> Try this", ">", "> typed")
        );
    }

    #[test]
    fn output_that_breaks_the_model_leaves_the_status_and_modes() {
        let emulator =
            after("\x1b[?2004h\x1b]7501;state=blocked\x07\x1b[10;40H\u{2764}\u{fe0f}\x1b[A\x1b[40Gx");
        assert!(emulator.takes_pastes() && emulator.status().is_some());
    }

    #[test]
    fn what_follows_an_inline_program_starts_below_its_last_row() {
        let inline = "> typing\r\n----\r\nfooter\x1b[2A\x1b[3G";
        let rows = after(&format!("{inline}{}next", after(inline).tidy_up())).screen().rows;
        assert_eq!(rows, ["> typing", "----", "footer", "next"]);
        assert_eq!(after("no line break").tidy_up(), "");
    }

    #[test]
    fn a_repaint_reproduces_the_screen_and_every_mode() {
        let original =
            after("\x1b[>1u\x1b[?1049h\x1b[>5u\x1b[?1004;2004;1000;1006h\x1b[>4;2m\x1b[2;8r\x1b[3;3Hhi");
        let copy = after(&original.repaint());
        assert_eq!(
            (copy.screen(), copy.undo(), copy.margins()),
            (original.screen(), original.undo(), Some((2, 8)))
        );
        assert_eq!(after(&(original.repaint() + &original.tidy_up())).tidy_up(), "");
    }
}
