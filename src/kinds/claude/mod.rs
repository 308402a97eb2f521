//! Claude Code.

mod background;
mod headless;
pub(super) mod hooks;
pub(super) mod inject;
mod transcript;

use std::io;
use std::path::Path;

use serde_json::{Value, json};

use self::background::ConfigDir;
use super::HookCommands;
use super::adapter::{Adapter, Background, ReadEnvironment, Sender};
use super::flags::CommandLine;
use super::transcript::Format;
use crate::model::{Exit, Hook, Kind, LineEvent, Screen};
use crate::policy::{Failure, Signal};
use crate::protocol::keeper::Listing;

pub struct Claude;

impl Adapter for Claude {
    fn kind(&self) -> Kind {
        Kind::named("claude")
    }

    fn rules(&self) -> [&'static str; 2] {
        [include_str!("launch.toml"), include_str!("screen.toml")]
    }

    fn events(&self) -> &'static [&'static str] {
        &hooks::EVENTS
    }

    fn inject(
        &self,
        line: &mut CommandLine,
        hooks: &HookCommands,
        dir: &Path,
    ) -> io::Result<Option<Listing>> {
        inject::inject(line, hooks, dir).map(|()| None)
    }

    fn reduce_payload(&self, payload: &Value) -> Option<Hook> {
        hooks::reduce_with_settings(payload)
    }

    fn signal(&self, hook: &Hook) -> Signal {
        hooks::signal(hook)
    }

    fn is_vital(&self, hook: &Hook) -> bool {
        hooks::is_vital(hook)
    }

    fn ends_session(&self, hook: &Hook) -> bool {
        hooks::ends_session(hook)
    }

    fn subagent_asked_for(&self, hook: &Hook) -> Option<String> {
        matches!(hook.tool_name.as_deref()?, "Agent" | "Task")
            .then(|| hook.tool_subagent.clone().unwrap_or_else(|| "general-purpose".into()))
    }

    fn refusal(&self, reason: &str) -> Option<Value> {
        Some(json!({"hookSpecificOutput": {
            "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason,
        }}))
    }

    fn reduce_line(&self, line: &Value) -> Option<LineEvent> {
        headless::reduce_line(line)
    }

    fn last_words(&self, kind: Kind, exit: Exit, stdout: &str, _stderr: &str) -> Option<Failure> {
        headless::last_words(kind, exit, stdout)
    }

    fn transcripts(&self) -> Option<&'static dyn Format> {
        Some(&transcript::Transcripts)
    }

    fn background(&self, environment: ReadEnvironment) -> Option<Box<dyn Background>> {
        Some(Box::new(ConfigDir::of(&environment()?)?))
    }

    fn hints_at_move(&self, screen: &Screen) -> bool {
        screen.text().contains("Your session moved")
    }

    fn sender(&self) -> Sender {
        Sender::Variable("CLAUDE_PID")
    }

    fn session_variable(&self) -> Option<&'static str> {
        Some("CLAUDE_CODE_SESSION_ID")
    }

    fn is_shared_server(&self, program: &str, arguments: &[&str]) -> bool {
        match (program, arguments) {
            ("claude", ["daemon"] | ["daemon", "run", ..]) => true,
            // It holds one of the background conversations, and outlives a daemon that is replaced.
            (_, ["--bg-pty-host", ..]) => true,
            _ => false,
        }
    }
}
