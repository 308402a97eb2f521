//! Reading a screen by a kind's rules.
//!
//! Only the live part counts: the input box, what is below it and the last block above it, or the
//! dialog that has taken the box's place. Whatever fits no rule is unknown and has no input box.

mod dialog;
mod layout;
mod options;
mod pattern;
mod rules;

use self::dialog::DialogReader;
use self::layout::Conversation;
pub use self::pattern::Pattern;
pub use self::rules::Rules;
use self::rules::{Meaning, Region, Rule};
use super::reset;
use crate::model::{QuestionKind, Screen, text, units};
use crate::policy::{Dialog, Failure, FailureKind, Goal, InputBox, Reading, Scene, Work};

const BOTTOM_ROWS: usize = 8;

/// Enough of the latest output to tell new from old, and little enough to fit any screen.
const OUTPUT_TAIL: usize = 120;

/// Long enough to keep the reset time, which comes last.
const LONGEST_MESSAGE: usize = 600;

impl Rules {
    /// What an error's text means, if any rule says.
    pub fn classify(&self, message: &str) -> Option<FailureKind> {
        // Words that no rule knows may be a prompt or a tool's, so a time in them proves nothing.
        Meaning::of(&text::one_line(message), &self.failures).map(|kind| reset::limit_or(kind, message))
    }

    /// The error whose end a screen has shown, if that is the end of `whole` too.
    pub fn complete_failure(&self, shown: &Failure, whole: &str) -> Option<Failure> {
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        let is_same =
            squeezed(whole).ends_with(&squeezed(&shown.message)) || self.error_note.matches(&shown.message);
        is_same.then(|| failure_of(self.classify(whole).unwrap_or(shown.kind), whole))
    }

    pub fn read(&self, screen: &Screen) -> Reading {
        let rows = self.main_rows(screen);
        let Some(input) = self.find_input(&rows, &screen.filled) else {
            return self.read_without_box(screen, self.without_box_end(&rows));
        };
        let mut above = self.conversation(&rows[..input.rows.start]);
        above.status.extend(self.border_status.capture(rows[input.rows.start]).map(String::from));
        let footer = self.join(&rows[input.rows.end..]);
        let whole = rows.join("\n");
        let (status, last_block) = (|| above.status.iter(), above.blocks.last());
        let matched = self.first_rule(|region| match region {
            Region::Footer => vec![&footer],
            Region::Status => status().collect(),
            Region::LastBlock => last_block.into_iter().collect(),
            Region::Live => status().chain(last_block).chain([&footer]).collect(),
            Region::Screen => vec![&whole],
            Region::Bottom | Region::Panel => Vec::new(),
        });
        let draft = self.draft(screen, &rows, &input);
        let may_be_writing = above.status.is_empty() && last_block.is_some_and(|it| self.output.matches(it));
        let hides_work = self.cut_footer.is_given() && (draft.is_some() || self.cut_footer.matches(&footer));
        let (scene, name) = match (matched, draft) {
            (Some((rule, words)), _) if rule.scene == Scene::Dialog => {
                return dialog_reading(
                    rule,
                    DialogReader::new(self).plain_dialog(&text::one_line(words)),
                    None,
                );
            }
            (Some((rule, _)), _) if rule.scene == Scene::Unknown => {
                return Reading { rule: Some(rule.name().into()), ..Reading::default() };
            }
            (Some((rule, _)), _) => (rule.scene, rule.name()),
            (None, _) if may_be_writing && hides_work => (Scene::Unknown, "cut footer"),
            (None, Some(_)) => (Scene::Idle, "draft"),
            (None, None) => (Scene::Idle, "empty input box"),
        };
        let is_inserting = rows[input.rows.start..].iter().any(|row| self.insert_mode.matches(row));
        let needs_insert = self.needs_insert.matches(&self.join(&rows[input.rows.start..]));
        // A key is pressed only while these rows are as they were, which a spinner never is.
        let steady = input.rows.start + usize::from(self.border_status.is_given())..input.rows.end;
        let input = InputBox { rows: screen.excerpt(steady), draft };
        let stopped_goal = self.stopped_goal.capture(&footer).map(|command| Goal::Stopped(command.into()));
        let goal = stopped_goal.or(self.goal.matches(&footer).then_some(Goal::Pursued));
        Reading {
            rule: Some(name.into()),
            input: Some(input),
            goal,
            waits_for: self.waiting.capture(&footer).map(String::from),
            is_inserting,
            needs_insert,
            ..self.read_turn(scene, &above, &footer)
        }
    }

    fn read_without_box(&self, screen: &Screen, rows: &[&str]) -> Reading {
        let dialogs = DialogReader::new(self);
        let top = dialogs.panel_top(rows);
        let (whole, panel) = (rows.join("\n"), rows[top..].join("\n"));
        let bottom = self.join(&rows[top.max(rows.len().saturating_sub(BOTTOM_ROWS))..]);
        let matched = self.first_rule(|region| match region {
            Region::Bottom | Region::Live => vec![&bottom],
            Region::Panel => vec![&panel],
            Region::Screen => vec![&whole],
            Region::Footer | Region::Status | Region::LastBlock => Vec::new(),
        });
        match matched {
            None => Reading::default(),
            Some((rule, words)) if rule.scene == Scene::Dialog => {
                let dialog = match rule.region {
                    Region::Screen => dialogs.plain_dialog(&text::one_line(words)),
                    _ => dialogs.read_panel(screen, rows, top),
                };
                dialog_reading(rule, dialog, self.failure(&self.conversation(&rows[..top])))
            }
            Some((rule, _)) => Reading {
                rule: Some(rule.name().into()),
                ..self.read_turn(rule.scene, &self.conversation(rows), "")
            },
        }
    }

