//! Classifies what a terminal sends: a person's keys, the terminal's own replies, mouse and focus reports,
//! and the detach key.

use std::time::{Duration, Instant};

use crate::model::DetachKey;
use crate::protocol::frame::Channel;

pub const ESC: u8 = 0x1b;
pub const PASTE_START: &[u8] = b"\x1b[200~";
pub const PASTE_END: &[u8] = b"\x1b[201~";

/// How long a lone Esc waits for the rest of a sequence, and how long a longer fragment does.
const ESCAPE_WAIT: Duration = Duration::from_millis(10);
const FRAGMENT_WAIT: Duration = Duration::from_millis(150);

/// An escape sequence that grows past this without ending is taken for keys.
const LONGEST_SEQUENCE: usize = 1 << 20;

#[derive(Debug, PartialEq)]
pub enum Token {
    Input(Channel, Vec<u8>),
    Detach,
}

pub struct KeyClassifier {
    pub detach_key: DetachKey,
    /// The start of an escape sequence that was split between reads.
    held: Vec<u8>,
    held_since: Instant,
    in_paste: bool,
}

impl KeyClassifier {
    pub fn new(detach_key: DetachKey) -> Self {
        Self { detach_key, held: Vec::new(), held_since: Instant::now(), in_paste: false }
    }

    /// How much longer to wait for the rest of a sequence, if any is unfinished.
    pub fn wait_left(&self) -> Option<Duration> {
        let wait = match self.held.len() {
            0 => return None,
            1 => ESCAPE_WAIT,
            _ => FRAGMENT_WAIT,
        };
        Some(wait.saturating_sub(self.held_since.elapsed()))
    }

    /// Call this when nothing more has come. What was held is then taken as typed: Esc, most likely.
    pub fn flush(&mut self) -> Vec<Token> {
        vec![Token::Input(Channel::Keys, std::mem::take(&mut self.held))]
    }

    pub fn classify(&mut self, bytes: &[u8]) -> Vec<Token> {
        let all = [&std::mem::take(&mut self.held), bytes].concat();
        let mut rest = &all[..];
        let mut tokens = Vec::new();
        while !rest.is_empty() {
            let Some(length) =
                length_of_first(rest).or((rest.len() > LONGEST_SEQUENCE).then_some(rest.len()))
            else {
                self.held = rest.to_vec();
                self.held_since = Instant::now();
                break;
            };
            let (sequence, after) = rest.split_at(length);
            rest = after;
            self.in_paste = (self.in_paste || sequence == PASTE_START) && sequence != PASTE_END;
            match (if self.in_paste { Channel::Keys } else { channel_of(sequence) }, tokens.last_mut()) {
                _ if !self.in_paste && self.is_detach(sequence) => tokens.push(Token::Detach),
                (Channel::Keys, Some(Token::Input(Channel::Keys, keys))) => keys.extend(sequence),
                (channel, _) => tokens.push(Token::Input(channel, sequence.to_vec())),
            }
        }
        tokens
    }

    fn is_detach(&self, sequence: &[u8]) -> bool {
        self.detach_key.0.is_some_and(|key| is_ctrl(key, sequence))
    }
}

/// Whether `sequence` is Ctrl with `key`: as a control byte, or in kitty's or xterm's longer encoding.
pub fn is_ctrl(key: u8, sequence: &[u8]) -> bool {
    const CTRL: u32 = 4;
    const LOCKS: u32 = 64 | 128;
    let [ESC, b'[', body @ .., end] = sequence else { return sequence == [key & 0x1f] };
    let fields: Vec<Vec<u32>> = body.split(|byte| *byte == b';').map(numbers).collect();
    let (code, modifiers) = match (&fields[..], end) {
        ([code, modifiers, ..], b'u') => (code, modifiers),
        ([kind, modifiers, code], b'~') if kind[..] == [27] => (code, modifiers),
        _ => return false,
    };
    let is_release = modifiers.get(1) == Some(&3);
    code[0] == u32::from(key) && modifiers[0].saturating_sub(1) & !LOCKS == CTRL && !is_release
}

/// The numbers of one parameter, of which there is always at least one.
fn numbers(field: &[u8]) -> Vec<u32> {
    field
        .split(|byte| *byte == b':')
        .map(|digits| String::from_utf8_lossy(digits).parse().unwrap_or(0))
        .collect()
}

/// The length of the first key or sequence. `None` if it is not whole yet.
pub fn length_of_first(bytes: &[u8]) -> Option<usize> {
    match bytes {
        [ESC] => None,
        [ESC, b'[', b'M', rest @ ..] => (rest.len() >= 3).then_some(6),
        [ESC, b'[', rest @ ..] => {
            rest.iter().position(|byte| !(0x20..0x40).contains(byte)).map(|end| end + 3)
        }
        [ESC, b']' | b'P' | b'_', rest @ ..] => {
            match rest.iter().position(|byte| *byte < 0x20).map(|end| (end, &rest[end..]))? {
                (end, [0x07, ..]) => Some(end + 3),
                (end, [ESC, b'\\', ..]) => Some(end + 4),
                (_, [ESC]) => None,
                // It was Alt with a key after all.
                _ => Some(1),
            }
        }
        _ => Some(1),
    }
}

fn channel_of(sequence: &[u8]) -> Channel {
    match sequence {
        [ESC, b'[', b'I' | b'O'] | [ESC, b'[', b'M' | b'<', _, ..] => Channel::Pointer,
        [ESC, b']' | b'P' | b'_', ..] | [ESC, b'[', b'?' | b'>', ..] => Channel::Reply,
        [ESC, b'[', _, .., b'R' | b'n' | b't' | b'y'] => Channel::Reply,
        _ => Channel::Keys,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classified(reads: &[&str]) -> Vec<Token> {
        let mut classifier = KeyClassifier::new(DetachKey(Some(b'\\')));
        reads.iter().flat_map(|read| classifier.classify(read.as_bytes())).collect()
    }

    fn input(channel: Channel, bytes: &str) -> Token {
        Token::Input(channel, bytes.into())
    }

    #[test]
    fn replies_focus_and_mouse_are_not_typing_even_when_split() {
        let expected = [
            input(Channel::Reply, "\x1b[?62;22c"),
            input(Channel::Pointer, "\x1b[I"),
            input(Channel::Reply, "\x1b]11;rgb:0/0/0\x1b\\"),
            input(Channel::Pointer, "\x1b[<35;1;1M"),
            input(Channel::Keys, "a\x1b[13;2u"),
        ];
        assert_eq!(
            classified(&["\x1b[?62", ";22c\x1b[I\x1b]11;rgb:0/0/0\x1b", "\\\x1b[<35;1;1Ma\x1b[13;2u"]),
            expected
        );
    }

    #[test]
    fn the_detach_key_is_known_in_every_encoding() {
        for key in ["\x1c", "\x1b[92;5u", "\x1b[92;133:1u", "\x1b[27;5;92~"] {
            assert_eq!(classified(&[key]), [Token::Detach], "{key:?}");
        }
        assert_eq!(classified(&["\x1b[92;5:3u"]), [input(Channel::Keys, "\x1b[92;5:3u")]);
    }

    #[test]
    fn nothing_in_a_paste_is_a_key_of_ours() {
        let paste = "\x1b[200~a\x1c\x1b[I\x1b[201~";
        assert_eq!(classified(&[paste]), [input(Channel::Keys, paste)]);
    }
}
