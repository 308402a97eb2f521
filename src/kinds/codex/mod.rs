//! Codex.

mod headless;
mod hooks;
mod inject;
mod rollout;
mod transcript;

use std::io;
use std::path::Path;

use serde_json::Value;

use super::claude::hooks as claude_format;
use super::flags::CommandLine;
use super::transcript::Format;
use super::{Adapter, HookCommands};
use crate::model::{Exit, Hook, Kind, LineEvent};
use crate::policy::{Failure, InForce, Signal};
use crate::protocol::keeper::Listing;
use crate::sys::process::Process;

pub struct Codex;

impl Adapter for Codex {
    fn kind(&self) -> Kind {
        Kind::named("codex")
    }

    fn rules(&self) -> [&'static str; 2] {
        [include_str!("launch.toml"), include_str!("screen.toml")]
    }

    fn events(&self) -> &'static [&'static str] {
        &hooks::EVENTS
    }

    fn hook_timeout(&self) -> u64 {
        hooks::TIMEOUT
    }

    fn inject(&self, line: &mut CommandLine, hooks: &HookCommands, _: &Path) -> io::Result<Option<Listing>> {
        inject::inject(line, hooks);
        Ok(None)
    }

    fn reduce_payload(&self, payload: &Value) -> Option<Hook> {
        claude_format::reduce_payload(payload)
    }

    fn signal(&self, hook: &Hook) -> Signal {
        claude_format::signal(hook)
    }

    fn is_vital(&self, hook: &Hook) -> bool {
        claude_format::is_vital(hook)
    }

    fn ends_session(&self, hook: &Hook) -> bool {
        claude_format::ends_session(hook)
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

    fn recall_settings(&self, in_force: &mut InForce) -> Option<String> {
        rollout::recall_settings(in_force)
    }

    /// Its server works for every Codex of the user's, so a hook that it runs is no one process's.
    fn hook_owner(&self, nearest: Process, _: &dyn Fn(&Process) -> bool) -> Option<Process> {
        (!nearest.arguments().iter().any(|word| word == "app-server")).then_some(nearest)
    }

    /// Its server keeps a conversation open after the terminal has closed, until the conversation is archived.
    fn release(&self, session: &str) -> Vec<Vec<String>> {
        ["archive", "unarchive"].map(|verb| vec![verb.into(), session.into()]).into()
    }

    fn ids_begin_with_time(&self) -> bool {
        true
    }

    fn is_shared_server(&self, program: &str, arguments: &[&str]) -> bool {
        match (program, arguments) {
            ("codex", ["app-server", "daemon", "pid-update-loop", ..]) => true,
            ("codex", ["app-server", flags @ ..]) => flags.contains(&"--managed-daemon"),
            _ => false,
        }
    }
}