    /// The first rule that matches one of its region's texts, and what it captured.
    fn first_rule<'a>(&self, texts: impl Fn(Region) -> Vec<&'a String>) -> Option<(&Rule, &'a str)> {
        self.rules.iter().find_map(|rule| {
            Some((rule, texts(rule.region).into_iter().find_map(|text| rule.pattern.capture(text))?))
        })
    }

    /// How the turn is going, or how it ended.
    fn read_turn(&self, scene: Scene, above: &Conversation, footer: &str) -> Reading {
        if scene == Scene::Busy {
            // Where no pattern tells a status block, the spinner is the last block.
            let spinner = above.blocks.last().filter(|_| !self.status.is_given());
            let live = || above.status.iter().chain(spinner).map(String::as_str).chain([footer]);
            let wait = live().find_map(|text| self.retry.capture(text));
            return Reading {
                scene,
                runs_hook: live().any(|text| self.hook.matches(text)),
                is_compacting: live().any(|text| self.compacting.matches(text)),
                work: self.work(above),
                retry_in: wait.and_then(|wait| units::parse_length(wait).ok()),
                output: Some(self.digest_output(above, live().find_map(|text| self.tokens.capture(text)))),
                ..Reading::default()
            };
        }
        let failure = self.failure(above);
        let promise = self.goes_on.capture(footer).map(|words| failure_of(FailureKind::Limit, words));
        Reading {
            scene,
            goes_on_by_itself: promise.is_some()
                || failure.as_ref().is_some_and(|failure| self.goes_on.matches(&failure.message)),
            failure: failure.filter(|it| promise.is_none() || it.kind == FailureKind::Limit).or(promise),
            output: Some(self.digest_output(above, None)),
            ..Reading::default()
        }
    }

    /// Nothing is concluded from signs of both, or from a call further up, which may as well be the model's prose.
    fn work(&self, above: &Conversation) -> Option<Work> {
        let live = || above.blocks.last().into_iter().chain(&above.status);
        if !live().any(|block| self.request.matches(block)) {
            let what = live().find_map(|block| self.tool.capture(block))?;
            return Some(Work::Tool(text::cut(&text::one_line(what), LONGEST_MESSAGE)));
        }
        let shows_tool = above.blocks.iter().chain(&above.status).any(|block| self.tool.matches(block));
        // Prompts that a person adds to the turn may have pushed a call off the screen.
        let shows_output =
            above.blocks.iter().skip(usize::from(above.is_top_cut)).any(|block| self.output.matches(block));
        let is_stated = above.status.iter().any(|status| self.request.matches(status));
        (!shows_tool && (shows_output || is_stated)).then_some(Work::Request)
    }

    fn failure(&self, above: &Conversation) -> Option<Failure> {
        // A tall error loses its beginning on a small screen, and only the note below it tells what it was.
        let note = self.error_note(above);
        let last = above.blocks.last();
        let warnings = above.status.iter().filter(|_| note.is_some());
        let whole = last.into_iter().chain(warnings).find_map(|block| self.error.capture(block));
        let message = whole.or(note.and(last.or(note)).map(|it| it.trim()));
        let message = message.filter(|it| !self.not_error.matches(it))?;
        let otherwise = || self.other_errors.map(|kind| reset::limit_or(kind, message));
        Some(failure_of(self.classify(message).or_else(otherwise)?, message))
    }

    fn error_note<'a>(&self, above: &'a Conversation) -> Option<&'a String> {
        above.status.iter().find(|status| self.error_note.matches(status))
    }

    /// Takes only the latest run of output, which stays put when earlier ones scroll away, and only its
    /// letters and digits, which are the same at any width.
    fn digest_output(&self, above: &Conversation, tokens: Option<&str>) -> u64 {
        let is_output = |block: &&String| self.output.matches(block);
        // The rest of a prompt or an error that is scrolling away must not pass for new output.
        let may_be_output = above.blocks.len() < 2 && self.error_note(above).is_none();
        let blocks = above.blocks.get(usize::from(above.is_top_cut && !may_be_output)..).unwrap_or_default();
        let latest = blocks.iter().rev().skip_while(|block| !is_output(block)).take_while(is_output);
        let backwards =
            latest.flat_map(|block| self.masked.remove_from(block).chars().rev().collect::<Vec<_>>());
        let tail = backwards.filter(|c| c.is_alphanumeric()).take(OUTPUT_TAIL);
        text::digest(tail.chain(tokens.unwrap_or_default().chars()).collect::<String>())
    }
}

/// A menu at a usage limit may leave the reset time to the error above it.
fn dialog_reading(rule: &Rule, dialog: Dialog, error_above: Option<Failure>) -> Reading {
    let failure = (dialog.kind == QuestionKind::Limit).then(|| {
        let limit_above = error_above.filter(|failure| failure.kind == FailureKind::Limit);
        limit_above.unwrap_or_else(|| failure_of(FailureKind::Limit, &dialog.text))
    });
    let rule = Some(rule.name().into());
    Reading { scene: Scene::Dialog, rule, dialog: Some(dialog), failure, ..Reading::default() }
}

fn failure_of(kind: FailureKind, message: &str) -> Failure {
    Failure::new(kind, text::cut(&text::one_line(message), LONGEST_MESSAGE))
}
