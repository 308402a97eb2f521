//! The one trait that a built-in CLI implements. Whatever can be data is in its rules files instead.
//!
//! `sheepdog hook` and the keeper call these too, so none of the methods about hooks and lines reads a file,
//! unless it says so.

use std::io;
use std::path::Path;

use serde_json::Value;

use super::HookCommands;
use super::flags::CommandLine;
use super::transcript::Format;
use crate::model::{Environment, Exit, Hook, Kind, LineEvent, Screen, ToolRequest};
use crate::policy::{Failure, InForce, Move, Signal};
use crate::protocol::keeper::Listing;
use crate::sys::process::Process;

/// The timeout, in seconds, that hooks are registered with.
pub const HOOK_TIMEOUT: u64 = 5;

/// Reads the agent's saved environment, which most calls do not need.
pub type ReadEnvironment<'a> = &'a dyn Fn() -> Option<Environment>;

pub trait Adapter: Sync {
    fn kind(&self) -> Kind;

    /// The texts of its `launch.toml` and `screen.toml`.
    fn rules(&self) -> [&'static str; 2];

    // Giving it hooks.

    /// The events that sheepdog's hook is registered for.
    fn events(&self) -> &'static [&'static str];

    /// In the CLI's own unit.
    fn hook_timeout(&self) -> u64 {
        HOOK_TIMEOUT
    }

    /// Gives hooks to one launch, and writes any files for that to `dir`. A listing is a file that the
    /// keeper has yet to add to the run's environment.
    fn inject(&self, _: &mut CommandLine, _: &HookCommands, _dir: &Path) -> io::Result<Option<Listing>> {
        Ok(None)
    }

    /// For a CLI that has plugins in place of hooks: makes the source of one that runs a command at each event.
    fn plugin(&self) -> Option<fn(&str) -> String> {
        None
    }

    // Reading its hooks.

    /// The field of a payload that names its event.
    fn event_field(&self) -> &'static str {
        "hook_event_name"
    }

    /// Keeps the ids, names and capped text of a payload.
    fn reduce_payload(&self, payload: &Value) -> Option<Hook>;

    /// What an event means. A failure goes by its codes alone; [`super::parse::hook`] adds what its words say.
    fn signal(&self, hook: &Hook) -> Signal;

    /// Whether the event is a start or a stop, whose loss would leave something marked as running, or a
    /// change that is told only once.
    fn is_vital(&self, hook: &Hook) -> bool;

    /// Whether the event says that its conversation has been closed.
    fn ends_session(&self, _: &Hook) -> bool {
        false
    }

    /// What is the same in the events that ask about a tool call and that end it.
    fn call_key(&self, hook: &Hook) -> Option<String> {
        hook.input_digest.clone()
    }

    /// The type of subagent that a tool call is about to start.
    fn subagent_asked_for(&self, _: &Hook) -> Option<String> {
        None
    }

    /// What a hook prints to refuse a tool call and tell the model why.
    fn refusal(&self, _reason: &str) -> Option<Value> {
        None
    }

    // Reading a headless run.

    /// Keeps what one JSON line says, if that is of any use.
    fn reduce_line(&self, line: &Value) -> Option<LineEvent>;

    /// The API error that ended a run, going by the ends of its streams and by the rules of `kind`.
    fn last_words(&self, kind: Kind, exit: Exit, stdout: &str, stderr: &str) -> Option<Failure>;

    /// How a run that exited 0 has said that a hook refused its prompt. Only a CLI that may run with no hooks of
    /// sheepdog's needs this.
    fn refused_prompt(&self, _stdout: &str, _stderr: &str) -> Option<String> {
        None
    }

    // Reading its own files.

    fn transcripts(&self) -> Option<&'static dyn Format> {
        None
    }

    /// A cap on turns that it takes from its settings, for a run in that directory.
    fn turns_in_settings(&self, _: &Environment, _dir: &Path) -> Option<u32> {
        None
    }

    /// The tool calls that a conversation's transcript shows to be waiting.
    fn waiting_calls(&self, _: ReadEnvironment, _session: &str) -> Vec<ToolRequest> {
        Vec::new()
    }

    /// The latest error that a conversation's transcript has, for a CLI whose screen may show only the end of one.
    fn latest_error(&self, _: ReadEnvironment, _session: &str) -> Option<String> {
        None
    }

    /// Takes up the settings that only its transcript states. Says why, if they grant more than a person chose.
    fn recall_settings(&self, _: &mut InForce) -> Option<String> {
        None
    }

    /// For a CLI that can move a conversation out of its run.
    fn background(&self, _: ReadEnvironment) -> Option<Box<dyn Background>> {
        None
    }

    /// The arguments of the CLI's commands that make a shared server let go of a conversation that nobody has open.
    fn release(&self, _session: &str) -> Vec<Vec<String>> {
        Vec::new()
    }

    /// Whether a screen makes the background worth a look. The words may be the model's, so they prove nothing.
    fn hints_at_move(&self, _: &Screen) -> bool {
        false
    }

    // Knowing its processes.

    fn sender(&self) -> Sender {
        Sender::Ancestor
    }

    /// Whether a command line is a process that the CLI starts to do its work, under a name other than its own.
    fn is_worker(&self, _command: &[String]) -> bool {
        false
    }

    /// The process that a hook is run for, given the nearest ancestor that `is_cli` holds for.
    fn hook_owner(&self, nearest: Process, _is_cli: &dyn Fn(&Process) -> bool) -> Option<Process> {
        Some(nearest)
    }

    /// The variable in which the commands that it runs are given the conversation's id.
    fn session_variable(&self) -> Option<&'static str> {
        None
    }

    /// Whether two of its conversations' ids may well begin alike.
    fn ids_begin_with_time(&self) -> bool {
        false
    }

    /// Whether a command line is a server of the CLI's that outlives a run on purpose.
    fn is_shared_server(&self, _program: &str, _arguments: &[&str]) -> bool {
        false
    }
}

/// How a hook learns which process sent its event.
#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    /// This variable holds its pid.
    Variable(&'static str),
    Payload,
    /// The CLI does not say, so the hook looks among its own ancestors.
    Ancestor,
}

/// Where one agent's CLI keeps the conversations that a person has moved out of their runs.
pub trait Background {
    /// The move that has left this process as a viewer.
    fn move_from_process(&self, pid: u32) -> Option<Move>;

    /// The latest move that a conversation's transcript records.
    fn move_from_conversation(&self, session: &str) -> Option<Move>;

    /// If the conversation is open there, or about to be: where that is, and how a person can close it.
    fn where_open(&self, moved: &Move) -> Option<String>;

    /// Whether the background's copy can be resumed.
    fn is_saved(&self, moved: &Move) -> bool;
}
