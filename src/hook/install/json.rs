//! Edits to JSON with comments that leave every other byte alone.
//!
//! [`Document::without`] is the exact inverse of [`Document::with`], if items go in the reverse of the
//! order in which they came. The parser's own editing tree is not: it tidies the space around an edit.

use anyhow::{Error, Result, anyhow};
use jsonc_parser::ast::Value;
use jsonc_parser::common::{Range, Ranged};
use jsonc_parser::tokens::{Token, TokenAndRange};
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};

const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub struct Document<'a> {
    text: &'a str,
    /// Missing if there is nothing but space and comments.
    pub root: Option<Value<'a>>,
    /// Comments included.
    tokens: Vec<TokenAndRange<'a>>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let collect = CollectOptions { comments: CommentCollectionStrategy::AsTokens, tokens: true };
        let parsed = jsonc_parser::parse_to_ast(text, &collect, &SYNTAX).map_err(|error| {
            let cause = error.kind().to_string();
            let (first, rest) = cause.split_at_checked(1).unwrap_or_default();
            mistake(text.as_bytes(), error.range().start, &(first.to_lowercase() + rest))
        })?;
        Ok(Self { text, root: parsed.value, tokens: parsed.tokens.unwrap_or_default() })
    }

    pub fn mistake(&self, at: &impl Ranged, cause: &str) -> Error {
        mistake(self.text.as_bytes(), at.start(), cause)
    }

    /// The text with one more item at the end of a list, or with a `key` at the end of an object.
    pub fn with(&self, container: &Value, key: Option<&str>, value: &impl Serialize) -> Result<String> {
        let last = match container {
            Value::Object(object) => object.properties.last().map(Ranged::range),
            _ => container.as_array().and_then(|list| list.elements.last()).map(Ranged::range),
        };
        let close = container.end() - 1;
        let newline = newline(self.text);
        let previous = self.before(close).next().expect("a container has an opening bracket");
        let at = previous.range.end;
        let outer = self.indent_at(container.start());
        let is_root = self.root.as_ref().is_some_and(|root| root.range() == container.range());
        let has_own_line = matches!(previous.token, Token::CommentLine(_))
            || match last {
                Some(last) => self.space_before(last.start).contains('\n'),
                None => is_root || self.root.as_ref().is_some_and(|root| root.text(self.text).contains('\n')),
            };
        let lead = match (has_own_line, last) {
            (true, Some(last)) => format!("{newline}{}", self.indent_at(last.start)),
            (true, None) => format!("{newline}{outer}{}", self.indent_step()),
            (false, Some(_)) => " ".into(),
            (false, None) => String::new(),
        };
        let value = match has_own_line {
            true => pretty(value, self.indent_step())?.replace('\n', &lead),
            false => serde_json::to_string(value)?,
        };
        let key = key.map(|key| format!("{}: ", serde_json::Value::from(key))).unwrap_or_default();
        let mut added = format!("{lead}{key}{value}");
        if has_own_line && is_opening(previous) {
            // The blank line lets `without` tell brackets that were already on separate lines from brackets
            // that this edit separated.
            added =
                if at == close { format!("{added}{newline}{outer}") } else { format!("{newline}{added}") };
        }
        let has_trailing_comma = comma(self.before(close)).is_some();
        let mut text = self.text.to_string();
        text.insert_str(at, &(added + if has_trailing_comma { "," } else { "" }));
        if let Some(last) = last.filter(|_| !has_trailing_comma) {
            text.insert(last.end, ',');
        }
        Ok(text)
    }

    /// The text without one item of a list or an object. Comments inside the item stay.
    pub fn without(&self, item: Range) -> String {
        let previous = self.before(item.start).next().expect("an item is in a container");
        let next = self.after(item.end).next().expect("an item is in a container");
        let comments: Vec<_> = self
            .after(item.start)
            .take_while(|it| it.range.end <= item.end)
            .filter(|it| is_comment(it))
            .collect();
        let lead = format!("{}{}", newline(self.text), self.indent_at(item.start));
        let kept: String = comments.iter().map(|it| format!("{lead}{}", it.range.text(self.text))).collect();

        let is_alone = is_opening(previous) && matches!(next.token, Token::CloseBrace | Token::CloseBracket);
        let closes_up =
            is_alone && kept.is_empty() && self.space_before(item.start).matches('\n').count() == 1;
        let mut head = self.text[..previous.range.end].to_string();
        let end = if closes_up { next.range.start } else { item.end };
        let mut tail = self.text[end..].to_string();
        match (comma(self.after(item.end)), comma(self.before(item.start))) {
            (Some(at), _) => _ = tail.remove(at - end),
            (None, Some(at)) => _ = head.remove(at),
            (None, None) => {}
        }
        // What followed on the item's line must not become part of a comment.
        let ends_in_comment = matches!(comments.last().unwrap_or(&previous).token, Token::CommentLine(_));
        let needs_break = ends_in_comment && !tail.starts_with(['\r', '\n']);
        [head.as_str(), &kept, if needs_break { &lead } else { "" }, &tail].concat()
    }

    pub fn replacing(&self, old: Range, value: &impl Serialize) -> Result<String> {
        Ok([&self.text[..old.start], &serde_json::to_string(value)?, &self.text[old.end..]].concat())
    }

    /// The tokens before `at`, nearest first.
    fn before(&self, at: usize) -> impl Iterator<Item = &TokenAndRange<'a>> {
        self.tokens[..self.tokens.partition_point(|token| token.range.end <= at)].iter().rev()
    }

    fn after(&self, at: usize) -> impl Iterator<Item = &TokenAndRange<'a>> {
        self.tokens[self.tokens.partition_point(|token| token.range.start < at)..].iter()
    }

    fn space_before(&self, at: usize) -> &str {
        &self.text[self.before(at).next().map_or(0, |token| token.range.end)..at]
    }

    fn indent_at(&self, at: usize) -> &str {
        let line = self.text[..at].rsplit('\n').next().unwrap_or_default();
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    fn indent_step(&self) -> &str {
        let first = self.root.as_ref().and_then(|root| root.as_object()?.properties.first());
        first.map(|first| self.indent_at(first.start())).filter(|step| !step.is_empty()).unwrap_or("  ")
    }
}

/// The line ending that a text uses.
pub fn newline(text: &str) -> &'static str {
    if text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r')) { "\r\n" } else { "\n" }
}

pub fn mistake(text: &[u8], at: usize, cause: &str) -> Error {
    anyhow!("line {}: {cause}", 1 + text.iter().take(at).filter(|byte| **byte == b'\n').count())
}

fn pretty(value: &impl Serialize, step: &str) -> Result<String> {
    let mut serializer =
        Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(step.as_bytes()));
    value.serialize(&mut serializer)?;
    Ok(String::from_utf8(serializer.into_inner())?)
}

/// The position of the first token that is not a comment, if that token is a comma.
fn comma<'a>(mut tokens: impl Iterator<Item = &'a TokenAndRange<'a>>) -> Option<usize> {
    tokens.find(|it| !is_comment(it)).filter(|it| it.token == Token::Comma).map(|it| it.range.start)
}

fn is_comment(it: &TokenAndRange) -> bool {
    matches!(it.token, Token::CommentLine(_) | Token::CommentBlock(_))
}

fn is_opening(it: &TokenAndRange) -> bool {
    matches!(it.token, Token::OpenBrace | Token::OpenBracket)
}
