//! Text that can be pasted at an agent.

use serde::{Deserialize, Serialize};

/// Holds no control character but tabs and line breaks. An escape would end the paste, and what followed
/// would be keys. Every way to make one, reading it from a socket included, goes through [`Paste::from`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct Paste(String);

impl Paste {
    /// Whether `text` would be pasted as it is.
    pub fn keeps(text: &str) -> bool {
        !text.contains(is_key)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Paste {
    /// A control character becomes its picture, such as `␛`.
    fn from(text: &str) -> Self {
        let picture = |c: char| match c {
            '\r' => '\n',
            '\0'..='\x1f' if is_key(c) => char::from_u32(0x2400 + u32::from(c)).unwrap_or('\u{fffd}'),
            _ if is_key(c) => '\u{fffd}',
            _ => c,
        };
        Self(text.replace("\r\n", "\n").chars().map(picture).collect())
    }
}

impl From<String> for Paste {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

fn is_key(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_paste_can_end_it_or_press_a_key() {
        let text = "a\x1b[201~\r\n\tb\rc\x03\u{9b}\x7f";
        let expected = "a␛[201~\n\tb\nc␃\u{fffd}\u{fffd}";
        assert_eq!(Paste::from(text).as_str(), expected);
        assert_eq!(serde_json::from_value::<Paste>(text.into()).unwrap().as_str(), expected);
    }
}
