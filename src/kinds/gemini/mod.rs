//! Gemini CLI.

mod headless;
mod hooks;
mod settings;
mod transcript;

use std::path::Path;

use serde_json::Value;

use super::adapter::{Adapter, HOOK_TIMEOUT, ReadEnvironment};
use super::claude::hooks as claude_format;
use super::transcript::{Format, Whereabouts};
use crate::model::{Environment, Exit, Hook, Kind, LineEvent, ToolRequest};
use crate::policy::{Failure, Signal};
use crate::sys::process::Process;

pub struct Gemini;

impl Adapter for Gemini {
    fn kind(&self) -> Kind {
        Kind::named("gemini")
    }

    fn rules(&self) -> [&'static str; 2] {
        [include_str!("launch.toml"), include_str!("screen.toml")]
    }

    fn events(&self) -> &'static [&'static str] {
        &hooks::EVENTS
    }

    fn hook_timeout(&self) -> u64 {
        HOOK_TIMEOUT * 1000
    }

    fn reduce_payload(&self, payload: &Value) -> Option<Hook> {
        hooks::reduce_payload(payload)
    }

    fn signal(&self, hook: &Hook) -> Signal {
        hooks::signal(hook)
    }

    fn is_vital(&self, hook: &Hook) -> bool {
        hooks::is_vital(hook)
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

    fn refused_prompt(&self, stdout: &str, stderr: &str) -> Option<String> {
        headless::refused_prompt(stdout, stderr)
    }

    fn transcripts(&self) -> Option<&'static dyn Format> {
        Some(&transcript::Transcripts)
    }

    fn turns_in_settings(&self, environment: &Environment, dir: &Path) -> Option<u32> {
        settings::max_turns(environment, dir)
    }

    fn waiting_calls(&self, environment: ReadEnvironment, session: &str) -> Vec<ToolRequest> {
        transcript::waiting_calls(&Whereabouts { session, hint: None, environment })
    }

    fn latest_error(&self, environment: ReadEnvironment, session: &str) -> Option<String> {
        transcript::latest_error(&Whereabouts { session, hint: None, environment })
    }

    /// Its launcher replaces the process that does the work whenever that asks for a restart.
    fn hook_owner(&self, nearest: Process, is_cli: &dyn Fn(&Process) -> bool) -> Option<Process> {
        Process::of(nearest.parent).filter(is_cli).or(Some(nearest))
    }
}
