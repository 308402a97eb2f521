//! Giving hooks to one launch of Codex, which runs only those that it has been told to trust.

use serde_json::json;
use sha2::{Digest, Sha256};
use toml::{Table, Value};

use super::hooks::{EVENTS, TIMEOUT};
use crate::kinds::flags::{CommandLine, Part, Role};
use crate::kinds::{HookCommands, Registered};

/// What Codex calls the settings that `-c` makes.
const FLAGS_AS_FILE: &str = "/<session-flags>/config.toml";

/// Trust is given hook by hook: the flag that waives it would run the user's untrusted hooks too.
pub fn inject(line: &mut CommandLine, commands: &HookCommands) {
    // Of two overrides of one key only the last counts, so the user's become part of this one.
    let mut hooks = Table::new();
    line.parts.retain(|part| own_hooks(part).map(|own| hooks.extend(own)).is_none());

    let mut registered = commands.installed.clone();
    for event in EVENTS {
        let groups = hooks.entry(event).or_insert(Value::Array(Vec::new()));
        let Some(groups) = groups.as_array_mut() else { continue };
        let (command, timeout) = (commands.event.clone(), TIMEOUT);
        let group = json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]});
        let (file, place) = (FLAGS_AS_FILE.into(), (groups.len(), 0));
        groups.extend(Value::try_from(group));
        registered.push(Registered { file, event: event.to_string(), place, command, timeout });
    }
    if let Value::Table(state) = hooks.entry("state").or_insert(Value::Table(Table::new())) {
        state.extend(registered.iter().map(trust));
    }
    line.program.extend(["-c".into(), format!("hooks={}", Value::Table(hooks))]);
}

fn own_hooks(part: &Part) -> Option<Table> {
    let is_override = part.role == Role::Flag && matches!(part.name.as_str(), "-c" | "--config");
    let mut settings: Table = part.value.as_ref().filter(|_| is_override)?.parse().ok()?;
    settings.remove("hooks")?.try_into().ok()
}

/// An entry of `hooks.state`. The hash is of JSON with sorted keys, in which the event is in snake case.
fn trust(
    Registered { file, event, place: (group, index), command, timeout }: &Registered,
) -> (String, Value) {
    let event = snake_case(event);
    let hook = json!({"async": false, "command": command, "timeout": timeout, "type": "command"});
    let hash = hex::encode(Sha256::digest(json!({"event_name": event, "hooks": [hook]}).to_string()));
    let trusted = Table::from_iter([("trusted_hash".into(), format!("sha256:{hash}").into())]);
    (format!("{file}:{event}:{group}:{index}"), trusted.into())
}

fn snake_case(name: &str) -> String {
    let letters = name.char_indices().flat_map(|(at, letter)| {
        [(at > 0 && letter.is_ascii_uppercase()).then_some('_'), Some(letter.to_ascii_lowercase())]
    });
    letters.flatten().collect()
}
