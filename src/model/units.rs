//! Lengths of time and sizes, as people write them and as JSON carries them.
//!
//! The submodules are for `#[serde(with = "...")]`. Each reads every spelling and writes a number.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Ten years: anything longer is a mistake, and sums of shorter ones cannot overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Reads `500ms`, `90s`, `1h30m`, `6 minutes`, `30d` or a bare number of seconds.
pub fn parse_length(text: &str) -> Result<Duration, String> {
    let length = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.trim().parse::<jiff::Span>().ok().and_then(|span| {
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
        }),
    };
    match length {
        Some(length) if length <= LONGEST => Ok(length),
        Some(_) => Err(format!("{text:?} is more than ten years")),
        None => Err(format!("{text:?} is not a length of time, such as 500ms, 90s, 6m or 1h30m")),
    }
}

/// A length of time to two units: `250ms`, `1.5s`, `6m`, `1h30m`.
pub fn show_length(length: Duration) -> String {
    let two = |large: u64, large_unit: char, small: u64, small_unit: char| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit}{small}{small_unit}"),
    };
    match length.as_secs() {
        0 if !length.is_zero() => format!("{}ms", length.as_millis()),
        s @ 0..10 if length.subsec_millis() >= 100 => format!("{s}.{}s", length.subsec_millis() / 100),
        s @ 0..60 => format!("{s}s"),
        s @ 60..3600 => two(s / 60, 'm', s % 60, 's'),
        s @ 3600..86400 => two(s / 3600, 'h', s % 3600 / 60, 'm'),
        s => two(s / 86400, 'd', s % 86400 / 3600, 'h'),
    }
}

/// A number or a string as text, or nothing for `off`.
fn unless_off<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(match Value::deserialize(from)? {
        Value::Null | Value::Bool(false) => None,
        Value::String(text) if text.eq_ignore_ascii_case("off") => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    })
}

/// A length of time for which `off` means none at all.
pub mod length {
    use super::*;

    pub fn serialize<S: Serializer>(length: &Duration, to: S) -> Result<S::Ok, S::Error> {
        match length.subsec_nanos() {
            0 => length.as_secs().serialize(to),
            _ => length.as_secs_f64().serialize(to),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        Ok(optional::deserialize(from)?.unwrap_or_default())
    }
}

/// A length of time that may be missing.
pub mod optional {
    use super::*;

    pub fn serialize<S: Serializer>(limit: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        match limit {
            Some(length) => length::serialize(length, to),
            None => to.serialize_none(),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        unless_off(from)?.map(|text| parse_length(&text).map_err(D::Error::custom)).transpose()
    }
}

/// A deadline that can be `off`. Zero is refused: some would mean "never" by it, and get "at once".
pub mod limit {
    pub use super::optional::serialize;
    use super::*;

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
        match optional::deserialize(from)? {
            Some(Duration::ZERO) => Err(D::Error::custom("it must be more than zero; `off` disables it")),
            limit => Ok(limit),
        }
    }
}

/// A length of time that something repeats at, which can be neither `off` nor next to nothing.
pub mod period {
    pub use super::length::serialize;
    use super::*;

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        let period = optional::deserialize(from)?.filter(|period| period.as_millis() >= 10);
        period.ok_or_else(|| D::Error::custom("it must be at least 10ms"))
    }
}

/// A count that can be `off`.
pub mod count {
    use super::*;

    pub fn serialize<S: Serializer>(count: &Option<u32>, to: S) -> Result<S::Ok, S::Error> {
        count.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u32>, D::Error> {
        let wrong = |text| D::Error::custom(format!("{text:?} is neither a whole number nor `off`"));
        unless_off(from)?.map(|text| text.parse().map_err(|_| wrong(text))).transpose()
    }
}

/// A number of bytes that can be `off`.
pub mod bytes {
    use super::*;

    pub fn serialize<S: Serializer>(size: &Option<u64>, to: S) -> Result<S::Ok, S::Error> {
        size.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
        let Some(text) = unless_off(from)? else { return Ok(None) };
        match text.parse::<bytesize::ByteSize>() {
            Ok(size) if size.as_u64() >= 1024 => Ok(Some(size.as_u64())),
            _ => Err(D::Error::custom(format!("{text:?} is not a size of 1KiB or more, such as 32MiB"))),
        }
    }
}

/// A number of tokens that can be `off`, such as `500k` or `2M`.
pub mod tokens {
    pub use super::bytes::serialize;
    use super::*;

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
        let Some(text) = unless_off(from)? else { return Ok(None) };
        let digits = text.trim().replace([',', '_'], "");
        let number = match digits.split_at_checked(digits.len().saturating_sub(1)) {
            Some((number, "k" | "K")) => number.trim().parse().map(|number: f64| number * 1e3),
            Some((number, "m" | "M")) => number.trim().parse().map(|number: f64| number * 1e6),
            _ => digits.parse(),
        };
        match number {
            Ok(number) if (1.0..=1e15).contains(&number) => Ok(Some(number.round() as u64)),
            _ => Err(D::Error::custom(format!("{text:?} is not a number of tokens, such as 500k or 2M"))),
        }
    }
}

/// An amount of US dollars that can be `off`.
pub mod dollars {
    use super::*;

    pub fn serialize<S: Serializer>(amount: &Option<f64>, to: S) -> Result<S::Ok, S::Error> {
        amount.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
        let Some(text) = unless_off(from)? else { return Ok(None) };
        match text.trim().trim_start_matches('$').parse() {
            Ok(amount) if amount > 0. && amount <= 1e9 => Ok(Some(amount)),
            _ => Err(D::Error::custom(format!("{text:?} is not an amount of dollars above 0, such as 2.50"))),
        }
    }
}

/// A time of day that can be `off`, such as `07:00`.
pub mod time_of_day {
    use jiff::civil::Time;

    use super::*;

    pub fn show(time: Time) -> String {
        time.strftime(if time.second() == 0 { "%H:%M" } else { "%H:%M:%S" }).to_string()
    }

    pub fn serialize<S: Serializer>(time: &Option<Time>, to: S) -> Result<S::Ok, S::Error> {
        time.map(show).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Time>, D::Error> {
        let Some(text) = unless_off(from)? else { return Ok(None) };
        let time = ["%H:%M", "%H:%M:%S"].into_iter().find_map(|form| Time::strptime(form, text.trim()).ok());
        time.map(Some)
            .ok_or_else(|| D::Error::custom(format!("{text:?} is not a time of day, such as 07:00")))
    }
}

/// A text that can be `off`.
pub mod line {
    use super::*;

    pub fn serialize<S: Serializer>(line: &Option<String>, to: S) -> Result<S::Ok, S::Error> {
        line.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
        Ok(Option::<String>::deserialize(from)?.filter(|line| line != "off"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_length_is_read() {
        let spellings = [
            ("500ms", 0.5),
            ("90s", 90.),
            ("1h30m", 5400.),
            ("6 minutes", 360.),
            ("2.5", 2.5),
            ("1d", 86400.),
        ];
        for (text, seconds) in spellings {
            assert_eq!(parse_length(text), Ok(Duration::from_secs_f64(seconds)), "{text}");
        }
    }

    #[test]
    fn a_negative_endless_or_vague_length_is_refused() {
        for text in ["-1", "-5s", "inf", "nan", "1e18", "1 month", "soon", ""] {
            assert!(parse_length(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_shown_length_reads_back() {
        for text in ["0s", "250ms", "1.5s", "59s", "6m", "1m30s", "1h30m", "2d3h"] {
            assert_eq!(show_length(parse_length(text).unwrap()), text);
        }
    }
}
