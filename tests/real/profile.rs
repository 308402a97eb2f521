//! The CLIs as people set them up for themselves. `lab/test --customised` runs tests with these settings.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::cli::Cli;

/// The size of the terminal from which such a person watches.
pub const COLUMNS: &str = "60";
pub const ROWS: &str = "24";

pub fn is_customised() -> bool {
    std::env::var("LAB_PROFILE").is_ok_and(|profile| profile == "customised")
}

/// Vim mode, a status line, and hooks that take a moment after each tool and each turn.
pub fn customise(home: &Path) {
    for cli in [Cli::Claude, Cli::Codex, Cli::Gemini, Cli::Qwen] {
        cli.turn_on_vim_mode(home);
    }
    let hook = json!([{"hooks": [{"type": "command", "command": "sleep 1"}]}]);
    let status_line = json!({"type": "command", "command": "echo \"main | $(date +%T)\""});
    let hooks = json!({"Stop": hook, "PostToolUse": hook});
    add(&home.join(".claude/settings.json"), json!({"statusLine": status_line, "hooks": hooks}));
    add(&home.join(".qwen/settings.json"), json!({"hooks": hooks}));
    let hook_of_copilot = json!([{"type": "command", "bash": "sleep 1"}]);
    add(
        &home.join(".copilot/hooks/own.json"),
        json!({"version": 1, "hooks": {"agentStop": hook_of_copilot, "postToolUse": hook_of_copilot}}),
    );
    add(&home.join(".gemini/settings.json"), json!({"hooks": {"AfterAgent": hook, "AfterTool": hook}}));
    let codex = home.join(".codex/config.toml");
    let status_line = r#"tui.status_line = ["model-name", "context-remaining", "current-dir"]"#;
    fs::write(&codex, format!("{status_line}\n{}", fs::read_to_string(&codex).unwrap())).unwrap();
}

fn add(file: &Path, settings: Value) {
    let mut all: Value = serde_json::from_str(&fs::read_to_string(file).unwrap_or("{}".into())).unwrap();
    all.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, all.to_string()).unwrap();
}
