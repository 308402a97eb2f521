//! A screen, as a kind's rules read it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Failure, Stated};
use crate::model::{QuestionKind, ToolRequest};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub scene: Scene,
    /// The name of the rule that matched.
    pub rule: Option<String>,
    pub dialog: Option<Dialog>,
    /// With a dialog: the calls that the CLI's transcript shows to be waiting.
    pub transcribed: Vec<ToolRequest>,
    pub input: Option<InputBox>,
    /// The box is in vim's insert mode, which the interrupt key only leaves.
    pub is_inserting: bool,
    /// The box holds text that Enter would send whole only in vim's insert mode.
    pub needs_insert: bool,
    pub failure: Option<Failure>,
    /// The CLI says that it will go on by itself once its usage limit resets. Any key cancels that.
    pub goes_on_by_itself: bool,
    /// The CLI is waiting for a hook, which may be a user's and may take long.
    pub runs_hook: bool,
    pub is_compacting: bool,
    /// What a busy CLI is at, if its screen tells.
    pub work: Option<Work>,
    pub goal: Option<Goal>,
    /// The footer's words for what runs in the background, and will wake the agent when it ends.
    pub waits_for: Option<String>,
    /// A countdown to the CLI's own retry.
    pub retry_in: Option<Duration>,
    /// A digest of the model's latest output, with spinners, timers and tips masked.
    pub output: Option<u64>,
    /// What the screen shows of the settings that a restart keeps.
    pub settings: Stated,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// A request to the model.
    Request,
    /// A call that has no result yet.
    Tool(String),
}

/// A goal, towards which the CLI begins turn after turn by itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    Pursued,
    /// An interrupt or an error has stopped it, and this prompt takes it up again.
    Stopped(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scene {
    Busy,
    Idle,
    Dialog,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dialog {
    pub kind: QuestionKind,
    /// The dialog's question, with the command or file in question.
    pub text: String,
    pub sight: Sight,
    /// The labels of what can be chosen, without numbers or key hints. Empty if they cannot be read.
    pub options: Vec<String>,
    pub selected: Option<usize>,
    /// At a usage limit: the option that neither costs money nor changes the model, for after the reset.
    pub way_on: Option<usize>,
    /// Its rows by their place on the screen, less any that change by themselves.
    pub rows: Vec<(usize, String)>,
    pub form: Form,
}

/// What a dialog has beyond a plain list of options.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Form {
    /// One for each option, or none at all.
    pub descriptions: Vec<String>,
    /// The places of the ticked options, if several may be chosen.
    pub ticked: Option<Vec<usize>>,
    pub field: Option<Field>,
    /// The place of the option that stands for the field.
    pub text_option: Option<usize>,
    /// The list of options ends with a row that submits them. The cursor is on that row.
    pub has_last_row: bool,
    pub is_on_last_row: bool,
    /// The options stand side by side.
    pub is_across: bool,
    /// The list scrolls. The options above it have empty labels, and those below it are missing.
    pub is_scrolling: bool,
    /// The row and the text of the selection, if only colour shows it.
    pub shaded: Option<(usize, String)>,
}

/// Where a person's own words go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    /// It takes text now.
    Open,
    /// It takes text once the cursor is on its option.
    InOption,
    /// Enter at its option opens it.
    BehindOption,
}

/// How much of what a dialog is about can be learnt from the screen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sight {
    Whole,
    /// Rows are hidden, or it is about a tool call, which no screen shows exactly.
    Partial,
    /// Another dialog is open above it, and a key may reach both.
    Stacked,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InputBox {
    /// Its rows by their place on the screen, borders included.
    pub rows: Vec<(usize, String)>,
    /// A digest of the text in the box, if there is any.
    pub draft: Option<u64>,
}
