//! Pi.

mod headless;
mod hooks;
mod transcript;

use std::io;
use std::path::Path;

use serde_json::Value;

use super::claude::hooks as claude_format;
use super::flags::CommandLine;
use super::transcript::Format;
use super::{Adapter, HookCommands, Sender, provide};
use crate::model::{Exit, Hook, Kind, LineEvent};
use crate::policy::{Failure, Signal};
use crate::protocol::keeper::Listing;

pub struct Pi;

/// The source of an extension that runs `command` at each event.
fn extension(command: &str) -> String {
    include_str!("extension.js").replace(r#""__SHEEPDOG_HOOK__""#, &Value::from(command).to_string())
}

impl Adapter for Pi {
    fn kind(&self) -> Kind {
        Kind::named("pi")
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
        let path = dir.join("sheepdog-run.js");
        provide(&path, &extension(&hooks.event))?;
        line.program.extend(["--extension".into(), path.to_string_lossy().into_owned()]);
        Ok(None)
    }

    fn plugin(&self) -> Option<fn(&str) -> String> {
        Some(extension)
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

    fn reduce_line(&self, line: &Value) -> Option<LineEvent> {
        headless::reduce_line(line)
    }

    fn last_words(&self, kind: Kind, exit: Exit, _stdout: &str, stderr: &str) -> Option<Failure> {
        headless::last_words(kind, exit, stderr)
    }

    fn transcripts(&self) -> Option<&'static dyn Format> {
        Some(&transcript::Transcripts)
    }

    fn sender(&self) -> Sender {
        Sender::Payload
    }

    fn session_variable(&self) -> Option<&'static str> {
        Some("PI_SESSION_ID")
    }

    fn ids_begin_with_time(&self) -> bool {
        true
    }
}
