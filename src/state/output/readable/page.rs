//! Tracks which rows of a screen have been emitted, as they move, change and leave.

use std::collections::VecDeque;
use std::mem;

/// How many rows may stay pinned above a conversation that scrolls.
const HEADER_ROWS: usize = 2;
/// How many emitted rows are recognised if they come back into view. Older ones are emitted again.
const REMEMBERED_ROWS: usize = 500;

#[derive(Default)]
pub struct Row {
    pub text: String,
    wrapped: bool,
    pub y: usize,
    /// A frame keeps no blank rows, only this mark on the row below them.
    after_gap: bool,
    pub emitted: bool,
    /// Calls of `settle` since the text last changed.
    age: u8,
    /// The symbols that this row began with earlier.
    past_symbols: Vec<char>,
}

impl Row {
    pub fn new(mut text: String, wrapped: bool) -> Self {
        if !wrapped {
            text.truncate(text.trim_end_matches(' ').len());
        }
        Self { text, wrapped, ..Self::default() }
    }

    pub fn write(&self, out: &mut String) {
        out.extend(self.after_gap.then_some('\n'));
        out.push_str(&self.text);
        out.extend((!self.wrapped).then_some('\n'));
    }

    /// The text without the borders, scroll bars and block art around it, which move on their own.
    fn words(&self) -> &str {
        self.text.trim_matches(|c: char| c.is_whitespace() || ('\u{2500}'..='\u{259f}').contains(&c))
    }

    /// Splits `✻ Thinking… (3s)` into `✻` and `Thinking…`.
    fn symbol_and_word(&self) -> Option<(char, Option<&str>)> {
        let mut characters = self.text.trim_start().chars();
        let symbol = characters.next().filter(|first| !first.is_alphanumeric())?;
        Some((symbol, characters.as_str().split_whitespace().next()))
    }

    /// Whether the row's leading symbol has come round again, which tells a spinner from a ticked checkbox.
    fn spins(&self) -> bool {
        self.symbol_and_word().is_some_and(|(symbol, _)| self.past_symbols.contains(&symbol))
    }

    /// Takes over from `old` if this is the same status row a moment later.
    fn succeeds(&mut self, old: &mut Self) -> bool {
        let (Some((was, old_word)), Some((is, word))) = (old.symbol_and_word(), self.symbol_and_word())
        else {
            return false;
        };
        if old.y != self.y || old_word != word || was == is && old.past_symbols.is_empty() {
            return false;
        }
        self.past_symbols = mem::take(&mut old.past_symbols);
        if was != is && !self.past_symbols.contains(&was) {
            self.past_symbols.push(was);
        }
        true
    }
}

/// The screen as it was last seen, and how much of it has been emitted.
#[derive(Default)]
pub struct Page {
    pub rows: VecDeque<Row>,
    pub cursor: usize,
    /// Whether the screen has been erased since `rows` was seen.
    pub cleared: bool,
    remembered: VecDeque<String>,
}

impl Page {
    /// Follows the main screen, where a row can move down but only scrolling takes it away.
    pub fn follow_main_screen(&mut self, mut rows: Vec<Row>) {
        let written = rows.iter().rposition(|row| !row.text.is_empty()).map_or(0, |last| last + 1);
        rows.truncate(written.max(self.cursor));
        for row in &mut rows {
            let same = self.rows.iter().position(|old| old.text == row.text);
            if let Some(old) = same.and_then(|index| self.rows.remove(index)) {
                row.emitted = old.emitted;
                row.age = old.age;
            }
        }
        self.rows = rows.into();
    }

