//! Headings and nested lines, for a terminal or as Markdown. An agent's text is never read as markup.

use anstyle::Style;

use crate::cli::print::{BOLD, FAINT, PLAIN};
use crate::model::{Name, text};

#[derive(Default)]
pub struct Outline(Vec<Line>);

pub struct Line {
    level: Level,
    spans: Vec<Span>,
}

#[derive(Clone, Copy)]
pub enum Level {
    Title,
    Paragraph,
    Heading,
    Item(usize),
}

enum Span {
    Own(Style, String),
    /// Padded to this width in a terminal.
    Name(Name, usize),
    /// Words that an agent may have chosen.
    Quoted(String),
}

impl Line {
    pub fn say(&mut self, words: impl Into<String>) -> &mut Self {
        self.stress(PLAIN, words)
    }

    pub fn aside(&mut self, words: impl Into<String>) -> &mut Self {
        self.stress(FAINT, words)
    }

    pub fn stress(&mut self, style: Style, words: impl Into<String>) -> &mut Self {
        self.spans.push(Span::Own(style, words.into()));
        self
    }

    pub fn name(&mut self, name: &Name, width: usize) -> &mut Self {
        self.spans.push(Span::Name(name.clone(), width));
        self
    }

    /// At most `limit` characters, on one line.
    pub fn quote(&mut self, words: &str, limit: usize) -> &mut Self {
        self.exactly(&text::cut(&text::one_line(words), limit))
    }

    /// Something to be copied, such as a command or a path.
    pub fn exactly(&mut self, words: &str) -> &mut Self {
        self.spans.push(Span::Quoted(words.replace(char::is_control, "\u{fffd}")));
        self
    }
}

impl Outline {
    pub fn line(&mut self, level: Level) -> &mut Line {
        self.0.push_mut(Line { level, spans: Vec::new() })
    }

    pub fn text(&self) -> String {
        let span = |span: &Span| match span {
            Span::Own(style, words) => format!("{style}{words}{style:#}"),
            Span::Name(name, width) => format!("{BOLD}{:width$}{BOLD:#} ", name.as_str()),
            Span::Quoted(words) => words.clone(),
        };
        self.render(span, |level, line| match level {
            Level::Title => format!("{BOLD}{line}{BOLD:#}\n"),
            Level::Paragraph => format!("{line}\n"),
            Level::Heading => format!("\n{BOLD}{line}{BOLD:#}\n"),
            Level::Item(depth) => format!("{}{line}\n", "  ".repeat(depth + 1)),
        })
    }

    pub fn markdown(&self) -> String {
        let span = |span: &Span| match span {
            Span::Own(_, words) => words.clone(),
            Span::Name(name, _) => format!("**{}**", name.as_str().replace('_', "\\_")),
            Span::Quoted(words) => code_span(words),
        };
        self.render(span, |level, line| match level {
            Level::Title => format!("# {line}\n\n"),
            Level::Paragraph => format!("{line}\n"),
            Level::Heading => format!("\n## {line}\n\n"),
            Level::Item(depth) => format!("{}- {line}\n", "  ".repeat(depth)),
        })
    }

    fn render(&self, span: impl Fn(&Span) -> String, frame: impl Fn(Level, String) -> String) -> String {
        self.0.iter().map(|line| frame(line.level, line.spans.iter().map(&span).collect())).collect()
    }
}

/// Backslashes would stop markup, but not a forge's `@mentions` and bare links. A code span stops all.
fn code_span(words: &str) -> String {
    let longest = words.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    let gap = if longest > 0 { " " } else { "" };
    if words.is_empty() { String::new() } else { format!("{fence}{gap}{words}{gap}{fence}") }
}
