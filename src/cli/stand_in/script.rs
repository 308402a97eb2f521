//! What a stand-in is told to do: steps separated by `;`, such as `say Hello; think 2s; crash`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::model::units::parse_length;

#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    /// `say TEXT`: output from the model.
    Say(String),
    /// `reply TEXT`: complete the turn with these words. The next prompt goes on with the steps that are left.
    Reply(String),
    /// `think [UNTIL]`: a turning spinner and nothing else.
    Think(Until),
    /// `hang`: a request on a real connection, which is never answered.
    Hang,
    /// `compact [UNTIL]`
    Compact(Until),
    /// `tool COMMAND`, for the shell.
    Tool(String),
    /// `ask QUESTION`: a dialog, which Enter approves.
    Ask(String),
    /// `hook EVENT [TOOL_USE_ID]`: one event by itself.
    Hook(String, String),
    /// `clear`: go on under a new session id.
    Clear,
    /// `error`: the turn ends on a transient API error.
    Error,
    /// `leak`: leave a listener behind, in a session of its own and with no environment.
    Leak,
    /// `deadlock`
    Deadlock,
    /// `crash`: die by KILL, as when memory runs out.
    Crash,
    /// `exit CODE`. With 0, the turn is completed first.
    Exit(u8),
}

/// When a wait ends, unless Esc ends it first.
#[derive(Clone, Serialize, Deserialize)]
pub enum Until {
    /// `2s`
    Passed(Duration),
    /// `until FILE`
    Exists(PathBuf),
    Interrupted,
}

impl Until {
    fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix("until ") {
            Some(file) => Some(Self::Exists(file.into())),
            None if text.is_empty() => Some(Self::Interrupted),
            None => parse_length(text).ok().map(Self::Passed),
        }
    }

    pub fn is_over(&self, began: Instant) -> bool {
        match self {
            Self::Passed(length) => began.elapsed() >= *length,
            Self::Exists(file) => file.exists(),
            Self::Interrupted => false,
        }
    }
}

/// The steps on a prompt's first line. Nothing if that is prose, as a nudge is.
pub fn parse(prompt: &str) -> Option<Vec<Step>> {
    prompt.lines().next()?.split(';').map(|text| step(text.trim())).collect()
}

fn step(text: &str) -> Option<Step> {
    Some(match first_word(text) {
        ("say", text) => Step::Say(text.into()),
        ("reply", text) => Step::Reply(text.into()),
        ("think", until) => Step::Think(Until::parse(until)?),
        ("hang", "") => Step::Hang,
        ("compact", until) => Step::Compact(Until::parse(until)?),
        ("tool", command) => Step::Tool(command.into()),
        ("ask", question) => Step::Ask(question.into()),
        ("hook", rest) => Step::Hook(first_word(rest).0.into(), first_word(rest).1.into()),
        ("clear", "") => Step::Clear,
        ("error", "") => Step::Error,
        ("leak", "") => Step::Leak,
        ("deadlock", "") => Step::Deadlock,
        ("crash", "") => Step::Crash,
        ("exit", code) => Step::Exit(code.parse().ok()?),
        _ => return None,
    })
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}
