//! Where a dialog is on the screen, what it asks, and how it takes an answer.

use unicode_width::UnicodeWidthStr;

use super::options::{self, Line};
use super::rules::{DialogRules, Meaning};
use super::{Pattern, Rules};
use crate::model::{QuestionKind, Screen, text};
use crate::policy::{Dialog, Field, Form, Sight};

/// Goes before the words of both.
const STACKED: &str = "Two dialogs are open, and a key may reach both.";

/// No CLI wraps its text further than this from the right edge.
const RIGHT_MARGIN: usize = 4;

pub(super) struct DialogReader<'a> {
    rules: &'a DialogRules,
    side: &'a Pattern,
    border: &'a Pattern,
}

impl<'a> DialogReader<'a> {
    pub(super) fn new(rules: &'a Rules) -> Self {
        Self { rules: &rules.dialog, side: &rules.side, border: &rules.border }
    }

    /// The first row of the dialog, if the screen ends in one.
    pub(super) fn panel_top(&self, rows: &[&str]) -> usize {
        let has_cursor = |row: &&str| self.cursor_end(&self.side.remove_from(row)).is_some();
        let cursor = rows.iter().rposition(has_cursor);
        let is_top = |row: &&str| self.rules.top.or(self.border).matches(row);
        let framed = rows.iter().rev().take_while(|row| self.side.matches(row)).count();
        let after_gap = || {
            let is_text = |row: &str| row.contains(char::is_alphabetic) && !has_cursor(&row);
            let is_gap = |three: &[&str]| matches!(three, ["", "", next] if is_text(next));
            rows.windows(3).rposition(is_gap).map_or(0, |gap| gap + 2)
        };
        // A border may also part the last options from the rest.
        let above_options = cursor.filter(|at| self.is_numbered(rows[*at]));
        let first_option = above_options.and_then(|at| {
            let mut in_same_frame =
                (0..=at).rev().take_while(|row| self.side.matches(rows[*row]) == self.side.matches(rows[at]));
            in_same_frame.find(|at| self.line(rows[*at]).numbered().is_some_and(|(number, _)| number == 1))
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
        let hides_rows = rows[top..].iter().any(|row| self.rules.hidden_rows.matches(row));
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
        let mut lines = self.lines(rows, top);
        let shaded = self.rules.by_colour.then(|| mark_shaded_option(&mut lines, screen, top)).flatten();
        let is_scrolling = lines.iter().any(|line| self.rules.scrolls.matches(&line.words));
        let is_last_row = |line: &Line| self.rules.last_row.matches(&line.words);
        let options = options::numbered(&lines, is_scrolling, is_last_row)
            .or_else(|| options::buttons(&lines, &self.rules.buttons, |at| screen.shaded_in(top + at)))
            .or_else(|| {
                options::plain(&lines)
                    .filter(|it| self.rules.unnumbered.matches(&self.prose(&lines[..it.lines.start])))
            });
        let Some(options) = options else { return self.read_without_options(screen, &lines, top) };
        let question = self.prose(&lines[..options.lines.start]);
        let clean = |words: &String| text::one_line(&self.rules.masked.remove_from(words));
        let labels: Vec<_> = options.labels.iter().map(clean).collect();
        let kind = self.question_kind(&format!("{question} {}", labels.join(" ")));
        // Only a question's boxes are known to be harmless to tick.
        if options.ticked.is_some() && kind != QuestionKind::Question {
            return self.plain_dialog(&self.prose(&lines));
        }
        let ways = self.rules.way_on.iter().filter(|_| kind == QuestionKind::Limit);
        let way_on = ways.filter_map(|way| labels.iter().position(|label| way.matches(label))).next();
        // A border may carry a notice that comes and goes. A question's field may be below its options.
        let end = if kind == QuestionKind::Question { lines.len() } else { options.lines.end };
        let mut rows = screen.excerpt(top..top + end);
        rows.retain(|(at, _)| !lines[at - top].words.is_empty());
        let text_option = labels.iter().position(|label| self.rules.text_option.matches(label));
        let field = if self.rules.text_opens { Field::BehindOption } else { Field::InOption };
        let descriptions: Vec<_> = options.descriptions.iter().map(clean).collect();
        let button = top + options.lines.start;
        let form = Form {
            descriptions: if descriptions.iter().all(String::is_empty) { Vec::new() } else { descriptions },
            ticked: options.ticked,
            field: (text_option.is_some() || is_scrolling).then_some(field),
            text_option,
            has_last_row: self.rules.last_row.is_given(),
            is_on_last_row: options.selected.is_none(),
            is_across: options.is_across,
            is_scrolling,
            shaded: shaded.or(options.is_across.then(|| (button, screen.shaded_in(button).into()))),
        };
        let sight = self.sight(kind, &question);
        Dialog {
            kind,
            text: question,
            sight,
            options: labels,
            selected: options.selected,
            way_on,
            rows,
            form,
        }
    }

    /// A question may have only a field, or only the answers so far and a key that submits them.
    fn read_without_options(&self, screen: &Screen, lines: &[Line], top: usize) -> Dialog {
        let mut dialog = self.plain_dialog(&self.prose(lines));
        if dialog.kind == QuestionKind::Question {
            dialog.rows = screen.excerpt(top..top + lines.len());
            if let Some(field) = lines.iter().position(|line| self.rules.field.matches(&line.words)) {
                dialog.text = self.prose(&lines[..field]);
                dialog.form.field = Some(Field::Open);
            } else if let Some(keys) = lines.iter().position(|line| self.rules.confirm.matches(&line.words)) {
                dialog.text = self.prose(&lines[..keys]);
                dialog.options = vec!["Submit answers".into()];
                dialog.selected = Some(0);
            }
        }
        dialog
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
            form: Form::default(),
        }
    }

    fn sight(&self, kind: QuestionKind, question: &str) -> Sight {
        match kind == QuestionKind::Permission && !self.rules.without_request.matches(question) {
            true => Sight::Partial,
            false => Sight::Whole,
        }
    }

    pub(super) fn is_numbered(&self, row: &str) -> bool {
        self.line(row).numbered().is_some()
    }

    fn question_kind(&self, words: &str) -> QuestionKind {
        Meaning::of(&text::one_line(words), &self.rules.kinds).unwrap_or(QuestionKind::Other)
    }

    fn cursor_end(&self, row: &str) -> Option<usize> {
        let found = self.rules.cursor.find(row)?;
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
            let (above, words) = (&lines[at - 1], self.rules.masked.remove_from(&lines[at].words));
            let first_word = words.split(' ').next().unwrap_or_default();
            let needed = above.indent + above.words.width() + 1 + first_word.width();
            lines[at].is_wrapped = !above.words.is_empty() && needed + RIGHT_MARGIN > edge;
        }
        lines
    }

    /// Keeps the line breaks that wrapping did not make, since they part one command from the next.
    fn prose(&self, lines: &[Line]) -> String {
        let joined = lines.chunk_by(|_, next| next.is_wrapped).map(|lines| {
            let words = lines.iter().map(|line| self.rules.masked.remove_from(&line.words));
            text::one_line(&words.collect::<Vec<_>>().join(" "))
        });
        joined.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

/// Gives the cursor to the one numbered option whose background differs, and returns its row and shaded text.
fn mark_shaded_option(lines: &mut [Line], screen: &Screen, top: usize) -> Option<(usize, String)> {
    let is_shaded = |at: &usize| {
        lines[*at]
            .numbered()
            .is_some_and(|(number, _)| screen.shaded_in(top + at).contains(&format!("{number}.")))
    };
    let [at] = (0..lines.len()).filter(is_shaded).collect::<Vec<_>>()[..] else { return None };
    lines[at].has_cursor = true;
    Some((top + at, screen.shaded_in(top + at).into()))
}
