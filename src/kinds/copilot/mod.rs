//! GitHub Copilot CLI.

mod headless;
mod hooks;
mod transcript;

use std::io;
use std::path::Path;

use serde_json::Value;

use super::adapter::ReadEnvironment;
use super::claude::{Claude, hooks as claude_format, inject};
use super::flags::CommandLine;
use super::transcript::{Format, Whereabouts};
use super::{Adapter, HookCommands};
use crate::model::{Exit, Hook, Kind, LineEvent, ToolRequest};
use crate::policy::{Failure, Signal};
use crate::protocol::keeper::Listing;

pub struct Copilot;

impl Adapter for Copilot {
    fn kind(&self) -> Kind {
        Kind::named("copilot")
    }

    fn rules(&self) -> [&'static str; 2] {
        [include_str!("launch.toml"), include_str!("screen.toml")]
    }

    fn events(&self) -> &'static [&'static str] {
        &hooks::EVENTS
    }

    /// It loads a plugin in Claude Code's layout.
    fn inject(
        &self,
        line: &mut CommandLine,
        hooks: &HookCommands,
        dir: &Path,
    ) -> io::Result<Option<Listing>> {
        inject::as_plugin(line, inject::table(&hooks::EVENTS, hooks, "Agent"), dir).map(|()| None)
    }

    fn reduce_payload(&self, payload: &Value) -> Option<Hook> {
        hooks::reduce_payload(payload)
    }

    fn signal(&self, hook: &Hook) -> Signal {
        hooks::signal(hook)
    }

    fn is_vital(&self, hook: &Hook) -> bool {
        claude_format::is_vital(hook)
    }

    fn ends_session(&self, hook: &Hook) -> bool {
        claude_format::ends_session(hook)
    }

    fn subagent_asked_for(&self, hook: &Hook) -> Option<String> {
        Claude.subagent_asked_for(hook)
    }

    fn refusal(&self, reason: &str) -> Option<Value> {
        Claude.refusal(reason)
    }

    fn reduce_line(&self, line: &Value) -> Option<LineEvent> {
        headless::reduce_line(line)
    }

    fn last_words(&self, kind: Kind, exit: Exit, stdout: &str, stderr: &str) -> Option<Failure> {
        headless::last_words(kind, exit, stdout, stderr)
    }

    fn transcripts(&self) -> Option<&'static dyn Format> {
        Some(&transcript::Transcripts)
    }

    fn waiting_calls(&self, environment: ReadEnvironment, session: &str) -> Vec<ToolRequest> {
        transcript::waiting_calls(&Whereabouts { session, hint: None, environment }).unwrap_or_default()
    }

    fn session_variable(&self) -> Option<&'static str> {
        Some("COPILOT_AGENT_SESSION_ID")
    }
}
