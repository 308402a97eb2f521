//! A dialog's options.
//!
//! A wrong option could be chosen by its label, so a list that is not plainly whole yields none, unless the CLI's
//! rules say that it scrolls.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::Pattern;

/// A list that scrolls may begin no later than this.
const MOST_HIDDEN: usize = 20;

/// A row of a dialog, less its frame and the cursor.
pub struct Line {
    pub indent: usize,
    pub words: String,
    pub has_cursor: bool,
    /// It carries on the row above, on which its first word would not have fitted.
    pub is_wrapped: bool,
}

impl Line {
    /// `2. Stop` as 2 and `Stop`.
    pub fn numbered(&self) -> Option<(usize, &str)> {
        let (number, label) = self.words.split_once(". ")?;
        Some((number.parse().ok()?, label.trim_start()))
    }
}

#[derive(Default)]
pub struct Options {
    pub lines: Range<usize>,
    pub labels: Vec<String>,
    pub descriptions: Vec<String>,
    /// The places of the ticked ones, if they have boxes.
    pub ticked: Option<Vec<usize>>,
    /// Nothing if the cursor is on the row that submits them.
    pub selected: Option<usize>,
    pub is_across: bool,
}

/// A list that counts from 1, with the cursor on one of its numbers or on the row after them.
pub fn numbered(lines: &[Line], is_scrolling: bool, is_last_row: impl Fn(&Line) -> bool) -> Option<Options> {
    let cursor = lines.iter().rposition(|line| line.has_cursor)?;
    let is_past = is_last_row(&lines[cursor]);
    let anchor =
        if is_past { lines[..cursor].iter().rposition(|line| line.numbered().is_some())? } else { cursor };
    let (number, _) = lines[anchor].numbered()?;
    // The numbers are aligned at their right, so 10 begins a column before 9.
    let is_option =
        |line: &Line| line.numbered().is_some() && line.indent.abs_diff(lines[anchor].indent) <= 1;
    let shown: Vec<_> = (0..=anchor).rev().filter(|at| is_option(&lines[*at])).take(number).collect();
    let (start, hidden) = (*shown.last()?, number - shown.len());
    if hidden > if is_scrolling { MOST_HIDDEN } else { 0 } {
        return None;
    }
    let mut options = Options {
        lines: start..start,
        labels: vec![String::new(); hidden],
        descriptions: vec![String::new(); hidden],
        selected: (!is_past).then(|| number - 1),
        ..Options::default()
    };
    for at in (start..lines.len()).filter(|at| is_option(&lines[*at])) {
        let place = options.labels.len();
        let (_, first) = lines[at].numbered().filter(|(number, _)| *number == place + 1)?;
        let column = lines[at].indent + lines[at].words.width() - first.width();
        let is_under = |line: &&Line| line.indent >= column && !line.words.is_empty() && !is_last_row(line);
        let under = &lines[at + 1..][..lines[at + 1..].iter().take_while(is_under).count()];
        let (tick, first) = split_box(first);
        if let Some(is_ticked) = tick {
            options.ticked.get_or_insert_default().extend(is_ticked.then_some(place));
        }
        // What follows a gap, or begins a line of its own, describes the option.
        let (label, beside) = first.split_once("  ").unwrap_or((first, ""));
        let goes_on = |line: &&Line| beside.is_empty() && line.is_wrapped && line.indent <= column + 1;
        let (rest, described) = under.split_at(under.iter().take_while(goes_on).count());
        options.labels.push(rest.iter().fold(label.to_owned(), |label, line| unwrap(label, &line.words)));
        options
            .descriptions
            .push(described.iter().fold(beside.to_owned(), |all, line| unwrap(all, &line.words)));
        options.lines.end = at + 1 + under.len();
    }
    Some(options)
}

/// `[x] Oak` as ticked and `Oak`.
fn split_box(label: &str) -> (Option<bool>, &str) {
    let mut marks = label.chars();
    match (marks.next(), marks.next(), marks.next()) {
        (Some('['), Some(mark), Some(']')) => (Some(mark != ' '), marks.as_str().trim_start()),
        _ => (None, label),
    }
}

/// The rows that line up with the cursor's.
pub fn plain(lines: &[Line]) -> Option<Options> {
    let cursor = lines.iter().rposition(|line| line.has_cursor)?;
    let is_aligned = |line: &&Line| line.indent == lines[cursor].indent && !line.words.is_empty();
    let start = cursor - lines[..cursor].iter().rev().take_while(is_aligned).count();
    let end = cursor + lines[cursor..].iter().take_while(is_aligned).count();
    // With no numbers, a wrapped label cannot be told from the next option.
    let is_clear = end > start + 1 && !lines[start + 1..end].iter().any(|line| line.is_wrapped);
    let labels: Vec<_> = lines[start..end].iter().map(|line| line.words.clone()).collect();
    let has_boxes = labels.iter().any(|label| split_box(label).0.is_some());
    (is_clear && !has_boxes).then(|| Options {
        lines: start..end,
        labels,
        selected: Some(cursor - start),
        ..Options::default()
    })
}

/// Options side by side in the last row that the pattern matches, of which exactly one is shaded.
pub fn buttons<'a>(lines: &[Line], row: &Pattern, shaded: impl Fn(usize) -> &'a str) -> Option<Options> {
    let (at, row) =
        lines.iter().enumerate().rev().find_map(|(at, line)| Some((at, row.capture(&line.words)?)))?;
    let labels: Vec<_> =
        row.split("  ").map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect();
    let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    let selected = labels.iter().position(|label| letters(label) == letters(shaded(at)))?;
    Some(Options {
        lines: at..at + 1,
        labels,
        selected: Some(selected),
        is_across: true,
        ..Options::default()
    })
}

/// Joins a label to its next row. CLIs also break a word after a hyphen or a slash.
fn unwrap(label: String, next: &str) -> String {
    let is_inside_word = label.strip_suffix(['-', '/']).is_some_and(|rest| !rest.ends_with(' '));
    label + if is_inside_word { "" } else { " " } + next
}
