//! OpenCode.

mod headless;
mod hooks;
mod inject;
mod transcript;

use std::io;
use std::path::Path;

use serde_json::Value;

use super::flags::CommandLine;
use super::transcript::Format;
use super::{Adapter, HookCommands, Sender};
use crate::model::{Exit, Hook, Kind, LineEvent};
use crate::policy::{Failure, Signal};
use crate::protocol::keeper::Listing;

pub struct Opencode;

impl Adapter for Opencode {
    fn kind(&self) -> Kind {
        Kind::named("opencode")
    }

    fn rules(&self) -> [&'static str; 2] {
        [include_str!("launch.toml"), include_str!("screen.toml")]
    }

    fn events(&self) -> &'static [&'static str] {
        &hooks::EVENTS
    }

    fn inject(&self, _: &mut CommandLine, hooks: &HookCommands, dir: &Path) -> io::Result<Option<Listing>> {
        inject::inject(hooks, dir).map(Some)
    }

    fn plugin(&self) -> Option<fn(&str) -> String> {
        Some(inject::plugin)
    }

    fn event_field(&self) -> &'static str {
        "type"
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

    /// Unlike other CLIs, it asks about a call by its id.
    fn call_key(&self, hook: &Hook) -> Option<String> {
        hook.tool_use_id.clone()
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

    fn sender(&self) -> Sender {
        Sender::Payload
    }

    fn ids_begin_with_time(&self) -> bool {
        true
    }
}
