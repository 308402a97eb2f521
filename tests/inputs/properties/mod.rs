//! What must hold of each parser, whatever bytes it is given.
//!
//! Each function is also a target of the package in `fuzz/`.

mod files;
mod protocol;
mod speech;
mod terminal;
mod words;

pub use files::{lock, spool};
pub use protocol::protocol;
pub use speech::{headless, payload};
pub use terminal::{emulator, readable};
pub use words::{reset, screen};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Takes a stream whole, byte by byte and in uneven chunks, and returns what all three gave.
#[track_caller]
fn however_split<T: PartialEq + std::fmt::Debug>(take: impl Fn(usize) -> T) -> T {
    let whole = take(usize::MAX);
    for chunk in [1, 7] {
        assert_eq!(take(chunk), whole, "in chunks of {chunk}");
    }
    whole
}

/// The same text with a byte-order mark: in UTF-8, then in UTF-16 of either order.
pub fn marked(text: &str) -> [Vec<u8>; 3] {
    let text = format!("\u{feff}{text}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

/// The bytes as text, unless they have a byte-order mark already.
fn unmarked(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.starts_with('\u{feff}'))
}

/// Whether two values are the same in JSON, but for the last digits of a fraction.
fn is_alike(one: &impl Serialize, other: &impl Serialize) -> bool {
    use serde_json::Value::{self, Array, Number, Object};
    fn alike(pair: (&Value, &Value)) -> bool {
        match pair {
            (Object(a), Object(b)) => a.keys().eq(b.keys()) && a.values().zip(b.values()).all(alike),
            (Array(a), Array(b)) => a.len() == b.len() && a.iter().zip(b).all(alike),
            (Number(a), Number(b)) if a.is_f64() || b.is_f64() => {
                a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= a.abs().max(1e3) * 1e-12)
            }
            (a, b) => a == b,
        }
    }
    alike((&serde_json::json!(one), &serde_json::json!(other)))
}

#[track_caller]
fn assert_reads_back<T: Serialize + DeserializeOwned>(value: &T) {
    let json = serde_json::to_string(value).unwrap();
    let back: T = serde_json::from_str(&json).unwrap_or_else(|error| panic!("{error}: {json}"));
    assert!(is_alike(value, &back), "{json} reads back as {}", serde_json::json!(back));
}
