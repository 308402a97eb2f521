//! A user with a settings file.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Outcome, SHEEPDOG, Sandbox};

pub const SETTINGS: &str = r#"{
    "model": "opus",
    "hooks": {
        "Stop": [
            {"hooks": [{"type": "command", "command": "say done"}]}
        ]
    },
    "env": {"A": "1"}
}
"#;

pub struct User {
    pub sandbox: Sandbox,
    pub file: PathBuf,
    kind: &'static str,
}

impl User {
    pub fn new() -> Self {
        Self::of(Sandbox::new())
    }

    pub fn of(sandbox: Sandbox) -> Self {
        Self::of_kind("claude", sandbox)
    }

    pub fn of_kind(kind: &'static str, sandbox: Sandbox) -> Self {
        let file = match kind {
            "claude" => ".claude/settings.json",
            "codex" => ".codex/hooks.json",
            "gemini" => ".gemini/settings.json",
            "qwen" => ".qwen/settings.json",
            "copilot" => ".copilot/hooks/sheepdog.json",
            "pi" => ".pi/agent/extensions/sheepdog.js",
            _ => ".config/opencode/plugins/sheepdog.js",
        };
        Self { file: sandbox.user_home().join(file), sandbox, kind }
    }

    pub fn with(settings: impl AsRef<[u8]>) -> Self {
        let user = Self::new();
        user.write(settings);
        user
    }

    pub fn write(&self, settings: impl AsRef<[u8]>) {
        fs::create_dir_all(self.file.parent().unwrap()).unwrap();
        fs::write(&self.file, settings).unwrap();
    }

    pub fn text(&self) -> String {
        fs::read_to_string(&self.file).unwrap()
    }

    pub fn settings(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// Rewrites the whole file, as the CLI does.
    pub fn change(&self, change: impl FnOnce(&mut Value)) {
        let mut settings = self.settings();
        change(&mut settings);
        self.write(format!("{settings:#}\n"));
    }

    pub fn hooks(&self, verb: &str) -> Outcome {
        self.sandbox.run(&["hooks", verb, "--kind", self.kind])
    }

    pub fn install_from(&self, binary: &Path) -> Outcome {
        let mut command = self.sandbox.program(binary);
        Outcome::of(command.args(["hooks", "install", "--kind", self.kind]).spawn().unwrap())
    }

    /// Runs a verb that must succeed, and returns its outcome.
    #[track_caller]
    pub fn ok(&self, verb: &str) -> String {
        self.sandbox.json(&["hooks", verb, "--kind", self.kind])[0]["outcome"].as_str().unwrap().into()
    }

    /// A copy of the binary in a folder below the working directory.
    pub fn copy_binary(&self, folder: impl Into<PathBuf>) -> PathBuf {
        let folder = self.sandbox.work.join(folder.into());
        fs::create_dir(&folder).unwrap();
        // By another process: a file that this one had open for writing could be busy in a fork.
        Outcome::of(self.sandbox.program("cp").arg(SHEEPDOG).arg(&folder).spawn().unwrap()).expect(0, "");
        folder.join("sheepdog")
    }

    /// The command that is registered last for an event.
    pub fn command(&self, event: &str) -> String {
        let settings = self.settings();
        settings["hooks"][event].as_array().unwrap().last().unwrap()["hooks"][0]["command"]
            .as_str()
            .unwrap()
            .into()
    }
}
