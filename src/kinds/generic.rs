//! The kind that knows nothing: its command is run as given, and its screen is not read.

use std::io;
use std::path::Path;

use super::screen::Rules;
use super::{Cli, HookCommands, UserSettings};
use crate::model::Spec;
use crate::policy::{Opening, Stroke, Traits};

#[derive(serde::Deserialize)]
pub struct Generic {
    pub screen: Option<Rules>,
}

impl Generic {
    pub fn reading(rules: &str) -> Self {
        toml::from_str(rules).expect("the built-in rules are valid")
    }
}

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

    fn screen(&self) -> Option<&Rules> {
        self.screen.as_ref()
    }
}
