//! The `[screen]` table of a kind. `docs/reference/rules.md` explains each key.

use serde::Deserialize;

use super::pattern::Pattern;
use crate::model::QuestionKind;
use crate::policy::{FailureKind, Scene};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    // The input box.
    pub(super) prompt: Pattern,
    pub(super) border: Pattern,
    pub(super) border_below: Pattern,
    pub(super) header_rows: usize,
    pub(super) footer_rows: Option<usize>,
    pub(super) caption: Pattern,
    pub(super) bar: Pattern,
    pub(super) footer: Pattern,
    pub(super) hint: Pattern,
    pub(super) insert_mode: Pattern,
    pub(super) needs_insert: Pattern,
    pub(super) cut_footer: Pattern,

    // What is drawn around the text.
    pub(super) side: Pattern,
    pub(super) sidebar: Pattern,
    pub(super) scrollbar: Pattern,
    pub(super) header: Pattern,
    pub(super) notice: Pattern,

    // The conversation.
    pub(super) block: Pattern,
    pub(super) status: Pattern,
    pub(super) border_status: Pattern,
    pub(super) output: Pattern,
    pub(super) masked: Pattern,
    pub(super) tokens: Pattern,
    pub(super) retry: Pattern,
    pub(super) tool: Pattern,
    pub(super) request: Pattern,
    pub(super) hook: Pattern,
    pub(super) compacting: Pattern,
    pub(super) waiting: Pattern,
    pub(super) goal: Pattern,
    pub(super) stopped_goal: Pattern,

    pub(super) error: Pattern,
    pub(super) error_note: Pattern,
    pub(super) not_error: Pattern,
    pub(super) failures: Vec<Meaning<FailureKind>>,
    pub(super) other_errors: Option<FailureKind>,
    pub(super) goes_on: Pattern,

    pub(super) rules: Vec<Rule>,
    pub(super) dialog: DialogRules,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct DialogRules {
    pub top: Pattern,
    pub cursor: Pattern,
    pub unnumbered: Pattern,
    pub hidden_rows: Pattern,
    pub without_request: Pattern,
    pub masked: Pattern,
    pub kinds: Vec<Meaning<QuestionKind>>,
    pub way_on: Vec<Pattern>,
    pub by_colour: bool,
    pub buttons: Pattern,
    pub text_option: Pattern,
    pub text_opens: bool,
    pub field: Pattern,
    pub last_row: Pattern,
    pub confirm: Pattern,
    pub scrolls: Pattern,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    name: Option<String>,
    #[serde(default)]
    pub region: Region,
    pub pattern: Pattern,
    pub scene: Scene,
}

impl Rule {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(self.pattern.source())
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Region {
    /// What is below the input box.
    Footer,
    /// Each of the status blocks right above it.
    Status,
    /// The last block above those.
    LastBlock,
    /// The last rows of a screen that has no input box.
    Bottom,
    /// Any of the above.
    #[default]
    Live,
    /// The rows of a screen that has no input box, from where a dialog would begin.
    Panel,
    /// Every row, for what is drawn over the rest.
    Screen,
}

/// What a text means if it matches.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Meaning<Kind> {
    pattern: Pattern,
    kind: Kind,
}

impl<Kind: Copy> Meaning<Kind> {
    pub fn of(text: &str, meanings: &[Self]) -> Option<Kind> {
        meanings.iter().find(|it| it.pattern.matches(text)).map(|it| it.kind)
    }
}
