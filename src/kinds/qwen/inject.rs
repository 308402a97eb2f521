//! Giving hooks to one launch of Qwen Code.
//!
//! The only settings that a launch can name are an administrator's defaults. So it gets a copy of those, with the
//! hooks added.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Map, Value, json};

use super::hooks::{EVENTS, SUBAGENT_TOOL};
use crate::kinds::claude::inject::table;
use crate::kinds::flags::CommandLine;
use crate::kinds::{HookCommands, provide};
use crate::model::Environment;

const DEFAULTS_VARIABLE: &str = "QWEN_CODE_SYSTEM_DEFAULTS_PATH";

/// Holds the path of the real defaults, for an agent that this one starts.
const ORIGINAL_VARIABLE: &str = "SHEEPDOG_QWEN_DEFAULTS";

const SYSTEM_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/QwenCode/settings.json"
} else if cfg!(windows) {
    r"C:\ProgramData\qwen-code\settings.json"
} else {
    "/etc/qwen-code/settings.json"
};

pub fn inject(line: &mut CommandLine, commands: &HookCommands, dir: &Path) -> io::Result<()> {
    let (original, copy) = (defaults_path(&commands.environment), dir.join("system-defaults.json"));
    let unusable = |why: String| io::Error::other(format!("cannot add to {}: {why}", original.display()));
    let mut settings: Map<String, Value> = match fs::read(&original) {
        Ok(text) => serde_json::from_slice(&text).map_err(|error| unusable(error.to_string()))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Map::new(),
        Err(error) => return Err(unusable(error.to_string())),
    };
    let hooks = settings.entry("hooks").or_insert(json!({})).as_object_mut();
    let hooks = hooks.ok_or_else(|| unusable("`hooks` is not an object".into()))?;
    for (event, ours) in table(&EVENTS, commands, &format!("^{SUBAGENT_TOOL}$")) {
        let all = [hooks.get(&event), Some(&ours)].into_iter().flatten().filter_map(Value::as_array);
        let all = all.flatten().cloned().collect();
        hooks.insert(event, all);
    }
    provide(&copy, &Value::from(settings).to_string())?;
    for (variable, path) in [(DEFAULTS_VARIABLE, copy), (ORIGINAL_VARIABLE, original)] {
        line.variables.push((variable.into(), path.to_string_lossy().into_owned()));
    }
    Ok(())
}

fn defaults_path(environment: &Environment) -> PathBuf {
    let variables = environment.variables();
    let named = |key: &str| variables.get(OsStr::new(key)).filter(|it| !it.is_empty()).map(PathBuf::from);
    named(ORIGINAL_VARIABLE).or_else(|| named(DEFAULTS_VARIABLE)).unwrap_or_else(|| {
        let settings = named("QWEN_CODE_SYSTEM_SETTINGS_PATH").unwrap_or_else(|| SYSTEM_SETTINGS.into());
        settings.with_file_name("system-defaults.json")
    })
}
