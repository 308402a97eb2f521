//! The kind that knows nothing: its command is run as given, and its screen is not read.

use std::io;
use std::path::Path;

use super::{Cli, HookCommands, UserSettings};
use crate::model::{Hook, Screen, Spec};
use crate::policy::{Heard, Opening, Reading, Stroke, Traits};

pub struct Generic;

impl Cli for Generic {
    fn traits(&self, _: &Spec) -> Traits {
        Traits::default()
    }

    fn is_management(&self, _: &[String]) -> bool {
        false
    }

    fn is_headless(&self, _: &[String]) -> bool {
        false
    }

    fn has_prompt(&self, _: &[String]) -> bool {
        false
    }

    fn inject(&self, _: &Path, _: &HookCommands) -> io::Result<()> {
        Ok(())
    }

    fn user_settings(&self) -> Option<UserSettings> {
        None
    }

    /// A prompt becomes the last argument, which is where most CLIs take one.
    fn command(&self, spec: &Spec, _: &Opening, _: &Path) -> Vec<String> {
        spec.command.iter().chain(&spec.prompt).cloned().collect()
    }

    fn unset(&self) -> &[&str] {
        &[]
    }

    fn keys(&self, _: &Stroke) -> &str {
        "\r"
    }

    /// A program that calls the hook by itself does so in Claude Code's format.
    fn hear(&self, hook: &Hook) -> Heard {
        super::claude::Claude.hear(hook)
    }

    fn read(&self, _: &Screen) -> Reading {
        Reading::default()
    }
}
