//! Claude Code. Its flags and screen rules are data, beside this file.

use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::flags::Grammar;
use super::screen::Rules;
use super::{Cli, HOOK_TIMEOUT, HookCommands, UserSettings, hearing};
use crate::home;
use crate::model::{Kind, Spec};
use crate::policy::{Opening, Stroke, Task, Traits};

const HANDOVER: &str = "An earlier conversation was working on this task, and its history was lost. \
                        Check what is already done before you go on.";

#[derive(Deserialize)]
struct Data {
    flags: Grammar,
    screen: Rules,
}

static DATA: LazyLock<Data> = LazyLock::new(|| {
    toml::from_str(concat!(include_str!("launch.toml"), include_str!("screen.toml")))
        .expect("the built-in rules are valid")
});

pub struct Claude;

impl Cli for Claude {
    fn traits(&self, spec: &Spec) -> Traits {
        Traits {
            converses: true,
            headless: self.is_headless(&spec.command) || !spec.settings.terminal,
            has_prompt: spec.prompt.is_some() || self.has_prompt(&spec.command),
            picks_conversation: DATA.flags.parse(&spec.command).has_any(&DATA.flags.choose_conversation),
            ..Traits::default()
        }
    }

    fn is_management(&self, command: &[String]) -> bool {
        let (line, names) = (DATA.flags.parse(command), &DATA.flags.management);
        let is_subcommand = line.operands.first().is_some_and(|word| names.contains(word));
        line.has_any(names) || (is_subcommand && !self.is_headless(command))
    }

    fn is_headless(&self, command: &[String]) -> bool {
        DATA.flags.parse(command).has_any(&DATA.flags.headless)
    }

    fn has_prompt(&self, command: &[String]) -> bool {
        !DATA.flags.parse(command).operands.is_empty()
    }

    /// As a plugin, because a second `--settings` would replace the user's own.
    fn inject(&self, dir: &Path, commands: &HookCommands) -> io::Result<()> {
        let run = |command: &str| json!([{"type": "command", "command": command, "timeout": HOOK_TIMEOUT}]);
        let entries = |event: &str| {
            let gate = commands.gate.as_ref().filter(|_| event == "PreToolUse");
            let gate = gate.map(|gate| json!({"matcher": "Agent|Task", "hooks": run(gate)}));
            [json!({"hooks": run(&commands.event)})].into_iter().chain(gate).collect()
        };
        let hooks: Map<String, Value> =
            hearing::events(Kind::Claude).iter().map(|event| (event.to_string(), entries(event))).collect();
        let manifest = json!({"name": "sheepdog", "description": "Tells sheepdog what this agent is doing"});
        for (folder, file, contents) in
            [(".claude-plugin", "plugin.json", manifest), ("hooks", "hooks.json", json!({"hooks": hooks}))]
        {
            let (path, contents) = (dir.join(folder).join(file), contents.to_string());
            if fs::read_to_string(&path).ok().as_ref() != Some(&contents) {
                fs::create_dir_all(dir.join(folder))?;
                home::write_atomically(&path, contents.as_bytes())?;
            }
        }
        Ok(())
    }

    fn user_settings(&self) -> Option<UserSettings> {
        Some(UserSettings {
            folder_variable: "CLAUDE_CONFIG_DIR",
            folder: ".claude",
            file: "settings.json",
            events: hearing::events(Kind::Claude),
            timeout: HOOK_TIMEOUT,
            off_switch: "disableAllHooks",
            needs_plain_json: true,
        })
    }

    fn command(&self, spec: &Spec, opening: &Opening, injected: &Path) -> Vec<String> {
        let (grammar, line) = (&DATA.flags, DATA.flags.parse(&spec.command));
        let own_flags = || line.flags_without(&[&grammar.choose_conversation, &grammar.first_launch_only]);
        let original = || spec.prompt.clone().or(line.operands.first().map(|prompt| prompt.to_string()));
        let (conversation, flags, prompt) = match opening {
            Opening::AsAsked { session } => {
                let conversation =
                    (!line.has_any(&grammar.choose_conversation)).then_some(["--session-id", session]);
                (conversation, line.arguments.to_vec(), spec.prompt.clone())
            }
            Opening::Resume { session, prompt, .. } => {
                (Some(["--resume", session]), own_flags(), prompt.clone())
            }
            Opening::Fresh { session, task, .. } => {
                let prompt = match task {
                    Task::None => None,
                    Task::Original => original(),
                    Task::Given(prompt) => Some(prompt.clone()),
                    Task::Handover(last) => {
                        last.clone().or_else(original).map(|task| format!("{task}\n\n{HANDOVER}"))
                    }
                };
                (Some(["--session-id", session]), own_flags(), prompt)
            }
        };
        let mut command = line.program.to_vec();
        command.extend(["--plugin-dir".into(), injected.to_string_lossy().into_owned()]);
        command.extend(conversation.into_iter().flatten().map(String::from));
        command.extend(flags);
        // Without the `--`, a flag that takes a list would swallow the prompt.
        command.extend(prompt.into_iter().flat_map(|prompt| ["--".into(), prompt]));
        command
    }

    fn unset(&self) -> &[&str] {
        &["CLAUDECODE", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_SESSION_ID", "CLAUDE_PID"]
    }

    fn keys(&self, stroke: &Stroke) -> &str {
        match stroke {
            Stroke::Interrupt => "\x1b",
            Stroke::Next => "\x1b[B",
            Stroke::Previous => "\x1b[A",
            _ => "\r",
        }
    }

    fn screen(&self) -> Option<&Rules> {
        Some(&DATA.screen)
    }
}
