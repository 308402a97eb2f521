//! When a usage limit resets, from the words of its message.

use jiff::{Timestamp, ZonedDateTime};

pub fn time(_message: &str, _now: &ZonedDateTime) -> Option<Timestamp> {
    None
}
