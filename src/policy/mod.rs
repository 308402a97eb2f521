//! Every decision that sheepdog makes.
//!
//! Nothing here reads a clock, a file or a random source: observations and the time go in, actions
//! and the next deadline come out. The same inputs always give the same actions, so tests jump a
//! virtual clock. An [`Agent`] is stored as JSON, so a new field needs a default.

mod agent;
mod alerts;
mod attempt;
mod background;
mod backup;
mod choosing;
mod conversation;
mod ends;
mod explain;
mod headless;
mod hearing;
mod host;
mod in_force;
mod incidents;
mod ladder;
mod life;
mod limits;
pub mod link;
mod loops;
mod memory;
mod probes;
mod progress;
mod requests;
mod restarts;
mod run;
mod signals;
mod subagents;
mod tether;
mod time;
mod timers;
mod turns;
mod typing;
pub mod watch;
mod watched;
mod work;

pub use agent::Agent;
pub use background::Move;
pub use host::slots::{Logged, Slots};
pub use host::sparing;
pub use host::sweep::{AgentStatus, Candidate, Findings, ProcessInfo, Proof, Purpose, Sweep};
pub use in_force::{InForce, Setting, Stated};
pub use incidents::{Role, Ruling, review_incidents};
pub use life::SharedSettings;
pub use signals::{
    Action, Answer, Call, CannotType, CliEvent, Dialog, Failure, FailureKind, InputBox, Keystroke,
    LastOutput, Observation, Opening, Outlook, Reading, Scene, Sight, Signal, Task, Traits,
};
pub use time::{Moment, Now};
