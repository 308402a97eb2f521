//! Every decision that sheepdog makes.
//!
//! Nothing here reads a clock, a file or a random source. Observations and the time go in, and actions and
//! the next deadline come out. The same inputs always give the same actions, so tests use a virtual clock.
//!
//! # How to drive an [`Agent`]
//!
//! 1. Pass it each [`Observation`] and each order of a person's, with the present time.
//! 2. Store the agent together with the returned [`Action`]s, and only then carry them out.
//! 3. Call [`Agent::tick`] at [`Agent::next_deadline`]. Any call may move that deadline.
//! 4. Pass it every hook that is waiting before an exit or a tick, since both lead to verdicts.
//! 5. For the same reason, pass it what is new in its transcript before a tick and before a run is cleared.
//! 6. Answer each [`Action::Survey`] and [`Action::AskVersion`], however that goes.
//!
//! # How a trouble becomes a restart
//!
//! | Part | Takes | Gives |
//! |---|---|---|
//! | `activity` | Hooks, JSON lines and snapshots | What the run is doing, and for how long it has waited |
//! | `detect` | A read-only view of the run | Findings, some of which call for a plan |
//! | `remedy` | A plan | Its application, once evidence is saved and nothing holds it back |
//! | `keyboard` | A prompt or an answer | Keystrokes, each checked against the screen |
//! | `restart` | The end of a run | A verdict, and the conversation that the next run opens |
//! | `task` | An agent at rest | Its check, its next round or task, or its end |
//!
//! Each part keeps its state private. `run` passes messages between the parts of one run, and `stage` moves
//! the agent from one run to the next. `Agent::step` lists what happens in one step, in order.

mod action;
mod activity;
mod agent;
mod alerts;
mod definition;
mod detect;
mod dice;
mod explain;
mod host;
mod keyboard;
mod lasting;
mod lifecycle;
pub mod link;
mod observation;
mod reading;
mod record;
mod remedy;
mod restart;
mod run;
mod stage;
mod step;
mod subject;
mod task;
mod time;
mod timers;
mod transcript_schedule;
pub mod watch;

pub use action::{Action, CannotType, Keystroke, Opening, OpeningPrompt, Survey};
pub use agent::Agent;
pub use definition::Traits;
pub use host::incidents::{Role, Ruling, review_incidents};
pub use host::slots::{Logged, Slots};
pub use host::sparing;
pub use host::sweep::{AgentStatus, Candidate, Findings, ProcessInfo, Proof, ScanPurpose, Sweep};
pub use observation::{
    Call, CliEvent, Failure, FailureKind, Files, LastOutput, Observation, Signal, Trace, Transcribed,
};
pub use reading::{Dialog, Field, Form, Goal, InputBox, Reading, Scene, Sight, Work};
pub use restart::{InForce, Move, Setting, Stated};
pub use step::SharedSettings;
pub use time::{Moment, Now};

pub use crate::protocol::api::{Answer, Outlook};
