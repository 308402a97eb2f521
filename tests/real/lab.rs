//! A sandbox whose `claude` is the real one, talking to its own corner of the lab's mock model.

use std::ops::Deref;
use std::path::Path;
use std::{env, fs};

use serde_json::Value;

use crate::support::{Sandbox, eventually, kill_and_wait};

/// Claude Code with its shell tool allowed.
pub const CLAUDE: [&str; 5] = ["claude", "--permission-mode", "manual", "--allowedTools", "Bash"];

/// Claude Code asking before any command that changes something.
pub const CAUTIOUS_CLAUDE: [&str; 3] = ["claude", "--permission-mode", "manual"];

pub struct Lab {
    sandbox: Sandbox,
    tag: String,
}

impl Lab {
    pub fn new() -> Self {
        let model = env::var("LAB_MODEL_URL").expect("these tests run only inside the lab: use lab/test");
        let (mut sandbox, tag) = (Sandbox::new(), format!("test-{:x}", fastrand::u64(..)));
        let is_for_claude =
            |key: &str| ["ANTHROPIC_", "CLAUDE_", "DISABLE_", "SHELL"].iter().any(|it| key.starts_with(it));
        for (key, value) in env::vars().filter(|(key, _)| is_for_claude(key)) {
            sandbox.set(&key, value);
        }
        sandbox.set("ANTHROPIC_BASE_URL", format!("{model}/t/{tag}"));
        let answers = Path::new(&env::var("HOME").unwrap()).join(".claude.json");
        fs::copy(answers, sandbox.user_home().join(".claude.json")).unwrap();
        Self { sandbox, tag }
    }

    /// Starts Claude Code on a prompt.
    #[track_caller]
    pub fn claude(&self, name: &str, settings: &[&str], prompt: &str) {
        self.start(name, settings, &[&CLAUDE[..], &["--", prompt]].concat());
    }

    /// The conversation in each request that the model has had, leaving out the CLI's own.
    pub fn requests(&self) -> Vec<String> {
        let log = Path::new(&env::var("LAB_MODEL_LOGS").unwrap()).join(&self.tag).join("req.jsonl");
        let log = fs::read_to_string(log).unwrap_or_default();
        let requests = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        requests
            .filter(|request| request["mode"] != "side")
            .map(|request| request["conv"].to_string())
            .collect()
    }

    /// Waits for the agent's `count`th completed turn, and for it to be idle after it.
    #[track_caller]
    pub fn wait_for_turn(&self, name: &str, count: usize) {
        eventually("a completed turn", || {
            self.hooks(name).iter().filter(|hook| *hook == "Stop").nth(count - 1).cloned()
        });
        self.wait(name, "idle");
    }

    /// What Claude Code has saved of the agent's conversation.
    pub fn transcript(&self, name: &str) -> String {
        let path = self.fields(name, "hook", "transcript_path").pop().unwrap_or_default();
        fs::read_to_string(path).unwrap_or_default()
    }

    /// Kills the daemon, and keeps hooks and the guard from starting another before the test does.
    pub fn kill_daemon_for_good(&self) {
        let daemon = self.daemon_pid();
        fs::write(self.home.join("daemon.stopped"), "").unwrap();
        kill_and_wait(daemon);
    }

    pub fn hooks(&self, name: &str) -> Vec<String> {
        self.fields(name, "hook", "event")
    }
}

impl Deref for Lab {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
