//! Giving hooks to one launch of Claude Code.

pub mod background;

use std::io;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::flags::CommandLine;
use super::launch::provide;
use super::{Cli, HookCommands};

/// As a plugin, because a second `--settings` would replace the user's own.
pub fn inject(cli: &Cli, line: &mut CommandLine, commands: &HookCommands, dir: &Path) -> io::Result<()> {
    let run = |command: &str| json!([{"type": "command", "command": command, "timeout": cli.hook_timeout()}]);
    let entries = |event: &str| {
        let gate = commands.gate.as_ref().filter(|_| event == "PreToolUse");
        let gate = gate.map(|gate| json!({"matcher": "Agent|Task", "hooks": run(gate)}));
        [json!({"hooks": run(&commands.event)})].into_iter().chain(gate).collect()
    };
    let hooks: Map<String, Value> = cli.events().iter().map(|it| (it.to_string(), entries(it))).collect();
    let manifest = json!({"name": "sheepdog", "description": "Tells sheepdog what this agent is doing"});
    provide(&dir.join(".claude-plugin/plugin.json"), &manifest.to_string())?;
    provide(&dir.join("hooks/hooks.json"), &json!({"hooks": hooks}).to_string())?;
    line.program.extend(["--plugin-dir".into(), dir.to_string_lossy().into_owned()]);
    Ok(())
}
