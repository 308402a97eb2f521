//! Names, settings, phases and events: plain data that every other module shares.

mod attributes;
mod conversation;
mod event;
mod hook;
mod ids;
mod kind;
mod line;
mod orphan;
mod paste;
mod phase;
mod process;
mod question;
mod request;
pub mod schema;
mod screen;
mod settings;
mod signal;
mod spec;
mod task;
pub mod text;
pub mod units;
mod usage;
mod view;

pub use attributes::{Attributes, LinuxAttributes};
pub use conversation::{Conversation, Said, Speaker, ToolUse};
pub use event::{Decision, Event, Fact, Manner, Topic};
pub use hook::{BackgroundTask, Hook, HookEvent};
pub use ids::{Name, RunId};
pub use kind::Kind;
pub use line::{ApiError, LineEvent, LineSays};
pub use orphan::{Orphan, OrphanState, SweepCounters};
pub use paste::Paste;
pub use phase::{Phase, Remedy, State, Trouble};
pub use process::{Exit, Identity, Leftover};
pub use question::{Answerer, Choices, Question, QuestionKind};
pub use request::{CUT, Match, ToolRequest};
pub use screen::{Activity, Screen, Size, Status};
pub use settings::{DetachKey, LostTerminal, Probe, Restart, Settings, SlotSettings};
pub use spec::{Environment, Spec};
pub use task::{
    Changes, CheckResult, Commit, LONGEST_PROMPT, MOST_QUEUED, NewTask, Task, TaskCounts, TaskId, TaskState,
};
pub use usage::{Cap, Price, Tally, Usage, show_cost, show_tokens};
pub use view::{
    AgentView, Awaited, AwaitedKind, Check, Deadline, Explanation, LastTurn, Outcome, SlotView, Subagent,
    SubagentState,
};

/// Declares an enum whose variants are written as fixed words in JSON, settings and output.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        // Not derived: the derive does not see a `rename` that a macro wrote.
        impl utoipa::PartialSchema for $name {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let string = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
                string.enum_values(Some([$($word),+])).into()
            }
        }

        impl utoipa::ToSchema for $name {}

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.word())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                let known = Self::ALL.iter().copied().find(|variant| variant.word() == word);
                known.ok_or_else(|| format!("expected one of {}", [$($word),+].join(", ")))
            }
        }
    };
}
pub(crate) use words;
