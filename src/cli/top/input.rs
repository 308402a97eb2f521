//! Turning a terminal's bytes into keys. Crossterm's reader cannot share a `poll` with anything else,
//! and spins when its terminal hangs up.

use std::time::{Duration, Instant};

use crate::cli::attach::keys::{ESC, PASTE_END, PASTE_START, length_of_first};
use crate::model::LONGEST_PROMPT;

/// How long a lone Esc waits for the rest of a sequence, and how long anything else that is unfinished does.
const ESCAPE_WAIT: Duration = Duration::from_millis(30);
const FRAGMENT_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Char(char),
    Ctrl(char),
    Paste(String),
    Enter,
    Escape,
    Backspace,
    Up,
    Down,
    PageUp,
    PageDown,
    Home,
    End,
}

#[derive(Default)]
pub struct Keyboard {
    /// The start of a sequence or a character that was split between reads.
    held: Vec<u8>,
    /// A paste whose end has not come. It stops growing once it is too long to be sent.
    paste: Option<Vec<u8>>,
    read_at: Option<Instant>,
}

impl Keyboard {
    /// How much longer to wait for the rest, if anything is unfinished.
    pub fn wait_left(&self) -> Option<Duration> {
        let wait = match (&self.held[..], &self.paste) {
            ([], None) => return None,
            ([ESC], None) => ESCAPE_WAIT,
            _ => FRAGMENT_WAIT,
        };
        Some(wait.saturating_sub(self.read_at?.elapsed()))
    }

    pub fn flush(&mut self) -> Vec<Key> {
        let Self { held, paste, .. } = std::mem::take(self);
        paste.map(pasted).or((held == [ESC]).then_some(Key::Escape)).into_iter().collect()
    }

    pub fn read(&mut self, bytes: &[u8]) -> Vec<Key> {
        let all = [&std::mem::take(&mut self.held), bytes].concat();
        let mut rest = &all[..];
        let mut keys = Vec::new();
        while let Some((first, after)) = split_first(rest, self.paste.is_some()) {
            match &mut self.paste {
                Some(_) if first == PASTE_END => keys.extend(self.paste.take().map(pasted)),
                Some(paste) if paste.len() > LONGEST_PROMPT => {}
                Some(paste) => paste.extend(first),
                None if first == PASTE_START => self.paste = Some(Vec::new()),
                None => keys.extend(key_of(first)),
            }
            rest = after;
        }
        self.held = rest[..rest.len().min(LONGEST_PROMPT)].to_vec();
        self.read_at = Some(Instant::now());
        keys
    }
}

fn pasted(bytes: Vec<u8>) -> Key {
    Key::Paste(String::from_utf8_lossy(&bytes).into_owned())
}

/// Splits off the first key. `None` if it is not whole yet.
fn split_first(bytes: &[u8], in_paste: bool) -> Option<(&[u8], &[u8])> {
    let length = match bytes {
        [] => return None,
        _ if in_paste && (bytes.starts_with(PASTE_END) || PASTE_END.starts_with(bytes)) => PASTE_END.len(),
        _ if in_paste => 1,
        [ESC, b'O', ..] => 3,
        [ESC, ..] => length_of_first(bytes)?,
        [lead @ 0xc2..=0xf4, ..] => lead.leading_ones() as usize,
        _ => 1,
    };
    bytes.split_at_checked(length)
}

fn key_of(sequence: &[u8]) -> Option<Key> {
    Some(match sequence {
        [b'\r' | b'\n'] => Key::Enter,
        [0x7f | 0x08] => Key::Backspace,
        [ESC] => Key::Escape,
        [control @ 1..=26] => Key::Ctrl(char::from(control + b'a' - 1)),
        [ESC, b'[' | b'O', name @ ..] => match name {
            b"A" => Key::Up,
            b"B" => Key::Down,
            b"5~" => Key::PageUp,
            b"6~" => Key::PageDown,
            b"H" | b"1~" | b"7~" => Key::Home,
            b"F" | b"4~" | b"8~" => Key::End,
            _ => return None,
        },
        _ => Key::Char(str::from_utf8(sequence).ok()?.chars().next().filter(|c| !c.is_control())?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_the_same_wherever_a_read_ends_and_replies_are_none() {
        let bytes =
            "é\x1b[A\x1b[?62;22c\x1bOB\x1b[200~x\x1b[y\r\x1b[201~\x1b]11;rgb:0/0/0\x07\x03\r".as_bytes();
        let paste = Key::Paste("x\x1b[y\r".into());
        let expected = [Key::Char('é'), Key::Up, Key::Down, paste, Key::Ctrl('c'), Key::Enter];
        for length in 1..=bytes.len() {
            let mut keyboard = Keyboard::default();
            assert_eq!(
                bytes.chunks(length).flat_map(|read| keyboard.read(read)).collect::<Vec<_>>(),
                expected
            );
        }
    }
}
