//! Small helpers for text that came from an agent.

/// At most `limit` characters, ending in `…` if any were dropped.
pub fn cut(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        None => text.to_owned(),
        Some(_) => text.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
    }
}

/// At most `limit` characters. A longer text loses its middle, because its end may be a question or a time.
pub fn cut_middle(text: &str, limit: usize) -> String {
    let kept_of_end = limit / 2;
    match text.char_indices().nth_back(kept_of_end - 1) {
        Some((end, _)) if text.chars().nth(limit).is_some() => cut(text, limit - kept_of_end) + &text[end..],
        _ => text.to_owned(),
    }
}

/// One line with no control characters, so that it stays text in a terminal or an input box.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The same text, with an escape such as `\u{1b}` for each character that could hide or reorder the rest.
pub fn reveal(text: &str) -> String {
    let is_hidden = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
            || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    text.chars().map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// The complaint about what is no text, or UTF-16 that does not say so.
pub const HAS_ZERO_BYTES: &str = "has zero bytes, as UTF-16 without a byte-order mark does; use UTF-8";

/// The text of a file as editors save it: UTF-8 with or without a byte-order mark, or UTF-16 with one.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

/// A digest (64-bit FNV-1a) that is the same in every release, because digests are stored.
pub fn digest(bytes: impl AsRef<[u8]>) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    bytes.as_ref().iter().fold(0xcbf2_9ce4_8422_2325, step)
}

/// `1 tool`, `2 tools`.
pub fn count(number: usize, noun: &str) -> String {
    match (number, noun.ends_with('s')) {
        (1, _) => format!("1 {noun}"),
        (_, true) => format!("{number} {noun}es"),
        (_, false) => format!("{number} {noun}s"),
    }
}

pub fn is_host_and_port(text: &str) -> bool {
    text.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
}

pub fn is_web_address(text: &str) -> bool {
    let url = text.parse::<ureq::http::Uri>();
    url.is_ok_and(|url| {
        matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|it| !it.is_empty())
    })
}

/// The complaint about a value of the wrong type, without Rust's words for types.
pub fn in_plain_words(error: &serde_json::Error) -> String {
    let error = error.to_string().replace("a nonzero u32", "a whole number of 1 or more");
    error.replace("a sequence", "a list").replace("variant", "value")
}

/// The complaint about a key that does not exist, with the nearest that does.
pub fn unknown_key<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |known: &&str| (strsim::jaro_winkler(key, known) * 1000.0) as u32;
    let nearest = known.into_iter().max_by_key(likeness).unwrap_or_default();
    format!("unknown key `{}`; the nearest known key is `{nearest}`", cut(&one_line(key), 80))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cutting_counts_characters_not_bytes() {
        assert_eq!(cut("ééé", 3), "ééé");
        assert_eq!(cut("éééé", 3), "éé…");
    }

    #[test]
    fn one_line_leaves_no_escape_or_line_break() {
        assert_eq!(one_line(" a\r\n\x1b[31mb\u{9b}c "), "a [31mb c");
    }
}