    /// Follows the alternate screen. The first `scrolled` of `rows` are already off its top.
    pub fn follow_frame(&mut self, rows: Vec<Row>, scrolled: usize, out: &mut String) {
        let mut new = without_decoration(rows);
        if new.is_empty() {
            return;
        }
        let pairs = common_rows(self.rows.make_contiguous(), &new);
        let mut lost = vec![true; self.rows.len()];
        pairs.iter().for_each(|&(from, _)| lost[from] = false);
        for (old, lost) in self.rows.iter_mut().zip(&mut lost).filter(|(_, lost)| **lost) {
            *lost = !new.iter_mut().any(|row| row.succeeds(old));
        }

        // Rows lost from the top have scrolled away. Rows lost further down were status or dialogs,
        // unless most of the page went with them.
        let losses = lost.iter().filter(|&&lost| lost).count();
        let replaced = mem::take(&mut self.cleared) || losses > pairs.len().max(2);
        let moved = pairs.iter().copied().find(|&(from, to)| self.rows[from].y != new[to].y);
        let (gone, arrived) = match moved {
            _ if replaced || self.rows.is_empty() => (lost.len(), new.len()),
            Some((from, to)) if from > to && to <= HEADER_ROWS => (from, 0),
            Some((from, to)) if from < to && from <= HEADER_ROWS => (0, to),
            _ => (0, 0),
        };
        self.emit(lost[..gone].iter().rposition(|&lost| lost).map_or(0, |last| last + 1), out);

        for (from, to) in pairs {
            let old = &mut self.rows[from];
            let row = &mut new[to];
            row.emitted = old.emitted;
            row.age = old.age;
            row.past_symbols = mem::take(&mut old.past_symbols);
            row.after_gap |= to == 0 && old.after_gap;
        }
        // New text comes in at the bottom, so known text that comes in at the top is a second showing.
        let shown_again =
            |row: &&mut Row| row.emitted || self.remembered.iter().any(|known| known == row.words());
        new[..arrived].iter_mut().take_while(shown_again).for_each(|row| row.emitted = true);

        self.rows = new.into();
        let off_screen = self.rows.partition_point(|row| row.y < scrolled);
        self.emit(off_screen, out);
        self.rows.drain(..off_screen);
        self.rows.iter_mut().for_each(|row| row.y -= scrolled);
    }

    pub fn settle(&mut self, min_age: u8, out: &mut String) {
        let finished = |row: &&Row| row.y < self.cursor && (row.emitted || row.age >= min_age);
        let count = self.rows.iter().take_while(finished).count();
        self.emit(self.rows.range(..count).rposition(|row| !row.wrapped).map_or(0, |last| last + 1), out);
        self.rows.iter_mut().for_each(|row| row.age = row.age.saturating_add(1));
    }

    pub fn close(&mut self, out: &mut String) {
        if let Some(last) = self.rows.back_mut() {
            last.wrapped = false;
        }
        self.emit(self.rows.len(), out);
        self.rows.clear();
    }

    fn emit(&mut self, count: usize, out: &mut String) {
        for row in self.rows.range_mut(..count).filter(|row| !row.emitted && !row.spins()) {
            row.write(out);
            row.emitted = true;
            self.remembered.truncate(REMEMBERED_ROWS - 1);
            self.remembered.push_front(row.words().to_owned());
        }
    }
}

/// Drops the rows with no words, which would match anywhere.
fn without_decoration(mut rows: Vec<Row>) -> Vec<Row> {
    let mut gap = false;
    rows.retain_mut(|row| {
        let blank = row.words().is_empty();
        row.after_gap = mem::replace(&mut gap, blank);
        row.wrapped = false;
        row.text.truncate(row.text.trim_end().len());
        !blank
    });
    rows
}

/// The longest common subsequence, as pairs of indices. Where repeated rows leave a choice it
/// assumes that the text scrolled, since a row emitted twice is better than a row lost.
fn common_rows(old: &[Row], new: &[Row]) -> Vec<(usize, usize)> {
    let (old, new): (Vec<_>, Vec<_>) =
        (old.iter().map(Row::words).collect(), new.iter().map(Row::words).collect());
    let width = new.len() + 1;
    let mut longest = vec![0_u32; (old.len() + 1) * width];
    for (from, old) in old.iter().enumerate().rev() {
        for (to, new) in new.iter().enumerate().rev() {
            let at = from * width + to;
            longest[at] = if old == new {
                longest[at + width + 1] + 1
            } else {
                longest[at + width].max(longest[at + 1])
            };
        }
    }
    let mut from = 0;
    let mut to = 0;
    let mut pairs = Vec::new();
    while from < old.len() && to < new.len() {
        let at = from * width + to;
        if longest[at + width] == longest[at] {
            from += 1;
        } else if old[from] == new[to] {
            pairs.push((from, to));
            from += 1;
            to += 1;
        } else {
            to += 1;
        }
    }
    pairs
}
