//! The conversation that restarts carry on.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::background::Whereabouts;
use super::life::{Life, Step};
use super::{Opening, Task};
use crate::model::LastTurn;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Conversation {
    pub session: Option<String>,
    /// Where the CLI says that it is held, which a worktree flag makes differ from the agent's directory.
    pub dir: Option<PathBuf>,
    /// It has a message in it. A CLI saves nothing before that, and cannot resume.
    pub has_history: bool,
    /// The CLI has come up at least once, so its command line is sound.
    pub ever_began: bool,
    /// The prompt that the agent was started with has been taken, and must not be given again.
    pub ever_prompted: bool,
    /// The latest turn has not been seen through.
    pub cut_short: bool,
    /// The latest prompt, unless that is the one it was started with.
    pub last_prompt: Option<String>,
    /// A prompt that a person gave to `start`, until a run has picked it up.
    pub untaken: Option<String>,
    pub last_turn: Option<LastTurn>,
    pub whereabouts: Whereabouts,
}

/// What the next run should do about the conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Wish {
    /// Carry on, with a person's prompt if there is one.
    Resume(Option<String>),
    /// Carry on, with these words in place of the nudge.
    Advise(String),
    /// Give the conversation up, but not its task.
    Salvage,
    /// The same, to find out whether it is only the conversation that keeps the CLI from starting.
    Trial,
    /// Start from the very beginning.
    Over,
}

impl Conversation {
    pub fn is_resumable(&self) -> bool {
        self.has_history && self.session.is_some()
    }
}

impl Life {
    pub fn can_resume(&self) -> bool {
        self.traits.converses && !self.traits.saves_nothing && self.conversation.is_resumable()
    }
}

impl Step<'_> {
    /// Settles which conversation the next run opens. True if the run will begin with a prompt.
    pub fn open(&mut self, wish: Wish) -> (Opening, bool) {
        let (session, mut nudge) = (self.new_session(), self.life.nudge());
        if self.life.traits.resumes_unseen {
            return (self.open_unseen(&wish, session, nudge), false);
        }
        let can_resume = self.life.can_resume();
        let (traits, conversation) = (&self.life.traits, &mut self.life.conversation);
        let wish = match wish {
            Wish::Advise(advice) => {
                nudge = advice;
                Wish::Resume(None)
            }
            Wish::Resume(prompt) => {
                conversation.untaken = prompt.or(conversation.untaken.take());
                Wish::Resume(conversation.untaken.clone())
            }
            wish => wish,
        };
        // A headless CLI does nothing without a prompt.
        let must_go_on = conversation.cut_short || conversation.untaken.is_some() || traits.headless;
        let task = match wish {
            _ if !traits.converses => return (Opening::AsAsked { session }, false),
            Wish::Resume(prompt) if can_resume => {
                conversation.last_prompt = prompt.clone().or(conversation.last_prompt.take());
                let untaken = !conversation.ever_prompted && traits.has_prompt && prompt.is_none();
                if untaken {
                    return (Opening::AsAsked { session }, true);
                }
                let prompt = prompt.or(must_go_on.then_some(nudge));
                let (session, dir) =
                    (conversation.session.clone().unwrap_or(session), conversation.dir.clone());
                let prompted = prompt.is_some();
                return (Opening::Resume { session, dir, prompt }, prompted);
            }
            Wish::Resume(None) if !conversation.ever_prompted => {
                conversation.session = (!traits.picks_conversation).then(|| session.clone());
                return (Opening::AsAsked { session }, traits.has_prompt);
            }
            Wish::Resume(Some(prompt)) => {
                conversation.last_prompt = Some(prompt.clone());
                Task::Given(prompt)
            }
            Wish::Resume(None) | Wish::Salvage | Wish::Trial if must_go_on => {
                Task::Handover(conversation.last_prompt.clone())
            }
            Wish::Resume(None) | Wish::Advise(_) | Wish::Salvage | Wish::Trial => Task::None,
            Wish::Over => {
                (conversation.last_prompt, conversation.cut_short, conversation.ever_prompted) =
                    (None, false, false);
                conversation.untaken = None;
                Task::Original
            }
        };
        (conversation.session, conversation.has_history) = (Some(session.clone()), false);
        let prompted = if task == Task::Original { traits.has_prompt } else { task != Task::None };
        (Opening::Fresh { session, dir: conversation.dir.clone(), task }, prompted)
    }

    /// Nothing shows the turns of such a CLI. So any run that was executed is taken to have saved its
    /// conversation, and one that was given a task is asked to go on with it.
    fn open_unseen(&mut self, wish: &Wish, new_session: String, nudge: String) -> Opening {
        let Life { traits, conversation, executed, .. } = &mut *self.life;
        conversation.has_history |= *executed;
        match conversation.session.clone() {
            Some(session) if conversation.has_history && *wish != Wish::Over => {
                Opening::Resume { session, dir: None, prompt: traits.has_prompt.then_some(nudge) }
            }
            _ => {
                conversation.session = (!traits.picks_conversation).then(|| new_session.clone());
                conversation.has_history = false;
                Opening::AsAsked { session: new_session }
            }
        }
    }

    /// A version 4 UUID.
    fn new_session(&mut self) -> String {
        let (high, low) = (self.random() & !0xf000 | 0x4000, self.random() >> 2 | 1 << 63);
        let hex = format!("{high:016x}{low:016x}");
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }
}
