//! A dialog's question and options.
//!
//! A wrong option could be chosen by its label, so a list that is not plainly whole yields none.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::Rules;
use super::rules::Meaning;
use crate::model::{QuestionKind, Screen, text};
use crate::policy::{Dialog, Sight};

/// Goes before the words of both.
const STACKED: &str = "Two dialogs are open, and a key may reach both.";

/// No CLI wraps its text further than this from the right edge.
const RIGHT_MARGIN: usize = 4;

/// A row of a dialog, less its frame and the cursor.
struct Line {
    indent: usize,
    words: String,
    has_cursor: bool,
    /// It carries on the row above, on which its first word would not have fitted.
    is_wrapped: bool,
}

impl Line {
    /// `2. Stop` as 2 and `Stop`.
    fn numbered(&self) -> Option<(usize, &str)> {
        let (number, label) = self.words.split_once(". ")?;
        Some((number.parse().ok()?, label.trim_start()))
    }
}

struct Options {
    lines: Range<usize>,
    labels: Vec<String>,
    selected: usize,
}

impl Rules {
    /// The first row of the dialog, if the screen ends in one.
    pub(super) fn panel_top(&self, rows: &[&str]) -> usize {
        let has_cursor = |row: &&str| self.cursor_end(&self.side.remove_from(row)).is_some();
        let cursor = rows.iter().rposition(has_cursor);
        let is_top = |row: &&str| self.dialog.top.or(&self.border).matches(row);
        let framed = rows.iter().rev().take_while(|row| self.side.matches(row)).count();
        let after_gap = || {
            let is_text = |row: &str| row.contains(char::is_alphabetic) && !has_cursor(&row);
            let is_gap = |three: &[&str]| matches!(three, ["", "", next] if is_text(next));
            rows.windows(3).rposition(is_gap).map_or(0, |gap| gap + 2)
        };
        // A border may also part the last options from the rest.
        let above_options = cursor.filter(|at| self.is_numbered(rows[*at]));
        let first_option = above_options.and_then(|at| {
            (0..=at).rfind(|at| self.line(rows[*at]).numbered().is_some_and(|(number, _)| number == 1))
        });
        match rows[..first_option.unwrap_or(rows.len())].iter().rposition(is_top) {
            _ if framed > 0 => rows.len() - framed,
            Some(top) => top,
            None => after_gap(),
        }
    }

    /// Reads the dialog that fills the screen from the row `top` down.
    pub(super) fn read_panel(&self, screen: &Screen, rows: &[&str], top: usize) -> Dialog {
        if let Some(upper) = self.dialog_above(rows, top) {
            let lower = self.plain_dialog(&self.prose(&self.lines(rows, top)));
            let text = format!("{STACKED}\n{}", self.prose(&self.lines(rows, upper)));
            return Dialog { text, sight: Sight::Stacked, ..lower };
        }
        let dialog = self.read_single(screen, rows, top);
        let hides_rows = rows[top..].iter().any(|row| self.dialog.hidden_rows.matches(row));
        if hides_rows { Dialog { sight: Sight::Partial, ..dialog } } else { dialog }
    }

    /// The first row of a frame above `top` that has a cursor of its own on an option.
    fn dialog_above(&self, rows: &[&str], top: usize) -> Option<usize> {
        let is_framed = |row: &str| self.side.matches(row);
        let is_option = |row: &&str| is_framed(row) && self.line(row).has_cursor && self.is_numbered(row);
        let cursor = rows[..top].iter().rposition(is_option)?;
        Some(rows[..cursor].iter().rposition(|row| !is_framed(row)).unwrap_or(0))
    }

    fn read_single(&self, screen: &Screen, rows: &[&str], top: usize) -> Dialog {
        let lines = self.lines(rows, top);
        let options = numbered_options(&lines).or_else(|| {
            plain_options(&lines)
                .filter(|it| self.dialog.unnumbered.matches(&self.prose(&lines[..it.lines.start])))
        });
        // Enter ticks a checkbox rather than answering.
        let is_checkbox = |label: &String| label.starts_with('[') && label.chars().nth(2) == Some(']');
        let Some(options) = options.filter(|it| !it.labels.iter().any(is_checkbox)) else {
            return self.plain_dialog(&self.prose(&lines));
        };
        let question = self.prose(&lines[..options.lines.start]);
        let labels: Vec<_> = options
            .labels
            .iter()
            .map(|label| text::one_line(&self.dialog.masked.remove_from(label)))
            .collect();
        let kind = self.question_kind(&format!("{question} {}", labels.join(" ")));
        let ways = self.dialog.way_on.iter().filter(|_| kind == QuestionKind::Limit);
        let way_on = ways.filter_map(|way| labels.iter().position(|label| way.matches(label))).next();
        // A border may carry a notice that comes and goes.
        let mut rows = screen.excerpt(top..top + options.lines.end);
        rows.retain(|(at, _)| !lines[at - top].words.is_empty());
        let sight = self.sight(kind, &question);
        Dialog {
            kind,
            text: question,
            sight,
            options: labels,
            selected: Some(options.selected),
            way_on,
            rows,
        }
    }

    /// A dialog that can only be answered in the terminal.
    pub(super) fn plain_dialog(&self, question: &str) -> Dialog {
        let kind = self.question_kind(question);
        Dialog {
            kind,
            text: question.into(),
            sight: self.sight(kind, question),
            options: Vec::new(),
            selected: None,
            way_on: None,
            rows: Vec::new(),
        }
    }

