//! Reading a screen by a kind's rules.
//!
//! Only the live part counts: the input box, what is below it, and the last block above it. A block
//! is a row that begins in the first column, with the indented rows that follow.

use regex_lite::Regex;
use serde::{Deserialize, Deserializer};

use crate::model::{QuestionKind, Screen, text, units};
use crate::policy::{Dialog, Failure, FailureKind, InputBox, Reading, Scene};

/// A box with more than this below it has scrolled away, and takes no input.
const MOST_FOOTER_ROWS: usize = 14;

/// Enough of the latest output to tell new from old, and little enough to fit any screen.
const OUTPUT_TAIL: usize = 160;

pub struct Pattern(Regex);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Regex::new(&String::deserialize(from)?).map(Self).map_err(serde::de::Error::custom)
    }
}

impl Pattern {
    fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    /// The first group that took part in a match.
    fn capture<'a>(&self, text: &'a str) -> Option<&'a str> {
        Some(self.0.captures(text)?.iter().skip(1).flatten().next()?.as_str())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    border: Pattern,
    prompt: Pattern,
    hint: Pattern,
    output: Pattern,
    masked: Pattern,
    tokens: Pattern,
    retry: Pattern,
    error: Pattern,
    rules: Vec<Rule>,
    failures: Vec<FailureRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    name: String,
    region: Region,
    pattern: Pattern,
    scene: Scene,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Region {
    /// What is below the input box.
    Footer,
    /// The last block above it.
    LastBlock,
    /// The last rows of a screen that has no input box.
    Bottom,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FailureRule {
    pattern: Pattern,
    kind: FailureKind,
}

impl Rules {
    pub fn classify(&self, message: &str) -> Option<FailureKind> {
        self.failures.iter().find(|rule| rule.pattern.matches(message)).map(|rule| rule.kind)
    }

    pub fn read(&self, screen: &Screen) -> Reading {
        let rows =
            &screen.rows[..screen.rows.iter().rposition(|row| !row.is_empty()).map_or(0, |last| last + 1)];
        let Some((top, bottom)) = self.find_box(rows) else { return self.read_without_box(rows) };
        // An indented row just above the box is a notice that comes and goes.
        let above = &rows[..top - usize::from(top > 0 && rows[top - 1].starts_with(' '))];
        let blocks: Vec<_> = above.chunk_by(|_, next| next.is_empty() || next.starts_with(' ')).collect();
        let (last_block, footer) =
            (blocks.last().map_or_else(String::new, |it| join(it)), join(&rows[bottom + 1..]));
        let rule = self.rules.iter().find(|rule| match rule.region {
            Region::Footer => rule.pattern.matches(&footer),
            Region::LastBlock => rule.pattern.matches(&last_block),
            Region::Bottom => false,
        });
        let draft = self.draft(screen, top + 1..bottom);
        let (scene, name) = match (rule, draft) {
            (Some(rule), _) => (rule.scene, rule.name.as_str()),
            // A draft hides the footer that would say whether it is busy.
            (None, Some(_)) => (Scene::Unknown, "draft"),
            (None, None) => (Scene::Idle, "empty input box"),
        };
        let failure = self
            .error
            .capture(&last_block)
            .filter(|_| scene != Scene::Busy)
            .and_then(|message| Some(Failure::new(self.classify(message)?, text::cut(message, 300))));
        let status = if scene == Scene::Busy { last_block.as_str() } else { "" };
        Reading {
            scene,
            rule: Some(name.into()),
            dialog: None,
            goes_on_by_itself: false,
            input: (scene != Scene::Dialog)
                .then(|| InputBox { rows: screen.excerpt(top..bottom + 1), draft }),
            failure,
            retry_in: self.retry.capture(status).and_then(|wait| units::parse_length(wait).ok()),
            output: Some(self.digest_output(&blocks, self.tokens.capture(status))),
        }
    }

    fn read_without_box(&self, rows: &[String]) -> Reading {
        let panel =
            &rows[rows.iter().rposition(|row| self.border.matches(row)).map_or(0, |border| border + 1)..];
        let bottom = join(&panel[panel.len().saturating_sub(8)..]);
        let rule = self
            .rules
            .iter()
            .find(|rule| matches!(rule.region, Region::Bottom) && rule.pattern.matches(&bottom));
        let Some(rule) = rule else { return Reading::default() };
        let lines = || panel.iter().map(|row| row.trim()).filter(|row| row.contains(char::is_alphanumeric));
        let question = lines().rfind(|row| row.ends_with('?')).or_else(|| lines().next());
        Reading {
            scene: rule.scene,
            rule: Some(rule.name.clone()),
            dialog: question.filter(|_| rule.scene == Scene::Dialog).map(|question| Dialog {
                kind: QuestionKind::Other,
                text: text::cut(question, 300),
                options: Vec::new(),
                selected: None,
                way_on: None,
                rows: Vec::new(),
            }),
            ..Reading::default()
        }
    }

    /// The rows of the two borders around the prompt, which are the last two on the screen.
    fn find_box(&self, rows: &[String]) -> Option<(usize, usize)> {
        let last_border = |rows: &[String]| rows.iter().rposition(|row| self.border.matches(row));
        let bottom = last_border(rows).filter(|bottom| rows.len() - bottom <= MOST_FOOTER_ROWS)?;
        let top = last_border(&rows[..bottom])?;
        self.prompt.matches(&rows[top + 1]).then_some((top, bottom))
    }

    fn draft(&self, screen: &Screen, rows: std::ops::Range<usize>) -> Option<u64> {
        let solid: Vec<_> = rows.map(|index| screen.solid_row(index)).collect();
        let typed = text::one_line(&self.prompt.0.replace(&solid.join(" "), ""));
        (!typed.is_empty() && !self.hint.matches(&typed)).then(|| text::digest(typed))
    }

    /// Leaves out all white space, so that another width gives the same digest.
    fn digest_output(&self, blocks: &[&[String]], tokens: Option<&str>) -> u64 {
        let output: String =
            blocks.iter().filter(|block| self.output.matches(&block[0])).map(|it| join(it)).collect();
        let output = self.masked.0.replace_all(&output, "");
        let tail = output.chars().rev().filter(|c| !c.is_whitespace()).take(OUTPUT_TAIL);
        text::digest(tail.chain(tokens.unwrap_or_default().chars()).collect::<String>())
    }
}

fn join(rows: &[String]) -> String {
    text::one_line(&rows.join(" "))
}
