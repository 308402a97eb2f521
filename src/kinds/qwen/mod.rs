//! Qwen Code.

mod headless;
mod hooks;
mod inject;
mod transcript;

use std::io;
use std::path::Path;

use serde_json::Value;

use super::claude::{Claude, hooks as claude_format};
use super::flags::CommandLine;
use super::transcript::Format;
use super::{Adapter, HookCommands};
use crate::model::{Exit, Hook, Kind, LineEvent};
use crate::policy::{Failure, Signal};
use crate::protocol::keeper::Listing;

pub struct Qwen;

impl Adapter for Qwen {
    fn kind(&self) -> Kind {
        Kind::named("qwen")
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
        (hook.tool_name.as_deref()? == hooks::SUBAGENT_TOOL)
            .then(|| hook.tool_subagent.clone().unwrap_or_else(|| "general-purpose".into()))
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

    /// `qwen` only launches a script, which launches itself again.
    fn is_worker(&self, command: &[String]) -> bool {
        let script = command.iter().skip(1).find(|word| !word.starts_with('-'));
        script.is_some_and(|script| Path::new(script).ends_with("cli.js") && script.contains("qwen"))
    }

    fn session_variable(&self) -> Option<&'static str> {
        Some("QWEN_CODE_SESSION_ID")
    }
}
