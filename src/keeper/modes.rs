//! The terminal modes that the screen model leaves out, and how to set and undo them all.

use std::collections::BTreeSet;
use std::fmt::Write;

use vt100::{CursorStyle, MouseProtocolEncoding, MouseProtocolMode};

/// Private modes, off by default, that change what a terminal sends: focus, more mouse encodings,
/// alternate scroll, grapheme clusters, and reports of theme and size.
const TRACKED: [u16; 7] = [1004, 1007, 1015, 1016, 2027, 2031, 2048];

/// A deeper stack of keyboard flags loses its oldest entry, as in real terminals.
const KITTY_DEPTH: usize = 16;

#[derive(Default)]
pub struct Modes {
    private: BTreeSet<u16>,
    no_wrap: bool,
    /// The program has begun a frame of synchronized output, and not ended it.
    pub is_in_frame: bool,
    /// Kitty keyboard flags: a stack for the main screen and one for the alternate.
    kitty: [Vec<u16>; 2],
    modify_other_keys: u16,
    pub title: Option<String>,
}

impl Modes {
    pub fn set_private(&mut self, mode: u16, on: bool) {
        match (mode, on) {
            (7, _) => self.no_wrap = !on,
            (2026, _) => self.is_in_frame = on,
            (_, true) if TRACKED.contains(&mode) => _ = self.private.insert(mode),
            _ => _ = self.private.remove(&mode),
        }
    }

    /// Whether a private mode is on; nothing for one that is not modelled.
    pub fn private(&self, screen: &vt100::Screen, mode: u16) -> Option<bool> {
        match mode {
            1 => Some(screen.application_cursor()),
            7 => Some(!self.no_wrap),
            25 => Some(!screen.hide_cursor()),
            1049 => Some(screen.alternate_screen()),
            2004 => Some(screen.bracketed_paste()),
            1004 => Some(self.private.contains(&mode)),
            _ => None,
        }
    }

    pub fn set_modify_other_keys(&mut self, level: u16) {
        self.modify_other_keys = level;
    }

    pub fn kitty_flags(&self, screen: &vt100::Screen) -> u16 {
        self.kitty[usize::from(screen.alternate_screen())].last().copied().unwrap_or(0)
    }

    /// Applies `CSI > flags u`, `CSI < count u` or `CSI = flags ; how u`.
    pub fn change_kitty(&mut self, screen: &vt100::Screen, operation: u8, first: u16, how: u16) {
        let current = self.kitty_flags(screen);
        let stack = &mut self.kitty[usize::from(screen.alternate_screen())];
        match operation {
            b'>' => stack.push(first),
            b'<' => stack.truncate(stack.len().saturating_sub(first.max(1).into())),
            _ => {
                stack.pop();
                stack.push(match how {
                    2 => current | first,
                    3 => current & !first,
                    _ => first,
                });
            }
        }
        if stack.len() > KITTY_DEPTH {
            stack.remove(0);
        }
    }

    /// Takes a terminal in its default modes to these, but for those that the screen model restores.
    pub fn enter(&self, screen: &vt100::Screen) -> String {
        let push = |stack: &[u16]| stack.iter().map(|flags| format!("\x1b[>{flags}u")).collect::<String>();
        let mut out = push(&self.kitty[0]);
        if screen.alternate_screen() {
            out += "\x1b[?1049h";
            out += &push(&self.kitty[1]);
        }
        for mode in &self.private {
            let _ = write!(out, "\x1b[?{mode}h");
        }
        if self.modify_other_keys != 0 {
            let _ = write!(out, "\x1b[>4;{}m", self.modify_other_keys);
        }
        if let Some(title) = &self.title {
            let _ = write!(out, "\x1b]0;{title}\x07");
        }
        out
    }

    /// Set after the contents are painted, which relies on wrapping.
    pub fn wrapping(&self) -> &'static str {
        if self.no_wrap { "\x1b[?7l" } else { "" }
    }

    /// Takes a terminal from these modes back to its defaults. Empty if it is there already.
    pub fn undo(&self, screen: &vt100::Screen) -> String {
        let pop =
            |stack: &[u16]| if stack.is_empty() { String::new() } else { format!("\x1b[<{}u", stack.len()) };
        let mut out: String = self.private.iter().map(|mode| format!("\x1b[?{mode}l")).collect();
        if screen.alternate_screen() {
            out += &pop(&self.kitty[1]);
            out += "\x1b[r\x1b[?1049l";
        }
        out += &pop(&self.kitty[0]);
        let steps = [
            (self.modify_other_keys != 0, "\x1b[>4m"),
            (self.no_wrap, "\x1b[?7h"),
            (
                screen.mouse_protocol_mode() != MouseProtocolMode::None,
                "\x1b[?1003l\x1b[?1002l\x1b[?1000l\x1b[?9l",
            ),
            (screen.mouse_protocol_encoding() != MouseProtocolEncoding::Default, "\x1b[?1006l\x1b[?1005l"),
            (screen.bracketed_paste(), "\x1b[?2004l"),
            (screen.application_cursor(), "\x1b[?1l"),
            (screen.application_keypad(), "\x1b>"),
            (screen.cursor_style() != CursorStyle::Default, "\x1b[0 q"),
            (screen.hide_cursor(), "\x1b[?25h"),
        ];
        out.extend(steps.iter().filter(|(needed, _)| *needed).map(|(_, step)| *step));
        out
    }
}
