//! How far a run has got in starting: whether it is ready, and whether it has taken its first prompt.

use std::time::Duration;

use super::turns::SETTLE;
use crate::policy::definition::Definition;
use crate::policy::record::stored_as;
use crate::policy::{Moment, Opening};

/// How long a CLI that is up may take to pick up the prompt on its command line.
const PROMPT_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct Startup {
    readiness: Readiness,
    first_prompt: FirstPrompt,
    /// A hook or the input box has shown that the conversation is open.
    has_opened: bool,
    is_resumed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Readiness {
    Silent,
    /// The run has shown a faint sign of life.
    Stirring {
        since: Moment,
    },
    Ready,
}

#[derive(Clone, Debug, PartialEq)]
enum FirstPrompt {
    /// There was none, or the CLI has taken it.
    None,
    OnCommandLine,
    /// The CLI cannot be resumed with a prompt, so sheepdog has to type this one.
    ToType(String),
    /// The same past `start_timeout`, when the run no longer counts as starting.
    Overdue(String),
}

stored_as!(struct Startup => Startup { readiness, first_prompt, has_opened, is_resumed });
stored_as!(enum Readiness => Readiness { Silent, Stirring { since }, Ready });
stored_as!(enum FirstPrompt => FirstPrompt { None, OnCommandLine, ToType(prompt), Overdue(prompt) });

impl Startup {
    /// Takes the prompt out of the opening if it has to be typed.
    pub fn of_launch(opening: &mut Opening, is_prompted: bool, definition: &Definition) -> Self {
        let must_type = definition.traits().resumes_unprompted && definition.has_input_box();
        let first_prompt = match opening {
            Opening::Resume { prompt, .. } if must_type => {
                prompt.take().map_or(FirstPrompt::None, FirstPrompt::ToType)
            }
            _ if is_prompted && definition.traits().starts_unprompted => {
                opening.prompt(definition.first_prompt()).map_or(FirstPrompt::None, FirstPrompt::ToType)
            }
            _ if is_prompted => FirstPrompt::OnCommandLine,
            _ => FirstPrompt::None,
        };
        let is_resumed = matches!(opening, Opening::Resume { .. });
        Self { readiness: Readiness::Silent, first_prompt, has_opened: false, is_resumed }
    }

    /// A run that sheepdog found going is long past starting, whatever it shows.
    pub fn of_joined_run() -> Self {
        Self {
            readiness: Readiness::Ready,
            first_prompt: FirstPrompt::None,
            has_opened: true,
            is_resumed: false,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.readiness == Readiness::Ready
    }

    pub fn has_opened(&self) -> bool {
        self.has_opened
    }

    pub fn is_resumed(&self) -> bool {
        self.is_resumed
    }

    pub fn prompt_to_type(&self) -> Option<&str> {
        match &self.first_prompt {
            FirstPrompt::ToType(prompt) | FirstPrompt::Overdue(prompt) => Some(prompt),
            FirstPrompt::None | FirstPrompt::OnCommandLine => None,
        }
    }

    /// Whether the run is starting until its prompt has been typed.
    pub(super) fn awaits_typing(&self) -> bool {
        matches!(self.first_prompt, FirstPrompt::ToType(_))
    }

    /// Whether the CLI has yet to pick up the prompt on its command line.
    pub(super) fn expects_prompt(&self) -> bool {
        self.first_prompt == FirstPrompt::OnCommandLine
    }

    /// When a run that shows only faint signs of life stops being `starting`.
    pub fn ready_due(&self, definition: &Definition) -> Option<Moment> {
        let Readiness::Stirring { since } = self.readiness else { return None };
        let is_unprompted = self.expects_prompt() && (self.has_opened || !definition.is_headless());
        Some(since + if is_unprompted { PROMPT_PATIENCE } else { SETTLE.max(definition.traits().warm_up) })
    }

    pub(super) fn note_opened(&mut self) {
        self.has_opened = true;
    }

    /// Time spent at a dialog does not count towards being ready.
    pub(super) fn follow_signs(&mut self, is_stirring: bool, is_asking: bool, now: Moment) {
        self.readiness = match self.readiness {
            Readiness::Ready => Readiness::Ready,
            _ if is_asking => Readiness::Silent,
            Readiness::Silent if is_stirring || self.has_opened => Readiness::Stirring { since: now },
            unchanged => unchanged,
        };
    }

    pub(super) fn note_ready(&mut self) {
        self.readiness = Readiness::Ready;
    }

    pub(super) fn note_overdue(&mut self) {
        self.note_ready();
        if let Some(prompt) = self.prompt_to_type() {
            self.first_prompt = FirstPrompt::Overdue(prompt.into());
        }
    }

    pub(super) fn stop_expecting_prompt(&mut self) {
        if self.expects_prompt() {
            self.first_prompt = FirstPrompt::None;
        }
    }

    pub(super) fn drop_prompt_to_type(&mut self) {
        if self.prompt_to_type().is_some() {
            self.first_prompt = FirstPrompt::None;
        }
    }
}