    fn sight(&self, kind: QuestionKind, question: &str) -> Sight {
        match kind == QuestionKind::Permission && !self.dialog.without_request.matches(question) {
            true => Sight::Partial,
            false => Sight::Whole,
        }
    }

    pub(super) fn is_numbered(&self, row: &str) -> bool {
        self.line(row).numbered().is_some()
    }

    fn question_kind(&self, words: &str) -> QuestionKind {
        Meaning::of(&text::one_line(words), &self.dialog.kinds).unwrap_or(QuestionKind::Other)
    }

    fn cursor_end(&self, row: &str) -> Option<usize> {
        let found = self.dialog.cursor.find(row)?;
        row[..found.start()].trim().is_empty().then_some(found.end())
    }

    fn line(&self, row: &str) -> Line {
        let inner = self.side.remove_from(row);
        let cursor_end = self.cursor_end(&inner);
        let words = inner[cursor_end.unwrap_or(0)..].trim();
        let is_drawing = words.chars().all(|c| ('─'..='▟').contains(&c) || c == ' ')
            || (self.border.matches(row) && row.ends_with(['─', '▔']));
        let words = if is_drawing { "" } else { words };
        let frame =
            self.side.find(row).filter(|side| side.start() == 0).map_or(0, |side| side.as_str().width());
        let indent = frame + inner.trim_end().width().saturating_sub(words.width());
        Line { indent, words: words.into(), has_cursor: cursor_end.is_some(), is_wrapped: false }
    }

    fn lines(&self, rows: &[&str], top: usize) -> Vec<Line> {
        let edge = rows.iter().map(|row| row.width()).max().unwrap_or(0);
        let mut lines: Vec<_> = rows[top..].iter().map(|row| self.line(row)).collect();
        for at in 1..lines.len() {
            let (above, words) = (&lines[at - 1], self.dialog.masked.remove_from(&lines[at].words));
            let first_word = words.split(' ').next().unwrap_or_default();
            let needed = above.indent + above.words.width() + 1 + first_word.width();
            lines[at].is_wrapped = !above.words.is_empty() && needed + RIGHT_MARGIN > edge;
        }
        lines
    }

    /// Keeps the line breaks that wrapping did not make, since they part one command from the next.
    fn prose(&self, lines: &[Line]) -> String {
        let joined = lines.chunk_by(|_, next| next.is_wrapped).map(|lines| {
            let words = lines.iter().map(|line| self.dialog.masked.remove_from(&line.words));
            text::one_line(&words.collect::<Vec<_>>().join(" "))
        });
        joined.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

/// A list that counts from 1, with the cursor on one of its numbers.
fn numbered_options(lines: &[Line]) -> Option<Options> {
    let cursor = lines.iter().rposition(|line| line.has_cursor)?;
    let (selected, _) = lines[cursor].numbered()?;
    // The numbers are aligned at their right, so 10 begins a column before 9.
    let is_option =
        |line: &Line| line.numbered().is_some() && line.indent.abs_diff(lines[cursor].indent) <= 1;
    let start = (0..=cursor).rev().filter(|at| is_option(&lines[*at])).nth(selected.checked_sub(1)?)?;
    let (mut labels, mut end) = (Vec::new(), start);
    for at in (start..lines.len()).filter(|at| is_option(&lines[*at])) {
        let (_, first) = lines[at].numbered().filter(|(number, _)| *number == labels.len() + 1)?;
        let column = lines[at].indent + lines[at].words.width() - first.width();
        let under =
            || lines[at + 1..].iter().take_while(|line| line.indent >= column && !line.words.is_empty());
        // What follows a gap, or begins a line of its own, describes the option.
        labels.push(match first.split_once("  ") {
            Some((label, _)) => label.to_owned(),
            None => under()
                .take_while(|line| line.is_wrapped && line.indent <= column + 1)
                .fold(first.to_owned(), |label, line| unwrap(label, &line.words)),
        });
        end = at + 1 + under().count();
    }
    Some(Options { lines: start..end, labels, selected: selected - 1 })
}

/// The rows that line up with the cursor's.
fn plain_options(lines: &[Line]) -> Option<Options> {
    let cursor = lines.iter().rposition(|line| line.has_cursor)?;
    let is_aligned = |line: &&Line| line.indent == lines[cursor].indent && !line.words.is_empty();
    let start = cursor - lines[..cursor].iter().rev().take_while(is_aligned).count();
    let end = cursor + lines[cursor..].iter().take_while(is_aligned).count();
    // With no numbers, a wrapped label cannot be told from the next option.
    let is_clear = end > start + 1 && !lines[start + 1..end].iter().any(|line| line.is_wrapped);
    let labels = lines[start..end].iter().map(|line| line.words.clone()).collect();
    is_clear.then_some(Options { lines: start..end, labels, selected: cursor - start })
}

/// Joins a label to its next row. CLIs also break a word after a hyphen or a slash.
fn unwrap(label: String, next: &str) -> String {
    let is_inside_word = label.strip_suffix(['-', '/']).is_some_and(|rest| !rest.ends_with(' '));
    label + if is_inside_word { "" } else { " " } + next
}
