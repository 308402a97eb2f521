//! Where the parts of a screen are: the input box, the footer below it, and the blocks above it.

use std::ops::Range;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Rules;
use super::dialog::DialogReader;
use crate::model::{Screen, text};

/// A box with more than this below it has scrolled away, and takes no input.
const FOOTER_ROWS: usize = 14;

/// How many of the last rows are searched for a sidebar's mark.
const SIDEBAR_MARK_ROWS: usize = 3;

pub struct Input {
    /// Borders included.
    pub rows: Range<usize>,
    /// The rows that can hold a draft.
    typed: Range<usize>,
}

/// The part of a conversation above the input box or a dialog, as the text of each block.
pub struct Conversation {
    /// Without any status block.
    pub blocks: Vec<String>,
    /// The status blocks that no other block follows.
    pub status: Vec<String>,
    /// The first block has scrolled partly off the screen, and with it the mark that tells whose it is.
    pub is_top_cut: bool,
}

impl Rules {
    /// A screen's rows, less the scrollbar, the sidebar and the blank ones at its end.
    pub(super) fn main_rows<'a>(&self, screen: &'a Screen) -> Vec<&'a str> {
        let used = screen.rows.iter().rposition(|row| !row.is_empty()).map_or(0, |last| last + 1);
        let without_scrollbar =
            |row: &'a String| self.scrollbar.find(row).map_or(&row[..], |bar| row[..bar.start()].trim_end());
        let rows = screen.rows[..used].iter().map(without_scrollbar);
        let mark = |row: &str| Some(row[..self.sidebar.find(row)?.start()].width());
        match rows.clone().rev().take(SIDEBAR_MARK_ROWS).find_map(mark) {
            Some(column) => rows.map(|row| left_of(column, row).trim_end()).collect(),
            None => rows.collect(),
        }
    }

    pub(super) fn find_input(&self, rows: &[&str], filled: &[usize]) -> Option<Input> {
        self.input_above_bar(rows)
            .or_else(|| self.input_above_footer(rows))
            .or_else(|| self.input_at_prompt(rows, filled))
    }

    /// A dialog in the place of a box with no mark keeps the box's lower border, and the footer if there is one yet.
    pub(super) fn without_box_end<'a>(&self, rows: &'a [&'a str]) -> &'a [&'a str] {
        match rows {
            [above @ .., last] if self.footer.is_given() && self.border.matches(last) => above,
            _ => self.above_footer(rows).unwrap_or(rows),
        }
    }

    /// The rows above the last border, if the footer follows it.
    fn above_footer<'a>(&self, rows: &'a [&'a str]) -> Option<&'a [&'a str]> {
        let bottom = rows.iter().rposition(|row| self.footer.is_given() && self.border.matches(row))?;
        let footer = &rows[bottom + 1..];
        let fits = footer.len() <= self.footer_rows.unwrap_or(FOOTER_ROWS);
        (fits && self.footer.matches(&self.join(footer))).then(|| &rows[..bottom])
    }

    /// A box with borders and no mark. A dialog between the same borders begins with a blank row.
    fn input_above_footer(&self, rows: &[&str]) -> Option<Input> {
        let above = self.above_footer(rows)?;
        let top = above.iter().rposition(|row| self.border.matches(row))?;
        let is_box = !matches!(above[top + 1..], [] | ["", _, ..]);
        is_box.then(|| Input { rows: top..above.len() + 1, typed: top + 1..above.len() })
    }

    /// A box with no mark of its own is a paragraph, or one blank row, that a blank row parts from the bar.
    fn input_above_bar(&self, rows: &[&str]) -> Option<Input> {
        let [above @ .., last, "", bar] = rows else { return None };
        if !self.bar.matches(bar) {
            return None;
        }
        let start =
            if last.is_empty() { above.len() } else { above.iter().rposition(|row| row.is_empty())? + 1 };
        let typed = start..above.len() + 1;
        Some(Input { rows: typed.start..typed.end + 1, typed })
    }

    /// Only the last prompt can be the live one, and everything around it has to fit.
    fn input_at_prompt(&self, rows: &[&str], filled: &[usize]) -> Option<Input> {
        let last = rows.iter().rposition(|row| self.prompt.matches(row))?;
        let is_framed = |row: &&&str| self.side.matches(row) && self.prompt.matches(row);
        let start = last - rows[..last].iter().rev().take_while(is_framed).count();
        let top = match self.border.is_given() {
            true => (0..start)
                .rev()
                .take(self.header_rows.saturating_add(1))
                .find(|at| self.border.matches(rows[*at]))?,
            false => start,
        };
        // With no rule drawn above it, this may as well be a dialog's cursor.
        if rows[top].is_empty() && DialogReader::new(self).is_numbered(rows[last]) {
            return None;
        }
        let below = self.border_below.or(&self.border);
        // A blank row parts a draft's paragraphs if the box has a rule for its end, or is shaded beyond that row.
        let is_ruled = !rows[top].is_empty() && !self.border_below.is_given();
        let is_shaded =
            |at: usize| !self.border_below.is_given() && (last..=at).all(|at| filled.contains(&at));
        let is_inside = |at: &usize| match rows[*at] {
            row if !below.is_given() => row.starts_with(' '),
            "" => !below.matches("") || is_ruled || is_shaded(at + 1),
            row => !below.matches(row) && (row.starts_with(' ') || self.side.matches(row)),
        };
        let mut end = last + 1 + (last + 1..rows.len()).take_while(is_inside).count();
        // With no footer, the blank row that ends a box is among those left off the screen's end. Where the
        // same border serves above and below, a past prompt over a half-drawn dialog looks just like that.
        let is_closed = rows
            .get(end)
            .map_or_else(|| self.border_below.matches("") || is_shaded(end), |row| below.matches(row));
        if below.is_given() && !is_closed {
            return None;
        }
        let (bottom, most) = if below.is_given() { (rows.len().min(end + 1), FOOTER_ROWS) } else { (end, 0) };
        let footer = &rows[bottom..];
        // A box may be in the middle of an empty screen.
        let written = footer.iter().filter(|row| !row.is_empty()).count();
        if written > self.footer_rows.unwrap_or(most) || footer.iter().any(|it| self.border.matches(it)) {
            return None;
        }
        if self.caption.is_given() {
            let gap = (start..end).rfind(|at| self.side.remove_from(rows[*at]).trim().is_empty())?;
            self.caption.find(&self.join(&rows[gap + 1..end]))?;
            end = gap;
        }
        Some(Input { rows: top..bottom, typed: start..end })
    }

    /// The input box and its footer, less the rows that can hold a draft.
    pub fn around_input(&self, screen: &Screen) -> Option<String> {
        let rows = self.main_rows(screen);
        let input = self.find_input(&rows, &screen.filled)?;
        Some([&rows[input.rows.start..input.typed.start], &rows[input.typed.end..]].concat().join("\n"))
    }

    /// A digest of what the box holds, which is the same at any width.
    pub(super) fn draft(&self, screen: &Screen, rows: &[&str], input: &Input) -> Option<u64> {
        let typed = input.typed.clone().map(|at| {
            let row = left_of(rows[at].width(), screen.solid_row(at));
            self.side.remove_from(&self.prompt.remove_from(row)).into_owned()
        });
        let typed = text::one_line(&typed.collect::<Vec<_>>().join(" "));
        (!typed.is_empty() && !self.hint.matches(&typed)).then(|| text::digest(typed.replace(' ', "")))
    }

    pub(super) fn conversation(&self, mut rows: &[&str]) -> Conversation {
        if let [first, rest @ ..] = rows
            && self.header.matches(first)
        {
            rows = rest;
        }
        if let [rest @ .., last] = rows
            && self.notice.matches(last)
        {
            rows = rest;
        }
        let begins = |row: &str| match self.block.is_given() {
            true => self.block.matches(row),
            false => row.starts_with(|c| c != ' '),
        };
        let goes_on = |row: &&str, next: &&str| match (self.side.matches(row), self.side.matches(next)) {
            (false, false) => !begins(next),
            (was_framed, is_framed) => was_framed && is_framed,
        };
        let texts = rows.chunk_by(goes_on).map(|rows| self.block_text(rows));
        let is_top_cut =
            self.block.is_given() && rows.iter().find(|row| !row.is_empty()).is_some_and(|row| !begins(row));
        let mut conversation = Conversation { blocks: Vec::new(), status: Vec::new(), is_top_cut };
        for text in texts {
            if self.status.matches(&text) {
                conversation.status.push(text);
            } else if text.contains(char::is_alphanumeric) {
                conversation.status.clear();
                conversation.blocks.push(text);
            }
        }
        conversation
    }

    /// Keeps how the block begins, which tells whose it is: its frame's side, or one space if indented.
    fn block_text(&self, rows: &[&str]) -> String {
        let first = rows.iter().find(|row| !row.is_empty()).unwrap_or(&"");
        match self.side.find(first) {
            Some(side) => format!("{} {}", side.as_str().trim(), self.join(rows)),
            None if first.starts_with(' ') => format!(" {}", self.join(rows)),
            None => self.join(rows),
        }
    }

    /// One line for each paragraph, so that a pattern matches wherever the rows wrap.
    pub(super) fn join(&self, rows: &[&str]) -> String {
        let rows: Vec<_> = rows.iter().map(|row| text::one_line(&self.side.remove_from(row))).collect();
        let paragraphs = rows.split(String::is_empty).filter(|rows| !rows.is_empty());
        paragraphs.map(|rows| rows.join(" ")).collect::<Vec<_>>().join("\n")
    }
}

fn left_of(column: usize, row: &str) -> &str {
    let mut width = 0;
    let is_past = |c: char| {
        width += c.width().unwrap_or(0);
        width > column
    };
    row.split(is_past).next().unwrap_or(row)
}
