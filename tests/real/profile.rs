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
    let status_line = json!({"type": "command", "command": "echo \"main | $(date +%T)\""});
    edit(&home.join(".claude/settings.json"), |settings| settings["statusLine"] = status_line);
    for cli in [Cli::Claude, Cli::Gemini, Cli::Qwen, Cli::Copilot] {
        add_hook(home, cli, "Stop", "sleep 1");
        add_hook(home, cli, "PostToolUse", "sleep 1");
    }
    let codex = home.join(".codex/config.toml");
    let status_line = r#"tui.status_line = ["model-name", "context-remaining", "current-dir"]"#;
    fs::write(&codex, format!("{status_line}\n{}", fs::read_to_string(&codex).unwrap())).unwrap();
}

/// Gives a CLI a hook of the user's. The event goes by Claude Code's name for it.
pub fn add_hook(home: &Path, cli: Cli, event: &str, command: &str) {
    let file = match cli {
        Cli::Claude => ".claude/settings.json",
        Cli::Codex => ".codex/hooks.json",
        Cli::Gemini => ".gemini/settings.json",
        Cli::Qwen => ".qwen/settings.json",
        Cli::Copilot => ".copilot/hooks/own.json",
        Cli::OpenCode | Cli::Pi => panic!("it has plugins in place of hooks"),
    };
    let event = match (cli, event) {
        (Cli::Gemini, "UserPromptSubmit") => "BeforeAgent",
        (Cli::Gemini, "PostToolUse") => "AfterTool",
        (Cli::Gemini, "Stop") => "AfterAgent",
        (Cli::Copilot, "UserPromptSubmit") => "userPromptSubmitted",
        (Cli::Copilot, "PostToolUse") => "postToolUse",
        (Cli::Copilot, "Stop") => "agentStop",
        _ => event,
    };
    edit(&home.join(file), |settings| {
        let hook = if cli == Cli::Copilot {
            settings["version"] = 1.into();
            json!({"type": "command", "bash": command})
        } else {
            json!({"hooks": [{"type": "command", "command": command}]})
        };
        let earlier = settings["hooks"][event].as_array().cloned().unwrap_or_default();
        settings["hooks"][event] = earlier.into_iter().chain([hook]).collect();
    });
}

fn edit(file: &Path, change: impl FnOnce(&mut Value)) {
    let mut settings: Value = serde_json::from_str(&fs::read_to_string(file).unwrap_or("{}".into())).unwrap();
    change(&mut settings);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, settings.to_string()).unwrap();
}
