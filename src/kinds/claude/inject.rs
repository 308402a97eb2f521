//! Giving hooks to one launch of Claude Code.

use std::io;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::hooks::EVENTS;
use crate::kinds::flags::CommandLine;
use crate::kinds::launch::provide;
use crate::kinds::{HOOK_TIMEOUT, HookCommands};

/// As a plugin, because a second `--settings` would replace the user's own.
pub fn inject(line: &mut CommandLine, commands: &HookCommands, dir: &Path) -> io::Result<()> {
    as_plugin(line, table(&EVENTS, commands, "Agent|Task"), dir)
}

/// The `hooks` of a settings file. `subagent_tools` matches the tools that the gate is run before.
pub fn table(events: &[&str], commands: &HookCommands, subagent_tools: &str) -> Map<String, Value> {
    let run = |command: &str| json!([{"type": "command", "command": command, "timeout": HOOK_TIMEOUT}]);
    let entries = |event: &str| {
        let gate = commands.gate.as_ref().filter(|_| event == "PreToolUse");
        let gate = gate.map(|gate| json!({"matcher": subagent_tools, "hooks": run(gate)}));
        [json!({"hooks": run(&commands.event)})].into_iter().chain(gate).collect()
    };
    events.iter().map(|it| (it.to_string(), entries(it))).collect()
}

pub fn as_plugin(line: &mut CommandLine, hooks: Map<String, Value>, dir: &Path) -> io::Result<()> {
    let manifest = json!({"name": "sheepdog", "description": "Tells sheepdog what this agent is doing"});
    provide(&dir.join(".claude-plugin/plugin.json"), &manifest.to_string())?;
    provide(&dir.join("hooks/hooks.json"), &json!({"hooks": hooks}).to_string())?;
    line.program.extend(["--plugin-dir".into(), dir.to_string_lossy().into_owned()]);
    Ok(())
}
