//! How results, notes and errors are printed.

use std::fmt::Display;
use std::io::{self, Write};

use anstream::ColorChoice;
use anstream::adapter::strip_str;
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::{text, units};
use crate::protocol::api::Code;
use crate::sys::terminal;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARY: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy)]
pub struct Out {
    pub json: bool,
}

impl Out {
    /// Prints a result: as JSON if that was asked for, or else as `text` renders it.
    pub fn show<T: Serialize + ?Sized>(self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        self.write(&self.render(value, text)?)
    }

    /// Prints part of a stream, in one write.
    pub fn show_each<T: Serialize>(self, values: &[T], text: impl Fn(&T) -> String) -> Result<()> {
        self.write(&values.iter().map(|value| self.render(value, &text)).collect::<Result<String>>()?)
    }

    fn render<T: Serialize + ?Sized>(self, value: &T, text: impl FnOnce(&T) -> String) -> Result<String> {
        let mut rendered = if self.json { serde_json::to_string(value)? } else { text(value) };
        if !rendered.is_empty() && !rendered.ends_with('\n') {
            rendered.push('\n');
        }
        Ok(rendered)
    }

    fn write(self, rendered: &str) -> Result<()> {
        match (self.json, anstream::AutoStream::choice(&io::stdout())) {
            (true, _) => io::stdout().write_all(rendered.as_bytes())?,
            // Stripped first, because the stream would make a system call for each line.
            (_, ColorChoice::Never) => io::stdout().write_all(strip_str(rendered).to_string().as_bytes())?,
            _ => anstream::stdout().write_all(rendered.as_bytes())?,
        }
        Ok(())
    }

    /// Prints a note of sheepdog's own on stderr. With `--json` it prints nothing.
    pub fn note(self, message: impl Display) {
        if !self.json {
            let _ =
                writeln!(anstream::stderr(), "{FAINT}sheepdog:{FAINT:#} {}", harmless(&message.to_string()));
        }
    }

    /// Reports an error and returns its code, or nothing if stdout has merely been closed.
    pub fn error(self, error: &anyhow::Error) -> Option<Code> {
        let is_bare = error.chain().count() == 1;
        if is_bare
            && error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return None;
        }
        let code = super::code_of(error);
        let message = format!("{error:#}");
        let _ = match self.json {
            true => {
                writeln!(io::stderr(), "{}", serde_json::json!({"error": {"code": code, "message": message}}))
            }
            false => writeln!(anstream::stderr(), "{BAD}sheepdog:{BAD:#} {}", harmless(&message)),
        };
        Some(code)
    }
}

/// Text that may be an agent's, with nothing in it that a terminal would obey.
pub fn harmless(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// Lines up rows under a header. On a terminal the last column is cut to fit.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<(Style, String)>>) -> String {
    let header = header.iter().map(|title| (FAINT, title.to_string())).collect();
    let clean = |row: Vec<(Style, String)>| {
        row.into_iter().map(|(style, cell)| (style, text::one_line(&cell))).collect()
    };
    let rows: Vec<Vec<_>> = std::iter::once(header).chain(rows).map(clean).collect();
    let width_of =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|(_, cell)| cell.width()).max();
    let widths: Vec<usize> = (0..).map_while(width_of).collect();
    let before_last: usize = widths.iter().rev().skip(1).map(|width| width + 2).sum();
    let room = width().saturating_sub(before_last).max(20);
    let mut out = String::new();
    for row in &rows {
        let last = row.iter().rposition(|(_, cell)| !cell.is_empty()).unwrap_or(0);
        for (column, (style, cell)) in row[..=last].iter().enumerate() {
            let cell = if column + 1 == widths.len() { fit(cell, room) } else { cell.clone() };
            let gap = if column == last { 0 } else { widths[column] - cell.width() + 2 };
            out += &format!("{style}{cell}{style:#}{:gap$}", "");
        }
        out.push('\n');
    }
    out
}

/// The width of stdout in columns. A pipe or a file has no limit.
pub fn width() -> usize {
    terminal::size(io::stdout()).filter(|size| size.cols > 0).map_or(usize::MAX, |size| size.cols.into())
}

/// At most `room` columns of a line, ending in `…` if any were dropped.
pub fn fit(text: &str, room: usize) -> String {
    match room {
        _ if text.width() <= room => text.into(),
        0 => String::new(),
        _ => format!("{}…", head(text, room - 1)),
    }
}

/// Rows of at most `room` columns, which together are exactly the line.
pub fn chop(mut line: &str, room: usize) -> Vec<&str> {
    let mut rows = Vec::new();
    while !line.is_empty() || rows.is_empty() {
        let (row, rest) = line.split_at(head(line, room).len().max(line.ceil_char_boundary(1)));
        rows.push(row);
        line = rest;
    }
    rows
}

/// The start of `text` that fills at most `room` columns.
fn head(text: &str, room: usize) -> &str {
    let mut used = 0;
    let mut end = text.find(|c: char| {
        used += c.width().unwrap_or(0);
        used > room
    });
    // An emoji's variation selector makes it wider than the sum of its characters.
    while text[..end.unwrap_or(text.len())].width() > room {
        end = Some(text.floor_char_boundary(end.unwrap_or(text.len()) - 1));
    }
    &text[..end.unwrap_or(text.len())]
}

/// Any text as harmless lines of at most `room` columns, broken between words where that can be done.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for paragraph in text.lines().map(text::one_line) {
        let mut rest = paragraph.as_str();
        while !rest.is_empty() {
            let end = match head(rest, room) {
                "" => rest.ceil_char_boundary(1),
                most if most.len() == rest.len() || rest[most.len()..].starts_with(' ') => most.len(),
                most => most.rfind(' ').unwrap_or(most.len()),
            };
            lines.push(rest[..end].to_owned());
            rest = rest[end..].trim_start();
        }
    }
    lines
}

/// Labelled lines. Fields with no value are left out.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    let line = |(label, value): (&str, Option<String>)| {
        Some(format!("  {FAINT}{label:<13}{FAINT:#} {}\n", text::one_line(&value?)))
    };
    fields.into_iter().filter_map(line).collect()
}

/// How long ago, to the second.
pub fn age(time: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(time).as_secs().max(0);
    units::show_length(std::time::Duration::from_secs(seconds as u64))
}

pub fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cut_and_wrapped_text_never_exceeds_its_columns() {
        let text = "cargo test 日本語のテスト ❤\u{fe0f}❤\u{fe0f}❤\u{fe0f} e\u{301}e\u{301} end";
        for room in 2..50 {
            let lines = wrap(text, room);
            assert!(lines.iter().chain([&fit(text, room)]).all(|line| line.width() <= room), "{room}");
            assert_eq!(lines.concat().replace(' ', ""), text.replace(' ', ""));
        }
        assert_eq!(wrap("one two three\n\x1b[2J", 7), ["one two", "three", "[2J"]);
    }
}
