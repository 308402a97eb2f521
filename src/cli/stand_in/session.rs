//! The stand-in's conversation: saved so that it can be resumed, and reported to its hooks.

use std::collections::VecDeque;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::script::Step;
use crate::state::home;
use crate::sys;

pub struct Session {
    pub id: String,
    /// What is left of the latest script.
    pub steps: VecDeque<Step>,
    /// The plugin's hooks, by event.
    hooks: Value,
}

impl Session {
    pub fn new(plugin: Option<&Path>, left_out: &[String]) -> Result<Self> {
        let mut hooks = json!({});
        if let Some(plugin) = plugin {
            let file = fs::read(plugin.join("hooks/hooks.json")).context("cannot read the plugin")?;
            hooks = serde_json::from_slice::<Value>(&file)?["hooks"].take();
        }
        left_out.iter().for_each(|event| hooks[event] = Value::Null);
        Ok(Self { id: Self::new_id(), steps: VecDeque::new(), hooks })
    }

    pub fn new_id() -> String {
        format!("{:032x}", u128::from_ne_bytes(sys::random()))
    }

    fn dir() -> PathBuf {
        std::env::home_dir().unwrap_or_default().join(".stand-in")
    }

    pub fn save(&self) -> Result<()> {
        fs::create_dir_all(Self::dir())?;
        Ok(home::write_atomically(&Self::dir().join(&self.id), &serde_json::to_vec(&self.steps)?)?)
    }

    pub fn load(&mut self) -> Result<()> {
        let saved = fs::read(Self::dir().join(&self.id));
        let saved = saved.with_context(|| format!("No conversation found with session ID: {}", self.id))?;
        self.steps = serde_json::from_slice(&saved)?;
        Ok(())
    }

    /// Runs an event's hooks and waits for them. One that fails is passed over.
    pub fn run_hooks(&self, event: &str, mut payload: Value) {
        payload["hook_event_name"] = event.into();
        payload["session_id"] = self.id.as_str().into();
        payload["cwd"] = json!(std::env::current_dir().ok());
        // A matcher picks out tools that the stand-in does not have.
        let entries = self.hooks[event].as_array().into_iter().flatten().filter(|it| it["matcher"].is_null());
        let hooks = entries.filter_map(|entry| entry["hooks"].as_array()).flatten();
        for command in hooks.filter_map(|hook| hook["command"].as_str()) {
            if let Ok(mut hook) = shell(command).stdin(Stdio::piped()).spawn() {
                let _ = hook.stdin.take().map(|mut stdin| stdin.write_all(payload.to_string().as_bytes()));
                let _ = hook.wait();
            }
        }
    }
}

/// A hook's or a tool's command, kept off the terminal.
pub fn shell(line: &str) -> Command {
    let mut command = sys::shell::command(line);
    command.env("CLAUDE_PID", std::process::id().to_string());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
