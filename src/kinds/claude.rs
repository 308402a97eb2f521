//! Claude Code. Its flags and screen rules are data, in `claude.toml`.

use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::flags::Grammar;
use super::screen::Rules;
use super::{Cli, HOOK_TIMEOUT, HookCommands, UserSettings};
use crate::home;
use crate::model::{BackgroundTask, Hook, Screen, Spec, SubagentState, text};
use crate::policy::{Call, Failure, FailureKind, Heard, Opening, Reading, Signal, Stroke, Task, Traits};

const EVENTS: [&str; 16] = [
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "PermissionRequest",
    "Notification",
    "Stop",
    "StopFailure",
    "Interrupt",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
];

const HANDOVER: &str = "An earlier conversation was working on this task, and its history was lost. \
                        Check what is already done before you go on.";

#[derive(Deserialize)]
struct Data {
    flags: Grammar,
    screen: Rules,
}

static DATA: LazyLock<Data> =
    LazyLock::new(|| toml::from_str(include_str!("claude.toml")).expect("the built-in rules are valid"));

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
            EVENTS.iter().map(|event| (event.to_string(), entries(event))).collect();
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
            events: &EVENTS,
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

    fn hear(&self, hook: &Hook) -> Heard {
        let (session, subagent) = (hook.session_id.clone(), hook.agent_id.clone());
        Heard { session, sender: hook.sender, subagent, signal: signal(hook) }
    }

    fn read(&self, screen: &Screen) -> Reading {
        DATA.screen.read(screen)
    }
}

fn signal(hook: &Hook) -> Signal {
    let or_empty = |field: &Option<String>| field.clone().unwrap_or_default();
    let (id, r#type) = (or_empty(&hook.tool_use_id), or_empty(&hook.agent_type));
    let what = hook.tool_subject.clone().unwrap_or_else(|| or_empty(&hook.tool_name));
    match (hook.event.as_str(), hook.reason.as_deref().unwrap_or(""), hook.agent_id.is_some()) {
        ("SubagentStart", _, true) => Signal::SubagentStarted { r#type },
        ("SubagentStop", _, true) => Signal::SubagentEnded { r#type, state: SubagentState::Completed },
        ("StopFailure", _, true) => Signal::SubagentEnded { r#type, state: SubagentState::Failed },
        ("Interrupt", _, true) => Signal::SubagentEnded { r#type, state: SubagentState::Cancelled },
        ("SessionStart", "compact", _) | ("PostCompact", ..) => Signal::CompactionEnded,
        ("SessionStart", source, _) => Signal::SessionStarted {
            dir: hook.cwd.as_ref().map(Into::into),
            has_history: matches!(source, "resume" | "fork"),
            switched: matches!(source, "clear" | "resume" | "fork"),
        },
        ("SessionEnd", "prompt_input_exit" | "logout", _) => Signal::Quit,
        ("UserPromptSubmit", ..) => Signal::TurnStarted {
            prompt: hook.prompt.clone().filter(|it| !it.starts_with("<task-notification>")),
        },
        ("PreToolUse", ..) => Signal::ToolStarted { id, what },
        ("PostToolUse" | "PostToolUseFailure", ..) => {
            let backgrounded = hook.background_tasks.iter().flatten().next().map(|task| task.id.clone());
            let call = hook.input_digest.as_ref().zip(hook.output_digest.as_ref()).map(|(input, output)| {
                Call { what, digest: text::digest(format!("{} {input} {output}", or_empty(&hook.tool_name))) }
            });
            Signal::ToolEnded { id, backgrounded, call }
        }
        ("PostToolBatch", ..) => Signal::ToolsEnded,
        ("PermissionRequest", ..) => Signal::Asked { what: format!("approve {what}") },
        ("Notification", "agent_needs_input" | "elicitation_dialog", _) => {
            Signal::Asked { what: or_empty(&hook.message) }
        }
        ("Notification", "permission_prompt", _) => Signal::StillAsking,
        ("Notification", "idle_prompt", _) => Signal::StillIdle,
        ("PreCompact", ..) => Signal::CompactionStarted,
        ("Stop", ..) => {
            Signal::TurnCompleted { message: hook.message.clone(), background: hook.background_tasks.clone() }
        }
        ("Interrupt", ..) => Signal::TurnInterrupted,
        ("StopFailure", ..) => Signal::TurnFailed(failure(hook)),
        _ => Signal::Other,
    }
}

fn failure(hook: &Hook) -> Failure {
    let message = text::one_line(hook.message.as_ref().or(hook.error.as_ref()).map_or("", String::as_str));
    let kind = match hook.error.as_deref() {
        Some("rate_limit" | "server_error" | "overloaded") => {
            DATA.screen.classify(&message).unwrap_or(FailureKind::Transient)
        }
        Some("authentication_failed" | "billing_error" | "invalid_request") => FailureKind::NeedsPerson,
        _ => DATA.screen.classify(&message).unwrap_or(FailureKind::NeedsPerson),
    };
    Failure::new(kind, message)
}

/// Keeps the ids, names and capped text of a payload, and only digests of what tools read and wrote.
pub fn reduce_payload(payload: &Value) -> Option<Hook> {
    let capped = |value: &Value, limit| value.as_str().map(|value| text::cut(value, limit));
    let name = |key: &str| capped(&payload[key], 200);
    let digest =
        |key: &str| payload.get(key).map(|value| format!("{:016x}", text::digest(value.to_string())));
    let task = |task: &Value| BackgroundTask {
        id: capped(&task["id"], 200).unwrap_or_default(),
        r#type: capped(&task["type"], 200).unwrap_or_default(),
        status: capped(&task["status"], 200).unwrap_or_default(),
        agent_type: capped(&task["agent_type"], 200),
    };
    let (event, input, response) =
        (name("hook_event_name")?, &payload["tool_input"], &payload["tool_response"]);
    let launched = response["agentId"].as_str().filter(|_| response["status"] == "async_launched");
    let launched = launched.map(|id| vec![task(&json!({"id": id, "type": "subagent", "status": "running"}))]);
    let subject =
        ["command", "file_path", "pattern", "url", "description"].iter().find_map(|key| input[key].as_str());
    Some(Hook {
        session_id: name("session_id"),
        transcript_path: capped(&payload["transcript_path"], 4096),
        cwd: capped(&payload["cwd"], 4096),
        sender: None,
        reason: ["reason", "notification_type", "trigger", "source"].into_iter().find_map(name),
        tool_name: name("tool_name"),
        tool_use_id: name("tool_use_id"),
        // The first line only: a here-document after it is a file's contents.
        tool_subject: subject
            .and_then(|it| it.trim().lines().next())
            .map(|it| text::one_line(&text::cut(it, 120))),
        input_digest: digest("tool_input"),
        output_digest: digest("tool_response")
            .or_else(|| digest("error").filter(|_| event == "PostToolUseFailure")),
        agent_id: name("agent_id"),
        agent_type: name("agent_type"),
        tool_subagent: capped(&input["subagent_type"], 200),
        prompt: capped(&payload["prompt"], 8000),
        // A failed tool's error is its output.
        error: capped(&payload["error"], 500).filter(|_| event != "PostToolUseFailure"),
        message: capped(&payload["last_assistant_message"], 500).or_else(|| capped(&payload["message"], 500)),
        background_tasks: payload["background_tasks"]
            .as_array()
            .map(|all| all.iter().take(200).map(task).collect())
            .or(launched),
        event,
    })
}
